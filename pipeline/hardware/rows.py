"""What a load costs because of how its rows lie on L2's lines and sectors. Every matrix starts on a line."""

from typing import NamedTuple

from pipeline.hardware.costs import FRACTAL_ROW_BYTES
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.limits import ARCH_950, LONGEST_L1_STRIDE, MX_GROUP, SHORT_STRIDE
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

LINE_BYTES, SECTOR_BYTES = 512, 128
LONGEST_PACKED_ROW_BYTES = 256
CLASHING_PITCH_BYTES = 32768  # Rows this far apart seem to meet in one part of L2. The 910B's operator avoids them too.


class Layout(NamedTuple):
    """How an operand lies in GM."""

    element_type: int
    k_contiguous: bool
    fractal: bool
    pitch: int  # Elements from one stored row to the next.
    stride: float = 0.0  # The same for matrices.
    scaled: bool = False  # It has MX scales, which come with each load.


class Access(NamedTuple):
    """The price of each byte of a load."""

    gm_efficiency: float  # The share of GM bandwidth that becomes data.
    fetched: float  # Bytes that the core itself draws from GM, if it misses.
    l2_bytes: float  # Bytes of L2 bandwidth.
    split_ticks: float  # For rows that cross a line or a sector needlessly, or that clash.


@jitable
def loaded_bytes(element_type: int, scaled: bool) -> float:
    """Of one element, with its share of an MX scale."""
    return DTYPE_BYTES[element_type] + scaled / MX_GROUP


@jitable
def plain_access() -> Access:
    """One contiguous run that nothing rearranges, such as a load into UB."""
    return Access(1.0, 1.0, 1.0, 0.0)


@jitable
def load_rows(layout: Layout, extent: int, k: int) -> int:
    """Contiguous runs in a load of `extent` x `k` elements of one matrix.

    Whole rows follow each other in memory, and an NZ matrix is stored in long strips.
    """
    run, runs = (k, extent) if layout.k_contiguous else (extent, k)
    if layout.fractal:
        return int((run * DTYPE_BYTES[layout.element_type] + FRACTAL_ROW_BYTES - 0.5) / FRACTAL_ROW_BYTES)
    return runs if run < layout.pitch else 1


@jitable
def commands_of(chip: Chip, layout: Layout, apart: bool, loads: float, matrices: int, rows: float, block: int) -> float:
    """The MTE2 commands of `loads` loads with `rows` runs in all. Each takes `block` elements of each of `matrices`.

    Where a distance does not fit its field, a command takes one row or one matrix.
    """
    short_fields = chip.arch != ARCH_950
    if short_fields and layout.pitch >= SHORT_STRIDE and not layout.fractal:
        return rows
    apart = apart or (short_fields and (layout.stride >= SHORT_STRIDE or block > LONGEST_L1_STRIDE))
    return loads * ((matrices if apart else 1) + layout.scaled)


@jitable
def is_packed(row_bytes: int) -> bool:
    """Whole rows of this length become fractals at full speed, wherever they start."""
    return row_bytes <= LONGEST_PACKED_ROW_BYTES and row_bytes % FRACTAL_ROW_BYTES == 0


@jitable
def units_touched(row_bytes: int, pitch_bytes: int, unit: int) -> float:
    """Lines or sectors that a row touches, on average. Rows start at multiples of their own length and of the pitch."""
    starts = row_bytes | pitch_bytes | unit
    return 1 + (row_bytes - (starts & -starts)) / unit


@jitable
def unaligned_share(row_bytes: int, pitch_bytes: int) -> float:
    """The share of rows that start inside a sector and run past its end."""
    starts = row_bytes | pitch_bytes | SECTOR_BYTES
    return (min(row_bytes, SECTOR_BYTES) - (starts & -starts)) / SECTOR_BYTES


@jitable
def gm_efficiency(chip: Chip, block_bytes: float, block_rows: float) -> float:
    """min(1, block / saturation, row / least row). GM gives whole sectors, and L2 keeps the rest for the next load."""
    row_bytes = max(block_bytes / block_rows, SECTOR_BYTES)
    return min(block_bytes / max(chip.saturation_bytes, block_bytes), row_bytes / max(chip.gm_row_bytes, row_bytes))


@jitable
def access_of(chip: Chip, layout: Layout, matrices: int, extent: int, k: int) -> Access:
    """For loads into L1 in blocks of `extent` x `k`. A block is one matrix, or a merged stack of `matrices`."""
    size, rows = DTYPE_BYTES[layout.element_type], load_rows(layout, extent, k)
    efficiency = gm_efficiency(chip, float(matrices) * extent * k * size, float(matrices) * rows)
    run = k if layout.k_contiguous else extent
    row, pitch = int(run * size + 0.5), int(layout.pitch * size + 0.5)
    if layout.fractal or extent * k == run or (row == pitch and is_packed(row)):
        return Access(efficiency, 1.0, 1.0, 0.0)
    lines = units_touched(row, pitch, LINE_BYTES)
    whole_lines = max(row / LINE_BYTES, 1.0)
    further_lines, unaligned_lines = lines - whole_lines, unaligned_share(row, pitch) * whole_lines
    clash = chip.clashing_row * whole_lines * (pitch % CLASHING_PITCH_BYTES == 0)
    split_ticks = (further_lines * chip.split_row + unaligned_lines * chip.unaligned_row + clash) / row
    if row == pitch:  # No line is left half used.
        return Access(efficiency, 1.0, 1.0, split_ticks)
    # Along K, the core's next chunk uses the rest of what it fetched. Along M or N, the rest is another core's.
    if layout.k_contiguous:
        fetched = 1 + chip.depth_fetch_share * max(1 - row / chip.fetch_bytes, 0.0)
    else:
        fetched = 1 + chip.side_fetch_share * (units_touched(row, pitch, chip.fetch_bytes) * chip.fetch_bytes / row - 1)
    l2_bytes = 1 + chip.l2_line_share * (lines * LINE_BYTES / row - 1)
    return Access(efficiency * row / (row + further_lines * chip.split_row_bytes), fetched, l2_bytes, split_ticks)
