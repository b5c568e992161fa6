"""How large a plan's program is, without writing it."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.formats import scales_output
from pipeline.bmm.plans import PER_ITEM, SPECIAL, STREAMED, Plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.jit import compiled_if, jitable
from pipeline.sim.lower.items import GRID, Grid, measure_grid, place_item, spread_share, tail_cut
from pipeline.sim.program import BOX, SUBCORES_PER_CORE, WHOLE, Box, Cut

SCALAR_EVENTS = 3  # On each sub-core: the launch, the issue time and the closing wait.
_CORE_INSTRUCTIONS = 2  # The loads of operands held per core.
_AROUND_CHUNK = 9  # Those, an item's three loads, a tile's bias and store, and the chunk's two loads.


def program_sizes(cases: np.ndarray, plans: np.ndarray, in_bulk: bool = True, cut: Cut = WHOLE) -> np.ndarray:
    """For each plan, the most instructions and the most events that it can have, or that a Cut keeps of it."""
    sizes = np.empty((len(plans), 2), np.int64)
    measure, scratch = compiled_if(in_bulk, _measure_programs), (np.empty(1, GRID), np.empty(1, BOX))
    stretches = 1 + int(np.count_nonzero(np.diff(cut.rounds) > 1))
    measure(np.asarray(cases), np.asarray(plans), len(cut.rounds), stretches, int(cut.turns), *scratch, sizes)
    return sizes


def longest_piece(cases: np.ndarray, plans: np.ndarray) -> int:
    """The most instructions that a writer adds past its limit: a K chunk with all around it, or a reduction's pass."""
    k_l1, base_k, batches, slice_k, tail_slices = (
        max(int(plans[name][0]), 1) for name in ("k_l1", "base_k", "b_l0", "single_core_k", "tail_k_cnt")
    )
    k, batches = int(cases["k"][0]), min(batches, int(cases["batch"][0]))
    return _AROUND_CHUNK + max(3 * batches * ceil_div(min(k_l1, k), base_k), ceil_div(k, slice_k), tail_slices)


def grid_of(case: Case, plan: Plan) -> Grid:
    grid: Grid = np.empty(1, GRID)[0]
    measure_grid(grid, case, plan)
    return grid


def _measure_programs(
    cases: np.ndarray, plans: np.ndarray, rounds: int, stretches: int, turns: int, grids: np.ndarray,
    boxes: np.ndarray, sizes: np.ndarray,
) -> None:  # fmt: skip
    for index in range(len(plans)):
        size = _program_size(cases[index], plans[index], rounds, stretches, turns, grids[0], boxes[0])
        sizes[index, 0], sizes[index, 1] = size


@jitable
def _program_size(
    case: Case, plan: Plan, rounds: int, stretches: int, turns: int, grid: Grid, box: Box
) -> tuple[int, int]:
    """A Cut keeps `rounds` in this many unbroken stretches."""
    measure_grid(grid, case, plan)
    box.batches = grid.full_items * plan.b_l1 if plan.spread_tail else grid.batch
    box.rows, box.columns, box.k, box.slices = grid.m, case.n, case.k, grid.slices
    work = waits = 0
    if rounds > 0:  # Every item is taken to be as large as any.
        items = rounds * plan.used_core_num + (0 if plan.spread_tail else grid.items - grid.full_items)
        rows, columns = min(plan.single_core_m, grid.m), min(plan.single_core_n, case.n)
        batches = min(plan.b_l1, grid.batch)
        work, waits = _item_size(case, plan, batches, rows, columns, grid.slice_k, grid.slices, turns)
        # A tile's first slices may do all of its reduction, and each stretch may end just after them.
        passes = 2 * rows * stretches * (grid.slices > 1)
        work, waits = items * work + passes * (grid.slices + 1), items * waits + 3 * passes
    for run in range(0 if rounds > 0 else max(case.runs, 1)):
        if case.runs:
            box.batches, box.rows = case.run_groups[run], case.run_rows[run]
        cut = plan.single_core_m, plan.single_core_n, grid.slice_k
        more_work, more_waits = _pieces_size(case, plan, box, cut, turns)
        work, waits = work + more_work, waits + more_waits
    if plan.spread_tail:
        for core in range(plan.used_core_num):
            box.batches = spread_share(grid, plan, core)[1]
            more_work, more_waits = _pieces_size(case, plan, box, (grid.m, case.n, grid.slice_k), turns)
            work, waits = work + more_work, waits + more_waits
    elif plan.tail_m_main > 0 or plan.tail_n_main > 0 or plan.tail_k_cnt > 1:
        for item in range(grid.full_items, grid.items):
            place_item(box, grid, case, plan, item)
            uncut = _item_size(case, plan, box.batches, box.rows, box.columns, box.k, box.slices, turns)
            box.slices *= max(1, plan.tail_k_cnt)
            more_work, more_waits = _pieces_size(case, plan, box, tail_cut(box, case, plan), turns)
            work, waits = work + more_work - uncut[0], waits + more_waits - uncut[1]
    work += _CORE_INSTRUCTIONS * plan.used_core_num
    subcores = SUBCORES_PER_CORE if case.narrow_weights or scales_output(case) else 1
    return work, work + waits + SCALAR_EVENTS * subcores * plan.used_core_num


@jitable
def _pieces_size(case: Case, plan: Plan, box: Box, cut: tuple[int, int, int], turns: int) -> tuple[int, int]:
    """Sums over the items that cutting a box gives. Along each of the four axes, an item is whole or partial."""
    lengths = (box.batches, box.rows, box.columns, max(1, box.k))
    work = waits = 0
    for partial in range(16):
        groups, group = _pieces(lengths[0], plan.b_l1, partial & 1)
        down, rows = _pieces(lengths[1], cut[0], partial & 2)
        across, columns = _pieces(lengths[2], cut[1], partial & 4)
        deep, depth = _pieces(lengths[3], cut[2], partial & 8)
        items = groups * down * across * deep
        if items > 0:
            item_work, item_waits = _item_size(case, plan, group, rows, columns, depth, box.slices, turns)
            work, waits = work + items * item_work, waits + items * item_waits
    return work, waits


@jitable
def _pieces(length: int, piece: int, partial: int) -> tuple[int, int]:
    whole, rest = divmod(length, piece)
    return (min(1, rest), rest) if partial else (whole, piece)


@jitable
def _item_size(
    case: Case, plan: Plan, batches: int, m: int, n: int, k: int, slices: int, turns: int
) -> tuple[int, int]:
    """An item's instructions, and how many of them wait."""
    bias = 1 if case.has_bias else 0
    if plan.branch == SPECIAL:
        return 2 * case.k + bias + 2, 3
    regions = min(ceil_div(m, plan.base_m), turns) * min(ceil_div(n, plan.base_n), turns)
    tiles = ceil_div(batches, plan.b_l0) * regions
    k -= max(ceil_div(k, plan.k_l1) - turns, 0) * plan.k_l1
    chunks = tiles * ceil_div(k, plan.k_l1)
    steps = k // plan.k_l1 * ceil_div(plan.k_l1, plan.base_k) + ceil_div(k % plan.k_l1, plan.base_k)
    loads_a = chunks if plan.hold_a == STREAMED else 1 if plan.hold_a == PER_ITEM else 0
    loads_b = chunks if plan.hold_b == STREAMED else 1 if plan.hold_b == PER_ITEM else 0
    transfers = loads_a + loads_b + bias + tiles * (bias + 1)
    work = transfers + 3 * steps * (tiles if plan.merge_b0 > 1 else batches * regions)
    waits = transfers + 2 * steps * tiles + max(1, loads_b)
    # Whether the vector cores have a stage depends on the chip, so it is counted wherever they might.
    handed_over = chunks if case.narrow_weights else tiles if scales_output(case) else 0
    work, waits = work + 6 * handed_over, waits + 6 * handed_over
    if slices > 1:
        # A slice's share of its tile's reduction, at worst one pass a row, and its two vector cores' own events.
        work += 2 * m + 2
        waits += 2 * m + 2 * (1 + SCALAR_EVENTS)
    return work, waits
