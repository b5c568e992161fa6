"""The stock operator takes the first strategy whose conditions hold; it never compares their costs."""

from typing import NamedTuple

import numpy as np

from pipeline.bmm import plans
from pipeline.bmm.cases import PLAIN, Case, is_dense_bmm
from pipeline.bmm.nest import can_fold
from pipeline.bmm.plans import PLAN, Plan
from pipeline.bmm.search.special import vector_plan
from pipeline.bmm.stock import asw, batched, full_load
from pipeline.bmm.stock import problem as strategy
from pipeline.bmm.stock.fitting import shrink_to_fit
from pipeline.bmm.stock.four_bit import four_bit
from pipeline.bmm.stock.older_chips import older_chip
from pipeline.bmm.stock.other_operators import has_own_tiling, own_tiling
from pipeline.bmm.stock.problem import KNOWN_ARCH, Problem, cut_last_round, problem_of, set_bypass
from pipeline.bmm.stock.stream_k import mixed_stream_k, stream_k
from pipeline.hardware.dtypes import BF16, FP16, FP32, HF32
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import MANY_CASES, compiled_if, is_many, jitable
from pipeline.records import Records, zeros

MUL_COLUMNS = 4000  # Before the 950, a wider bf16 product with K = 1 stays on the cube.
NOT_ACCEPTED = "MatMulV3 and BatchMatMulV3 do not take this operator, these types, this format or this bias"


class StockChoices(NamedTuple):
    plans: Records
    strategies: np.ndarray  # Indices into STRATEGIES.
    stand_in: np.ndarray  # The operator's rules are not known for this chip, or it refuses the case.


@jitable
def _route(chip: Chip, case: Case, plan: Plan, through_api: bool) -> int:
    if case.k == 0:
        vector_plan(chip, case, plan, 1, 2)
        return strategy.K_ZERO
    known = chip.arch == KNOWN_ARCH
    trans_a = case.trans_a or (case.given_trans_a and not through_api)
    trans_b = case.trans_b or (through_api and case.n == 1 and not case.b_nz)
    problem = problem_of(case, False, trans_a, trans_b)
    one_dtype = case.dtype_a == case.dtype_b and (case.dtype_c == case.dtype_a or problem.size != 2)
    outer_product = case.k == 1 and not case.has_bias and not case.b_nz and one_dtype
    if through_api and outer_product and case.operator == PLAIN:
        kept = batched.keeps_outer_product(chip, problem) if known else case.dtype_a == BF16 and case.n > MUL_COLUMNS
        if not kept:
            vector_plan(chip, case, plan, 1, 2)
            return strategy.MUL_OPERATOR
    if can_fold(case) and (case.batch == 1 or not trans_a):
        problem = problem_of(case, True, trans_a, trans_b)
    if has_own_tiling(chip, case):
        own_tiling(chip, case, problem, plan)
        chosen = strategy.ASW_BASIC
    elif not known:
        chosen = older_chip(chip, case, problem, plan, through_api and case.batch == 1)
    elif through_api and problem.folded:
        chosen = _plain_matmul(chip, case, problem, plan)
    elif outer_product and problem.equal and batched.suits_to_mul(chip, problem, problem.batch):
        batched.to_mul(chip, case, problem, plan)
        return strategy.TO_MUL
    else:
        chosen = _batched_matmul(chip, case, problem, plan)
    if known and chosen != strategy.ITER_BATCH_BROADCAST:
        set_bypass(chip, case, problem, plan)
    if plan.branch == plans.ASW and problem.folded:
        plan.branch = plans.TO_MATMUL
    elif plan.branch == plans.ASW and plan.used_core_num < chip.cube_cores:
        plan.branch = plans.ASW_REDUCED
    return chosen


@jitable
def _batched_matmul(chip: Chip, case: Case, problem: Problem, plan: Plan) -> int:
    if not (case.bias_batched and case.batch > 1):
        if problem.equal and stream_k(chip, case, problem, plan, False):
            return strategy.STREAM_K
        if not case.b_nz and problem.equal:
            if not case.has_bias and not problem.true_fp32 and batched.merge_batch(chip, case, problem, plan):
                return strategy.MERGE_BATCH
            if batched.iter_batch(chip, case, problem, plan):
                return strategy.ITER_BATCH
            if batched.iter_batch_library(chip, case, problem, plan):
                return strategy.ITER_BATCH_LIBRARY
        elif not case.b_nz and batched.iter_batch_broadcast(chip, case, problem, plan):
            return strategy.ITER_BATCH_BROADCAST
        for of_a in (True, False):
            if full_load.suits_batched(chip, problem, of_a):
                full_load.batched(chip, case, problem, plan, of_a)
                return strategy.A_FULL_LOAD if of_a else strategy.B_FULL_LOAD
        if problem.equal:
            asw.asw_basic(chip, case, problem, plan, False)
            return strategy.ASW_BASIC
    asw.fallback(chip, case, problem, plan)
    return strategy.ASW_FALLBACK


@jitable
def _plain_matmul(chip: Chip, case: Case, problem: Problem, plan: Plan) -> int:
    if stream_k(chip, case, problem, plan, True):
        return strategy.STREAM_K
    if problem.size < 1 and four_bit(chip, case, problem, plan):
        return strategy.ASW_BASIC
    if mixed_stream_k(chip, case, problem, plan):
        return strategy.MIXED_STREAM_K
    cube_bound = asw.asw_basic(chip, case, problem, plan, True)
    chosen = strategy.ASW_BASIC
    for of_a in (True, False):
        if not cube_bound and full_load.suits_plain(chip, case, problem, plan, of_a):
            full_load.plain(chip, case, problem, plan, of_a)
            chosen = strategy.A_FULL_LOAD if of_a else strategy.B_FULL_LOAD
            break
    cut_last_round(chip, problem, plan)
    return chosen


@jitable
def is_accepted(case: Case) -> bool:
    """Whether the operator takes this case at all."""
    sixteen_bit = case.dtype_a in (FP16, BF16)
    types = case.dtype_a == case.dtype_b and (sixteen_bit or case.dtype_a in (FP32, HF32))
    output = case.out_nd and case.dtype_c in (case.dtype_a, FP32)
    bias = not case.has_bias or (case.k > 0 and not (case.bias_batched and case.batch_a != case.batch_b))
    return is_dense_bmm(case) and types and output and bias and (sixteen_bit or not case.b_nz)


def _choose_all(
    chips: Records, cases: Records, through_api: bool, chosen: Records, strategies: np.ndarray, stand_in: np.ndarray
) -> None:
    chip = chips[0]
    for row in range(len(cases)):
        case, plan = cases[row], chosen[row]
        strategies[row] = _route(chip, case, plan, through_api)
        stand_in[row] = chip.arch != KNOWN_ARCH or not is_accepted(case)
        if not shrink_to_fit(chip, case, plan, False):
            stand_in[row], strategies[row] = True, _last_resort(chip, case, plan)


@jitable
def _last_resort(chip: Chip, case: Case, plan: Plan) -> int:
    """Small tiles, which fit any chip."""
    if case.k <= 1:
        vector_plan(chip, case, plan, 1, 2)
        return strategy.MUL_OPERATOR
    problem = problem_of(case, False, case.trans_a, case.trans_b)
    strategy.tiled_plan(chip, case, problem, plan, plans.ASW, 64, 64, strategy.elements(problem, 64))
    return strategy.ASW_FALLBACK


def stock_choices(cases: Records, machine: Machine, through_api: bool = True) -> StockChoices:
    """Without `through_api`, the choice of the batched operator's tiling step alone."""
    choices = StockChoices(zeros(len(cases), PLAN), np.zeros(len(cases), np.int64), np.zeros(len(cases), np.bool_))
    compiled_if(is_many(len(cases), MANY_CASES), _choose_all)(machine.chips, cases, through_api, *choices)
    return choices
