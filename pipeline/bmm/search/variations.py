"""Small changes to a complete plan. The search keeps each one that makes the plan faster."""

from pipeline.bmm.buffers import LONGEST_CHUNK, aligned_cut, even_cut
from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import can_slice_k
from pipeline.bmm.nest import Nest, k_is_contiguous, streams
from pipeline.bmm.plans import ASW, ITER_BATCH, PER_CORE, SPECIAL, STREAM_K, STREAMED, Plan
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded, round_up
from pipeline.hardware.costs import load_ticks, mmad_ticks
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

(
    SHORTER_CHUNK, LONGER_CHUNK, LONGEST, THREE_STAGES, SHORTER_STEP, UNIT_FLAG, SMALLER_SUBGROUP, FEWER_SLICES,
    CUT_TAIL, CUT_TAIL_FINER, SLICE_TAIL, EVEN_CORES, WIDER_BAND, BYPASS, VARIATIONS,
) = range(15)  # fmt: skip


@jitable
def vary(chip: Chip, case: Case, plan: Plan, nest: Nest, variation: int) -> bool:
    """Changes the plan, leaving zeros for `fit_buffers`. False, with the plan untouched, if it does not apply."""
    if variation == BYPASS:
        return _bypass_l2(chip, case, plan, nest)
    if plan.branch == SPECIAL:
        return False
    if variation <= THREE_STAGES:
        return _vary_chunk(chip, case, plan, nest, variation)
    one_tile = nest.tile_m == nest.region_m and nest.tile_n == nest.region_n
    tiled = one_tile and plan.b_l1 == 1 and nest.grid_k == 1
    uneven = nest.rest > 0 and nest.full_rounds > 0 and plan.tail_k_cnt == 1
    if variation == SHORTER_STEP and plan.base_k > case.k_unit:
        plan.base_k = round_up(plan.base_k // 2, case.k_unit)
    elif variation == UNIT_FLAG and not plan.fixpipe_unitflag and plan.b_l0 == 1:
        plan.fixpipe_unitflag = True
    elif variation == SMALLER_SUBGROUP and plan.b_l0 > 1 and not streams(plan):
        plan.b_l0, plan.base_k, plan.l0c_stages = ceil_div(plan.b_l0, 2), 0, 0
    elif variation == FEWER_SLICES and nest.grid_k > 2:
        plan.single_core_k = round_up(ceil_div(case.k, nest.grid_k * 2 // 3), case.k_unit)
        plan.used_core_num = min(nest.items // nest.grid_k * ceil_div(case.k, plan.single_core_k), plan.used_core_num)
        plan.k_l1 = plan.base_k = plan.l1_stages = 0
    elif variation == CUT_TAIL and tiled and uneven and 2 * nest.rest <= plan.used_core_num:
        return _cut_tail(chip, case, plan, nest, plan.used_core_num // nest.rest)
    elif variation == CUT_TAIL_FINER and tiled and uneven and 3 * nest.rest > plan.used_core_num:
        # Two or three rounds of pieces, whichever keeps more cores busy.
        two, three = 2 * plan.used_core_num // nest.rest, 3 * plan.used_core_num // nest.rest
        return _cut_tail(chip, case, plan, nest, two if 3 * two >= 2 * three else three)
    elif variation == SLICE_TAIL and tiled and uneven and 2 * nest.rest <= plan.used_core_num:
        if not can_slice_k(chip, case) or case.k < 8 * case.k_unit:
            return False
        plan.branch, plan.tail_k_cnt = STREAM_K, min(plan.used_core_num // nest.rest, case.k // case.k_unit)
        plan.tail_m_main = plan.tail_n_main = 0
    elif variation == EVEN_CORES and uneven and plan.tail_m_main == 0 and not plan.spread_tail:
        cores = ceil_div(nest.items, nest.full_rounds + 1)
        if cores == plan.used_core_num:
            return False
        plan.used_core_num = cores
    elif variation == WIDER_BAND and tiled and nest.m_cnt > plan.swizzle_w > 0 and nest.n_cnt * 4 > plan.used_core_num:
        plan.swizzle_w *= 2
    else:
        return False
    return True


@jitable
def _vary_chunk(chip: Chip, case: Case, plan: Plan, nest: Nest, variation: int) -> bool:
    if variation == THREE_STAGES:
        if plan.l1_stages != 2 or (streams(plan) and plan.k_l1 >= nest.slice_k and nest.full_rounds < 2):
            return False
        plan.l1_stages = 3
        return True
    unit = case.k_unit
    if not streams(plan) or (plan.k_l1 <= unit if variation == SHORTER_CHUNK else plan.k_l1 >= nest.slice_k):
        return False
    chunks = ceil_div(nest.slice_k, plan.k_l1)
    if variation == SHORTER_CHUNK:
        k_l1 = min(round_up(ceil_div(nest.slice_k, chunks + ceil_div(chunks, 2)), unit), plan.k_l1 - unit)
    else:
        k_l1 = even_cut(nest.slice_k, 2 * plan.k_l1, unit) if variation == LONGER_CHUNK else LONGEST_CHUNK
    if variation != LONGEST and k_is_contiguous(case):
        longest = plan.k_l1 - unit if variation == SHORTER_CHUNK else 2 * plan.k_l1
        k_l1 = round_up(aligned_cut(chip, case.dtype_a, nest.slice_k, k_l1, longest), unit)
    plan.k_l1, plan.base_k, plan.l1_stages = k_l1, 0, 0
    return True


@jitable
def _cut_tail(chip: Chip, case: Case, plan: Plan, nest: Nest, most: int) -> bool:
    """At most this many pieces a tile, in the shape whose loads and cube work add up to the least."""
    best, piece_m, piece_n = 0.0, 0, 0
    for down in range(1, min(most, ceil_div(nest.region_m, FRACTAL)) + 1):
        rows, columns = padded(ceil_div(nest.region_m, down)), padded(ceil_div(nest.region_n, most // down))
        runs = (case.k if case.trans_a else rows) + (columns if case.trans_b else case.k)
        size = (rows + columns) * DTYPE_BYTES[case.dtype_a] * case.k
        cost = load_ticks(chip, 0.0, float(runs), size, chip.core_read_rate, 0.0)
        cost += mmad_ticks(chip, case.dtype_a, rows, columns, case.k)
        if best == 0 or cost < best:
            best, piece_m, piece_n = cost, rows, columns
    if piece_m >= nest.region_m and piece_n >= nest.region_n:
        return False
    plan.tail_m_main, plan.tail_n_main = piece_m, piece_n
    plan.branch = ASW if plan.branch == ITER_BATCH else plan.branch
    return True


@jitable
def _bypass_l2(chip: Chip, case: Case, plan: Plan, nest: Nest) -> bool:
    """An operand that is read once leaves L2 to the data that needs it."""
    size = float(case.k) * (
        case.batch_a * case.m * DTYPE_BYTES[case.dtype_a] + case.batch_b * case.n * DTYPE_BYTES[case.dtype_b]
    )
    crowded = size + float(case.batch) * case.m * case.n * DTYPE_BYTES[case.dtype_c] > chip.l2
    if plan.bypass_a or plan.bypass_b or not (crowded or chip.l2_dirty_share[case.dtype_a] > 0):
        return False
    once_a = nest.n_cnt == 1 and (plan.hold_a != STREAMED or nest.tile_n == nest.region_n)
    once_b = nest.m_cnt == 1 and (plan.hold_b != STREAMED or nest.tile_m == nest.region_m)
    plan.bypass_a = once_a and case.batch_a == case.batch and plan.hold_a != PER_CORE
    plan.bypass_b = once_b and case.batch_b == nest.batch and plan.hold_b != PER_CORE
    return plan.bypass_a or plan.bypass_b
