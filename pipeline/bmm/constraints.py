"""The one check of a plan. The search proposes nothing that it refuses."""

from typing import NamedTuple

from pipeline.bmm.cases import Case
from pipeline.bmm.nest import Nest, can_fold, cube_extents, group_shares, is_partly_broadcast, streams
from pipeline.bmm.plans import MERGE_BATCH, PER_CORE, PER_ITEM, SPECIAL, STREAM_K, TO_MATMUL, Plan, bias_slots, l1_slots
from pipeline.hardware.arithmetic import padded, round_up
from pipeline.hardware.costs import operand_bytes
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES, FP32
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

MAX_STAGES = 8
UB_ALIGNMENT = 32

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
    "folding the batch into M needs batch_b = 1, a plain A and no batched bias",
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
)
(
    L1, L0A, L0B, L0C, BIAS_TABLE, UB, CORES, SIZES, FRACTALS, REGION, VECTOR_ONLY, FOLD, MERGE, SUBGROUP, SLICING,
    SLICES, RESIDENT, LAST_ROUND,
) = (1 << bit for bit in range(len(MESSAGES)))  # fmt: skip


class Footprint(NamedTuple):
    """Bytes that a plan occupies, with all its stages."""

    l1: float
    l0a: float
    l0b: float
    l0c: float
    bt: float
    ub: float


@jitable
def footprint(case: Case, plan: Plan, nest: Nest) -> Footprint:
    bias_rows = (nest.group if case.bias_batched else 1) if case.has_bias else 0
    if plan.branch == SPECIAL:
        copies_a = 1 if group_shares(case, plan, True) else nest.group
        copies_b = 1 if group_shares(case, plan, False) else nest.group
        stage = (
            _in_ub(case.dtype_a, copies_a * nest.region_m * case.k)
            + _in_ub(case.dtype_b, copies_b * nest.region_n * case.k)
            + _in_ub(case.dtype_c, bias_rows * nest.region_n)
            + _in_ub(case.dtype_c, nest.group * nest.region_m * nest.region_n)
        )
        return Footprint(0.0, 0.0, 0.0, 0.0, 0.0, float(stage * plan.l1_stages))

    rows, columns = cube_extents(case, plan, nest)
    in_l0 = 1 if plan.merge_b0 > 1 else min(plan.b_l0, nest.group)
    l1 = (
        l1_slots(plan, True) * l1_slot_bytes(case, plan, nest, True)
        + l1_slots(plan, False) * l1_slot_bytes(case, plan, nest, False)
        + bias_slots(plan) * bias_rows * padded(nest.region_n) * DTYPE_BYTES[case.dtype_c]
    )
    step_k = min(plan.base_k, plan.k_l1, nest.slice_k)
    slices = max(nest.grid_k, plan.tail_k_cnt)
    return Footprint(
        l1,
        plan.l0_stages * in_l0 * operand_bytes(case.dtype_a, rows, step_k),
        plan.l0_stages * in_l0 * operand_bytes(case.dtype_b, columns, step_k),
        float(plan.l0c_stages) * in_l0 * padded(rows) * padded(columns) * ACCUMULATOR_BYTES,
        float(min(bias_rows, in_l0)) * padded(columns) * ACCUMULATOR_BYTES,
        float(slices) * _in_ub(FP32, columns) if slices > 1 else 0.0,  # The reduction takes at least a row of each.
    )


@jitable
def _in_ub(dtype: int, elements: int) -> int:
    return round_up(int(elements * DTYPE_BYTES[dtype] + 0.5), UB_ALIGNMENT)


@jitable
def l1_slot_bytes(case: Case, plan: Plan, nest: Nest, of_a: bool) -> float:
    hold, dtype = (plan.hold_a, case.dtype_a) if of_a else (plan.hold_b, case.dtype_b)
    if hold == PER_CORE:
        return operand_bytes(dtype, nest.m if of_a else case.n, case.k)
    k = nest.slice_k if hold == PER_ITEM else min(plan.k_l1, nest.slice_k)
    if plan.merge_b0 > 1:
        return operand_bytes(dtype, cube_extents(case, plan, nest)[0 if of_a else 1], k)
    rows, columns = (nest.region_m, nest.region_n) if hold == PER_ITEM else (nest.tile_m, nest.tile_n)
    return (1 if group_shares(case, plan, of_a) else nest.group) * operand_bytes(dtype, rows if of_a else columns, k)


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
def check(chip: Chip, case: Case, plan: Plan, nest: Nest) -> int:
    """The violation mask of a well-formed plan; 0 if it is feasible."""
    used = footprint(case, plan, nest)
    mask = L1 * (used.l1 > chip.l1) | L0A * (used.l0a > chip.l0a) | L0B * (used.l0b > chip.l0b)
    mask |= L0C * (used.l0c > chip.l0c) | BIAS_TABLE * (used.bt > chip.bt) | UB * (used.ub > chip.ub)
    cut, sliced_tail = plan.tail_m_main > 0, plan.tail_k_cnt > 1
    if (plan.fold_batch and not can_fold(case)) or (plan.branch == TO_MATMUL and not plan.fold_batch):
        mask |= FOLD
    if plan.branch == SPECIAL:
        mask |= CORES * (plan.used_core_num > chip.vector_cores) | VECTOR_ONLY * (case.k > 1)
        return mask | LAST_ROUND * (cut or sliced_tail or plan.spread_tail) | MERGE * (plan.merge_b0 > 1)

    mask |= CORES * (plan.used_core_num > chip.cube_cores) | VECTOR_ONLY * (case.k == 0)
    if (plan.base_m | plan.base_n | plan.base_k | plan.k_l1) & 15:
        mask |= FRACTALS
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
