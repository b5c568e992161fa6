"""The cost of one instruction, in ticks. This is all that the model and the simulator share.

Each function gives the time for which the instruction occupies its pipe. An instruction ends at
max(issue + its pipe's latency, end of the one before it) + that time, so queued instructions hide the latency.
"""

from pipeline.hardware.arithmetic import padded
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, FP16, FP32
from pipeline.hardware.limits import FEWEST_PIPELINED_FRACTALS
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

BIAS_TABLE_RATE = 32  # Bytes a tick.
UB_TO_L1_RATE = 256  # Assumed to be that of the paths out of L1.
FIXP_ELEMENTS_PER_TICK = 64
FRACTAL_ROW_BYTES = 32
RAMP_UP_BYTES = 160 * 1024  # For each core of the chip. Chosen against timings of the 910B.


@jitable
def slower_dtype(chip: Chip, dtype_a: int, dtype_b: int) -> int:
    """Mixed inputs run at this type's rate."""
    return dtype_a if chip.cube_ticks_per_k[dtype_a] >= chip.cube_ticks_per_k[dtype_b] else dtype_b


@jitable
def mmad_ticks(chip: Chip, dtype: int, m: int, n: int, k: int) -> float:
    k0 = chip.cube_k0[dtype]
    return (padded(m) >> 4) * (padded(n) >> 4) * chip.cube_ticks_per_k[dtype] * ((k + k0 - 1) & -k0)


@jitable
def needs_barrier(m: int, n: int) -> bool:
    """Whether a step that adds to an m x n tile may be issued only when the one before it has ended."""
    return (padded(m) >> 4) * (padded(n) >> 4) < FEWEST_PIPELINED_FRACTALS


@jitable
def l0_load_ticks(chip: Chip, to_l0a: bool, size: float) -> float:
    return size / (chip.l0a_rate if to_l0a else chip.l0b_rate)


@jitable
def bias_table_ticks(n: int) -> float:
    return padded(n) * ACCUMULATOR_BYTES / BIAS_TABLE_RATE


@jitable
def launch_ticks(chip: Chip, dtype: int, cores: int) -> float:
    """Cores start at even intervals, and a kernel is as late as its last one."""
    return chip.launch[dtype] + chip.core_start * (1 - 1 / cores)


@jitable
def ramp_up_ticks(chip: Chip, size: float) -> float:
    """For inputs of this many bytes. No data shows that a plan can change it."""
    return chip.ramp_up * min(size / (chip.cube_cores * RAMP_UP_BYTES), 1.0)


@jitable
def item_pause_ticks(chip: Chip, waits_for_slot: bool, has_bias: bool) -> float:
    """Before an item's first load. An item that waits for the one slot of a held operand is set up meanwhile."""
    return (0.0 if waits_for_slot else chip.item_pause) + chip.bias_pause * has_bias


@jitable
def conversion_ticks(chip: Chip, size: float) -> float:
    """All vector cores read this many bytes from GM, write them back as NZ, and meet at a barrier."""
    return chip.read_latency + chip.miss_latency + size / chip.gm_rate + chip.write_latency + chip.barrier


@jitable
def load_ticks(chip: Chip, commands: float, rows: float, size: float, rate: float, split: float) -> float:
    """MTE2 commands whose share of L2 or GM delivers `rate` bytes a tick. Their split rows add `split` ticks."""
    return shared_load_ticks(chip, commands, rows, size, size / rate, split)


@jitable
def shared_load_ticks(chip: Chip, commands: float, rows: float, size: float, shared: float, split: float) -> float:
    """The same where that share takes `shared` ticks for all the bytes."""
    return commands * chip.t_cmd + max(rows * chip.row_cost + split, shared, size / chip.core_read_rate)


@jitable
def fetch_ticks(chip: Chip, size: float, rivals: float) -> float:
    """The least time in which a core gets `size` bytes from GM, however idle GM is. Its rivals fetch a part each."""
    return size * (1 + chip.shared_wait_share * rivals) / ((1 + rivals) * chip.core_gm_share * chip.gm_rate)


@jitable
def store_ticks(chip: Chip, size: float, rate: float) -> float:
    """An MTE3 command whose share of L2 or GM takes `rate` bytes a tick."""
    return size / min(rate, chip.core_write_rate)


@jitable
def fixp_ticks(chip: Chip, matrices: float, m: int, n: int, size: float, rate: float) -> float:
    """A FIXP command that writes `size` bytes from this many m x n accumulator tiles."""
    return max(matrices * m * padded(n) / FIXP_ELEMENTS_PER_TICK, store_ticks(chip, size, rate))


@jitable
def dequantise_ticks(chip: Chip, elements: float) -> float:
    return vector_ticks(chip, FP32, elements * chip.dequantise_passes)


@jitable
def widen_ticks(chip: Chip, elements: float) -> float:
    return vector_ticks(chip, FP16, elements * chip.widen_passes)


@jitable
def ub_to_l1_ticks(size: float) -> float:
    return size / UB_TO_L1_RATE


@jitable
def vector_ticks(chip: Chip, dtype: int, elements: float) -> float:
    return elements / chip.vector_rate[dtype]
