"""Holds the model against the data before and after a fit, and finds the recommendations that the fit changes."""

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import case_records
from pipeline.bmm.plans import BRANCHES
from pipeline.bmm.search.best import best_plans
from pipeline.bmm.tables.plan_columns import PLAN_COLUMNS, named, plan_values
from pipeline.bmm.timing.total import BOTTLENECKS, time_plans
from pipeline.calibration.kernels import Kernels
from pipeline.hardware.machine import Machine
from pipeline.lake.steps import Steps
from pipeline.records import Records

LEAST_GAIN_PCT = 0.5  # A new plan that saves less is a tie that fell the other way.
# Each stage: the column that reports it, and the model's terms for it.
_STAGES = {
    "mte2": ("mte2_us", ("mte2_gm", "mte2_l2", "dma_cmd")),
    "mte1": ("mte1_us", ("mte1",)),
    "mmad": ("mac_us", ("mmad",)),
    "fixpipe": ("fixp_us", ("fixpipe",)),
    "total": ("measured_us", ("total",)),
}


def residual_table(kernels: Kernels, before: Records, after: Records, held_out_us: np.ndarray, mhz: int) -> pa.Table:
    held_out = pa.array(held_out_us, from_pandas=True)
    return pa.table(
        _shape_columns(kernels.table, kernels.cases)
        | {name: kernels.table[name] for name in ("method", "family", "measured_us")}
        | {
            "branch": named(kernels.plans.branch, BRANCHES),
            "bottleneck": named(after.bottleneck, BOTTLENECKS),
            "before_us": before.total / mhz,
            "fitted_us": after.total / mhz,
            "held_out_us": held_out,
            "error_pct": pa.array(100 * (held_out_us / kernels.measured_us - 1), from_pandas=True),
        }
    )


def error_table(steps: Steps, residuals: pa.Table) -> pa.Table:
    steps.connection.register("residuals", residuals)
    return steps.rows("calibration/errors")


def stage_table(steps: Steps, kernels: Kernels, before: Records, after: Records, mhz: int) -> pa.Table:
    """Covers the kernels whose trace or profile has pipe times."""
    rows = np.flatnonzero(kernels.table["mac_us"].is_valid())
    stages = [
        pa.table(
            {
                "place": np.full(len(rows), place),
                "stage": pa.repeat(stage, len(rows)),
                "measured_us": kernels.measured_us[rows],
                "seen_us": kernels.table[column].take(rows),
                "before_us": sum(before[term][rows] for term in terms) / mhz,
                "fitted_us": sum(after[term][rows] for term in terms) / mhz,
            }
        )
        for place, (stage, (column, terms)) in enumerate(_STAGES.items())
    ]
    steps.connection.register("stage_times", pa.concat_tables(stages))
    return steps.rows("calibration/stages")


def flip_table(table: pa.Table, before: Machine, after: Machine) -> pa.Table:
    """The cases of `table` that have another best plan on `after`, with the largest gain first."""
    cases = case_records(table)
    old, new = (best_plans(cases, machine).plans[:, 0].copy() for machine in (before, after))
    old_us, new_us = (time_plans(cases, plans, after).total / after.clock_mhz for plans in (old, new))
    gain = 100 * (1 - new_us / np.maximum(old_us, 1e-9))
    rows = np.flatnonzero((old != new) & (gain >= LEAST_GAIN_PCT))
    rows = rows[np.argsort(-gain[rows], kind="stable")]
    return pa.table(
        _shape_columns(table.take(rows), cases[rows])
        | _told_apart(cases[rows], old[rows], new[rows], after)
        | {"before_us": old_us[rows], "after_us": new_us[rows], "gain_pct": gain[rows]}
    )


def _shape_columns(table: pa.Table, cases: Records) -> dict[str, object]:
    sizes = {name: np.ascontiguousarray(cases[name]) for name in ("batch", "m", "n", "k")}
    return {"case_id": table["case_id"], **sizes, "dtype": table["dtype_a"]}


def _told_apart(cases: Records, old: Records, new: Records, machine: Machine) -> dict[str, pa.Array]:
    """Two plans with the same branch, tile and chunk also get the first plan column in which they differ."""
    names = [column.name.removeprefix("plan_") for column in PLAN_COLUMNS]
    values = (plan_values(cases, plans, time_plans(cases, plans, machine), machine) for plans in (old, new))
    sides = [pa.table({name: side[name] for name in names if name in side}).to_pylist() for side in values]
    before, after = _described(old), _described(new)
    for row, (was, now) in enumerate(zip(*sides, strict=True)):
        if before[row] == after[row] and (name := next((name for name in was if was[name] != now[name]), None)):
            before[row] += f" {name}={was[name]}"
            after[row] += f" {name}={now[name]}"
    return {"plan_before": pa.array(before, pa.string()), "plan_after": pa.array(after, pa.string())}


def _described(plans: Records) -> list[str]:
    fields = plans[["branch", "base_m", "base_n", "base_k", "k_l1", "l1_stages"]].tolist()
    return [f"{BRANCHES[branch]} {m}x{n}x{k} k_l1={k_l1}x{stages}" for branch, m, n, k, k_l1, stages in fields]
