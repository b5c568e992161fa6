"""The stock operator's StreamK."""

from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import can_slice_k
from pipeline.bmm.plans import STREAM_K, Plan
from pipeline.bmm.stock.problem import DEFAULT_SIDE, Problem, default_rows, elements, tiled_plan
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded, round_down, round_up
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

MAX_FP32_K = 2_000_000


@jitable
def stream_k(chip: Chip, case: Case, problem: Problem, plan: Plan, plain: bool) -> bool:
    cores = chip.cube_cores
    rows, columns = (32, 32) if problem.true_fp32 else (default_rows(chip), DEFAULT_SIDE)
    if not (
        can_slice_k(chip, case)
        and round_up(problem.k, 256) >= elements(problem, max(8192, 256 * cores))
        and problem.batch * ceil_div(problem.m, rows) * ceil_div(problem.n, columns) <= cores // 2
        and (plain or not problem.true_fp32 or problem.k <= MAX_FP32_K)
    ):
        return False
    share = cores // problem.batch
    down, across = ceil_div(problem.m, default_rows(chip)), ceil_div(problem.n, DEFAULT_SIDE)
    down = share // 2 if share // 3 < down < share // 2 else down
    across = share // 2 if share // 3 < across < share // 2 else across
    tile_m, tile_n = padded(ceil_div(problem.m, down)), padded(ceil_div(problem.n, across))
    slice_k = ceil_div(problem.k, max(share // (down * across), 2))
    slice_k = padded(slice_k) if plain and case.b_nz else slice_k
    deepest = elements(problem, chip.l0a // 2) // max(tile_m, tile_n)
    tile_k = min(slice_k, max(round_down(deepest, elements(problem, 128) if problem.k_inner else FRACTAL), FRACTAL))
    tiles = tiled_plan(chip, case, problem, plan, STREAM_K, tile_m, tile_n, tile_k)
    # The operator's K step may be a whole slice of any length, which the cube pads.
    plan.base_k, plan.k_l1 = padded(tile_k), plan.k_l1 // tile_k * padded(tile_k)
    plan.single_core_k, plan.l0c_stages = slice_k, 1
    plan.used_core_num = tiles * ceil_div(problem.k, slice_k)
    return True


@jitable
def mixed_stream_k(chip: Chip, case: Case, problem: Problem, plan: Plan) -> bool:
    """The unbatched operator slices only the tiles of a last round that is at most half full."""
    cores, rows = chip.cube_cores, default_rows(chip)
    tiles = ceil_div(problem.m, rows) * ceil_div(problem.n, DEFAULT_SIDE)
    if not (
        can_slice_k(chip, case)
        and problem.m % DEFAULT_SIDE == 0
        and problem.n % DEFAULT_SIDE == 0
        and problem.k >= elements(problem, max(8192, 128 * cores))
        and tiles >= cores
        and 0 < tiles % cores <= cores // 2
    ):
        return False
    tiled_plan(chip, case, problem, plan, STREAM_K, rows, DEFAULT_SIDE, elements(problem, 128))
    plan.k_l1 = 3 * plan.base_k if case.has_bias else plan.k_l1
    plan.tail_k_cnt, plan.l0c_stages = cores // (tiles % cores), 1
    return True
