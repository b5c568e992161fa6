"""Estimates what each case will cost, and cuts a sweep into batches of similar cost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.bmm.tables.plan_columns import clipped
from pipeline.bmm.timing.total import time_plans
from pipeline.jobs.sweep.candidates import Candidates
from pipeline.short_hash import short_hash
from pipeline.sim.lower.program_size import program_sizes
from pipeline.sim.skipping.stored import FEWEST_EVENTS, MANY_EVENTS
from pipeline.sim.skipping.timing import BUDGET

# Costs are in stored events: the work of simulating, analysing and writing one.
TIMED_EVENT_COST = 0.1
CASE_COST = 7_000
MIN_BATCH_COST = 3_000_000  # Below this, planning the analysis queries outweighs running them.
MAX_BATCH_COST = 24_000_000  # About what a killed worker loses; a query's time grows with the number of files.
MAX_BATCH_CASES = 800  # A worker holds the sums of all their cores until the batch ends.
_ESTIMATE_CASES = 10_000  # At a time, which bounds the driver's memory.


class Workload(NamedTuple):
    """One entry for each case of a group."""

    runs: np.ndarray
    skipped_runs: np.ndarray
    timed_events: np.ndarray
    stored_events: np.ndarray  # The model's best plan is counted in place of the pick.

    @property
    def costs(self) -> np.ndarray:
        return CASE_COST + self.stored_events + TIMED_EVENT_COST * self.timed_events


@dataclass(frozen=True)
class CaseBatch:
    candidates: Candidates
    costs: np.ndarray  # Of each case.

    @property
    def name(self) -> str:
        return short_hash(self.candidates.group.cases["case_key"].to_pylist())

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    def split(self, pieces: int) -> list["CaseBatch"]:
        parts = np.array_split(np.arange(len(self.costs)), min(pieces, len(self.costs)))
        return [CaseBatch(self.candidates.take(rows), self.costs[rows]) for rows in parts]


def may_skip_ahead(max_events: int, is_external: bool) -> bool:
    return not is_external and max_events >= FEWEST_EVENTS


def estimate(candidates: Candidates, max_events: int, is_external: bool = False) -> Workload:
    parts, count = [], len(candidates.best)
    for start in range(0, count, _ESTIMATE_CASES):
        part = candidates.take(np.arange(start, min(start + _ESTIMATE_CASES, count)))
        (cases, plans), firsts = part.programs(), part.starts[:-1]
        feasible = time_plans(cases, part.choices.plans, part.group.machine).violations == 0
        sizes = np.zeros((len(plans), 2), np.int64)
        sizes[feasible] = program_sizes(cases[feasible], plans[feasible])
        is_long = sizes[:, 0] > max_events
        runnable = feasible & (~is_long | may_skip_ahead(max_events, is_external))
        is_stock = clipped(cases, plans) == clipped(cases, part.stock.plans[part.choices.case_rows])
        stored = is_stock | part.is_user_plan
        stored[firsts] = True
        events = sizes[:, 1] * runnable
        # An instruction has up to two events.
        timed = np.where(is_long, np.minimum(events, 2 * BUDGET), events)
        kept = np.where(is_long, np.minimum(events, min(max_events, MANY_EVENTS)), events)
        by_plan = np.array([np.ones_like(events), ~runnable, timed, kept * stored])
        parts.append(np.add.reduceat(by_plan, firsts, axis=1))
    return Workload(*np.concatenate(parts, axis=1))


def cut_batches(costs: list[np.ndarray], workers: int) -> list[tuple[int, np.ndarray]]:
    """Each batch as its group and its rows. Costly cases go first and batches shrink, so that workers end together."""
    remaining = sum(float(group.sum()) for group in costs)
    batches = []
    for index, group in enumerate(costs):
        rows = np.argsort(-group, kind="stable")
        reached = np.concatenate([[0], np.cumsum(group[rows])])
        start = 0
        while start < len(rows):
            size = min(max(remaining / (1.5 * workers), MIN_BATCH_COST), MAX_BATCH_COST)
            stop = max(start + 1, int(np.searchsorted(reached, reached[start] + size, "right")) - 1)
            stop = min(stop, start + MAX_BATCH_CASES)
            batches.append((index, rows[start:stop]))
            remaining -= reached[stop] - reached[start]
            start = stop
    return batches
