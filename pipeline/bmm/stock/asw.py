"""The stock operator's tile search."""

import math

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import ASW, Plan
from pipeline.bmm.stock.problem import (
    DEFAULT_SIDE,
    Problem,
    default_rows,
    elements,
    k_steps,
    tiled_plan,
    writes_through_ub,
)
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded, round_down, round_up
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable


@jitable
def asw_basic(chip: Chip, case: Case, problem: Problem, plan: Plan, plain: bool) -> bool:
    """`plain` selects the unbatched operator's variant. Returns whether it counts the tile as cube-bound."""
    tile_m, tile_n, cube_bound = _search_tile(chip, problem, plain)
    tile_m, tile_n = min(tile_m, padded(problem.m)), min(tile_n, padded(problem.n))
    deepest = elements(problem, chip.l0a // 2) // max(tile_m, tile_n)
    if padded(problem.k) <= deepest:
        tile_k = padded(problem.k)
    elif not problem.k_inner:
        tile_k = max(round_down(deepest, FRACTAL), FRACTAL)
    elif deepest * problem.size >= 256:
        tile_k = round_down(deepest, elements(problem, 256))
    else:
        tile_k = elements(problem, 256)
        while tile_k > max(deepest, FRACTAL):
            tile_k //= 2
    tiles = tiled_plan(chip, case, problem, plan, ASW, tile_m, tile_n, tile_k)
    bias = problem.bytes_bias > 0
    step_bytes = tile_k * (tile_m + tile_n) * problem.size
    if not plain:
        steps = k_steps(chip, problem, tile_m, tile_n, tile_k)
        plan.l1_stages = 4 if 4 * (steps * step_bytes + 4 * tile_n * bias) <= chip.l1 else 2
    elif not writes_through_ub(chip, case, problem.m, tiles):
        plan.k_l1 = tile_k * max(1, min(4, int((chip.l1 - 1024 * bias) / 2 / step_bytes)))
    return cube_bound


@jitable
def _search_tile(chip: Chip, problem: Problem, plain: bool) -> tuple[int, int, bool]:
    """Trades a tile's loads per flop against the balance of its rounds."""
    m, n, k, cores = problem.m, problem.n, problem.k, chip.cube_cores
    l2_over_gm = chip.ini_l2_rate / chip.ini_ddr_rate
    l2_over_cube = chip.ini_l2_rate / 1024 / 8 * (16 if problem.true_fp32 else 1)
    spill = max(1.0, float(problem.batch_a) * (m + n) * k * problem.size / chip.l2)
    perimeter = (m + n) / (float(m) * n)
    edge = l2_over_cube + spill * (1 - l2_over_gm) * perimeter - (1 + l2_over_gm) / k
    largest_m = min(padded(m), DEFAULT_SIDE)
    largest_n = max(FRACTAL, min(padded(n), round_down(chip.l0c // (4 * largest_m), FRACTAL)))
    memory_bound = 1 / largest_m + 1 / largest_n > edge

    inner = elements(problem, 128 if memory_bound else 64)
    unit_m = inner if problem.trans_a else FRACTAL
    unit_n = elements(problem, 256) if k * perimeter * l2_over_gm < 1 else FRACTAL if problem.trans_b else inner
    aligned_k = elements(problem, 256 if plain and memory_bound else 512) if problem.k_inner else FRACTAL
    shortest_k = min(padded(k), FRACTAL if memory_bound else elements(problem, 128))
    side = min(
        elements(problem, chip.l0a // 2) // shortest_k,
        chip.l0c // 64,
        elements(problem, chip.l1) // (4 * min(padded(k), aligned_k)),
    )
    most_m = _side_bound(m, unit_m, side)
    most_n = _side_bound(n, unit_n, min(side, chip.bt // 8) if problem.bytes_bias else side)

    best_m = max(FRACTAL, min(most_m, DEFAULT_SIDE))
    best_n = max(FRACTAL, min(most_n, round_down(chip.l0c // (4 * best_m), unit_n)))
    best_cost, best_balance = 1 / best_m + 1 / best_n, _balance(chip, problem, best_m, best_n, plain)
    limit = 0.85 * edge
    for tile_m in range(most_m, 0, -unit_m):
        for tile_n in range(min(most_n, round_down(chip.l0c // (4 * tile_m), unit_n)), 0, -unit_n):
            cost = 1 / tile_m + 1 / tile_n
            # Narrower tiles only cost more, and a balance is at most 1, so none of them can be accepted either.
            if cost > limit and (
                (best_balance >= 0.9 and cost > best_cost and limit > 0) or cost > best_cost / best_balance + 1e-9
            ):
                break
            small_fp32 = problem.true_fp32 and cost < limit and min(tile_m, tile_n) < 64
            if small_fp32 and ceil_div(m, tile_m) * ceil_div(n, tile_n) > cores:
                continue
            balance = _balance(chip, problem, tile_m, tile_n, plain)
            gain = best_cost / best_balance - cost / balance
            if cost <= limit and balance > best_balance:
                limit = cost
            elif not (gain > 0 or (gain > -1e-9 and balance > best_balance)):  # Rounding settles exact ties.
                continue
            best_m, best_n, best_cost, best_balance = tile_m, tile_n, cost, balance
    return best_m, best_n, best_cost <= limit


@jitable
def _side_bound(length: int, unit: int, most: int) -> int:
    bound = min(round_up(length, unit), round_down(most, unit))
    return min(bound, padded(length)) if length < unit else bound


@jitable
def _balance(chip: Chip, problem: Problem, tile_m: int, tile_n: int, plain: bool) -> float:
    cores = chip.cube_cores
    tiles = problem.batch_a * ceil_div(problem.m, tile_m) * ceil_div(problem.n, tile_n)
    whole_rounds = ceil_div(tiles, cores)
    last_round = 1.0
    rows, columns = problem.m if problem.m <= FRACTAL else tile_m, problem.n if problem.n <= FRACTAL else tile_n
    if plain and whole_rounds > 1:
        pieces = cores // (tiles - (whole_rounds - 1) * cores)
        if rows * columns >= 4096 * pieces:
            root = int(math.sqrt(pieces))
            last_round = 1 / (root * (pieces // root))
    # The operator's order of operations, since ties hang on the rounding.
    return float(problem.batch_a) * problem.m * problem.n / cores / ((whole_rounds - 1 + last_round) * rows * columns)


@jitable
def fallback(chip: Chip, case: Case, problem: Problem, plan: Plan) -> None:
    tiled_plan(chip, case, problem, plan, ASW, default_rows(chip), DEFAULT_SIDE, elements(problem, 128))
    plan.l0c_stages = 1
