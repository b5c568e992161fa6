"""Columns that hold a plan against others: the stock plan, the best deployable one, and another branch's best."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.plans import BRANCHES
from pipeline.bmm.search.refining import FAMILIES, NEVER
from pipeline.bmm.tables.result_columns import ALTERNATIVE_COLUMNS
from pipeline.bmm.tables.texts import placed
from pipeline.bmm.timing.ranges import speedup_ranges
from pipeline.hardware.machine import Machine
from pipeline.records import Records

_TRUSTED_SPEEDUP = 1.5  # Over a stand-in. In the 910B's timings, a larger one is often no gain at all.
_BORNE_OUT = 0.75  # A measured time that is at least this share of the stand-in's supports it.


def rests_on_guess(rows: pa.Table, stand_in: np.ndarray, stock_us: np.ndarray, speedups: np.ndarray) -> np.ndarray:
    """Where the gain may come from our guess of the stock plan, and not from the plan."""
    measured = rows["measured_us"].to_numpy() if "measured_us" in rows.column_names else np.nan
    return stand_in & (speedups > _TRUSTED_SPEEDUP) & ~(measured >= _BORNE_OUT * stock_us)


def range_values(
    cases: Records, plans: Records, stock_plans: Records, differs: np.ndarray, guessed: np.ndarray, machine: Machine
) -> dict[str, object]:
    """`differs` marks the feasible plans that are not the stock one, which is exactly as fast as itself."""
    ranges = speedup_ranges(cases.compress(differs), plans.compress(differs), stock_plans.compress(differs), machine)
    low, high = np.ones((2, len(plans)))
    low[differs], high[differs] = ranges.low, ranges.high
    doubted = guessed & (low > 1)
    return {
        "speedup_low": np.where(doubted, 1.0, low),
        "speedup_high": high,
        "rests_on": pc.if_else(doubted, "vendor_stand_in", placed(ranges.rests_on, differs)),
    }


def alternative_values(
    alternatives: Records | None, plans: Records, ticks: np.ndarray, machine: Machine
) -> dict[str, object]:
    """`alternatives` has a record for each plan, or is None if nothing was searched."""
    if alternatives is None:
        return {column.name: pa.nulls(len(plans), column.type) for column in ALTERNATIVE_COLUMNS}
    others = np.where(FAMILIES[plans.branch, None] == FAMILIES, NEVER, alternatives.branch_ticks)
    rival, deployable = others.min(axis=1), alternatives.deployable_ticks
    alone = rival == NEVER
    return {
        "deployable_t_total": pa.array(deployable / machine.clock_mhz, mask=deployable == NEVER),
        "rival_branch": pa.array(BRANCHES).take(pa.array(others.argmin(axis=1), mask=alone)),
        "rival_t_total": pa.array(rival / machine.clock_mhz, mask=alone),
        "branch_margin_pct": pa.array(100 * (rival / np.maximum(ticks, 1e-9) - 1), mask=alone),
    }
