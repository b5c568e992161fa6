"""Adds one vector core's half of a quantised case's stage, and ties it into its cube core's instructions."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.stages import through_workspace, tile_slots
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.lower.writer import Writer, copied_box, emit, next_slot
from pipeline.sim.places import UB, B
from pipeline.sim.program import widened

_FREE, _LOADED, _COMPUTED = 1 << places.UB_FREE, 1 << places.UB_LOADED, 1 << places.UB_COMPUTED
_READY, _TAKEN = 1 << places.TILE_READY, 1 << places.WEIGHTS_TAKEN
MOST_WEIGHT_SLOTS = 8


@jitable
def _next_at(code: np.ndarray, index: int, end: int, place: int, other_place: int) -> int:
    while index < end and code[index].place != place and code[index].place != other_place:
        index += 1
    return index


@jitable
def _half(start: int, length: int, side: int) -> tuple[int, int]:
    upper = ceil_div(length, 2)
    return (start + upper, length - upper) if side else (start, upper)


@jitable
def write_scaling(
    code: np.ndarray, boxes: np.ndarray, writer: Writer, chip: Chip, first: int, end: int, side: int
) -> None:
    """The cube core's instructions are those from `first` to `end`. Each of its stores now hands a tile over."""
    slots, stored = tile_slots(chip), 1 << (places.AIV0_STORED + side)
    handing = places.TILE_TO_WORKSPACE if through_workspace(chip) else places.TILE_TO_UB
    index = reuser = _next_at(code, first, end, places.STORE_TILE, handing)
    for _ in range(slots):
        reuser = _next_at(code, reuser + 1, end, places.STORE_TILE, handing)
    slot = 0
    while index < end:
        code[index].place, code[index].slot = handing, slot
        code[index].sets |= _READY
        half = copied_box(boxes, writer, widened(code[index].box))
        half.row, half.rows = _half(half.row, half.rows, side)
        waits = _READY | _FREE
        if through_workspace(chip):
            emit(code, writer, places.LOAD_SUMS, waits, _LOADED, 0, slot)
            waits = _LOADED
        emit(code, writer, places.SCALE_SUMS, waits, _COMPUTED, 0, 0)
        emit(code, writer, places.STORE_SCALED, _COMPUTED, _FREE | (stored if reuser < end else 0), 0, 0)
        if reuser < end:
            code[reuser].waits |= stored
        index = _next_at(code, index + 1, end, places.STORE_TILE, handing)
        reuser = _next_at(code, reuser + 1, end, places.STORE_TILE, handing)
        slot = (slot + 1) % slots


@jitable
def write_widening(
    code: np.ndarray, boxes: np.ndarray, writer: Writer, chip: Chip, case: Case, first: int, end: int, side: int
) -> None:
    """Each of the cube core's loads of B now waits for two halves of its K chunk. Each has half the stored rows."""
    in_l1, stored = not through_workspace(chip), 1 << (places.AIV0_STORED + side)
    slots = writer.slots[B] if in_l1 else min(writer.slots[B] + 2, MOST_WEIGHT_SLOTS)
    taking = places.AWAIT_WIDENED if in_l1 else places.LOAD_WIDENED
    index, last_use, chunks = _next_at(code, first, end, places.LOAD_CHUNK_B, taking), first - 1, 0
    while index < end:
        load = code[index]
        load.place, load.source = taking, chunks % slots
        load.waits |= stored
        writer.box, writer.k0, writer.k = load.box, load.k0, load.k
        if case.trans_b:
            half = copied_box(boxes, writer, writer.box)
            half.column, half.columns = _half(half.column, half.columns, side)
        else:
            writer.k0, writer.k = _half(writer.k0, writer.k, side)
        slot, waits = next_slot(writer, UB), _COMPUTED
        if chunks >= slots:  # It waits for the last L0 load of the chunk that had its slot.
            last_use += 1
            while not code[last_use].sets >> places.B_FREE & 1:
                last_use += 1
            code[last_use].sets |= _TAKEN
            waits |= _TAKEN
        emit(code, writer, places.LOAD_WEIGHTS, _FREE, _LOADED, slot, 0)
        emit(code, writer, places.WIDEN_WEIGHTS, _LOADED, _COMPUTED, slot, slot)
        store = places.WEIGHTS_TO_L1 if in_l1 else places.WEIGHTS_TO_WORKSPACE
        emit(code, writer, store, waits, _FREE | stored, chunks % slots, slot)
        index, chunks = _next_at(code, index + 1, end, places.LOAD_CHUNK_B, taking), chunks + 1
