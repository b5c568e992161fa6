"""A rough time for a seed, some twenty times cheaper than the timing formula. It only decides what gets timed."""

import math

from pipeline.bmm.buffers import LONG_ROW_BYTES
from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import operator_violations
from pipeline.bmm.formats import element_bytes, l0_bytes, stacked_columns, stacked_rows
from pipeline.bmm.groups import tile_rows
from pipeline.bmm.plans import ITER_BATCH, MERGE_BATCH, PER_CORE, SPECIAL, STREAMED, Plan
from pipeline.bmm.stages import SCALES_SUMS, WIDENS_WEIGHTS, stage_of
from pipeline.hardware import costs
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

LESSER_STAGES = 0.1  # Stages never overlap perfectly, and this breaks the many ties at the GM limit.


@jitable
def _pieces(length: int, piece: int) -> float:
    return 1.0 if length <= piece else float(int((length - 0.5) / piece) + 1)


@jitable
def estimate(chip: Chip, case: Case, plan: Plan) -> float:
    if plan.branch == SPECIAL:
        return 0.0
    if operator_violations(chip, case, plan):
        return math.inf
    batch, m = (1, case.batch * case.m) if plan.fold_batch else (case.batch, case.m)
    rows, columns, k = min(plan.single_core_m, m), min(plan.single_core_n, case.n), plan.single_core_k
    group, cores = plan.b_l1, plan.used_core_num
    slices = _pieces(case.k, k)
    items = _pieces(batch, group) * _pieces(m, rows) * _pieces(case.n, columns) * slices
    if case.runs:
        down_all = tile_rows(case, False, rows)
        items, rows = down_all * _pieces(case.n, columns), ceil_div(case.rows, down_all)
    rounds = _pieces(int(items), cores)
    if plan.spread_tail:
        rounds = _pieces(batch, cores) / group
    elif plan.branch != ITER_BATCH and plan.branch != MERGE_BATCH and not case.runs:
        rounds = (rounds + items / cores) / 2  # Cutting the last round wins back part of its idle time.

    size_a, size_b = element_bytes(case, True), element_bytes(case, False)
    down, across = _pieces(rows, plan.base_m), _pieces(columns, plan.base_n)
    dtype = costs.slower_dtype(chip, case.dtype_a, case.dtype_b)
    if plan.merge_b0 > 1:
        cube = costs.mmad_ticks(chip, dtype, stacked_rows(case, group), stacked_columns(case, group), k)
    else:
        cube = group * costs.mmad_ticks(chip, dtype, rows, columns, k)
    mte1 = group * (
        across * costs.l0_load_ticks(chip, True, l0_bytes(case, True, rows, k))
        + down * costs.l0_load_ticks(chip, False, l0_bytes(case, False, columns, k))
    )
    rate = min(chip.core_read_rate, chip.l2_rate / cores)
    gm_a = case.batch_a * (case.rows / case.batch) * size_a * case.k / chip.gm_rate
    gm_b = case.batch_b * case.n * size_b * case.k / chip.gm_rate
    loads, preload = rounds * (chip.item_pause + chip.bias_pause * case.has_bias), 0.0
    for hold, extent, whole, size, passes, k_contiguous, gm in (
        (plan.hold_a, rows, m, size_a, across, not case.trans_a, gm_a),
        (plan.hold_b, columns, case.n, size_b, down, case.trans_b, gm_b),
    ):
        if hold == PER_CORE:
            preload += max(gm, costs.load_ticks(chip, 1.0, 1.0, whole * size * k, rate, 0.0))
        else:
            whole_rows = case.k * size <= LONG_ROW_BYTES and slices == 1 if k_contiguous else extent == whole
            runs = float(group * (1 if whole_rows else extent if k_contiguous else k))
            one = costs.load_ticks(chip, 1.0, runs, group * extent * size * k, rate, 0.0)
            loads += max(gm, one * (rounds * passes if hold == STREAMED else rounds))

    written = float(group) * rows * columns * (ACCUMULATOR_BYTES if slices > 1 else DTYPE_BYTES[case.dtype_c])
    fixp = costs.fixp_ticks(chip, float(group), rows, columns, written, chip.core_write_rate)
    if 2 * ACCUMULATOR_BYTES * plan.base_m * plan.base_n > chip.l0c:
        cube += fixp
    stage, vector = stage_of(chip, case), 0.0
    if stage == SCALES_SUMS:
        vector = costs.dequantise_ticks(chip, group * rows * columns / 2) + fixp
        fixp += vector / rounds
    elif stage == WIDENS_WEIGHTS:
        vector = costs.widen_ticks(chip, down * columns * k / 2)
    slowest = max(loads, rounds * max(cube, mte1, fixp, vector))
    ends = fixp / (down * across) + (chip.barrier + chip.read_latency + fixp / 2 if slices > 1 else 0.0)
    ends += chip.core_start * (1 - 1 / min(items, cores))
    return preload + slowest + ends + LESSER_STAGES * (loads + rounds * (cube + fixp) - slowest) / min(rounds, 4.0)
