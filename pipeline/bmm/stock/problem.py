"""A case as the stock operator's tiling sees it, and the rules that its strategies share."""

from typing import NamedTuple

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import STREAMED, Plan
from pipeline.bmm.search.seeds import outline
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded
from pipeline.hardware.dtypes import DTYPE_BYTES, FP32
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

STRATEGIES = (
    "k_zero", "mul_operator", "to_mul", "stream_k", "mixed_stream_k", "merge_batch", "iter_batch_broadcast",
    "iter_batch", "iter_batch_library", "al1_full_load", "bl1_full_load", "asw_basic", "asw_fallback",
)  # fmt: skip
(
    K_ZERO, MUL_OPERATOR, TO_MUL, STREAM_K, MIXED_STREAM_K, MERGE_BATCH, ITER_BATCH_BROADCAST, ITER_BATCH,
    ITER_BATCH_LIBRARY, A_FULL_LOAD, B_FULL_LOAD, ASW_BASIC, ASW_FALLBACK,
) = range(len(STRATEGIES))  # fmt: skip

KNOWN_ARCH = 3510  # The 950, whose tiling rules are public.
DEFAULT_SIDE = 256
LARGE_LOAD = 48 * 1024


class Problem(NamedTuple):
    batch: int
    batch_a: int
    batch_b: int
    m: int
    n: int
    k: int
    folded: bool
    equal: bool  # The batch axes of A and B match.
    trans_a: bool
    trans_b: bool
    k_inner: bool  # K is contiguous in at least one operand.
    true_fp32: bool
    size: float  # Bytes of an input element.
    bytes_a: int  # One padded matrix of A, of B, of the accumulators and of the bias.
    bytes_b: int
    bytes_c: int
    bytes_bias: int


@jitable
def problem_of(case: Case, fold: bool, trans_a: bool, trans_b: bool) -> Problem:
    size = max(DTYPE_BYTES[case.dtype_a], DTYPE_BYTES[case.dtype_b])
    batch, batch_a, m = (1, 1, case.batch * case.m) if fold else (case.batch, case.batch_a, case.m)
    # Past any buffer's size the exact figure no longer matters, and could overflow.
    rows, columns, depth = min(padded(m), 1 << 24), min(padded(case.n), 1 << 24), min(padded(case.k), 1 << 24)
    return Problem(
        batch, batch_a, case.batch_b, m, case.n, case.k, fold, batch_a == case.batch_b == batch, trans_a, trans_b,
        not trans_a or trans_b, case.dtype_a == FP32 or case.dtype_b == FP32, size,
        int(rows * depth * size), int(depth * columns * size), rows * columns * 4,
        int(columns * DTYPE_BYTES[case.dtype_c]) if case.has_bias else 0,
    )  # fmt: skip


@jitable
def elements(problem: Problem, size: int) -> int:
    """Input elements in `size` bytes."""
    return int(size / problem.size)


@jitable
def default_rows(chip: Chip) -> int:
    """256, or what a smaller L0C leaves beside 256 columns."""
    return min(DEFAULT_SIDE, chip.l0c // (4 * DEFAULT_SIDE))


@jitable
def k_steps(chip: Chip, problem: Problem, tile_m: int, tile_n: int, tile_k: int) -> int:
    """How many K steps one load covers: it grows until its rows are aligned and it is large."""
    aligned = elements(problem, 512) if problem.k_inner else FRACTAL
    room = chip.l1 - (8 * tile_n if problem.bytes_bias else 0)
    kept, kept_load = 1, 0.0
    for steps in range(1, min(ceil_div(problem.k, tile_k), 8) + 1):
        k = steps * tile_k
        load_a, load_b = tile_m * k * problem.size, tile_n * k * problem.size
        if 2 * (load_a + load_b) > room or 4 * max(load_a, load_b) > chip.l1:
            break
        small = kept_load < LARGE_LOAD
        if steps == 1 or (
            (k * problem.size % 256 == 0 or small) if kept * tile_k % aligned else (k % aligned == 0 and small)
        ):
            kept, kept_load = steps, max(load_a, load_b)
    return kept


@jitable
def tiled_plan(
    chip: Chip, case: Case, problem: Problem, plan: Plan, branch: int, tile_m: int, tile_n: int, tile_k: int
) -> int:
    """Tiles dealt in the sliding window, with the shared K step and two L1 stages. Returns the count of tiles."""
    tiles = problem.batch * ceil_div(problem.m, tile_m) * ceil_div(problem.n, tile_n)
    outline(plan, case, branch, min(chip.cube_cores, tiles), tile_m, tile_n)
    plan.fold_batch, plan.base_k = problem.folded, tile_k
    plan.k_l1 = tile_k * min(k_steps(chip, problem, tile_m, tile_n, tile_k), 4)
    plan.l1_stages = plan.l0_stages = 2
    plan.l0c_stages = 2 if 8 * tile_m * tile_n <= chip.l0c else 1
    return tiles


@jitable
def writes_through_ub(chip: Chip, case: Case, m: int, tiles: int) -> bool:
    """Whether plain matmul hands its output to the vector cores, because its rows are odd and its K is short."""
    row = case.n * DTYPE_BYTES[case.dtype_c]
    return case.k <= 256 and m >= 256 and tiles > chip.cube_cores and row > 256 and row % 128 > 0


@jitable
def cut_last_round(chip: Chip, problem: Problem, plan: Plan) -> None:
    """Cuts the tiles of one matrix's last round into as many pieces as there are cores, but never a resident side."""
    rows, columns = min(plan.single_core_m, problem.m), min(plan.single_core_n, problem.n)
    items, cores = ceil_div(problem.m, rows) * ceil_div(problem.n, columns), chip.cube_cores
    # The operator also cuts items of several tiles, which the loop nest cannot.
    if items <= cores or items % cores == 0 or rows > plan.base_m or columns > plan.base_n:
        return
    most, down, across = cores // (items % cores), 1, 1
    while True:
        if plan.hold_a == STREAMED:
            if (down + 1) * across > most or (problem.trans_a and ceil_div(plan.base_m, down) * problem.size <= 128):
                break
            down += 1
        narrow = not problem.trans_b and ceil_div(plan.base_n, across) * problem.size <= 128
        if plan.hold_b == STREAMED and down * (across + 1) <= most and not narrow:
            across += 1
        elif plan.hold_a != STREAMED:
            break
    if down * across > 1:
        plan.tail_m_main, plan.tail_n_main = ceil_div(rows, down), ceil_div(columns, across)


@jitable
def set_bypass(chip: Chip, case: Case, problem: Problem, plan: Plan) -> None:
    """Where the data exceeds L2, operands that are read once and in whole sectors skip it."""
    inputs = (float(problem.batch_a) * problem.m + float(problem.batch_b) * problem.n) * problem.k * problem.size
    if inputs + float(case.rows) * problem.n * DTYPE_BYTES[case.dtype_c] < chip.l2:
        return
    sector, chunk = elements(problem, 128), min(plan.k_l1, problem.k)
    row_a, piece_a = (problem.m, min(plan.single_core_m, problem.m)) if problem.trans_a else (problem.k, chunk)
    row_b, piece_b = (problem.k, chunk) if problem.trans_b else (problem.n, min(plan.single_core_n, problem.n))
    cut = plan.tail_m_main > 0
    whole_n = plan.base_n >= problem.n and not (cut and plan.tail_n_main < problem.n)
    whole_m = plan.base_m >= problem.m and not (cut and plan.tail_m_main < problem.m)
    # The operator never looks at the batch counts, so a broadcast operand skips L2 though every batch reads it.
    plan.bypass_a = whole_n and row_a % sector == 0 and piece_a % sector == 0
    plan.bypass_b = whole_m and row_b % sector == 0 and piece_b % sector == 0
