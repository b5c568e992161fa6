"""How the cube cores find a case's operands in GM, and what it costs to put them so."""

from pipeline.bmm.cases import PLAIN, Case
from pipeline.bmm.formats import has_mx_scales
from pipeline.bmm.stages import operator_ticks
from pipeline.hardware import costs
from pipeline.hardware.dtypes import DTYPE_BYTES, FP32
from pipeline.hardware.limits import SHORT_STRIDE
from pipeline.hardware.machine import Chip
from pipeline.hardware.rows import CLASHING_PITCH_BYTES, Layout, is_packed
from pipeline.jit import jitable

# The test that sends a case to the converting operator is not public. In profiles, those with no shorter side go there.
# So do all 16-bit cases with an fp32 output.
LEAST_CONVERTED_SIDE = 1024
CONVERTING_ARCH, ALIGNED_BYTES, ALSO_EASY_BYTES = 2201, 256, 384


@jitable
def stored_layout(case: Case, of_a: bool) -> Layout:
    """The one source of an operand's pitch."""
    k_contiguous, side = (not case.trans_a, case.m) if of_a else (case.trans_b, case.n)
    rows, row = (side, case.k) if k_contiguous else (case.k, side)
    pitch = max(case.pitch_a if of_a else case.pitch_b, row)
    stride = matrix_stride(case.batch_a if of_a else case.batch_b, rows, row, pitch)
    dtype = case.dtype_a if of_a else case.dtype_b
    return Layout(dtype, k_contiguous, case.b_nz and not of_a, pitch, stride, has_mx_scales(case, of_a))


@jitable
def matrix_stride(matrices: int, rows: int, row: int, pitch: int) -> float:
    """Where a pitch has room for a row of every matrix, as in [M, B, K], the matrices lie side by side."""
    return float(row) if matrices > 1 and pitch >= float(matrices) * row else float(rows) * max(pitch, row)


@jitable
def is_converted(chip: Chip, case: Case, of_a: bool) -> bool:
    """On the 910B, a large plain matmul has the vector cores rewrite an operand with an odd pitch as NZ first."""
    if chip.arch != CONVERTING_ARCH or chip.unaligned_row == 0 or case.batch_b > 1 or case.operator != PLAIN:
        return False
    dtype, _, fractal, elements, _, _ = stored_layout(case, of_a)
    pitch = int(elements * DTYPE_BYTES[dtype])
    odd = pitch % ALIGNED_BYTES != 0 and dtype != FP32 and not is_packed(pitch) and pitch != ALSO_EASY_BYTES
    shortest = min(case.m * (1 if case.trans_a else case.batch), case.n, case.k)
    sixteen_bit = DTYPE_BYTES[dtype] == 2
    if fractal or (shortest < LEAST_CONVERTED_SIDE and not (sixteen_bit and case.dtype_c == FP32)):
        return False
    return odd or elements > SHORT_STRIDE or (sixteen_bit and not of_a and _has_clashing_pitch(chip, case))


@jitable
def _has_clashing_pitch(chip: Chip, case: Case) -> bool:
    """The sizes for which the operator also converts a B whose rows are a multiple of 32 KiB apart."""
    if not case.trans_b:
        return 2 * case.n % CLASHING_PITCH_BYTES == 0 and case.k >= 6656 and case.m >= 4096 + (chip.cube_cores != 24)
    sizes = 2 * case.k == CLASHING_PITCH_BYTES and 4096 <= case.m <= 4480 and case.n >= 7168
    return sizes and not case.trans_a and chip.cube_cores == 24


@jitable
def layout_of(chip: Chip, case: Case, of_a: bool) -> Layout:
    dtype, k_contiguous, fractal, pitch, stride, scaled = stored_layout(case, of_a)
    return Layout(dtype, k_contiguous, fractal or is_converted(chip, case, of_a), pitch, stride, scaled)


@jitable
def start_ticks(chip: Chip, case: Case, cores: int) -> float:
    return costs.launch_ticks(chip, case.dtype_a, cores) + preparation_ticks(chip, case)


@jitable
def preparation_ticks(chip: Chip, case: Case) -> float:
    """What every plan of a case spends between the launch and its first load. Memory's ramp-up counts as that too."""
    size_a = case.batch_a * (case.rows / case.batch) * case.k * DTYPE_BYTES[case.dtype_a]
    size_b = float(case.batch_b) * case.n * case.k * DTYPE_BYTES[case.dtype_b]
    converted = size_a * is_converted(chip, case, True) + size_b * is_converted(chip, case, False)
    conversion = costs.conversion_ticks(chip, converted) if converted else 0.0
    return operator_ticks(chip, case) + costs.ramp_up_ticks(chip, size_a + size_b) + conversion
