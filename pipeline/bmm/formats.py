"""What a case's types mean for its operands in GM, L1 and L0."""

from pipeline.bmm.cases import IMPLIED_SCALES, MX, Case
from pipeline.hardware.arithmetic import ceil_div, padded, round_up
from pipeline.hardware.costs import operand_bytes, stored_k
from pipeline.hardware.dtypes import BF16, DTYPE_BYTES, FP4, FP8, FP8_E5M2, FP16, FP32, INT4, INT8, INT32
from pipeline.hardware.limits import ARCH_950, MX_GROUP, MX_STEP
from pipeline.hardware.machine import Chip
from pipeline.hardware.rows import loaded_bytes
from pipeline.jit import jitable


@jitable
def has_mx_scales(case: Case, of_a: bool) -> bool:
    dtype = case.dtype_a if of_a else case.dtype_b
    return dtype == FP4 or (case.scale_kind == MX and dtype in (FP8, FP8_E5M2))


@jitable
def has_narrow_weights(case: Case) -> bool:
    """B is quantised further than A, and the cube takes it only once it is widened to A's type."""
    if case.dtype_a in (FP16, BF16):
        return DTYPE_BYTES[case.dtype_b] <= 1
    return case.dtype_b == INT4 if case.dtype_a == INT8 else case.dtype_b == FP4 and case.dtype_a in (FP8, FP8_E5M2)


@jitable
def cube_dtype(case: Case, of_a: bool) -> int:
    """The operand's type in L1 and L0."""
    return case.dtype_a if of_a or has_narrow_weights(case) else case.dtype_b


@jitable
def sums_integers(case: Case) -> bool:
    return case.dtype_a == INT8 and case.dtype_b in (INT8, INT4)


@jitable
def scales_output(case: Case) -> bool:
    if sums_integers(case):
        return case.dtype_c != INT32
    stated = case.scale_kind not in (IMPLIED_SCALES, MX) and not has_narrow_weights(case)
    return stated or DTYPE_BYTES[case.dtype_c] < 2


@jitable
def is_quantised(case: Case) -> bool:
    """It takes one of the vendor's quantised operators."""
    return DTYPE_BYTES[case.dtype_b] <= 1


@jitable
def k_unit(case: Case) -> int:
    """The K of one fractal, or of a pair of MX scales."""
    return MX_STEP if has_mx_scales(case, True) else max(stored_k(case.dtype_a, 1), stored_k(case.dtype_b, 1))


@jitable
def element_bytes(case: Case, of_a: bool) -> float:
    return loaded_bytes(case.dtype_a if of_a else case.dtype_b, has_mx_scales(case, of_a))


@jitable
def stored_side(case: Case, of_a: bool, length: int) -> int:
    """Rows of A, or columns of B, as L1 and L0 store them. A transposing load moves square blocks."""
    if case.turns_a if of_a else case.turns_b:
        return stored_k(cube_dtype(case, of_a), length)
    return padded(length)


@jitable
def stacked_rows(case: Case, batches: int) -> int:
    """Rows of a merged stack of A. A transposed A is padded batch by batch."""
    return batches * (stored_side(case, True, case.m) if case.turns_a and case.m > 1 else case.m)


@jitable
def stacked_columns(case: Case, batches: int) -> int:
    return batches * stored_side(case, False, case.n)


@jitable
def tail_slice_k(case: Case, slices: int) -> int:
    """The K of each slice of a last round's tile. None may begin within a pair of MX scales."""
    length = max(1, ceil_div(case.k, max(slices, 1)))
    return round_up(length, MX_STEP) if slices > 1 and has_mx_scales(case, True) else length


@jitable
def l0_bytes(case: Case, of_a: bool, length: int, k: int) -> float:
    """MX scales have buffers of their own there, which fill no sooner than these."""
    depth = round_up(k, MX_STEP) if has_mx_scales(case, True) else k
    return operand_bytes(cube_dtype(case, of_a), stored_side(case, of_a, length), depth)


@jitable
def l1_bytes(case: Case, of_a: bool, length: int, k: int) -> float:
    scales = stored_side(case, of_a, length) * (round_up(k, MX_STEP) // MX_GROUP) if has_mx_scales(case, True) else 0
    return l0_bytes(case, of_a, length, k) + scales


@jitable
def bias_dtype(chip: Chip, case: Case) -> int:
    """The output's type, where the cube takes a bias of that type."""
    if sums_integers(case):
        return INT32
    too_narrow = DTYPE_BYTES[case.dtype_c] < 2 or (case.dtype_c == BF16 and chip.arch != ARCH_950)
    return FP32 if too_narrow else case.dtype_c
