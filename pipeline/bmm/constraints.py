"""The one check of a plan. The search proposes nothing that it refuses."""

from functools import cache

from pipeline.bmm.cases import GROUPED, Case, is_partly_broadcast
from pipeline.bmm.footprints import footprint, load_extents
from pipeline.bmm.formats import sums_integers, tail_slice_k
from pipeline.bmm.layouts import matrix_stride
from pipeline.bmm.nest import Nest, can_fold, cube_extents, streams
from pipeline.bmm.plans import MERGE_BATCH, PER_CORE, SPECIAL, STREAM_K, STREAMED, TO_MATMUL, Plan, bias_slots, l1_slots
from pipeline.bmm.stages import NO_STAGE, SCALES_SUMS, WIDENS_WEIGHTS, fills_scale_buffer, stage_of
from pipeline.hardware import limits
from pipeline.hardware.arithmetic import FRACTAL
from pipeline.hardware.dtypes import BF16, DTYPE_BYTES, FP16, FP32
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

MAX_STAGES = 8

# Bit i of a violation mask stands for message i. The names in braces are result columns and Chip fields.
MESSAGES = (
    "L1 needs {l1_bytes:,.0f} B of {l1:,}",
    "L0A needs {l0a_bytes:,.0f} B of {l0a:,}",
    "L0B needs {l0b_bytes:,.0f} B of {l0b:,}",
    "L0C needs {l0c_bytes:,.0f} B of {l0c:,}",
    "the bias table needs {bt_bytes:,.0f} B of {bt:,}",
    "UB needs {ub_bytes:,.0f} B of {ub:,}",
    "used_core_num is {plan_used_core_num}, and the chip has {cube_cores} cube and {vector_cores} vector cores",
    f"every size must be at least 1, and every stage count from 1 to {MAX_STAGES}, where the stages are "
    "{plan_l1_stages}, {plan_l0_stages} and {plan_l0c_stages}, and for A and B alone {plan_l1_stages_a} and "
    "{plan_l1_stages_b}",
    "base_m, base_n, base_k and k_l1 must be multiples of 16, not {plan_base_m}, {plan_base_n}, {plan_base_k} and "
    "{plan_k_l1}",
    "single_core_m x single_core_n ({plan_single_core_m} x {plan_single_core_n}) must be whole tiles of "
    "{plan_base_m} x {plan_base_n}, or the whole dimension",
    "Special takes only K = 0 or 1, and K = 0 takes only Special, but K is {k}",
    "folding the batch into M needs batch_b = 1, a plain A, dense rows and no batched bias",
    "MergeBatch needs merge_b0 of 2 or more, equal batches, no bias, and each output whole in one L0 tile, and has "
    "{plan_merge_b0}, batches of {batch_a} and {batch_b}, and {m} x {n} outputs in tiles of "
    "{plan_base_m} x {plan_base_n}",
    "b_l0 ({plan_b_l0}) may be below b_l1 ({plan_b_l1}) only if both operands are resident, and never above it",
    "only StreamK slices K, and it must, and needs K > 1, out_nd, deterministic_level < 2 "
    "and two vector cores a cube core",
    "K slices must be single tiles of one batch, and those of a last round must fit on {plan_used_core_num} cores",
    "an operand can stay in L1 for the whole kernel only if it has one matrix",
    "the last round can be cut only if items are single tiles of one batch and a full round comes first, spread only "
    "if they are whole matrices with no partial broadcast, and changed in one way only",
    "no cube instruction multiplies {dtype_a} by {dtype_b}; convert one of them first",
    "this chip cannot write a product of {dtype_a} and {dtype_b} as {dtype_c}",
    f"a cube instruction takes at most {limits.LONGEST_MMAD_SIDE} along each side, and a load into L0 "
    f"{limits.MOST_L0_LOAD_FRACTALS} fractals; the tile is "
    "{plan_base_m} x {plan_base_n} x {plan_base_k}",
    "all K steps, chunks and slices but the last must be multiples of 32 for 8-bit inputs and of 64 with MX scales, "
    "where base_k is {plan_base_k}, k_l1 {plan_k_l1} and single_core_k {plan_single_core_k}",
    f"a load takes at most {limits.MOST_LOAD_MATRICES} matrices of {limits.MOST_LOAD_ROWS} rows and "
    f"{limits.MOST_LOAD_COLUMNS} columns",
    "FIXP's buffer holds the scales of 512 columns on the 950 and of 256 before it, and base_n is {plan_base_n}",
    "one FIXP command cannot write b_l0 = {plan_b_l0} outputs that lie {m} x {n} elements apart",
    f"two pipes have {limits.EVENT_IDS} event ids, one for each slot between them, and the L1 slots of A, B and the "
    "bias, or the L0 and bias table's slots, are more: l1_stages is {plan_l1_stages} and l0_stages {plan_l0_stages}",
    "with the unit flag FIXP must write all that was computed, and MergeBatch writes only the diagonal",
    "GroupedMatmul deals out tiles of one group at a time, with all of K, and cuts none if the groups differ",
    "the vector cores scale this case's sums or widen its B, so it takes no merging and no K slices, and a widened "
    "B is streamed one matrix at a time",
)
(
    L1, L0A, L0B, L0C, BIAS_TABLE, UB, CORES, SIZES, FRACTALS, REGION, VECTOR_ONLY, FOLD, MERGE, SUBGROUP, SLICING,
    SLICES, RESIDENT, LAST_ROUND, INPUT_TYPES, OUTPUT_TYPE, MMAD_SIZE, K_STEP, LOAD_SIZE, SCALE_BUFFER, OUTPUT_STRIDE,
    EVENT_IDS, UNIT_FLAG, GROUPS, VECTOR_STAGE,
) = (1 << bit for bit in range(len(MESSAGES)))  # fmt: skip
# We infer these two from the vendor's reference, and a hand-written kernel may get round them. Such a plan is timed.
INFERRED = EVENT_IDS | UNIT_FLAG


@cache
def template(mask: int) -> str:
    """The messages of a mask, with their names in braces."""
    return "; ".join(message for bit, message in enumerate(MESSAGES) if mask >> bit & 1)


@jitable
def can_slice_k(chip: Chip, case: Case) -> bool:
    return case.out_nd and case.deterministic_level < 2 and chip.vector_cores == 2 * chip.cube_cores


@jitable
def is_well_formed(plan: Plan) -> bool:
    """Whether the nest can be worked out at all."""
    sizes = min(plan.used_core_num, plan.b_l1, plan.b_l0, plan.merge_b0, plan.single_core_m, plan.single_core_n)
    sizes = min(sizes, plan.single_core_k, plan.k_l1, plan.base_m, plan.base_n, plan.base_k)
    fewest = min(plan.l1_stages, plan.l0_stages, plan.l0c_stages)
    most = max(plan.l1_stages, plan.l1_stages_a, plan.l1_stages_b, plan.l0_stages, plan.l0c_stages)
    tail = min(plan.tail_m_main, plan.tail_n_main)
    return min(sizes, fewest) >= 1 and most <= MAX_STAGES and tail >= min(plan.tail_m_main, 1) and plan.swizzle_w >= 0


@jitable
def type_violations(chip: Chip, case: Case) -> int:
    """What rules out every plan on the cube cores."""
    if chip.any_types:
        return 0
    stage = stage_of(chip, case)
    if stage != WIDENS_WEIGHTS and not limits.cube_takes(case.dtype_a, case.dtype_b):
        return INPUT_TYPES
    # A chip with too few vector cores for our stage still has its own way to make bf16 of integer sums.
    converted = case.dtype_c == BF16 or (stage == SCALES_SUMS and case.dtype_c in (FP16, FP32))
    return OUTPUT_TYPE * (not (converted or limits.fixp_writes(chip, sums_integers(case), case.dtype_c)))


@jitable
def operator_violations(chip: Chip, case: Case, plan: Plan) -> int:
    """What the case's operator rules out of a plan's outline."""
    mask, sliced = 0, plan.branch == STREAM_K
    if case.operator == GROUPED:
        mask |= GROUPS * (plan.b_l1 > 1 or plan.spread_tail or sliced or (case.runs > 0 and plan.tail_m_main > 0))
    stage = NO_STAGE if plan.branch == SPECIAL else stage_of(chip, case)
    held = stage == WIDENS_WEIGHTS and (plan.hold_b != STREAMED or plan.b_l1 > 1)
    return mask | VECTOR_STAGE * (stage != NO_STAGE and (held or sliced or plan.merge_b0 > 1))


@jitable
def free_event_ids(case: Case, plan: Plan) -> int:
    """Of those between MTE1 and MTE2."""
    return limits.EVENT_IDS - l1_slots(plan, True) - l1_slots(plan, False) - case.has_bias * bias_slots(plan)


@jitable
def _instruction_violations(chip: Chip, case: Case, plan: Plan, nest: Nest) -> int:
    rows, columns = cube_extents(case, plan, nest)
    unit, chunk = case.k_unit, min(plan.k_l1, nest.slice_k)
    step, most = min(plan.base_k, chunk), limits.MOST_L0_LOAD_FRACTALS
    too_long = max(rows, columns) > most * FRACTAL or step > min(limits.LONGEST_MMAD_SIDE, most * unit)
    mask = MMAD_SIZE * too_long
    if unit > FRACTAL:
        lengths = step * (step < chunk) | chunk * (chunk < nest.slice_k)
        lengths |= nest.slice_k * (nest.grid_k > 1 and unit == limits.MX_STEP)
        mask |= K_STEP * (lengths & (unit - 1) > 0)
    mask |= LOAD_SIZE * (_load_is_too_large(case, plan, nest, True) or _load_is_too_large(case, plan, nest, False))
    mask |= SCALE_BUFFER * (nest.tile_n > limits.scaled_columns(chip) and fills_scale_buffer(chip, case))
    several = min(plan.b_l0, nest.group) > 1
    mask |= OUTPUT_STRIDE * (
        several and matrix_stride(case.batch, case.m, case.n, case.pitch_c) > limits.longest_output_stride(chip)
    )
    mask |= EVENT_IDS * (free_event_ids(case, plan) < 0 or plan.l0_stages + 2 * case.has_bias > limits.EVENT_IDS)
    return mask | UNIT_FLAG * (plan.fixpipe_unitflag and plan.merge_b0 > 1)


@jitable
def _load_is_too_large(case: Case, plan: Plan, nest: Nest, of_a: bool) -> bool:
    matrices, length, k = load_extents(case, plan, nest, of_a)
    rows, columns = (k, length) if (case.turns_a if of_a else case.turns_b) else (length, k)
    counted = columns * min(DTYPE_BYTES[case.dtype_a if of_a else case.dtype_b], 1.0)  # 4-bit data counts as bytes.
    return matrices > limits.MOST_LOAD_MATRICES or rows > limits.MOST_LOAD_ROWS or counted > limits.MOST_LOAD_COLUMNS


@jitable
def check(chip: Chip, case: Case, plan: Plan, nest: Nest) -> int:
    """The violation mask of a well-formed plan; 0 if it is feasible."""
    used = footprint(chip, case, plan, nest)
    mask = L1 * (used.l1 > chip.l1) | L0A * (used.l0a > chip.l0a) | L0B * (used.l0b > chip.l0b)
    mask |= L0C * (used.l0c > chip.l0c) | BIAS_TABLE * (used.bt > chip.bt) | UB * (used.ub > chip.ub)
    mask |= operator_violations(chip, case, plan)
    cut, sliced_tail = plan.tail_m_main > 0, plan.tail_k_cnt > 1
    if (plan.fold_batch and not can_fold(case)) or (plan.branch == TO_MATMUL and not plan.fold_batch):
        mask |= FOLD
    if plan.branch == SPECIAL:
        mask |= CORES * (plan.used_core_num > chip.vector_cores) | VECTOR_ONLY * (case.k > 1)
        return mask | LAST_ROUND * (cut or sliced_tail or plan.spread_tail) | MERGE * (plan.merge_b0 > 1)

    mask |= CORES * (plan.used_core_num > chip.cube_cores) | VECTOR_ONLY * (case.k == 0)
    if (plan.base_m | plan.base_n | plan.base_k | plan.k_l1) & 15:
        mask |= FRACTALS
    mask |= type_violations(chip, case) | _instruction_violations(chip, case, plan, nest)
    single_tile = nest.region_m == nest.tile_m and nest.region_n == nest.tile_n
    if not single_tile and (
        (nest.m_cnt > 1 and nest.region_m % nest.tile_m > 0) or (nest.n_cnt > 1 and nest.region_n % nest.tile_n > 0)
    ):
        mask |= REGION
    whole_matrices = nest.m_cnt * nest.n_cnt * nest.grid_k == 1
    if plan.branch == MERGE_BATCH or plan.merge_b0 > 1:
        stacks = plan.branch == MERGE_BATCH and plan.merge_b0 == plan.b_l1 == plan.b_l0 and nest.group > 1
        if not (stacks and single_tile and whole_matrices and case.batch_a == case.batch_b == case.batch):
            mask |= MERGE
        mask |= MERGE * case.has_bias
    mask |= SUBGROUP * (plan.b_l0 > plan.b_l1 or (streams(plan) and plan.b_l0 < plan.b_l1))
    sliced = nest.grid_k > 1 or sliced_tail
    mask |= SLICING * (sliced != (plan.branch == STREAM_K) or (sliced and not (can_slice_k(chip, case) and case.k > 1)))
    if sliced:
        crowded = sliced_tail and not 0 < nest.rest * plan.tail_k_cnt <= plan.used_core_num
        mask |= K_STEP * (sliced_tail and tail_slice_k(case, plan.tail_k_cnt) >= case.k > 1)
        mask |= SLICES * (not single_tile or plan.b_l1 > 1 or crowded)
    if (plan.hold_a == PER_CORE and case.batch_a > 1 and not plan.fold_batch) or (
        plan.hold_b == PER_CORE and case.batch_b > 1
    ):
        mask |= RESIDENT
    if (
        (cut and nest.full_rounds == 0)
        or (cut and (not single_tile or plan.b_l1 > 1 or sliced or plan.spread_tail or plan.merge_b0 > 1))
        or (sliced_tail and nest.grid_k > 1)
        or (plan.spread_tail and (not whole_matrices or is_partly_broadcast(case) or sliced))
    ):
        mask |= LAST_ROUND
    return mask
