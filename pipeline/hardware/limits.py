"""What one instruction can do, from the vendor's API reference. Older chips are taken to have the 910B's limits."""

from pipeline.hardware.dtypes import BF16, FP8, FP8_E5M2, FP16, FP32, HF32, HIF8, INT8, INT32
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

ARCH_950 = 3510
LONGEST_MMAD_SIDE = 4095  # FIXP takes as many columns, and more rows.
MOST_L0_LOAD_FRACTALS = 255  # Along each side.
MOST_LOAD_MATRICES, MOST_LOAD_ROWS, MOST_LOAD_COLUMNS = 4095, 16384, 65535
SHORT_STRIDE = 65535  # Before the 950, a pitch or a matrix stride is a 16-bit count of elements.
LONGEST_L1_STRIDE = 16384
EVENT_IDS = 8  # For each pair of pipes. A buffer slot takes one.
BIAS_UNIT_BYTES = 64
MX_GROUP, MX_STEP = 32, 64  # Each group along K has a scale of one byte, and an instruction takes them in pairs.
FEWEST_PIPELINED_FRACTALS = 10  # A smaller tile needs a barrier between its accumulating steps.


@jitable
def cube_takes(dtype_a: int, dtype_b: int) -> bool:
    return dtype_a == dtype_b or (dtype_a in (FP8, FP8_E5M2) and dtype_b in (FP8, FP8_E5M2))


@jitable
def fixp_writes(chip: Chip, integer_sums: bool, dtype: int) -> bool:
    """With or without a scale."""
    if integer_sums:
        return dtype in (INT32, INT8, FP16) or (dtype == BF16 and chip.arch == ARCH_950)
    return dtype in (FP32, HF32, FP16, BF16, INT8) or (dtype in (FP8, HIF8) and chip.arch == ARCH_950)


@jitable
def scaled_columns(chip: Chip) -> int:
    """FIXP's scale buffer holds 8 B for each."""
    return 512 if chip.arch == ARCH_950 else 256


@jitable
def longest_output_stride(chip: Chip) -> int:
    return 2**32 - 1 if chip.arch == ARCH_950 else SHORT_STRIDE
