"""Columns that hold a plan against others: the stock plan, the best deployable one, and another branch's best."""

import numpy as np
import pyarrow as pa

from pipeline.bmm.plans import BRANCHES
from pipeline.bmm.search.refining import FAMILIES, NEVER
from pipeline.bmm.tables.result_columns import ALTERNATIVE_COLUMNS
from pipeline.bmm.timing.ranges import speedup_ranges
from pipeline.hardware.machine import Machine
from pipeline.records import Records


def range_values(
    cases: Records, plans: Records, stock_plans: Records, differs: np.ndarray, machine: Machine
) -> dict[str, object]:
    """`differs` marks the feasible plans that are not the stock one, which is exactly as fast as itself."""
    ranges = speedup_ranges(cases[differs], plans[differs], stock_plans[differs], machine)
    low, high = np.ones((2, len(plans)))
    low[differs], high[differs] = ranges.low, ranges.high
    rests_on = ranges.rests_on.take(pa.array(differs.cumsum() - 1, mask=~differs))
    return {"speedup_low": low, "speedup_high": high, "rests_on": rests_on}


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
