"""What a case's types mean for its operands in GM, L1 and L0."""

from pipeline.bmm.cases import Case
from pipeline.hardware.arithmetic import ceil_div, padded, round_up
from pipeline.hardware.costs import operand_bytes, stored_k
from pipeline.hardware.dtypes import BF16, DTYPE_BYTES, FP4, FP32, INT8, INT32
from pipeline.hardware.limits import ARCH_950, MX_GROUP, MX_STEP
from pipeline.hardware.machine import Chip
from pipeline.hardware.rows import loaded_bytes
from pipeline.jit import jitable


@jitable
def has_mx_scales(case: Case, of_a: bool) -> bool:
    return (case.dtype_a if of_a else case.dtype_b) == FP4


@jitable
def sums_integers(case: Case) -> bool:
    return case.dtype_a == case.dtype_b == INT8


@jitable
def scales_in_fixp(case: Case) -> bool:
    return case.dtype_c != INT32 if sums_integers(case) else DTYPE_BYTES[case.dtype_c] < 2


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
        return stored_k(case.dtype_a if of_a else case.dtype_b, length)
    return padded(length)


@jitable
def stacked_rows(case: Case, batches: int) -> int:
    """Rows of a merged stack of A. A transposed A is padded batch by batch."""
    return batches * (stored_side(case, True, case.m) if case.trans_a else case.m)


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
    depth = round_up(k, MX_STEP) if has_mx_scales(case, of_a) else k
    return operand_bytes(case.dtype_a if of_a else case.dtype_b, stored_side(case, of_a, length), depth)


@jitable
def l1_bytes(case: Case, of_a: bool, length: int, k: int) -> float:
    scales = stored_side(case, of_a, length) * (round_up(k, MX_STEP) // MX_GROUP) if has_mx_scales(case, of_a) else 0
    return l0_bytes(case, of_a, length, k) + scales


@jitable
def bias_dtype(chip: Chip, case: Case) -> int:
    """The output's type, where the cube takes a bias of that type."""
    if sums_integers(case):
        return INT32
    too_narrow = DTYPE_BYTES[case.dtype_c] < 2 or (case.dtype_c == BF16 and chip.arch != ARCH_950)
    return FP32 if too_narrow else case.dtype_c
