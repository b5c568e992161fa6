"""The Special branch: K = 0 and K = 1 on the vector cores."""

import math

from pipeline.bmm.buffers import even_cut
from pipeline.bmm.cases import GROUPED, Case
from pipeline.bmm.footprints import UB_ALIGNMENT
from pipeline.bmm.formats import bias_dtype, element_bytes
from pipeline.bmm.groups import tile_rows
from pipeline.bmm.plans import SPECIAL, STREAMED, Plan
from pipeline.bmm.search.seeds import free_seed, outline
from pipeline.hardware.arithmetic import FRACTAL, ceil_div
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.records import Records

ITEMS_PER_CORE = (1, 2, 4, 8)


@jitable
def propose_special(chip: Chip, case: Case, seeds: Records, count: int) -> int:
    if case.k > 1:
        return count
    for items in ITEMS_PER_CORE:
        for stages in (2, 4):
            vector_plan(chip, case, free_seed(seeds, count), items, stages)
            count += 1
    return count


@jitable
def vector_plan(chip: Chip, case: Case, plan: Plan, items_per_core: int, stages: int) -> None:
    """Whole matrices, whole rows or parts of a row: the largest item that gives each core that many, and fits UB."""
    size_a, size_b = case.k * element_bytes(case, True), case.k * element_bytes(case, False)
    size_c = DTYPE_BYTES[case.dtype_c]
    room = chip.ub // stages - 4 * UB_ALIGNMENT
    per_column, per_row = size_b + case.has_bias * DTYPE_BYTES[bias_dtype(chip, case)], size_a + case.n * size_c
    wanted = ceil_div(case.rows * case.n, items_per_core * chip.vector_cores)
    group, rows, columns = 1, 1, case.n
    fitting_rows = int((room - case.n * per_column) / per_row)
    if fitting_rows < 1 or wanted < case.n:
        columns = even_cut(case.n, max(min(wanted, int((room - size_a) / (per_column + size_c))), FRACTAL), 1)
    else:
        rows = even_cut(case.m, min(fitting_rows, ceil_div(wanted, case.n)), 1)
        power_of_two = 1 << int(math.log2(rows))
        if rows < case.m and case.m % rows and case.m % power_of_two == 0:
            rows = power_of_two  # No ragged item, so no core has more to do than another.
        if rows == case.m and case.operator != GROUPED:
            fitting = int(room / (case.n * per_column + case.m * per_row))
            group = even_cut(case.batch, max(1, min(fitting, ceil_div(wanted, case.m * case.n))), 1)
    items = ceil_div(tile_rows(case, False, rows), group) * ceil_div(case.n, columns)
    outline(plan, case, SPECIAL, min(chip.vector_cores, items), rows, columns)
    as_vector_plan(plan, group, stages)


@jitable
def as_vector_plan(plan: Plan, group: int, stages: int) -> None:
    """The cube's fields mean nothing to Special, and take their least values."""
    plan.b_l1 = plan.b_l0 = group
    plan.k_l1 = plan.base_k = FRACTAL
    plan.l1_stages, plan.l0_stages, plan.l0c_stages = stages, 1, 1
    plan.l1_stages_a = plan.l1_stages_b = 0
    plan.fixpipe_unitflag, plan.swizzle_w, plan.hold_a, plan.hold_b = False, 0, STREAMED, STREAMED
