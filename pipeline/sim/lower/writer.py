"""Appends instructions to a program, and rotates the slots of its buffers."""

from typing import Annotated

import numpy as np

from pipeline.jit import jitable
from pipeline.sim.places import BUFFERS
from pipeline.sim.program import Box, copy_box, row_dtype


class Writer:
    instructions: int  # Written so far.
    boxes: int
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
def emit(code: np.ndarray, writer: Writer, place: int, waits: int, sets: int, slot: int, source: int) -> int:
    index = writer.instructions
    instruction = code[index]
    instruction.box, instruction.k0, instruction.k = writer.box, writer.k0, writer.k
    instruction.place, instruction.waits, instruction.sets = place, waits, sets
    instruction.slot, instruction.source = slot, source
    instruction.member = instruction.table_slot = instruction.pauses = 0
    writer.instructions = index + 1
    return index


@jitable
def copied_box(boxes: np.ndarray, writer: Writer, source: int) -> Box:
    """The next instructions work on a copy of this box."""
    copy = boxes[writer.boxes]
    copy_box(copy, boxes[source])
    writer.box, writer.boxes = writer.boxes, writer.boxes + 1
    return copy


@jitable
def take_turn(turn: int, count: int, most: int) -> tuple[int, int]:
    """Which of a loop's `count` turns this is, if only `most` are written, and how many turns it stands for.

    The opening turns and the last one, which may be ragged, stand for themselves. Those between share the rest.
    """
    opening = max(min(3, most // 2), most // 8)  # Buffers take two turns to fill.
    if count <= most or turn < opening:
        return turn, 1
    if turn == most - 1:
        return count - 1, 1
    share, extra = divmod(count - most, most - 1 - opening)
    return turn, 1 + share + (1 if turn - opening < extra else 0)


@jitable
def next_slot(writer: Writer, buffer: int) -> int:
    slot = writer.current[buffer] + 1
    writer.current[buffer] = slot if slot < writer.slots[buffer] else 0
    return writer.current[buffer]
