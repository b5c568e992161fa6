"""The user's cases in which another plan than the model's best may really be the fastest."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import ndtr

from pipeline.bmm.cases import CASES
from pipeline.bmm.plans import ASW, ITER_BATCH, MERGE_BATCH, SPECIAL, STREAM_K
from pipeline.bmm.search.best import ANY_BRANCH, best_plans
from pipeline.bmm.tables.plan_columns import clipped
from pipeline.bmm.tables.results import prepare
from pipeline.bmm.timing.total import time_plans
from pipeline.calibration.design.candidates import Runs
from pipeline.hardware.machine import Machine
from pipeline.readers.cases.own_numbers import own_numbers
from pipeline.readers.sheets.equal_rows import equal_rows

MOST_CASES = 500  # Those that take most time are looked at.
_OWN_ERROR = 0.03  # Of the ratio of two plans' times, beyond what the parameters explain.
_CLOSE = 2  # Standard deviations.
_KINDS = (ASW, MERGE_BATCH, ITER_BATCH, STREAM_K)


class Rivals(NamedTuple):
    """Each case's best plan, and then the best of every other kind and the stock plan."""

    runs: Runs
    leaders: np.ndarray  # For each, the row of its case's best plan.
    stakes_us: np.ndarray  # For each, its case's time over all calls.


class CloseCalls(NamedTuple):
    """Those with most time to lose come first."""

    leaders: np.ndarray  # Rows of the rivals.
    rivals: np.ndarray
    gaps: np.ndarray  # The logarithm of the rival's time over the leader's.
    slopes: np.ndarray  # Of the gap.
    doubts: np.ndarray  # Its standard deviation.


def rivals_in(table: pa.Table, machine: Machine) -> Rivals:
    cases, stock = prepare(table, machine)
    given = own_numbers(table, "calls", "the cases")
    calls = 1 if given is None else np.nan_to_num(given, nan=1.0)
    stakes = time_plans(cases, stock.plans, machine).total / machine.clock_mhz * calls
    distinct = equal_rows(table.select([name for name in CASES.arrow.names if name != "case_id"]))[0]
    rows = np.sort(distinct[np.lexsort((distinct, -stakes[distinct]))[:MOST_CASES]])
    cases, stock_plans = cases[rows], stock.plans[rows]
    rankings = [best_plans(cases, machine, 1, branch, stock_plans) for branch in (ANY_BRANCH, *_KINDS)]
    plans = np.column_stack([*(ranking.plans[:, 0] for ranking in rankings), stock_plans]).view(np.recarray)
    wanted = np.column_stack([*(ranking.counts > 0 for ranking in rankings), np.ones(len(rows), bool)])
    wanted[:, 1:-1] &= _kind(plans.branch[:, 1:-1]) != _kind(plans.branch[:, :1])
    wanted[:, 1:-1] &= plans[:, 1:-1] != plans[:, -1:]
    wanted[:, -1] = clipped(cases, stock_plans) != clipped(cases, plans[:, 0])
    owners, columns = np.nonzero(wanted & wanted[:, :1])
    runs = Runs(table.take(rows[owners]), cases[owners], plans[owners, columns], columns == wanted.shape[1] - 1)
    return Rivals(runs, np.searchsorted(owners, owners), stakes[rows[owners]])


def _kind(branches: np.ndarray) -> np.ndarray:
    return np.where(np.isin(branches, (SPECIAL, MERGE_BATCH, ITER_BATCH, STREAM_K)), branches, ASW)


def close_calls(rivals: Rivals, slopes: np.ndarray, machine: Machine) -> CloseCalls:
    """`slopes` are those of the logarithm of each rival's time, for a standard deviation of each unknown."""
    times = np.log(np.maximum(time_plans(rivals.runs.cases, rivals.runs.plans, machine).total, 1))
    gaps, slopes = times - times[rivals.leaders], slopes - slopes[rivals.leaders]
    doubts = np.hypot(np.linalg.norm(slopes, axis=1), _OWN_ERROR)
    z = gaps / doubts
    losses = rivals.stakes_us * doubts * (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))
    rows = np.flatnonzero((z < _CLOSE) & (rivals.leaders != np.arange(len(z))))
    rows = rows[np.argsort(-losses[rows], kind="stable")]
    # A call also teaches something about the others between the same two kinds of plan.
    kinds, asked = np.where(rivals.runs.is_stock, -1, _kind(rivals.runs.plans.branch)), Counter[tuple[int, int]]()
    for row in rows:
        asked[question := (kinds[rivals.leaders[row]], kinds[row])] += 1
        losses[row] /= asked[question]
    rows = rows[np.argsort(-losses[rows], kind="stable")]
    return CloseCalls(rivals.leaders[rows], rows, gaps[rows], slopes[rows], doubts[rows])
