"""Lists a plan's work items in the order in which they are given to cores."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.formats import tail_slice_k
from pipeline.bmm.groups import locate, tile_rows
from pipeline.bmm.plans import SPECIAL, Plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.jit import jitable
from pipeline.sim.program import Box, copy_box, row_dtype


class Grid:
    """The problem as the loop nest sees it, cut into whole items."""

    batch: int
    m: int
    region_rows: int
    region_columns: int
    slices: int
    slice_k: int
    items: int
    full_items: int  # Those of the full rounds.
    tail_round: int  # The last full round, from which on `list_tail` has the items.
    tail_items: int


GRID = row_dtype(Grid)


@jitable
def measure_grid(grid: Grid, case: Case, plan: Plan) -> None:
    grid.batch = 1 if plan.fold_batch else case.batch
    grid.m = case.batch * case.m if plan.fold_batch else case.m
    grid.region_rows = ceil_div(grid.m, plan.single_core_m)
    grid.region_columns = ceil_div(case.n, plan.single_core_n)
    grid.slice_k = 1 if plan.branch == SPECIAL else min(plan.single_core_k, case.k)
    grid.slices = max(1, ceil_div(case.k, grid.slice_k))
    per_group = grid.region_rows * grid.region_columns * grid.slices
    grid.items = ceil_div(grid.batch, plan.b_l1) * per_group
    if case.runs:
        grid.items = tile_rows(case, False, plan.single_core_m) * grid.region_columns
    in_rounds = grid.batch // plan.b_l1 * per_group if plan.spread_tail else grid.items
    grid.full_items = in_rounds - in_rounds % plan.used_core_num
    grid.tail_round = max(grid.full_items // plan.used_core_num - 1, 0)


@jitable
def place_item(box: Box, grid: Grid, case: Case, plan: Plan, index: int) -> None:
    """Makes `box` the whole item with this number."""
    regions = grid.region_rows * grid.region_columns
    tile = index // grid.slices
    group = tile // regions
    region = tile - group * regions
    m, region_rows = grid.m, grid.region_rows
    if case.runs:
        group, m, region = locate(case, plan.single_core_m, grid.region_columns, index)
        region_rows = ceil_div(m, plan.single_core_m)
    width = 1 if plan.branch == SPECIAL else max(1, min(plan.swizzle_w, region_rows))
    last_band = region_rows // width - 1
    band = min(region // (width * grid.region_columns), last_band)
    height = region_rows - band * width if band == last_band else width
    within = region - band * width * grid.region_columns
    column = within // height
    row = band * width + within - column * height
    if band % 2 == 1 and plan.swizzle_w > 0 and plan.branch != SPECIAL:
        column = grid.region_columns - 1 - column
    box.batch = group * plan.b_l1
    box.batches = min(plan.b_l1, grid.batch - box.batch)
    box.row = row * plan.single_core_m
    box.rows = min(plan.single_core_m, m - box.row)
    box.column = column * plan.single_core_n
    box.columns = min(plan.single_core_n, case.n - box.column)
    box.k0 = (index - tile * grid.slices) * grid.slice_k
    box.k = min(grid.slice_k, case.k - box.k0)
    box.slices, box.repeats, box.ended = grid.slices, 1, 0.0


@jitable
def tail_cut(box: Box, case: Case, plan: Plan) -> tuple[int, int, int]:
    """The rows, columns and depth of the pieces into which the last round cuts this item."""
    rows = plan.tail_m_main if plan.tail_m_main > 0 else box.rows
    columns = plan.tail_n_main if plan.tail_n_main > 0 else box.columns
    return rows, columns, tail_slice_k(case, plan.tail_k_cnt)


def tail_room(cases: np.ndarray, plans: np.ndarray) -> int:
    """Enough boxes for `list_tail`, with one for scratch work."""
    cores, rows, columns, piece_m, piece_n = (
        int(plans[name][0]) for name in ("used_core_num", "base_m", "single_core_n", "tail_m_main", "tail_n_main")
    )
    pieces = ceil_div(rows, piece_m or rows) * ceil_div(min(columns, int(cases["n"][0])), piece_n or columns)
    return cores * (1 + pieces) + 1


@jitable
def list_tail(boxes: np.ndarray, grid: Grid, case: Case, plan: Plan) -> int:
    """Fills `boxes` so that core c has items c, c + cores, and so on, and returns how many there are."""
    cores = plan.used_core_num
    full = min(cores, grid.full_items)
    for index in range(full):
        place_item(boxes[index], grid, case, plan, grid.tail_round * cores + index)
    if plan.spread_tail:
        count = _spread_batches(boxes, grid, case, plan, full)
    else:
        count = _cut_last_round(boxes, grid, case, plan, full)
    if plan.tail_k_cnt > 1 and count > full > 0:
        # The K slices change places with the last full round.
        for index in range(full, full + cores):
            early = boxes[index - cores]
            if index < count:
                copy_box(early, boxes[index])
            else:
                early.batches = 0
            place_item(boxes[index], grid, case, plan, grid.full_items - cores + index - full)
        count = full + cores
    return count


@jitable
def spread_share(grid: Grid, plan: Plan, core: int) -> tuple[int, int]:
    """A core's first batch in an evenly shared last round, and how many it takes."""
    first = grid.full_items * plan.b_l1
    share, extra = divmod(grid.batch - first, plan.used_core_num)
    return first + core * share + min(core, extra), share + (1 if core < extra else 0)


@jitable
def _spread_batches(boxes: np.ndarray, grid: Grid, case: Case, plan: Plan, count: int) -> int:
    for core in range(plan.used_core_num):
        batch, batches = spread_share(grid, plan, core)
        if batches > 0:
            box = boxes[count]
            place_item(box, grid, case, plan, grid.full_items)
            box.batch, box.batches = batch, batches
            count += 1
    return count


@jitable
def _cut_last_round(boxes: np.ndarray, grid: Grid, case: Case, plan: Plan, count: int) -> int:
    whole = boxes[len(boxes) - 1]
    for index in range(grid.full_items, grid.items):
        place_item(whole, grid, case, plan, index)
        rows, columns, depth = tail_cut(whole, case, plan)
        slices = max(1, ceil_div(whole.k, depth))
        for column in range(0, whole.columns, columns):
            for row in range(0, whole.rows, rows):
                for part in range(slices):
                    box = boxes[count]
                    copy_box(box, whole)
                    box.row, box.rows = whole.row + row, min(rows, whole.rows - row)
                    box.column, box.columns = whole.column + column, min(columns, whole.columns - column)
                    box.k0, box.k = whole.k0 + part * depth, min(depth, whole.k - part * depth)
                    box.slices = whole.slices * slices
                    count += 1
    return count
