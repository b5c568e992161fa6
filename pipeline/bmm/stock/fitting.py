"""Makes a plan fit the chip's buffers, and the stock kernels."""

from pipeline.bmm import constraints
from pipeline.bmm.cases import Case
from pipeline.bmm.groups import tile_rows
from pipeline.bmm.nest import can_fold, nest_of
from pipeline.bmm.plans import ASW, ASW_REDUCED, SPECIAL, STREAMED, TO_MATMUL, Plan
from pipeline.bmm.search.seeds import DEFAULT_SWIZZLE
from pipeline.bmm.stock import limits
from pipeline.bmm.stock.older_chips import slice_k
from pipeline.bmm.stock.problem import KNOWN_ARCH, problem_of
from pipeline.hardware.arithmetic import ceil_div, padded, round_down, round_up
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

MAX_SHRINKS = 96
_OTHER_KERNEL = (
    limits.UNFOLDED | limits.MERGING | limits.MERGED_FORMAT | limits.WHOLE_BATCHES | limits.HALF_RESIDENT
    | limits.LARGE_ITEM | limits.RESIDENCY | limits.SLICED_BROADCAST | limits.OTHER_SLICES
)  # fmt: skip


@jitable
def shrink_to_fit(chip: Chip, case: Case, plan: Plan, keep_stages: bool) -> bool:
    """Whether the plan ends up feasible. With `keep_stages`, tiles give way before L0 or L0C loses a stage."""
    for _ in range(MAX_SHRINKS):
        mask = constraints.check(chip, case, plan, nest_of(case, plan))
        if mask == 0 or not _shrink(plan, mask, case.k_unit, keep_stages):
            break
    return mask == 0


@jitable
def _shrink(plan: Plan, mask: int, unit: int, keep_stages: bool) -> bool:
    """One step towards fitting. False if no step is left."""
    in_l0 = mask & (constraints.L0A | constraints.L0B)
    if mask & constraints.K_STEP:
        plan.base_k, plan.k_l1 = round_up(plan.base_k, unit), round_up(plan.k_l1, unit)
        plan.single_core_k = round_up(plan.single_core_k, unit)
    elif mask & constraints.SCALE_BUFFER or (mask & constraints.MMAD_SIZE and plan.base_n > plan.base_k):
        plan.single_core_n = plan.single_core_n if plan.single_core_n > plan.base_n else padded(plan.base_n // 2)
        plan.base_n = padded(plan.base_n // 2)
    elif mask & constraints.OUTPUT_STRIDE and plan.b_l0 > 1:
        plan.b_l0 = 1
    elif mask == constraints.EVENT_IDS and plan.l1_stages > 2:
        plan.l1_stages = 2 if keep_stages else 3
    elif mask & constraints.L1 and plan.l1_stages > 2:
        plan.l1_stages = 2
    elif (
        mask & (constraints.L1 | constraints.UB) and plan.k_l1 > plan.base_k and STREAMED in (plan.hold_a, plan.hold_b)
    ):
        steps = ceil_div(plan.k_l1, plan.base_k)
        plan.k_l1 = plan.base_k * (steps - ceil_div(steps, 8))
    elif mask & (constraints.L1 | constraints.UB) and plan.b_l1 > 1 and plan.merge_b0 == 1:
        plan.b_l1 //= 2
        plan.b_l0 = min(plan.b_l0, plan.b_l1)
    elif in_l0 and plan.l0_stages > 1 and not keep_stages:
        plan.l0_stages = 1
    elif (in_l0 or mask & (constraints.L1 | constraints.MMAD_SIZE)) and plan.base_k > unit:
        plan.base_k = round_up(plan.base_k // 2, unit)
        plan.k_l1 = max(round_down(plan.k_l1, plan.base_k), plan.base_k)
    elif mask & constraints.L0C and plan.l0c_stages > 1 and not keep_stages:
        plan.l0c_stages = 1
    else:
        return False
    return True


@jitable
def as_single_tiles(chip: Chip, case: Case, plan: Plan) -> None:
    """The same L0 tile in the plainest kernel: one streamed tile of one batch an item, with all of K."""
    nest = nest_of(case, plan)
    plan.single_core_m = plan.base_m = padded(nest.tile_m)
    plan.single_core_n = plan.base_n = padded(nest.tile_n)
    tiles = tile_rows(case, plan.fold_batch, plan.base_m) * ceil_div(case.n, plan.base_n)
    plan.single_core_k, plan.used_core_num = case.k, min(tiles, plan.used_core_num)
    plan.branch = TO_MATMUL if plan.fold_batch else ASW if plan.used_core_num == chip.cube_cores else ASW_REDUCED
    plan.b_l1 = plan.b_l0 = plan.merge_b0 = plan.tail_k_cnt = 1
    plan.tail_m_main = plan.tail_n_main = 0
    plan.bypass_a = plan.bypass_a and plan.base_n >= case.n
    plan.bypass_b = plan.bypass_b and plan.base_m >= nest.m
    plan.hold_a = plan.hold_b = STREAMED
    plan.l1_stages_a = plan.l1_stages_b = 0
    plan.spread_tail, plan.fixpipe_unitflag, plan.swizzle_w = False, True, DEFAULT_SWIZZLE


@jitable
def has_stock_kernel(chip: Chip, case: Case, outline: Plan) -> bool:
    """Whether `make_deployable` would keep this outline's loop."""
    return (
        outline.branch == SPECIAL or not limits.loop_needs(chip, case, outline, nest_of(case, outline)) & _OTHER_KERNEL
    )


@jitable
def make_deployable(chip: Chip, case: Case, plan: Plan) -> bool:
    """Changes a feasible plan into the nearest one that the stock kernels run. False if there is none."""
    if plan.branch == SPECIAL:
        return limits.unmet_needs(chip, case, plan, nest_of(case, plan)) == 0
    for attempt in range(2):
        nest = nest_of(case, plan)
        needs = limits.unmet_needs(chip, case, plan, nest)
        if needs == 0 and attempt == 0:
            return True
        if attempt or needs & _OTHER_KERNEL or (needs & limits.BATCHED_CUT and plan.tail_k_cnt > 1):
            plan.fold_batch = can_fold(case)
            as_single_tiles(chip, case, plan)
        if needs & limits.OTHER_SLICES and chip.arch != KNOWN_ARCH and nest.grid_k > 1 and case.batch == 1:
            slice_k(chip, case, problem_of(case, True, case.trans_a, case.trans_b), plan)
        _drop_unmet(chip, case, plan)
        if shrink_to_fit(chip, case, plan, True) and limits.unmet_needs(chip, case, plan, nest_of(case, plan)) == 0:
            return True
    return False


@jitable
def _drop_unmet(chip: Chip, case: Case, plan: Plan) -> None:
    """Gives up what the plan's own kernel has no field for."""
    nest = nest_of(case, plan)
    needs = limits.unmet_needs(chip, case, plan, nest)
    if needs & (limits.ANY_CUT | limits.BATCHED_CUT | limits.LONG_CUT):
        plan.tail_m_main = plan.tail_n_main = 0
    if needs & limits.BYPASS:
        plan.bypass_a = plan.bypass_b = False
    if needs & limits.WINDOW:
        plan.swizzle_w = DEFAULT_SWIZZLE
    if needs & limits.RAGGED_CHUNK:
        plan.base_k = min(plan.base_k, plan.k_l1)
        plan.k_l1 = round_down(plan.k_l1, plan.base_k)
    if needs & limits.L1_STAGES:
        plan.l1_stages, plan.l1_stages_a, plan.l1_stages_b = 2, 0, 0
    if needs & limits.L0_STAGES:
        whole_batches = plan.merge_b0 > 1 or limits.iterates(plan, nest)
        plan.l0_stages = 2
        plan.l0c_stages = 2 if whole_batches else min(plan.l0c_stages, 1 if plan.tail_k_cnt > 1 else 2)
    plan.spread_tail = plan.spread_tail and not needs & limits.SPREAD
    plan.fixpipe_unitflag = plan.fixpipe_unitflag and not needs & limits.UNIT_FLAG
    plan.direct_out = plan.apart_a = plan.apart_b = False
