"""What the matmul kernels of CATLASS can run, and the nearest such plan to any other."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.nest import Nest, can_fold, nest_of
from pipeline.bmm.plans import ASW, SPECIAL, STREAM_K, STREAMED, TO_MATMUL, Plan, l1_slots
from pipeline.bmm.stock.batched import batches_in_half_l0, hold_both
from pipeline.bmm.stock.fitting import as_single_tiles
from pipeline.bmm.stock.limits import iterates
from pipeline.bmm.stock.problem import KNOWN_ARCH, problem_of
from pipeline.deploy.export.whole_tiles import reserve_whole_tiles
from pipeline.hardware.arithmetic import FRACTAL, ceil_div
from pipeline.hardware.dtypes import INT8
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.records import Records

# Bit i of a mask stands for loss i.
LOSSES = (
    "MergeBatch",
    "an operand that stays in L1",
    "several tiles or batches in one work item",
    "K slices in this kernel",
    "a cut last round",
    "the unit flag with two L0C stages, or with int8",
    "this many stages",
    "this L2 policy",
    "the count of K slices, which the kernel works out itself",
    "the counts of batches in L1 and L0, which the kernel works out itself",
)
MERGING, RESIDENCY, LARGE_ITEM, SLICES, CUT, UNIT_FLAG, STAGES, L2_POLICY, SLICE_COUNT, BATCH_COUNTS = (
    1 << bit for bit in range(len(LOSSES))
)
NO_FIT = -1
MOST_EVENTS = 8  # The stages of A and B and the bias each need one, in L1 and again in L0.


def convert_all(
    chips: Records, cases: Records, plans: Records, keep_flag: bool, losses: np.ndarray, grown: Records
) -> None:
    """`keep_flag` settles which of the unit flag and a second L0C stage a plan with both keeps."""
    chip = chips[0]
    for row in range(len(plans)):
        case, plan, grown[0] = cases[row], plans[row], cases[row]
        if plan.branch == SPECIAL:
            continue
        if _suits_multi_batch(chip, case, plan, nest_of(case, plan)):
            losses[row] = _as_multi_batch(chip, case, plan)
            continue
        lost = _as_tiles(chip, case, plan) | _fit_stages(case, plan, keep_flag)
        unit = 2 * FRACTAL if case.dtype_a == INT8 else FRACTAL  # Every side is whole blocks of 32 B.
        fits = reserve_whole_tiles(chip, case, plan, unit, grown[0]) and plan.base_k % unit == 0
        losses[row] = lost | _set_l2_policy(chip, case, plan) if fits else NO_FIT


@jitable
def _suits_multi_batch(chip: Chip, case: Case, plan: Plan, nest: Nest) -> bool:
    """MmadMultiBatch takes whole matrices through L0."""
    equal = 1 < case.batch == case.batch_a == case.batch_b
    fit = batches_in_half_l0(chip, problem_of(case, False, case.trans_a, case.trans_b)) > 0
    return (
        chip.arch == KNOWN_ARCH
        and equal
        and fit
        and case.dtype_a != INT8
        and (iterates(plan, nest) or plan.merge_b0 > 1)
    )


@jitable
def _as_multi_batch(chip: Chip, case: Case, plan: Plan) -> int:
    """Its batch counts are taken to be as many as fit two stages."""
    problem = problem_of(case, False, case.trans_a, case.trans_b)
    in_l1 = min(chip.l1 // 2 // (problem.bytes_a + problem.bytes_b), ceil_div(case.batch, chip.cube_cores))
    in_l0 = min(batches_in_half_l0(chip, problem), in_l1)
    lost = MERGING * (plan.merge_b0 > 1) | L2_POLICY * (plan.bypass_a or plan.bypass_b or plan.direct_out)
    lost |= BATCH_COUNTS * (plan.b_l1 != in_l1 or plan.b_l0 != in_l0 or plan.spread_tail) | STAGES * (
        plan.l1_stages > 2
    )
    hold_both(chip, case, problem, plan, in_l1, True)
    return lost


@jitable
def _as_tiles(chip: Chip, case: Case, plan: Plan) -> int:
    """One streamed tile an item. Only plain matmul has kernels with K slices."""
    nest = nest_of(case, plan)
    lost = MERGING * (plan.merge_b0 > 1) | RESIDENCY * (plan.hold_a != STREAMED or plan.hold_b != STREAMED)
    lost |= LARGE_ITEM * (lost == 0 and nest.group * nest.region_m * nest.region_n > nest.tile_m * nest.tile_n)
    lost |= SLICES * ((plan.branch == STREAM_K and nest.batch > 1) or (plan.tail_k_cnt > 1 and chip.arch != KNOWN_ARCH))
    if lost:
        plan.fold_batch = can_fold(case)
        as_single_tiles(chip, case, plan)
    lost |= CUT * (plan.tail_m_main > 0) | SLICE_COUNT * (plan.branch == STREAM_K)
    plan.tail_m_main = plan.tail_n_main = 0
    plan.spread_tail = plan.apart_a = plan.apart_b = False
    if plan.branch != STREAM_K:
        plan.fold_batch = plan.fold_batch and case.batch > 1
        plan.branch = TO_MATMUL if plan.fold_batch else ASW
    return lost


@jitable
def _fit_stages(case: Case, plan: Plan, keep_flag: bool) -> int:
    most = (MOST_EVENTS - case.has_bias) // 2
    lost = STAGES * (plan.l0_stages > most or plan.l0c_stages > 2)
    if l1_slots(plan, True) + l1_slots(plan, False) + case.has_bias > MOST_EVENTS:
        plan.l1_stages_a, plan.l1_stages_b = min(plan.l1_stages_a, most), min(plan.l1_stages_b, most)
        plan.l1_stages, lost = min(plan.l1_stages, most), STAGES
    plan.l0_stages = min(plan.l0_stages, most)
    plan.l0c_stages = min(plan.l0c_stages, 2)
    if plan.fixpipe_unitflag and (plan.l0c_stages > 1 or case.dtype_a == INT8):
        plan.fixpipe_unitflag = keep_flag and case.dtype_a != INT8
        plan.l0c_stages = 1 if plan.fixpipe_unitflag else plan.l0c_stages
        lost |= UNIT_FLAG
    return lost


@jitable
def _set_l2_policy(chip: Chip, case: Case, plan: Plan) -> int:
    """There is no argument for it. The 950's basic kernel bypasses L2 for an operand that it reads once."""
    nest = nest_of(case, plan)
    bypasses = chip.arch == KNOWN_ARCH and nest.batch == 1 and plan.branch != STREAM_K
    bypass_a, bypass_b = bypasses and nest.n_cnt == 1, bypasses and nest.m_cnt == 1
    lost = L2_POLICY * (plan.direct_out or plan.bypass_a != bypass_a or plan.bypass_b != bypass_b)
    plan.bypass_a, plan.bypass_b, plan.direct_out = bypass_a, bypass_b, False
    return lost
