"""Writes one vector core's instructions: the items of Special, or its part of StreamK's reduction."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.formats import tail_slice_k
from pipeline.bmm.plans import Plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.lower.items import Grid
from pipeline.sim.lower.rounds import box_of_item, fetch_item, next_round
from pipeline.sim.lower.writer import Writer, emit, has_room, next_box, next_slot
from pipeline.sim.places import UB

_FREE, _LOADED, _COMPUTED = 1 << places.UB_FREE, 1 << places.UB_LOADED, 1 << places.UB_COMPUTED


@jitable
def write_vector_items(
    code: np.ndarray, boxes: np.ndarray, tail: np.ndarray, jumps: np.ndarray, writer: Writer, grid: Grid, case: Case,
    plan: Plan,
) -> None:  # fmt: skip
    writer.k0, writer.k = 0, case.k
    while has_room(writer):
        writer.box = box_of_item(writer, plan)
        fetch_item(boxes[writer.box], writer, tail, grid, case, plan)
        slot, waits, load = next_slot(writer, UB), _FREE, -1
        for place in range(places.LOAD_UB_A, places.LOAD_UB_B + 1):
            if case.has_bias if place == places.LOAD_UB_BIAS else case.k > 0:
                load, waits = emit(code, writer, place, waits, 0, slot, 0), 0
        if load >= 0:
            code[load].sets = waits = _LOADED
        emit(code, writer, places.MULTIPLY if case.k > 0 else places.FILL, waits, _COMPUTED, slot, slot)
        emit(code, writer, places.STORE_UB, _COMPUTED, _FREE, 0, slot)
        next_round(writer, jumps, grid, plan)


@jitable
def write_reduction(
    code: np.ndarray, boxes: np.ndarray, tail: np.ndarray, jumps: np.ndarray, writer: Writer, grid: Grid, chip: Chip,
    case: Case, plan: Plan, side: int,
) -> None:  # fmt: skip
    """The rows that vector core `side` of this core sums, of each tile of which the core wrote a slice."""
    sides = min(2, chip.vector_cores // chip.cube_cores)
    depth = grid.slice_k if grid.slices > 1 else tail_slice_k(case, plan.tail_k_cnt)
    while has_room(writer):
        writer.box = next_box(writer)
        box = boxes[writer.box]
        fetch_item(box, writer, tail, grid, case, plan)
        own_slice, share = box.k0 // depth, ceil_div(box.rows, sides * box.slices)
        first_row = (own_slice * sides + side) * share
        rows_left = min(share, box.rows - first_row) - writer.tile
        if box.batches == 0 or box.slices == 1 or side >= sides or rows_left <= 0:
            writer.tile = 0
            next_round(writer, jumps, grid, plan)
            continue
        rows_in_ub = max(1, chip.ub // (box.slices * box.batches * box.columns * ACCUMULATOR_BYTES))
        box.row, box.rows = box.row + first_row + writer.tile, min(rows_in_ub, rows_left)
        box.k0, box.k, box.item_number = 0, depth, max(box.item_number - own_slice, 0)  # Those of the first slice.
        writer.boxes, writer.tile, waits = writer.boxes + 1, writer.tile + box.rows, _FREE
        if writer.instructions == 0:
            emit(code, writer, places.AWAIT_SLICE, 1 << places.SLICE_WRITTEN, 0, 0, 0)
            waits |= 1 << places.BARRIER
        emit(code, writer, places.LOAD_SLICES, waits, _LOADED, 0, 0)
        for part in range(1, box.slices):
            sets = _COMPUTED if part == box.slices - 1 else 0
            code[emit(code, writer, places.ADD_SLICE, _LOADED if part == 1 else 0, sets, 0, 0)].member = part
        emit(code, writer, places.STORE_SUM, _COMPUTED, _FREE, 0, 0)
