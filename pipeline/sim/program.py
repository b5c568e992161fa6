"""A program: the instructions of every sub-core, in the order in which its scalar unit issues them."""

from collections.abc import Callable
from typing import Annotated, NamedTuple, cast, get_args, get_type_hints

import numpy as np

from pipeline.events import SUBCORES
from pipeline.jit import jitable
from pipeline.records import record_dtype

SUBCORES_PER_CORE = len(SUBCORES)
# Makes an int of a packed field. numba's own int() keeps the width, and compiles a function again for each width.
widened = cast(Callable[[int], int], np.int64)
# An index of this type saves compiled code the test for a negative one.
unsigned = cast(Callable[[int], int], np.uint64)


def row_dtype(layout: type) -> np.dtype:
    """Rows of this dtype have attributes in a plain array, which numba takes much faster than a recarray."""
    return np.dtype((np.record, record_dtype(layout)))


def packed_dtype(layout: type) -> np.dtype:
    """The same for a class of `Annotated[int, np.uint8]` fields."""
    fields = [(name, get_args(hint)[1]) for name, hint in get_type_hints(layout, include_extras=True).items()]
    return np.dtype((np.record, np.dtype(fields, align=True)))


class Box:
    """A part of the problem: a work item, an L0C tile, or one pass of a reduction."""

    batch: int
    batches: int  # 0 where a core has no item in a round.
    row: int
    rows: int
    column: int
    columns: int
    k0: int
    k: int
    slices: int  # How many K slices make up its output.
    item_number: int  # The item that it is part of. A K slice's partial sum has this slot in the workspace.
    repeats: int  # Parts of its item that it stands for: more than 1 where a Cut has shortened a loop.
    ended: float  # The engine notes here when its last cube or vector instruction ends; 0 if it has none.


class Instruction:
    box: Annotated[int, np.int32]
    k0: Annotated[int, np.int32]  # The part of K that it moves or multiplies.
    k: Annotated[int, np.int32]
    waits: Annotated[int, np.uint32]  # One bit a flag. They block the pipe in front of the instruction.
    sets: Annotated[int, np.uint32]  # These fire when it ends.
    member: Annotated[int, np.uint16]  # Which batch of the box, or which K slice.
    place: Annotated[int, np.uint8]
    slot: Annotated[int, np.uint8]  # The slot that it writes.
    source: Annotated[int, np.uint8]  # The slot that it reads.
    table_slot: Annotated[int, np.uint8]  # The bias table's slot, for a tile's first cube instructions.
    pauses: Annotated[
        int, np.uint8
    ]  # 1 for an item's first load of A or B, and the first cube instruction on new data.


BOX = row_dtype(Box)
INSTRUCTION = packed_dtype(Instruction)


class Cut(NamedTuple):
    """What a program keeps of a long kernel."""

    rounds: np.ndarray  # These full rounds, in order, with the first and the last among them; all if it is empty.
    turns: int  # The most turns of an item's loops over rows, over columns and over K chunks.


WHOLE = Cut(np.empty(0, np.int64), 2**31)


class Program(NamedTuple):
    cases: np.ndarray  # One case and one plan.
    plans: np.ndarray
    instructions: np.ndarray
    boxes: np.ndarray
    starts: np.ndarray  # Sub-core s, numbered 3 x core + AIC/AIV0/AIV1, has instructions starts[s] to starts[s + 1].
    slots: np.ndarray  # Of each buffer.


@jitable
def copy_box(target: Box, source: Box) -> None:
    target.batch, target.batches = source.batch, source.batches
    target.row, target.rows = source.row, source.rows
    target.column, target.columns = source.column, source.columns
    target.k0, target.k = source.k0, source.k
    target.slices, target.item_number = source.slices, source.item_number
    target.repeats, target.ended = source.repeats, 0.0


def subcore_name(subcore: int) -> str:
    core, side = divmod(subcore, SUBCORES_PER_CORE)
    return f"core {core} {SUBCORES[side]}"
