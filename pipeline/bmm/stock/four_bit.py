"""The stand-in for plain matmul with 4-bit inputs, whose tiling is not public. It is inferred from timings."""

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import ASW, Plan
from pipeline.bmm.stock.problem import DEFAULT_SIDE, Problem, default_rows, elements, tiled_plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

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
