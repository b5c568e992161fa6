"""Adds one vector core's half of a quantised case's stage, and ties it into its cube core's instructions."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.stages import through_workspace, tile_slots
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.lower.writer import Writer, copied_box, emit, has_room, index_at, next_slot
from pipeline.sim.places import UB, B
from pipeline.sim.program import widened

_FREE, _LOADED, _COMPUTED = 1 << places.UB_FREE, 1 << places.UB_LOADED, 1 << places.UB_COMPUTED
_READY, _TAKEN = 1 << places.TILE_READY, 1 << places.WEIGHTS_TAKEN
MOST_WEIGHT_SLOTS = 8


@jitable
def _half(start: int, length: int, side: int) -> tuple[int, int]:
    upper = ceil_div(length, 2)
    return (start + upper, length - upper) if side else (start, upper)


@jitable
def write_scaling(code: np.ndarray, boxes: np.ndarray, writer: Writer, cube: Writer, chip: Chip, side: int) -> None:
    """Each of the cube core's stores now hands a tile over. No flag is left set in a program that is written whole."""
    slots, stored = tile_slots(chip), 1 << (places.AIV0_STORED + side)
    handing = places.TILE_TO_WORKSPACE if through_workspace(chip) else places.TILE_TO_UB
    while has_room(writer) and writer.followed < cube.instructions:
        store = code[index_at(cube, writer.followed)]
        writer.followed += 1
        if store.place != places.STORE_TILE and store.place != handing:
            continue
        slot, is_reused = writer.all_tiles % slots, not cube.is_done or writer.all_tiles + slots < cube.all_tiles
        store.place, store.slot = handing, slot
        store.waits |= stored if writer.all_tiles >= slots else 0
        store.sets |= _READY
        half = copied_box(boxes, writer, widened(store.box))
        half.row, half.rows = _half(half.row, half.rows, side)
        waits = _READY | _FREE
        if through_workspace(chip):
            emit(code, writer, places.LOAD_SUMS, waits, _LOADED, 0, slot)
            waits = _LOADED
        emit(code, writer, places.SCALE_SUMS, waits, _COMPUTED, 0, 0)
        emit(code, writer, places.STORE_SCALED, _COMPUTED, _FREE | (stored if is_reused else 0), 0, 0)
        writer.all_tiles += 1
    writer.is_done = cube.is_done and writer.followed == cube.instructions


@jitable
def write_widening(
    code: np.ndarray, boxes: np.ndarray, writer: Writer, cube: Writer, chip: Chip, case: Case, side: int
) -> None:
    """Each of the cube core's loads of B now waits for two halves of its K chunk. Each has half the stored rows."""
    in_l1, stored = not through_workspace(chip), 1 << (places.AIV0_STORED + side)
    slots = writer.slots[B] if in_l1 else min(writer.slots[B] + 2, MOST_WEIGHT_SLOTS)
    taking = places.AWAIT_WIDENED if in_l1 else places.LOAD_WIDENED
    while has_room(writer) and writer.followed < cube.instructions:
        load, chunk = code[index_at(cube, writer.followed)], writer.all_chunks
        writer.followed += 1
        if load.sets >> places.B_FREE & 1 and (not cube.is_done or chunk + slots <= cube.all_chunks):
            load.sets |= _TAKEN  # This is a chunk's last L0 load, and the next chunk in its slot waits for it.
        if load.place != places.LOAD_CHUNK_B and load.place != taking:
            continue
        load.place, load.source = taking, chunk % slots
        load.waits |= stored
        writer.box, writer.k0, writer.k = load.box, load.k0, load.k
        if case.trans_b:
            half = copied_box(boxes, writer, writer.box)
            half.column, half.columns = _half(half.column, half.columns, side)
        else:
            writer.k0, writer.k = _half(writer.k0, writer.k, side)
        slot, waits = next_slot(writer, UB), _COMPUTED | (_TAKEN if chunk >= slots else 0)
        emit(code, writer, places.LOAD_WEIGHTS, _FREE, _LOADED, slot, 0)
        emit(code, writer, places.WIDEN_WEIGHTS, _LOADED, _COMPUTED, slot, slot)
        store = places.WEIGHTS_TO_L1 if in_l1 else places.WEIGHTS_TO_WORKSPACE
        emit(code, writer, store, waits, _FREE | stored, chunk % slots, slot)
        writer.all_chunks += 1
    writer.is_done = cube.is_done and writer.followed == cube.instructions
