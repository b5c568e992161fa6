"""Stand-ins for plain matmuls whose tiling is not public: on chips before the 950, and with 4-bit inputs.

They are inferred from timings, which they explain better than the 950's 16-bit rules do.
"""

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import ASW, Plan
from pipeline.bmm.stock.problem import ASW_BASIC, DEFAULT_SIDE, STREAM_K, Problem, default_rows, elements, tiled_plan
from pipeline.bmm.stock.stream_k import stream_k
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded, round_down
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

# With this few rows and this many columns, times are those of full-width tiles however few cores they occupy.
FEW_ROWS, MANY_COLUMNS = 8, 1024
STAGE_BYTES = 192 * 1024  # What 128 x 256 tiles of 16-bit values take with 256 of K.
LONGEST_CHUNK_BYTES = 2048
MOST_HALF_TILE_ROUNDS = 128


@jitable
def four_bit(chip: Chip, case: Case, problem: Problem, plan: Plan) -> bool:
    """Half-size tiles, whose drain overlaps the next tile. False for a kernel too small to fill them, or very long."""
    rows = default_rows(chip) // 2
    tiles = ceil_div(problem.m, rows) * ceil_div(problem.n, DEFAULT_SIDE)
    if problem.m < rows or not 0.75 <= tiles / chip.cube_cores <= MOST_HALF_TILE_ROUNDS:
        return False
    tiled_plan(chip, case, problem, plan, ASW, rows, DEFAULT_SIDE, elements(problem, 128))
    return True


@jitable
def older_chip(chip: Chip, case: Case, problem: Problem, plan: Plan) -> int:
    fractals = ceil_div(problem.m, FRACTAL) * ceil_div(problem.n, FRACTAL)
    if 2 * fractals <= chip.cube_cores and stream_k(chip, case, problem, plan, True):
        return STREAM_K
    tile_m, tile_n = _quickest_tile(chip, problem)
    if problem.m <= FEW_ROWS and problem.n >= MANY_COLUMNS:
        tile_n = DEFAULT_SIDE
    deepest = round_down(elements(problem, chip.l0a // 2) // max(tile_m, tile_n), FRACTAL)
    tile_k = max(min(padded(problem.k), deepest, elements(problem, 512)), FRACTAL)
    tiled_plan(chip, case, problem, plan, ASW, tile_m, tile_n, tile_k)
    chunk_k = elements(problem, min(STAGE_BYTES // (tile_m + tile_n), LONGEST_CHUNK_BYTES))
    plan.k_l1 = max(round_down(chunk_k, tile_k), tile_k)
    return ASW_BASIC


@jitable
def _quickest_tile(chip: Chip, problem: Problem) -> tuple[int, int]:
    """Of the tiles whose sides are powers of two, the smallest with the least rounds x time for a step of K."""
    best_m, best_n, least = FRACTAL, FRACTAL, 1e300
    for shift_m in range(5):
        tile_m = min(FRACTAL << shift_m, padded(problem.m), default_rows(chip))
        for shift_n in range(5):
            tile_n = min(FRACTAL << shift_n, padded(problem.n))
            rounds = ceil_div(ceil_div(problem.m, tile_m) * ceil_div(problem.n, tile_n), chip.cube_cores)
            cube, load = tile_m * tile_n / (2 * FRACTAL**3), (min(tile_m, problem.m) + tile_n) / chip.ini_l2_rate
            if rounds * max(cube, load) < least:
                best_m, best_n, least = tile_m, tile_n, rounds * max(cube, load)
    return best_m, best_n
