"""The stock operator's full-load strategies: one operand stays in L1, and the other streams past it."""

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import ASW, PER_CORE, Plan
from pipeline.bmm.stock.problem import (
    DEFAULT_SIDE,
    LARGE_LOAD,
    Problem,
    cut_last_round,
    elements,
    tiled_plan,
    writes_through_ub,
)
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded, round_down
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable


@jitable
def suits_batched(chip: Chip, problem: Problem, of_a: bool) -> bool:
    matrices, side, size = (
        (problem.batch_a, problem.m, problem.bytes_a) if of_a else (problem.batch_b, problem.n, problem.bytes_b)
    )
    other_side, other_size = (problem.n, problem.bytes_b) if of_a else (problem.m, problem.bytes_a)
    plenty = (
        float(problem.batch) * other_size >= chip.l1 * chip.cube_cores
        or problem.batch * ceil_div(other_side, DEFAULT_SIDE) >= 4 * chip.cube_cores
    )
    return matrices == 1 and side <= DEFAULT_SIDE and 2 * size <= chip.l1 and plenty


@jitable
def suits_plain(chip: Chip, case: Case, problem: Problem, plan: Plan, of_a: bool) -> bool:
    """`plan` holds the searched tile."""
    down, across = ceil_div(problem.m, plan.base_m), ceil_div(problem.n, plan.base_n)
    if 4 * (_held_bytes(problem, of_a) + _bias_bytes(case, problem, plan.base_n, of_a)) > 3 * chip.l1:
        return False
    if not of_a:
        return down > chip.cube_cores
    direct = not writes_through_ub(chip, case, problem.m, down * across)
    return across > chip.cube_cores and direct and (problem.k > 128 or down == 1)


@jitable
def batched(chip: Chip, case: Case, problem: Problem, plan: Plan, of_a: bool) -> None:
    """Starts from the default tile."""
    held, tile_k = _held_bytes(problem, of_a), elements(problem, 128)
    free = elements(problem, chip.l1 - held - _bias_bytes(case, problem, DEFAULT_SIDE, of_a))
    side = _streamed_side(chip, problem, of_a, free, DEFAULT_SIDE, DEFAULT_SIDE, tile_k)
    most = max(1, min(ceil_div(problem.k, tile_k), free // (2 * tile_k * side), 4))
    _hold(chip, case, problem, plan, of_a, DEFAULT_SIDE, side, tile_k)
    plan.k_l1 = tile_k * _steps(problem, of_a, side, tile_k, most)
    plan.l1_stages = 4 if held + 4 * side * plan.k_l1 * problem.size <= chip.l1 else 2
    if problem.batch == 1:
        cut_last_round(chip, problem, plan)


@jitable
def plain(chip: Chip, case: Case, problem: Problem, plan: Plan, of_a: bool) -> None:
    """Starts from the searched tile in `plan`. A work item spans the whole of the resident side."""
    held_side, side, length = (plan.base_m, plan.base_n, problem.n) if of_a else (plan.base_n, plan.base_m, problem.m)
    held, tile_k = _held_bytes(problem, of_a), plan.base_k
    free = elements(problem, chip.l1 - held - _bias_bytes(case, problem, plan.base_n, of_a))
    side = min(side, padded(ceil_div(length, chip.cube_cores)))
    side = _streamed_side(chip, problem, of_a, free, held_side, side, tile_k)
    fit = free // (2 * tile_k * side)
    most = max(1, min(ceil_div(problem.k, tile_k), fit, 4))
    short_rows = _streams_along_k(problem, of_a) and most == fit and most * tile_k % 256 > 0
    if short_rows and 4 * tile_k * held_side * problem.size <= chip.l0a:
        tile_k *= 2
        side = min(side, elements(problem, chip.l0b) // (2 * tile_k))
    steps = _steps(problem, of_a, side, tile_k, most)
    _hold(chip, case, problem, plan, of_a, held_side, side, tile_k)
    plan.k_l1 = tile_k * min(steps, ceil_div(padded(problem.k), tile_k))
    bias = _bias_bytes(case, problem, plan.base_n, of_a)
    plan.l1_stages = 4 if held + 4 * side * steps * tile_k * problem.size + 2 * bias <= chip.l1 else 2
    plan.single_core_m, plan.single_core_n = (padded(problem.m), side) if of_a else (side, padded(problem.n))
    plan.used_core_num = min(chip.cube_cores, ceil_div(length, side))


@jitable
def _held_bytes(problem: Problem, of_a: bool) -> int:
    return problem.bytes_a if of_a else problem.bytes_b


@jitable
def _bias_bytes(case: Case, problem: Problem, tile_n: int, of_a: bool) -> int:
    """Two stages of a tile's bias beside A; all of it beside B."""
    return int(2 * tile_n * DTYPE_BYTES[case.dtype_c]) if of_a and case.has_bias else problem.bytes_bias


@jitable
def _streams_along_k(problem: Problem, of_a: bool) -> bool:
    """Whether K is contiguous in the operand that streams."""
    return problem.trans_b if of_a else not problem.trans_a


@jitable
def _streamed_side(chip: Chip, problem: Problem, of_a: bool, free: int, held_side: int, most: int, tile_k: int) -> int:
    """It leaves room for two stages in the `free` elements of L1, and for two L0C buffers."""
    side = min(most, round_down(min(free // (2 * tile_k), chip.l0c // (8 * held_side)), FRACTAL))
    sector = elements(problem, 128)
    return max(round_down(side, sector) if side > sector and not _streams_along_k(problem, of_a) else side, FRACTAL)


@jitable
def _steps(problem: Problem, of_a: bool, side: int, tile_k: int, most: int) -> int:
    """The fewest K steps that make a large and aligned load."""
    for steps in range(1, most):
        row = steps * tile_k * problem.size
        if side * row >= LARGE_LOAD and (row % 256 == 0 or not _streams_along_k(problem, of_a)):
            return steps
    return most


@jitable
def _hold(
    chip: Chip, case: Case, problem: Problem, plan: Plan, of_a: bool, held_side: int, side: int, tile_k: int
) -> None:
    tile_m, tile_n = (held_side, side) if of_a else (side, held_side)
    tiled_plan(chip, case, problem, plan, ASW, tile_m, tile_n, tile_k)
    plan.hold_a, plan.hold_b = PER_CORE * of_a, PER_CORE * (not of_a)
