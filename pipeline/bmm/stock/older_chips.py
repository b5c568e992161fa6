"""The stand-in for the stock operators of the 910B and the other chips before the 950.

Their API mostly calls MatMulV2 and BatchMatMulV2, whose tiling is closed. The strategies and the default tile here are
those of the public V3 operators. The smaller tiles and the K chunk are inferred from timings, and from the core counts
in profiles.
"""

from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import can_slice_k
from pipeline.bmm.nest import Nest
from pipeline.bmm.plans import ASW, PER_CORE, STREAM_K, Plan
from pipeline.bmm.stock import problem as strategy
from pipeline.bmm.stock.batched import hold_both
from pipeline.bmm.stock.problem import DEFAULT_SIDE, Problem, default_rows, elements, tiled_plan
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded, round_down, round_up
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

# With few rows and a middling B, coarse tiles are full width, however few cores they occupy: there 16 rows are timed
# quicker than 8. A short K fills the cores in a profile, and a larger B takes no longer with 8 rows than with 16.
FEW_ROWS, LEAST_SIDE, MOST_ELEMENTS = 8, 1024, 2**24
STAGE_BYTES = 192 * 1024  # What 128 x 256 tiles of 16-bit values take with 256 of K.
LONGEST_CHUNK_BYTES = 768
SLICED_SIDE, SLICE_UNIT_BYTES = 128, 768
MANY_ROUNDS = 4  # From here on the default tile stands, however the last round falls.
WORTHWHILE = 0.97  # A smaller tile must gain this much, since it loads more.
TILE_OVERHEAD = 0.2  # Ticks for each K of a tile of any size, which favour few rounds.


@jitable
def older_chip(chip: Chip, case: Case, problem: Problem, plan: Plan, plain: bool) -> int:
    """`plain` selects the unbatched operator, which alone slices K. Neither has MergeBatch or L2 bypass."""
    if plain and _wants_slices(chip, problem) and slice_k(chip, case, problem, plan):
        return strategy.STREAM_K
    if _whole_batches(chip, case, problem, plan):
        return strategy.ITER_BATCH
    tile_m, tile_n = _tile(chip, case, problem)
    _streamed_tiles(chip, case, problem, plan, ASW, tile_m, tile_n)
    if not plain and _stays_in_l1(chip, problem.batch_a, problem.bytes_a, problem.batch_b, problem.bytes_b):
        plan.hold_a = PER_CORE
        return strategy.A_FULL_LOAD
    if not plain and _stays_in_l1(chip, problem.batch_b, problem.bytes_b, problem.batch_a, problem.bytes_a):
        plan.hold_b = PER_CORE
        return strategy.B_FULL_LOAD
    return strategy.ASW_BASIC


@jitable
def _streamed_tiles(chip: Chip, case: Case, problem: Problem, plan: Plan, branch: int, tile_m: int, tile_n: int) -> int:
    """Two L1 stages and one L0C buffer. Returns the count of tiles."""
    side, unit = max(tile_m, tile_n), max(elements(problem, 32), FRACTAL)
    deepest = min(elements(problem, chip.l0a // 2) // side, elements(problem, 512))
    aligned = elements(problem, 128)
    tile_k = max(min(round_down(deepest, aligned if deepest >= aligned else unit), round_up(problem.k, unit)), unit)
    tiles = tiled_plan(chip, case, problem, plan, branch, tile_m, tile_n, tile_k)
    chunk_k = elements(problem, min(STAGE_BYTES // (tile_m + tile_n), LONGEST_CHUNK_BYTES))
    plan.k_l1 = max(round_down(chunk_k, tile_k), tile_k)
    plan.l0c_stages = 1
    return tiles


@jitable
def _wants_slices(chip: Chip, problem: Problem) -> bool:
    m, n, k, cores = problem.m, problem.n, problem.k, chip.cube_cores
    tiles = ceil_div(m, SLICED_SIDE) * ceil_div(n, SLICED_SIDE)
    long_k = k >= 27392 or (k >= 384 * cores and tiles < cores // 2 and (problem.trans_a or not problem.trans_b))
    tiny = problem.true_fp32 and max(m, n) <= 64 and k >= 6144
    weight_gradient = problem.trans_a and not problem.trans_b and max(m, n) <= 256 and 1000 <= k <= 4608
    return long_k or tiny or weight_gradient


@jitable
def slice_k(chip: Chip, case: Case, problem: Problem, plan: Plan) -> bool:
    """The operator's own way to share K among cores. False, with the plan untouched, where that leaves one slice."""
    length = _slice_length(chip, case)
    if length >= case.k or not can_slice_k(chip, case):
        return False
    rows, columns = min(padded(case.m), SLICED_SIDE), min(padded(case.n), SLICED_SIDE)
    tiles = _streamed_tiles(chip, case, problem, plan, STREAM_K, rows, columns)
    plan.single_core_k, plan.used_core_num = length, tiles * ceil_div(case.k, length)
    return True


@jitable
def is_own_slicing(chip: Chip, case: Case, nest: Nest) -> bool:
    tile = nest.tile_m == min(case.m, SLICED_SIDE) and nest.tile_n == min(case.n, SLICED_SIDE)
    return case.batch == 1 and nest.grid_k > 1 and tile and nest.slice_k == _slice_length(chip, case)


@jitable
def _slice_length(chip: Chip, case: Case) -> int:
    slices = max(chip.cube_cores // (ceil_div(case.m, SLICED_SIDE) * ceil_div(case.n, SLICED_SIDE)), 1)
    size = max(DTYPE_BYTES[case.dtype_a], DTYPE_BYTES[case.dtype_b])
    return round_up(ceil_div(case.k, slices), int(SLICE_UNIT_BYTES / size))


@jitable
def _whole_batches(chip: Chip, case: Case, problem: Problem, plan: Plan) -> bool:
    """A round's batches are our two stages. With one batch a stage, timings are closer to those of tiles."""
    fit = chip.l1 // (problem.bytes_a + problem.bytes_b + problem.bytes_bias)
    group = min(fit, problem.batch // chip.cube_cores) // 2
    if group < 2 or not problem.equal or case.b_nz or (case.has_bias and not case.bias_batched):
        return False
    hold_both(chip, case, problem, plan, group, False)
    return True


@jitable
def _stays_in_l1(chip: Chip, matrices: int, size: int, other_matrices: int, other_size: int) -> bool:
    plenty = other_matrices >= 4 * chip.cube_cores or float(other_matrices) * other_size >= chip.cube_cores * chip.l1
    return matrices == 1 and 2 * size <= chip.l1 and plenty


@jitable
def _tile(chip: Chip, case: Case, problem: Problem) -> tuple[int, int]:
    m, n, cores = problem.m, problem.n, chip.cube_cores
    # On 24 cores, 16-bit linear layers take the time of tiles whose sides are powers of two.
    coarse = problem.size == 2 and problem.trans_b and cores == 24
    middling = min(n, problem.k) >= LEAST_SIDE and float(n) * problem.k <= MOST_ELEMENTS and not case.b_nz
    if coarse and middling and problem.batch * m <= FEW_ROWS:
        return FRACTAL, DEFAULT_SIDE
    short, long = default_rows(chip), DEFAULT_SIDE
    tall = problem.trans_a and problem.trans_b
    if problem.trans_a != problem.trans_b and not case.b_nz:
        loads_less = ceil_div(m, long) * n + ceil_div(n, short) * m < ceil_div(m, short) * n + ceil_div(n, long) * m
        tall = loads_less if min(m, n) >= short * cores else m > n
    tile_m, tile_n = (long, short) if tall else (short, long)
    if min(m, n) >= DEFAULT_SIDE and problem.batch * ceil_div(m, tile_m) * ceil_div(n, tile_n) >= MANY_ROUNDS * cores:
        return tile_m, tile_n
    return _quickest_tile(chip, problem, short if coarse else tile_m, long if coarse else tile_n, coarse)


@jitable
def _quickest_tile(chip: Chip, problem: Problem, most_m: int, most_n: int, coarse: bool) -> tuple[int, int]:
    """The largest tile with the least rounds x time for a step of K. A contiguous side stays aligned."""
    aligned = min(elements(problem, 256), 128, most_m, most_n)
    unit_m = aligned if problem.trans_a else FRACTAL if problem.trans_b else min(2 * FRACTAL, most_m)
    unit_n = FRACTAL if problem.trans_b else aligned
    best_m, best_n, least = FRACTAL, FRACTAL, 1e300
    for rows in range(min(round_up(problem.m, unit_m), most_m), 0, -unit_m):
        for columns in range(min(round_up(problem.n, unit_n), most_n), 0, -unit_n):
            if coarse and (
                (rows & (rows - 1) and rows < problem.m) or (columns & (columns - 1) and columns < problem.n)
            ):
                continue
            tile_m, tile_n = min(rows, padded(problem.m)), min(columns, padded(problem.n))
            tiles = problem.batch * ceil_div(problem.m, tile_m) * ceil_div(problem.n, tile_n)
            cube, load = tile_m * tile_n / (2 * FRACTAL**3), (min(tile_m, problem.m) + tile_n) / chip.ini_l2_rate
            ticks = ceil_div(tiles, chip.cube_cores) * (max(cube, load) + TILE_OVERHEAD)
            if ticks < WORTHWHILE * least:
                best_m, best_n, least = tile_m, tile_n, ticks
    return best_m, best_n
