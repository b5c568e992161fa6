"""The stock operator's strategies that give each core whole batches."""

import math
from typing import NamedTuple

from pipeline.bmm.cases import BATCH_AXES, Case
from pipeline.bmm.plans import ITER_BATCH, MERGE_BATCH, PER_ITEM, SPECIAL, Plan
from pipeline.bmm.search.seeds import outline, outline_batches
from pipeline.bmm.search.special import as_vector_plan
from pipeline.bmm.stock.problem import DEFAULT_SIDE, Problem, elements
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded, round_down, round_up
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

LEAST_BALANCE = 0.8


class Broadcast(NamedTuple):
    axes: int  # How many batch axes differ between A and B. The rest describes the innermost of them.
    of_a: bool
    innermost: bool  # No longer axis lies inside it, so consecutive batches share one matrix.
    run: int  # A group of batches must divide this.


@jitable
def broadcast_of(case: Case) -> Broadcast:
    differing, axis, inner = 0, 0, 1
    for index in range(BATCH_AXES):
        if case.axes_a[index] != case.axes_b[index]:
            differing, axis, inner = differing + 1, index, 1
        else:
            inner *= case.axes_a[index]
    run = inner if inner > 1 else max(case.axes_a[axis], case.axes_b[axis])
    return Broadcast(differing, case.axes_a[axis] == 1, inner == 1, run)


@jitable
def suits_to_mul(chip: Chip, problem: Problem, batches: int) -> bool:
    block = elements(problem, 32)
    m, n = round_up(problem.m, block), round_up(problem.n, block)
    row_suits = (
        problem.n != 1 and not block < problem.n <= elements(problem, 256) and problem.n * problem.size % 256 > 0
    )
    return batches >= 128 and row_suits and (m + n + float(m) * n) * problem.size <= chip.ub


@jitable
def to_mul(chip: Chip, case: Case, problem: Problem, plan: Plan) -> None:
    """A round's batches are two halves, which are our two stages."""
    block = elements(problem, 32)
    n = round_up(problem.n, block)
    m = round_up(problem.m, block) if n <= block else problem.m
    per_round = min(ceil_div(problem.batch, chip.vector_cores), elements(problem, chip.ub) // (m + n + m * n))
    stages = 2 if per_round > 1 else 1
    group = max(per_round // stages, 1)
    outline(plan, case, SPECIAL, min(chip.vector_cores, ceil_div(problem.batch, group)), problem.m, problem.n)
    as_vector_plan(plan, group, stages)


@jitable
def batches_in_half_l0(chip: Chip, problem: Problem) -> int:
    return min(chip.l0a // 2 // problem.bytes_a, chip.l0b // 2 // problem.bytes_b, chip.l0c // 2 // problem.bytes_c)


@jitable
def keeps_outer_product(chip: Chip, problem: Problem) -> bool:
    """Whether the API leaves a case with K = 1 to this operator; otherwise it calls Mul."""
    block = elements(problem, 32)
    depth_a, depth_b = FRACTAL if problem.trans_a else block, block if problem.trans_b else FRACTAL
    fits = (
        padded(problem.m) * depth_a * problem.size <= chip.l0a // 2
        and padded(problem.n) * depth_b * problem.size <= chip.l0b // 2
        and problem.bytes_c <= chip.l0c // 2
    )
    return suits_to_mul(chip, problem, problem.batch_a) or (problem.equal and problem.batch > chip.cube_cores and fits)


@jitable
def merge_batch(chip: Chip, case: Case, problem: Problem, plan: Plan) -> bool:
    m, n, size, block = problem.m, padded(problem.n), problem.size, elements(problem, 32)
    k = round_up(problem.k, block)
    if problem.batch < 4 * chip.cube_cores or k < 64 or m > problem.n:
        return False
    four_m = 4 * padded(m) if problem.trans_a else padded(4 * m)
    least_k = FRACTAL if problem.trans_a or not problem.trans_b else block
    if 2 * max(four_m, 4 * n) * least_k * size > chip.l0a or 8.0 * four_m * 4 * n > chip.l0c:
        return False
    tile_k = min(64, max(FRACTAL, round_down(elements(problem, chip.l0b) // (8 * n), FRACTAL)))
    fractal_rows = (padded(m) if problem.trans_a else m) / FRACTAL
    room, slack = fractal_rows * chip.l0c / (128 * n), 15 / 16
    stack = math.ceil(math.sqrt(room + slack**2 / 4) - slack / 2)
    in_l0c = max(1, int(min(room / (stack * fractal_rows), stack / fractal_rows)))
    per_core = ceil_div(problem.batch, chip.cube_cores)
    group = min(in_l0c, max(1, elements(problem, chip.l0b) // (2 * tile_k) // n), per_core)
    rows = group * padded(m) if problem.trans_a else padded(group * m)
    quarter = elements(problem, chip.l1 // 4)
    # Capping K steps by a count of rounds looks accidental, but it is what the operator does.
    steps = min(ceil_div(per_core, group), quarter // (max(rows, group * n) * tile_k), ceil_div(k, tile_k))
    _whole_batches(chip, case, plan, MERGE_BATCH, group, group, padded(m), n, tile_k)
    plan.merge_b0, plan.k_l1 = group, tile_k * max(steps, 1)
    plan.spread_tail, plan.used_core_num = True, chip.cube_cores
    return True


@jitable
def iter_batch(chip: Chip, case: Case, problem: Problem, plan: Plan) -> bool:
    in_l1 = chip.l1 // 2 // (problem.bytes_a + problem.bytes_b + problem.bytes_bias)
    if problem.batch <= chip.cube_cores or in_l1 < 1:
        return False
    fits = batches_in_half_l0(chip, problem) >= 1 and (problem.bytes_bias == 0 or 8 * padded(problem.n) <= chip.bt)
    if not fits and _balance(chip, problem, in_l1) < LEAST_BALANCE:
        return False
    group = min(in_l1, ceil_div(problem.batch, chip.cube_cores))
    hold_both(chip, case, problem, plan, min(group, 8) if problem.bytes_a + problem.bytes_b > 8192 else group, fits)
    return True


@jitable
def iter_batch_library(chip: Chip, case: Case, problem: Problem, plan: Plan) -> bool:
    """Its inner loop is not public, so it is taken to be IterBatch's, with a round's batches in two stages."""
    pair = problem.bytes_a + problem.bytes_b
    per_round = min(chip.l1 // (pair + problem.bytes_bias), ceil_div(problem.batch, chip.cube_cores))
    if per_round < 2:
        return False
    if batches_in_half_l0(chip, problem) < 1 and _balance(chip, problem, chip.l1 // 2 // pair) < LEAST_BALANCE:
        return False
    hold_both(chip, case, problem, plan, per_round // 2, False)
    plan.base_m, plan.base_n = padded(problem.m), padded(problem.n)
    if max(plan.base_m, plan.base_n) > DEFAULT_SIDE:
        plan.base_m = plan.base_n = DEFAULT_SIDE
    plan.spread_tail = True
    return True


@jitable
def iter_batch_broadcast(chip: Chip, case: Case, problem: Problem, plan: Plan) -> bool:
    broadcast = broadcast_of(case)
    room, pair = chip.l1 // 2 - problem.bytes_bias, problem.bytes_a + problem.bytes_b
    if broadcast.axes != 1 or problem.batch <= chip.cube_cores or pair > room:
        return False
    shared = problem.bytes_a if broadcast.of_a else problem.bytes_b
    group = (room - shared) // (pair - shared) if broadcast.innermost else room // pair
    group = min(group, ceil_div(problem.batch, chip.cube_cores))
    while broadcast.run % group:
        group -= 1
    fits = batches_in_half_l0(chip, problem) >= 1 or (
        problem.bytes_a <= chip.l0a and problem.bytes_b <= chip.l0b and chip.l0c // 2 // problem.bytes_c > 1
    )
    if group < 2 or (not fits and _balance(chip, problem, group) < LEAST_BALANCE):
        return False
    hold_both(chip, case, problem, plan, group, fits)
    return True


@jitable
def _balance(chip: Chip, problem: Problem, group: int) -> float:
    return problem.batch / chip.cube_cores / (ceil_div(ceil_div(problem.batch, group), chip.cube_cores) * group)


@jitable
def hold_both(chip: Chip, case: Case, problem: Problem, plan: Plan, group: int, fits: bool) -> None:
    m, n, k = padded(problem.m), padded(problem.n), padded(problem.k)
    tile_m, tile_n, tile_k = m, n, k
    if not fits:
        half = elements(problem, chip.l0a // 2)
        tile_k = k if k < min(m, n) else max(min(k, half // min(m, n)), 1)
        tile_m, tile_n = max(min(m, half // tile_k), 1), max(min(n, half // tile_k), 1)
        if problem.bytes_bias:
            tile_n = min(tile_n, chip.bt // 8)
        if tile_m >= tile_n:
            tile_m = min(tile_m, chip.l0c // 8 // tile_n)
        else:
            tile_n = min(tile_n, chip.l0c // 8 // tile_m)
        tile_m, tile_n = max(round_down(tile_m, FRACTAL), FRACTAL), max(round_down(tile_n, FRACTAL), FRACTAL)
        tile_k = max(round_down(tile_k, FRACTAL), FRACTAL)
    in_l0 = max(1, min(batches_in_half_l0(chip, problem), group))
    _whole_batches(chip, case, plan, ITER_BATCH, group, in_l0, tile_m, tile_n, tile_k)
    plan.hold_a = plan.hold_b = PER_ITEM
    plan.k_l1 = k


@jitable
def _whole_batches(
    chip: Chip, case: Case, plan: Plan, branch: int, group: int, in_l0: int, tile_m: int, tile_n: int, tile_k: int
) -> None:
    outline_batches(plan, case, branch, chip.cube_cores, group, tile_m, tile_n)
    plan.base_k, plan.b_l0 = tile_k, in_l0
    plan.l1_stages = plan.l0_stages = plan.l0c_stages = 2
