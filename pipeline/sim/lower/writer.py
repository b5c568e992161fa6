"""Appends instructions to one sub-core's program, rotates the slots of its buffers, and remembers where it stopped."""

from typing import Annotated

import numpy as np

from pipeline.hardware.arithmetic import ceil_div
from pipeline.jit import jitable
from pipeline.sim.places import BUFFERS
from pipeline.sim.program import Box, copy_box, row_dtype, unsigned

NO_RING = -1  # The mask of a program that is written whole.
_OPENING_PARTS = 8  # One such part of a shortened loop is its opening.


class Writer:
    # The instruction at a position is code[first + (position & mask)]. A ring of boxes is half as long.
    first: int
    first_box: int
    mask: int
    instructions: int  # Written so far.
    boxes: int
    limit: int  # It stops between two K chunks, items or passes, once it has written this many instructions.
    is_done: bool
    leading_lane: int  # The rest of the program cannot begin before this lane's last instruction ends; -1 for none.
    # Where it is in the loop nest.
    at_round: int
    jumps: int  # Those that it has taken.
    item_number: int
    item_box: int
    tile: int  # Tiles of the item that are written, or rows in a reduction.
    tile_box: int
    chunk: int  # Likewise, of the tile.
    last_slice: int  # The round of its core's last K slice; -1 if it has none.
    all_tiles: int  # Those that a cube core has written, or that a vector core has its half of.
    all_chunks: int
    followed: int  # A vector stage is written for this many of its cube core's instructions.
    box: int  # The next instructions work on this box and this part of K.
    k0: int
    k: int
    slots: Annotated[np.ndarray, int, BUFFERS]
    current: Annotated[np.ndarray, int, BUFFERS]  # The slot that each buffer took last.
    last_reader: Annotated[np.ndarray, int, BUFFERS]
    unread: int  # The READY flags of L1 loads that nothing has waited for yet.
    turns: int  # The Cut's.
    opens_item: bool  # The next load of A or B is its item's first.


WRITER = row_dtype(Writer)


@jitable
def has_room(writer: Writer) -> bool:
    return not writer.is_done and writer.instructions < writer.limit


@jitable
def index_at(writer: Writer, position: int) -> int:
    return writer.first + (position & writer.mask)


@jitable
def emit(code: np.ndarray, writer: Writer, place: int, waits: int, sets: int, slot: int, source: int) -> int:
    index = index_at(writer, writer.instructions)
    instruction = code[unsigned(index)]
    instruction.box, instruction.k0, instruction.k = writer.box, writer.k0, writer.k
    instruction.place, instruction.waits, instruction.sets = place, waits, sets
    instruction.slot, instruction.source = slot, source
    instruction.member = instruction.table_slot = instruction.pauses = 0
    writer.instructions += 1
    return index


@jitable
def next_box(writer: Writer) -> int:
    return writer.first_box + (writer.boxes & writer.mask >> 1)


@jitable
def copied_box(boxes: np.ndarray, writer: Writer, source: int) -> Box:
    """The next instructions work on a copy of this box."""
    writer.box = next_box(writer)
    writer.boxes += 1
    copy_box(boxes[writer.box], boxes[source])
    copy: Box = boxes[writer.box]
    return copy


@jitable
def take_turn(turn: int, count: int, most: int) -> tuple[int, int]:
    """Which of a loop's `count` turns this is, if only `most` are written, and how many turns it stands for.

    The opening turns and the last one, which may be ragged, stand for themselves. Those between share the rest.
    """
    opening = max(min(3, most // 2), most // _OPENING_PARTS)  # Buffers take two turns to fill.
    if count <= most or turn < opening:
        return turn, 1
    if turn == most - 1:
        return count - 1, 1
    share, extra = divmod(count - most, most - 1 - opening)
    return turn, 1 + share + (1 if turn - opening < extra else 0)


def even_turns(count: int, most: int) -> int:
    """The most turns, up to `most`, of which those after the opening all stand for nearly as many."""
    if count <= most:
        return most
    rest = _OPENING_PARTS - 1
    weight = ceil_div(_OPENING_PARTS * count - most, rest * most)
    return ceil_div(_OPENING_PARTS * count, 1 + rest * weight)


@jitable
def next_slot(writer: Writer, buffer: int) -> int:
    slot = writer.current[buffer] + 1
    writer.current[buffer] = slot if slot < writer.slots[buffer] else 0
    return writer.current[buffer]
