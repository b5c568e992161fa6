"""What a case's types mean for its operands in GM, L1 and L0."""

from pipeline.bmm.cases import IMPLIED_SCALES, MX, Case
from pipeline.hardware.arithmetic import ceil_div, round_up
from pipeline.hardware.dtypes import BF16, DTYPE_BYTES, FP32, INT4, INT8, INT32
from pipeline.hardware.limits import ARCH_950, MX_GROUP, MX_STEP
from pipeline.hardware.machine import Chip
from pipeline.hardware.rows import loaded_bytes
from pipeline.jit import jitable


@jitable
def has_mx_scales(case: Case, of_a: bool) -> bool:
    return case.mx_a if of_a else case.mx_b


@jitable
def cube_bytes(case: Case, of_a: bool) -> float:
    return case.cube_bytes_a if of_a else case.cube_bytes_b


@jitable
def sums_integers(case: Case) -> bool:
    return case.dtype_a == INT8 and case.dtype_b in (INT8, INT4)


@jitable
def scales_output(case: Case) -> bool:
    if sums_integers(case):
        return case.dtype_c != INT32
    stated = case.scale_kind not in (IMPLIED_SCALES, MX) and not case.narrow_weights
    return stated or DTYPE_BYTES[case.dtype_c] < 2


@jitable
def is_quantised(case: Case) -> bool:
    """It takes one of the vendor's quantised operators."""
    return DTYPE_BYTES[case.dtype_b] <= 1


@jitable
def element_bytes(case: Case, of_a: bool) -> float:
    return loaded_bytes(case.dtype_a if of_a else case.dtype_b, has_mx_scales(case, of_a))


@jitable
def stored_side(case: Case, of_a: bool, length: int) -> int:
    """Rows of A, or columns of B, as L1 and L0 store them."""
    unit = case.side_unit_a if of_a else case.side_unit_b
    return (length + unit - 1) & -unit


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
    return round_up(length, MX_STEP) if slices > 1 and case.mx_a else length


@jitable
def l0_bytes(case: Case, of_a: bool, length: int, k: int) -> float:
    """MX scales have buffers of their own there, which fill no sooner than these."""
    unit = case.depth_unit_a if of_a else case.depth_unit_b
    return stored_side(case, of_a, length) * ((k + unit - 1) & -unit) * cube_bytes(case, of_a)


@jitable
def l1_bytes(case: Case, of_a: bool, length: int, k: int) -> float:
    scales = stored_side(case, of_a, length) * (round_up(k, MX_STEP) // MX_GROUP) if case.mx_a else 0
    return l0_bytes(case, of_a, length, k) + scales


@jitable
def bias_dtype(chip: Chip, case: Case) -> int:
    """The output's type, where the cube takes a bias of that type."""
    if sums_integers(case):
        return INT32
    too_narrow = DTYPE_BYTES[case.dtype_c] < 2 or (case.dtype_c == BF16 and chip.arch != ARCH_950)
    return FP32 if too_narrow else case.dtype_c
