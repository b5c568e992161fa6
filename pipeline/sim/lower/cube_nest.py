"""Writes one cube core's instructions: the loop nest of docs/plans.md."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import PER_CORE, PER_ITEM, STREAMED, Plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.lower.items import Grid
from pipeline.sim.lower.writer import Writer, copied_box, emit, next_slot, take_turn
from pipeline.sim.places import BIAS, BIAS_TABLE, L0, L0C, A, B


@jitable
def write_cube_core(
    code: np.ndarray, boxes: np.ndarray, writer: Writer, grid: Grid, case: Case, plan: Plan, core: int, items: int
) -> None:
    first = writer.instructions
    last_slice_store, writer.opens_item = -1, False
    for index in range(core, items, plan.used_core_num):
        item = boxes[index]
        if item.batches == 0:
            continue
        if writer.instructions == first and (plan.hold_a == PER_CORE or plan.hold_b == PER_CORE):
            whole = copied_box(boxes, writer, index)
            whole.batches, whole.row, whole.rows, whole.column, whole.columns = 1, 0, grid.m, 0, case.n
            writer.k0, writer.k = 0, case.k
            _load(code, writer, plan.hold_a == PER_CORE, places.LOAD_CORE_A, A)
            _load(code, writer, plan.hold_b == PER_CORE, places.LOAD_CORE_B, B)
        biased, writer.opens_item = case.has_bias and item.k0 == 0, True
        writer.box, writer.k0, writer.k = index, item.k0, item.k
        _load(code, writer, plan.hold_a == PER_ITEM, places.LOAD_ITEM_A, A)
        _load(code, writer, biased, places.LOAD_BIAS, BIAS)
        _load(code, writer, plan.hold_b == PER_ITEM, places.LOAD_ITEM_B, B)
        one_tile = item.batches <= plan.b_l0 and item.rows <= plan.base_m and item.columns <= plan.base_n
        across, down = ceil_div(item.columns, plan.base_n), ceil_div(item.rows, plan.base_m)
        for batch in range(0, item.batches, plan.b_l0):
            for column_turn in range(min(across, writer.turns)):
                column, columns = take_turn(column_turn, across, writer.turns)
                for row_turn in range(min(down, writer.turns)):
                    row, rows = take_turn(row_turn, down, writer.turns)
                    if not one_tile:
                        tile = copied_box(boxes, writer, index)
                        tile.repeats = rows * columns
                        tile.batch, tile.batches = item.batch + batch, min(plan.b_l0, item.batches - batch)
                        tile.row, tile.column = item.row + row * plan.base_m, item.column + column * plan.base_n
                        tile.rows = min(plan.base_m, item.row + item.rows - tile.row)
                        tile.columns = min(plan.base_n, item.column + item.columns - tile.column)
                    _write_tile(code, boxes, writer, plan, biased)
        _release(code, writer, plan.hold_a == PER_ITEM, A)
        _release(code, writer, biased, BIAS)
        _release(code, writer, plan.hold_b == PER_ITEM, B)
        if item.slices > 1:
            last_slice_store = writer.instructions - 1
    _release(code, writer, plan.hold_a == PER_CORE and writer.instructions > first, A)
    _release(code, writer, plan.hold_b == PER_CORE and writer.instructions > first, B)
    if last_slice_store >= 0:
        code[last_slice_store].sets |= 1 << places.SLICE_WRITTEN


@jitable
def _write_tile(code: np.ndarray, boxes: np.ndarray, writer: Writer, plan: Plan, biased: bool) -> None:
    """The writer's box is the tile."""
    tile_box, tile = writer.box, boxes[writer.box]
    accumulator = next_slot(writer, L0C)
    if biased:
        waits = _first_read(writer, BIAS) | 1 << places.BIAS_TABLE_FREE
        slot = next_slot(writer, BIAS_TABLE)
        writer.last_reader[BIAS] = emit(code, writer, places.MOVE_BIAS, waits, 0, slot, writer.current[BIAS])
    members = 1 if plan.merge_b0 > 1 else tile.batches
    end, chunks, repeats = tile.k0 + tile.k, ceil_div(tile.k, plan.k_l1), 1
    for turn in range(min(chunks, writer.turns)):
        number, stands_for = take_turn(turn, chunks, writer.turns)
        if stands_for != repeats:
            copied_box(boxes, writer, tile_box).repeats = tile.repeats * stands_for
        chunk, repeats = tile.k0 + number * plan.k_l1, stands_for
        chunk_end = min(chunk + plan.k_l1, end)
        writer.k0, writer.k = chunk, chunk_end - chunk
        _load(code, writer, plan.hold_a == STREAMED, places.LOAD_CHUNK_A, A)
        _load(code, writer, plan.hold_b == STREAMED, places.LOAD_CHUNK_B, B)
        for step in range(chunk, chunk_end, plan.base_k):
            writer.k0, writer.k = step, min(plan.base_k, chunk_end - step)
            stage, on_new_data = next_slot(writer, L0), writer.unread != 0
            first_move = _move_to_l0(code, writer, places.MOVE_A, A, members)
            code[first_move].waits |= 1 << places.L0_FREE
            _move_to_l0(code, writer, places.MOVE_B, B, members)
            first_mmad = writer.instructions
            code[first_mmad - 1].sets |= 1 << places.L0_READY
            for member in range(members):
                mmad = code[emit(code, writer, places.MMAD, 0, 0, accumulator, stage)]
                mmad.member, mmad.table_slot = member, writer.current[BIAS_TABLE]
            code[first_mmad].pauses = on_new_data
            opens = step == tile.k0
            code[first_mmad].waits = 1 << places.L0_READY | (1 << places.L0C_FREE if opens else 0)
            table_free = 1 << places.BIAS_TABLE_FREE if opens and biased else 0
            code[writer.instructions - 1].sets = 1 << places.L0_FREE | table_free
        _release(code, writer, plan.hold_a == STREAMED, A)
        _release(code, writer, plan.hold_b == STREAMED, B)
    code[writer.instructions - 1].sets |= 1 << places.L0C_READY
    store = places.STORE_SLICE if tile.slices > 1 else places.STORE_TILE
    emit(code, writer, store, 1 << places.L0C_READY, 1 << places.L0C_FREE, 0, accumulator)


@jitable
def _move_to_l0(code: np.ndarray, writer: Writer, place: int, operand: int, members: int) -> int:
    first = writer.instructions
    for member in range(members):
        index = emit(code, writer, place, _first_read(writer, operand), 0, writer.current[L0], writer.current[operand])
        code[index].member = member
        writer.last_reader[operand] = index
    return first


@jitable
def _load(code: np.ndarray, writer: Writer, wanted: bool, place: int, operand: int) -> None:
    if wanted:
        ready = 1 << (places.A_READY + operand)
        load = emit(code, writer, place, 1 << operand, ready, next_slot(writer, operand), 0)
        if writer.opens_item and operand != BIAS:
            code[load].pauses, writer.opens_item = 1, False
        writer.unread |= ready


@jitable
def _first_read(writer: Writer, operand: int) -> int:
    """The flag that a reader of this operand waits for: only the first one after a load does."""
    ready = writer.unread & 1 << (places.A_READY + operand)
    writer.unread ^= ready
    return ready


@jitable
def _release(code: np.ndarray, writer: Writer, wanted: bool, operand: int) -> None:
    if wanted:
        code[writer.last_reader[operand]].sets |= 1 << operand
