"""Branches that deal whole batches to the cores: IterBatch and MergeBatch."""

from pipeline.bmm.buffers import MOST_HELD, even_cut
from pipeline.bmm.cases import GROUPED, Case, is_partly_broadcast
from pipeline.bmm.formats import l1_bytes, stacked_columns, stacked_rows
from pipeline.bmm.plans import ITER_BATCH, MERGE_BATCH, PER_CORE, PER_ITEM, STREAMED, Plan
from pipeline.bmm.search.seeds import free_seed, longest_side, outline_batches, widest_tile
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.records import Records

GROUP_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128)


@jitable
def propose_iter_batch(chip: Chip, case: Case, cores: int, seeds: Records, count: int) -> int:
    """Forms a and b for each group size; forms c and d with one batch an item."""
    if case.batch == 1 or case.operator == GROUPED:
        return count
    size_a, size_b = l1_bytes(case, True, case.m, case.k), l1_bytes(case, False, case.n, case.k)
    per_core = ceil_div(case.batch, cores)
    stages = 1 if per_core == 1 else 2
    previous_m = previous_n = 0
    # The squarest tile loads the least into L0. A tall or a flat one streams its other operand only once.
    for l0c_stages, height in ((2, 256), (1, 256), (2, 1024), (2, 64)):
        area = chip.l0c // (l0c_stages * ACCUMULATOR_BYTES)
        tallest = min(max(height, area // padded(case.n)), area // FRACTAL, longest_side(chip, case, True))
        tile_m = even_cut(case.m, tallest & -FRACTAL, FRACTAL)
        tile_n = even_cut(case.n, widest_tile(chip, case, tile_m, l0c_stages), FRACTAL)
        if tile_m == previous_m and tile_n == previous_n:
            continue
        previous_m, previous_n = tile_m, tile_n
        in_l0 = max(1, int(min(chip.l0a / size_a, chip.l0b / size_b) / 2))
        bias_rows = chip.bt // (tile_n * ACCUMULATOR_BYTES) if case.bias_batched else in_l0
        in_l0 = max(1, min(in_l0, area // (tile_m * tile_n), bias_rows))
        for group in GROUP_SIZES:
            in_l1 = size_a * min(group, case.batch_a) + size_b * min(group, case.batch_b)
            if group > per_core or stages * in_l1 > chip.l1:
                break
            plan = free_seed(seeds, count)
            _whole_batches(case, plan, cores, ITER_BATCH, group, tile_m, tile_n)
            plan.b_l0 = min(in_l0, group)
            plan.hold_a = PER_CORE if case.batch_a == 1 and per_core > group else PER_ITEM
            plan.hold_b = PER_CORE if case.batch_b == 1 and per_core > group else PER_ITEM
            count += 1
        for hold_a, hold_b, useful in (
            (STREAMED, STREAMED, True),
            (PER_ITEM, STREAMED, (tile_n < case.n or size_a < size_b) and size_a <= MOST_HELD * chip.l1),
            (STREAMED, PER_ITEM, (tile_m < case.m or size_b < size_a) and size_b <= MOST_HELD * chip.l1),
        ):
            if useful:
                plan = free_seed(seeds, count)
                _whole_batches(case, plan, cores, ITER_BATCH, 1, tile_m, tile_n)
                plan.hold_a, plan.hold_b, plan.fixpipe_unitflag = hold_a, hold_b, True
                count += 1
    return count


@jitable
def propose_merge_batch(chip: Chip, case: Case, cores: int, seeds: Records, count: int) -> int:
    if case.has_bias or not case.batch_a == case.batch_b == case.batch:
        return count
    per_core = ceil_div(case.batch, cores)
    for group in GROUP_SIZES[1:]:
        rows = padded(stacked_rows(case, group))
        too_tall = rows > longest_side(chip, case, True)
        if group > case.batch or too_tall or stacked_columns(case, group) > widest_tile(chip, case, rows, 1):
            break
        if per_core % group == 1 and per_core > 3 and per_core % 2 == 0:
            continue  # Every core would end on a batch that is merged with nothing.
        plan = free_seed(seeds, count)
        _whole_batches(case, plan, cores, MERGE_BATCH, group, case.m, case.n)
        plan.merge_b0 = plan.b_l0 = group
        count += 1
    return count


@jitable
def _whole_batches(case: Case, plan: Plan, cores: int, branch: int, group: int, tile_m: int, tile_n: int) -> None:
    outline_batches(plan, case, branch, cores, group, tile_m, tile_n)
    plan.spread_tail = group > 1 and not is_partly_broadcast(case) and case.batch % (group * plan.used_core_num) > 0
