"""From a template to a whole plan, in closed form.

NumPy runs these functions on arrays, and `header.py` translates their source to C++, so they keep to what both have:
whole numbers that are never negative, flags joined by & | ~, assignments, and calls of each other.
"""

from typing import Any

import numpy as np

from pipeline.bmm.plans import (
    ASW,
    ASW_REDUCED,
    ITER_BATCH,
    MERGE_BATCH,
    PER_CORE,
    PER_ITEM,
    STREAM_K,
    STREAMED,
    TO_MATMUL,
)
from pipeline.bmm.search.seeds import DEFAULT_SWIZZLE
from pipeline.hardware.limits import BIAS_UNIT_BYTES, MOST_LOAD_ROWS, SHORT_STRIDE

Number = Any
Limits = Any
Shape = Any
Template = Any
HOLD_A, HOLD_B, HOLD_BOTH = 1, 2, 3
minimum: Any = np.minimum
maximum: Any = np.maximum
where: Any = np.where


def ceil_div(value: Number, divisor: Number) -> Number:
    return (value + divisor - 1) // divisor


def round_up(value: Number, unit: Number) -> Number:
    return ceil_div(value, unit) * unit


def padded(value: Number) -> Number:
    return (value + 15) // 16 * 16


def clamp(value: Number, most: Number) -> Number:
    return maximum(minimum(value, most), 1)


def even_cut(length: Number, longest: Number) -> Number:
    return ceil_div(length, ceil_div(length, longest))


def tile_width(n: Number, columns: Number, align: Number, widest: Number) -> Number:
    return minimum(minimum(ceil_div(n, columns * align) * align, padded(n)), widest)


def rounds_cost(items: Number, cores: Number, width: Number, cuts_tail: Number) -> Number:
    # In sixteenths of a round. A last round that is cut into pieces is shorter.
    rest = items % cores
    last = where(cuts_tail & (items > cores), minimum(16 // (cores // maximum(rest, 1)) + 2, 16), 16)
    return (items // cores * 16 + last * (rest > 0)) * width


def clip(chip: Limits, shape: Shape, template: Template) -> dict[str, Number]:
    free = chip.deployable == 0  # Of the limits of the stock kernels.
    on_950 = chip.is_950 > 0
    all_kernels = free | (on_950 & (shape.tiles_only == 0))
    no_stage = shape.sum_bytes + shape.widened_bytes == 0  # The vector cores neither scale sums nor widen B.
    fold = (shape.batch_b == 1) & ((shape.batch_a == 1) | (shape.trans_a == 0) | (shape.m == 1))
    batch = where(fold, 1, maximum(shape.batch_a, shape.batch_b))
    m = where(fold, shape.batch_a * shape.m, shape.m)
    n = shape.n
    equal = shape.batch_a == shape.batch_b
    # K is counted in fractals. In L1, one of them takes row_a bytes for each row of A.
    k = maximum(ceil_div(shape.k, shape.k_unit), 1)
    row_a = shape.l1_row_a
    row_b = shape.l1_row_b

    # The largest tile that the template and the buffers allow.
    in_ub = 2 * chip.ub // maximum(shape.sum_bytes, 1)
    area = minimum(chip.l0c // (4 * template.l0c_stages), in_ub)
    most_rows = minimum(chip.l0a // (2 * shape.l0_row_a), area // shape.side_b)
    most_columns = minimum(chip.l0b // (2 * shape.l0_row_b), shape.most_columns)
    tallest = shape.side_a * clamp(template.tile_m // shape.side_a, most_rows // shape.side_a)
    tile_m = padded(even_cut(m, tallest))
    most_n = minimum(area // tile_m, most_columns)
    widest = shape.side_b * clamp(template.tile_n // shape.side_b, most_n // shape.side_b)
    down = ceil_div(m, tile_m)

    # Work items are whole matrices if those keep enough of the cores busy.
    per_core = ceil_div(batch, chip.cube_cores)
    by_batch = (batch > 1) & (100 * batch >= template.whole_from * per_core * chip.cube_cores)
    stacked_m = where((shape.turns_a > 0) & (m > 1), round_up(m, shape.side_a), m)
    stored_n = round_up(n, shape.side_b)
    stack = clamp(minimum(template.merge, per_core), minimum(most_rows // stacked_m, most_columns // stored_n))
    stack_area = where(free, area, chip.l0c // 8)
    merge = clamp(stack, stack_area // padded(stack * stacked_m) // stored_n)
    may_merge = equal & (shape.has_bias == 0) & no_stage & all_kernels & (free | (shape.is_fp32 + shape.b_nz == 0))
    merged = by_batch & may_merge & (merge > 1)
    size_a = round_up(m, shape.side_a) * k * row_a
    size_b = stored_n * k * row_b
    in_l1 = maximum(chip.l1 - 2 * round_up(shape.bias_bytes * n, BIAS_UNIT_BYTES), 0) // (2 * (size_a + size_b))
    may_hold_a = shape.k <= MOST_LOAD_ROWS
    may_hold_b = may_hold_a & (shape.widened_bytes == 0)
    has_kernel = equal & (shape.b_nz + shape.tiles_only == 0) & (on_950 | (shape.has_bias == 0))
    may_hold_both = may_hold_b & (free | has_kernel)
    both = by_batch & ~merged & may_hold_both & (template.hold == HOLD_BOTH) & (in_l1 > 0)
    whole = merged | both | (by_batch & free)
    group = where(merged, merge, where(both, clamp(minimum(template.group, per_core), in_l1), 1))

    # Narrower tiles may fill the last round, or one round more. Each tile costs item_cost columns extra.
    rows = batch * down
    may_cut = (template.cut_tail > 0) & all_kernels & (free | (batch == 1))
    fewest = ceil_div(n, widest)
    most = where(whole, fewest, maximum(n // template.narrowest, fewest))
    rounds = ceil_div(rows * fewest, chip.cube_cores)
    width_1 = tile_width(n, fewest, template.align_n, widest)
    width_2 = tile_width(n, minimum(rounds * chip.cube_cores // rows, most), template.align_n, widest)
    next_filled = ceil_div(rows * (rounds * chip.cube_cores // rows + 1), chip.cube_cores) * chip.cube_cores // rows
    width_3 = tile_width(n, minimum(next_filled, most), template.align_n, widest)
    extra = template.item_cost + tile_m * template.row_cost // 100
    cost_1 = rounds_cost(rows * ceil_div(n, width_1), chip.cube_cores, width_1 + extra, may_cut)
    cost_2 = rounds_cost(rows * ceil_div(n, width_2), chip.cube_cores, width_2 + extra, may_cut)
    cost_3 = rounds_cost(rows * ceil_div(n, width_3), chip.cube_cores, width_3 + extra, may_cut)
    width = where(cost_1 <= minimum(cost_2, cost_3), width_1, where(cost_2 <= cost_3, width_2, width_3))
    base_m = where(merged, padded(m), tile_m)
    base_n = where(merged, padded(n), width)
    item_m = where(whole, m, minimum(base_m, m))
    item_n = where(whole, n, minimum(base_n, n))
    across = ceil_div(n, base_n)
    tiles = where(whole, ceil_div(batch, group), rows * across)

    # With fewer tiles than cores, K is sliced.
    may_slice = (chip.vector_cores == 2 * chip.cube_cores) & ~whole & no_stage & all_kernels & (free | equal | fold)
    most_slices = chip.ub // (4 * base_n)
    slice_rounds = where(free & (2 * tiles > chip.cube_cores), template.slice_rounds, 1)
    slices = minimum(slice_rounds * chip.cube_cores // tiles, shape.k // maximum(template.slice_k, 1))
    slices_all = may_slice & (template.slice_k > 0) & (tiles < chip.cube_cores)
    item_k = ceil_div(k, where(slices_all, clamp(slices, most_slices), 1))
    sliced = item_k < k
    items = tiles * ceil_div(k, item_k)

    # A last round that leaves cores idle is sliced along K, cut into pieces, or evened out.
    rest = items % chip.cube_cores
    uneven = (items > chip.cube_cores) & (rest > 0) & ~sliced & (group == 1)
    share = chip.cube_cores // maximum(rest, 1)
    slices_tail = uneven & may_slice & (template.tail_slice_k > 0) & (free | (batch == 1))
    tail_slices = minimum(minimum(share, k), shape.k // maximum(template.tail_slice_k, 1))
    tail_k_cnt = where(slices_tail, clamp(tail_slices, most_slices), 1)
    two = 2 * chip.cube_cores // maximum(rest, 1)
    three = 3 * chip.cube_cores // maximum(rest, 1)
    pieces = where(free & (template.cut_tail > 1) & (share == 1), where(3 * two >= 2 * three, two, three), share)
    pieces_m = where((pieces % 2 == 0) & (base_m >= 32) & (base_m * pieces >= 2 * base_n), 2, 1)
    piece_m = padded(ceil_div(item_m, pieces_m))
    piece_n = padded(ceil_div(item_n, pieces // pieces_m))
    cut = uneven & may_cut & ~whole & (tail_k_cnt == 1) & ((piece_m < item_m) | (piece_n < item_n))
    evened = uneven & (template.even_cores > 0) & ~cut & (tail_k_cnt == 1)
    cores = where(evened, even_cut(items, chip.cube_cores), minimum(items, chip.cube_cores))

    # An operand stays in L1 if it leaves a quarter to the other.
    room = 3 * chip.l1 // 4
    keeps_a = free & may_hold_a & ~merged & ~sliced & (template.hold == HOLD_A)
    keeps_b = free & may_hold_b & ~merged & ~sliced & (template.hold == HOLD_B)
    core_a = keeps_a & (fold | (shape.batch_a == 1)) & (items > cores) & (size_a <= room)
    core_b = keeps_b & (shape.batch_b == 1) & (items > cores) & (size_b <= room)
    slots_a = 2 * group * round_up(item_m, shape.side_a) * k * row_a
    slots_b = 2 * group * round_up(item_n, shape.side_b) * k * row_b
    held_a = where(core_a, size_a, where(both | (keeps_a & (slots_a <= room)), slots_a, 0))
    held_b = where(core_b, size_b, where(both | (keeps_b & (slots_b <= room)), slots_b, 0))
    fixed = held_a + held_b + 2 * round_up(shape.bias_bytes * item_n, BIAS_UNIT_BYTES)

    # The K chunk, the K step and the stages take what is left.
    cube_m = where(merged, padded(merge * stacked_m), base_m)
    cube_n = where(merged, merge * stored_n, base_n)
    rows_a = round_up(cube_m, shape.side_a)
    rows_b = round_up(cube_n, shape.side_b)
    ring = rows_a * row_a * (held_a == 0) + rows_b * row_b * (held_b == 0)
    fitting = maximum(chip.l1 - fixed, 0) // maximum(ring, 1)
    wanted = maximum(template.k_l1 // shape.k_unit, template.chunk_kb * 1024 // maximum(ring, 1))
    one_load = minimum(MOST_LOAD_ROWS, chip.ub // maximum(cube_n * shape.widened_bytes, 1)) // shape.k_unit
    most_chunk = minimum(fitting // 2, one_load)
    even = even_cut(item_k, clamp(wanted, most_chunk))
    align = maximum(template.align_k // shape.k_unit, 1)
    aligned = minimum(round_up(even, align), item_k)
    longest = where(both, k, where(aligned <= most_chunk, aligned, even))
    in_l0 = minimum(chip.l0a // (2 * rows_a * shape.l0_row_a), chip.l0b // (2 * rows_b * shape.l0_row_b))
    step = even_cut(longest, clamp(template.base_k // shape.k_unit, in_l0))
    chunk = where(free | (longest == item_k), longest, longest // step * step)
    most_stages = minimum(template.l1_stages, 4 - shape.has_bias)  # Each slot takes an event id.
    stages = where(both, 2, maximum(minimum(most_stages, fitting // chunk), 2))
    l1_stages = where(free | ((stages == 4) & on_950 & ~whole & ~sliced & (tail_k_cnt == 1)), stages, 2)
    tile_bytes = 4 * cube_m * cube_n
    outputs = minimum(chip.l0c // (2 * tile_bytes), in_ub // (cube_m * cube_n))
    b_l0 = where(both & (m * n <= SHORT_STRIDE), clamp(minimum(in_l0 // step, outputs), group), 1)
    l0c_stages = where((2 * b_l0 * tile_bytes <= chip.l0c) & (free | (tail_k_cnt == 1)), 2, 1)

    # An operand that is read once may bypass L2, always or only where the case does not fit there.
    operands = (shape.batch_a * shape.m * row_a + shape.batch_b * n * row_b) * k
    crowded = operands + batch * m * n * shape.output_bytes > chip.l2
    bypass = ((template.bypass > 1) | ((template.bypass > 0) & crowded)) & (free | on_950)
    once_a = ((across == 1) | (whole & (held_a > 0))) & (fold | (shape.batch_a == batch)) & ~core_a
    once_b = ((down == 1) | (whole & (held_b > 0))) & (shape.batch_b == batch) & ~core_b

    fits_l1 = (fixed + l1_stages * chunk * ring <= chip.l1) & (chunk <= one_load)
    fits_l0 = (b_l0 * step <= in_l0) & (l0c_stages * b_l0 * tile_bytes <= chip.l0c)
    fits_tile = (base_n <= shape.most_columns) & (b_l0 * cube_m * cube_n <= in_ub)
    fits_kernel = (shape.k > 1) & (shape.has_plan > 0) & (free | ~whole | (l0c_stages == 2))
    tiled = where(fold, TO_MATMUL, where(cores < chip.cube_cores, ASW_REDUCED, ASW))
    batched = where(merged, MERGE_BATCH, ITER_BATCH)
    return {
        "fits": fits_l1 & fits_l0 & fits_tile & fits_kernel,
        "branch": where(whole, batched, where(sliced | (tail_k_cnt > 1), STREAM_K, tiled)),
        "used_core_num": cores,
        "fold_batch": fold,
        "b_l1": group,
        "b_l0": where(merged, merge, b_l0),
        "merge_b0": where(merged, merge, 1),
        "single_core_m": item_m,
        "single_core_n": item_n,
        "single_core_k": minimum(item_k * shape.k_unit, shape.k),
        "k_l1": chunk * shape.k_unit,
        "base_m": base_m,
        "base_n": base_n,
        "base_k": step * shape.k_unit,
        "hold_a": where(core_a, PER_CORE, where(held_a > 0, PER_ITEM, STREAMED)),
        "hold_b": where(core_b, PER_CORE, where(held_b > 0, PER_ITEM, STREAMED)),
        "l1_stages": l1_stages,
        "l0_stages": 2,
        "l0c_stages": l0c_stages,
        "fixpipe_unitflag": ~merged & ~(both & (~free | (b_l0 > 1))),
        "swizzle_w": where(whole, 0, DEFAULT_SWIZZLE),
        "bypass_a": bypass & once_a,
        "bypass_b": bypass & once_b,
        "spread_tail": (group > 1) & (free | merged) & (batch % (group * cores) > 0),
        "tail_m_main": piece_m * cut,
        "tail_n_main": piece_n * cut,
        "tail_k_cnt": tail_k_cnt,
    }
