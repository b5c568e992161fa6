"""Stand-ins for TransposeBatchMatMul, GroupedMatmul and the quantised operators: their default tiles, dealt out.

The tiles and chunks are those of the vendor's source. Its special kernels for these operators are left out.
"""

from pipeline.bmm.buffers import even_cut
from pipeline.bmm.cases import GROUPED, TRANSPOSED, Case
from pipeline.bmm.formats import is_quantised
from pipeline.bmm.groups import tile_rows
from pipeline.bmm.plans import ASW, Plan
from pipeline.bmm.stages import NO_STAGE, stage_of
from pipeline.bmm.stock.problem import DEFAULT_SIDE, KNOWN_ARCH, Problem, default_rows, elements, tiled_plan
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded, round_down, round_up
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

STEP_BYTES, CHUNK_BYTES = 128, 512
NARROWEST, FEW_ROWS = 64, 64
LEAST_CORE_USE = 0.6


@jitable
def has_own_tiling(chip: Chip, case: Case) -> bool:
    """On the 950, a quantised operator that needs no vector stage has the strategies of the plain one."""
    like_plain = chip.arch == KNOWN_ARCH and stage_of(chip, case) == NO_STAGE and not case.narrow_weights
    return case.operator in (TRANSPOSED, GROUPED) or (is_quantised(case) and not like_plain)


@jitable
def own_tiling(chip: Chip, case: Case, problem: Problem, plan: Plan) -> None:
    known, unit = chip.arch == KNOWN_ARCH, case.k_unit
    rows, columns = min(default_rows(chip), padded(problem.m)), min(DEFAULT_SIDE, padded(case.n))
    step, chunk = round_up(elements(problem, STEP_BYTES), unit), elements(problem, CHUNK_BYTES)
    if case.operator == TRANSPOSED and not known and (case.m < DEFAULT_SIDE or case.n <= DEFAULT_SIDE):
        rows, columns = _transposed_tile(chip, case)
        step = max(round_down(elements(problem, chip.l0a // 2) // max(rows, columns), unit), unit)
        chunk = max(round_down(elements(problem, chip.l1 // 4) // max(rows, columns), step), step)
    elif case.operator not in (TRANSPOSED, GROUPED):
        columns = _quantised_columns(chip, case, problem, rows, columns)
    elif case.operator == GROUPED and known:
        rows, columns = _grouped_tile(chip, case, rows, columns)
    tiled_plan(chip, case, problem, plan, ASW, rows, columns, step)
    if not (known and case.operator == TRANSPOSED):
        plan.k_l1 = chunk
    tiles = tile_rows(case, problem.folded, rows) * ceil_div(case.n, columns)
    plan.used_core_num = min(chip.cube_cores, tiles)
    if known:
        return
    plan.l0c_stages = 1
    if case.operator == GROUPED:
        plan.swizzle_w, plan.bypass_b = 0, case.m <= rows
    elif stage_of(chip, case) != NO_STAGE and problem.m <= DEFAULT_SIDE:
        plan.used_core_num = ceil_div(tiles, ceil_div(tiles, chip.cube_cores))


@jitable
def _quantised_columns(chip: Chip, case: Case, problem: Problem, rows: int, columns: int) -> int:
    """Few tiles are made narrower until half the cores work, which gives the core counts of most profiled kernels."""
    even = round_up(ceil_div(case.n, chip.cube_cores), 32)
    if case.b_nz and problem.m <= FEW_ROWS and stage_of(chip, case) == NO_STAGE and even >= NARROWEST:
        return even if even <= DEFAULT_SIDE * (1 if case.has_bias else 2) else columns
    down = tile_rows(case, problem.folded, rows)
    while columns >= 2 * NARROWEST and 2 * down * ceil_div(case.n, columns) < chip.cube_cores:
        columns = padded(columns // 2)
    return columns


@jitable
def _grouped_tile(chip: Chip, case: Case, rows: int, columns: int) -> tuple[int, int]:
    """The longer side halves while half the cores idle. This is inferred from timings."""
    while max(rows, columns) >= 2 * NARROWEST:
        if 2 * tile_rows(case, False, rows) * ceil_div(case.n, columns) >= chip.cube_cores:
            break
        rows, columns = (padded(rows // 2), columns) if rows > columns else (rows, padded(columns // 2))
    return rows, columns


@jitable
def _transposed_tile(chip: Chip, case: Case) -> tuple[int, int]:
    """M is cut evenly, and N by the power of two that pads it least. Both limits halve while cores are idle."""
    tallest, widest = 512, 1024
    while True:
        rows = even_cut(case.m, tallest, FRACTAL)
        columns = width = FRACTAL
        while width <= min(widest, chip.l0c // (4 * rows)):
            columns = width if round_up(case.n, width) <= round_up(case.n, columns) + case.n // 8 else columns
            width *= 2
        tiles = case.batch * ceil_div(case.m, rows) * ceil_div(case.n, columns)
        if tiles >= LEAST_CORE_USE * chip.cube_cores or tallest <= NARROWEST:
            return rows, columns
        tallest, widest = tallest // 2, widest // 2
