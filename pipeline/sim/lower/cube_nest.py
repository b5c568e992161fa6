"""Writes one cube core's instructions: the loop nest of docs/plans.md."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import PER_CORE, PER_ITEM, STREAMED, Plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.lower.items import Grid
from pipeline.sim.lower.rounds import box_of_item, fetch_item, next_round
from pipeline.sim.lower.writer import Writer, copied_box, emit, has_room, next_slot, take_turn
from pipeline.sim.places import BIAS, BIAS_TABLE, L0, L0C, A, B
from pipeline.sim.program import Box


@jitable
def write_cube_core(
    code: np.ndarray, boxes: np.ndarray, tail: np.ndarray, jumps: np.ndarray, writer: Writer, grid: Grid, case: Case,
    plan: Plan,
) -> None:  # fmt: skip
    """Goes on from where the writer stopped."""
    while has_room(writer):
        if writer.tile == writer.chunk == 0:
            writer.item_box = box_of_item(writer, plan)
            fetch_item(boxes[writer.item_box], writer, tail, grid, case, plan)
        if boxes[writer.item_box].batches > 0 and not _write_item(code, boxes, writer, grid, case, plan):
            return
        next_round(writer, jumps, grid, plan)
        if writer.is_done and writer.instructions > 0:
            _release(code, writer, plan.hold_a == PER_CORE, A)
            _release(code, writer, plan.hold_b == PER_CORE, B)


@jitable
def _write_item(code: np.ndarray, boxes: np.ndarray, writer: Writer, grid: Grid, case: Case, plan: Plan) -> bool:
    """False if the room ran out first."""
    item = boxes[writer.item_box]
    biased = case.has_bias and item.k0 == 0
    if writer.tile == writer.chunk == 0:
        _open_item(code, boxes, writer, grid, case, plan, biased)
    across, down = ceil_div(item.columns, plan.base_n), ceil_div(item.rows, plan.base_m)
    tiles = ceil_div(item.batches, plan.b_l0) * min(across, writer.turns) * min(down, writer.turns)
    chunks = ceil_div(item.k, plan.k_l1)
    while True:
        if writer.chunk == 0:
            if tiles > 1:
                _place_tile(copied_box(boxes, writer, writer.item_box), writer, plan, across, down)
            _open_tile(code, writer, biased, writer.tile == tiles - 1)
        last_mmad = _write_chunk(code, boxes, writer, plan, chunks, biased)
        if writer.chunk == min(chunks, writer.turns):
            _close_tile(code, writer, last_mmad, item.slices > 1)
        if writer.tile == tiles:
            break
        if not has_room(writer):
            return False
    writer.tile = 0
    _release(code, writer, plan.hold_a == PER_ITEM, A)
    _release(code, writer, plan.hold_b == PER_ITEM, B)
    return True


@jitable
def _open_item(
    code: np.ndarray, boxes: np.ndarray, writer: Writer, grid: Grid, case: Case, plan: Plan, biased: bool
) -> None:
    if writer.instructions == 0 and (plan.hold_a == PER_CORE or plan.hold_b == PER_CORE):
        whole = copied_box(boxes, writer, writer.item_box)
        whole.batches, whole.row, whole.rows, whole.column, whole.columns = 1, 0, grid.m, 0, case.n
        writer.k0, writer.k = 0, case.k
        _load(code, writer, plan.hold_a == PER_CORE, places.LOAD_CORE_A, A)
        _load(code, writer, plan.hold_b == PER_CORE, places.LOAD_CORE_B, B)
    item, writer.opens_item = boxes[writer.item_box], True
    writer.box, writer.k0, writer.k = writer.item_box, item.k0, item.k
    _load(code, writer, plan.hold_a == PER_ITEM, places.LOAD_ITEM_A, A)
    _load(code, writer, biased, places.LOAD_BIAS, BIAS)
    _load(code, writer, plan.hold_b == PER_ITEM, places.LOAD_ITEM_B, B)


@jitable
def _place_tile(tile: Box, writer: Writer, plan: Plan, across: int, down: int) -> None:
    """Narrows a copy of the item to its next tile. Rows change fastest, then columns, then batches."""
    outer, row_turn = divmod(writer.tile, min(down, writer.turns))
    group, column_turn = divmod(outer, min(across, writer.turns))
    column, columns = take_turn(column_turn, across, writer.turns)
    row, rows = take_turn(row_turn, down, writer.turns)
    tile.repeats = rows * columns
    tile.batch, tile.batches = tile.batch + group * plan.b_l0, min(plan.b_l0, tile.batches - group * plan.b_l0)
    tile.row, tile.rows = tile.row + row * plan.base_m, min(plan.base_m, tile.rows - row * plan.base_m)
    tile.column += column * plan.base_n
    tile.columns = min(plan.base_n, tile.columns - column * plan.base_n)


@jitable
def _open_tile(code: np.ndarray, writer: Writer, biased: bool, is_last: bool) -> None:
    """The writer's box is the tile."""
    writer.tile_box = writer.box
    next_slot(writer, L0C)
    if biased:
        waits, sets = _first_read(writer, BIAS) | 1 << places.BIAS_TABLE_FREE, 1 << BIAS if is_last else 0
        emit(code, writer, places.MOVE_BIAS, waits, sets, next_slot(writer, BIAS_TABLE), writer.current[BIAS])


@jitable
def _write_chunk(code: np.ndarray, boxes: np.ndarray, writer: Writer, plan: Plan, chunks: int, biased: bool) -> int:
    """Gives the index of its last cube instruction."""
    tile = boxes[writer.tile_box]
    number, stands_for = take_turn(writer.chunk, chunks, writer.turns)
    if tile.repeats * stands_for != boxes[writer.box].repeats:
        copied_box(boxes, writer, writer.tile_box).repeats = tile.repeats * stands_for
    members = 1 if plan.merge_b0 > 1 else tile.batches
    step = tile.k0 + number * plan.k_l1
    end, index = min(step + plan.k_l1, tile.k0 + tile.k), 0
    writer.k0, writer.k = step, end - step
    _load(code, writer, plan.hold_a == STREAMED, places.LOAD_CHUNK_A, A)
    _load(code, writer, plan.hold_b == STREAMED, places.LOAD_CHUNK_B, B)
    while step < end:
        writer.k0, writer.k = step, min(plan.base_k, end - step)
        stage, on_new_data, opens = next_slot(writer, L0), writer.unread != 0, step == tile.k0
        _move_to_l0(code, writer, places.MOVE_A, A, members, 1 << places.L0_FREE)
        _move_to_l0(code, writer, places.MOVE_B, B, members, 0)
        code[writer.last_reader[B]].sets = 1 << places.L0_READY
        waits = 1 << places.L0_READY | (1 << places.L0C_FREE if opens else 0)
        for member in range(members):
            index = emit(code, writer, places.MMAD, waits, 0, writer.current[L0C], stage)
            mmad = code[index]
            mmad.member, mmad.table_slot, mmad.pauses = member, writer.current[BIAS_TABLE], on_new_data
            waits, on_new_data = 0, False
        code[index].sets = 1 << places.L0_FREE | (1 << places.BIAS_TABLE_FREE if opens and biased else 0)
        step += plan.base_k
    _release(code, writer, plan.hold_a == STREAMED, A)
    _release(code, writer, plan.hold_b == STREAMED, B)
    writer.chunk += 1
    writer.all_chunks += 1
    return index


@jitable
def _close_tile(code: np.ndarray, writer: Writer, last_mmad: int, is_slice: bool) -> None:
    code[last_mmad].sets |= 1 << places.L0C_READY
    store = places.STORE_SLICE if is_slice else places.STORE_TILE
    sets = 1 << places.L0C_FREE | (1 << places.SLICE_WRITTEN if writer.at_round == writer.last_slice else 0)
    emit(code, writer, store, 1 << places.L0C_READY, sets, 0, writer.current[L0C])
    writer.tile, writer.chunk = writer.tile + 1, 0
    writer.all_tiles += 1


@jitable
def _move_to_l0(code: np.ndarray, writer: Writer, place: int, operand: int, members: int, waits: int) -> None:
    waits |= _first_read(writer, operand)
    for member in range(members):
        index = emit(code, writer, place, waits, 0, writer.current[L0], writer.current[operand])
        code[index].member, writer.last_reader[operand], waits = member, index, 0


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
