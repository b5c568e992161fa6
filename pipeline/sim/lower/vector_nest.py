"""Writes one vector core's instructions: the items of Special, or its part of StreamK's reduction."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import Plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.lower.writer import Writer, copied_box, emit, next_slot
from pipeline.sim.places import UB

_FREE, _LOADED, _COMPUTED = 1 << places.UB_FREE, 1 << places.UB_LOADED, 1 << places.UB_COMPUTED


@jitable
def write_vector_items(code: np.ndarray, writer: Writer, case: Case, plan: Plan, vector_core: int, items: int) -> None:
    writer.k0, writer.k = 0, case.k
    for index in range(vector_core, items, plan.used_core_num):
        writer.box = index
        slot, first = next_slot(writer, UB), writer.instructions
        for place in range(places.LOAD_UB_A, places.LOAD_UB_B + 1):
            if case.has_bias if place == places.LOAD_UB_BIAS else case.k > 0:
                emit(code, writer, place, 0, 0, slot, 0)
        loaded = _LOADED if writer.instructions > first else 0
        if loaded:
            code[writer.instructions - 1].sets = loaded
        emit(code, writer, places.MULTIPLY if case.k > 0 else places.FILL, loaded, _COMPUTED, slot, slot)
        emit(code, writer, places.STORE_UB, _COMPUTED, _FREE, 0, slot)
        code[first].waits |= _FREE


@jitable
def write_reduction(
    code: np.ndarray, boxes: np.ndarray, writer: Writer, chip: Chip, plan: Plan, core: int, side: int, items: int
) -> None:
    """The rows that vector core `side` of this core sums, of each tile of which the core wrote a slice."""
    sides = min(2, chip.vector_cores // chip.cube_cores)
    first = writer.instructions
    for index in range(core, items, plan.used_core_num):
        item = boxes[index]
        if item.batches == 0 or item.slices == 1 or side >= sides:
            continue
        first_slice = index
        while boxes[first_slice].k0 > 0:
            first_slice -= 1
        share = ceil_div(item.rows, sides * item.slices)
        first_row = ((index - first_slice) * sides + side) * share
        end = min(first_row + share, item.rows)
        rows_in_ub = max(1, chip.ub // (item.slices * item.batches * item.columns * ACCUMULATOR_BYTES))
        for row in range(first_row, end, rows_in_ub):
            box = copied_box(boxes, writer, first_slice)
            box.row, box.rows = item.row + row, min(rows_in_ub, end - row)
            waits = _FREE
            if writer.instructions == first:
                emit(code, writer, places.AWAIT_SLICE, 1 << places.SLICE_WRITTEN, 0, 0, 0)
                waits |= 1 << places.BARRIER
            emit(code, writer, places.LOAD_SLICES, waits, _LOADED, 0, 0)
            for part in range(1, item.slices):
                sets = _COMPUTED if part == item.slices - 1 else 0
                code[emit(code, writer, places.ADD_SLICE, _LOADED if part == 1 else 0, sets, 0, 0)].member = part
            emit(code, writer, places.STORE_SUM, _COMPUTED, _FREE, 0, 0)
