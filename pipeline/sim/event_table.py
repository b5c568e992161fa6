"""Turns the engine's log into the event table, ordered by sub-core, pipe and time."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from pipeline.events import EVENTS, KINDS, MEMORIES, PIPES, SUBCORES, coded
from pipeline.hardware.costs import operand_bytes
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPES
from pipeline.jit import compiled
from pipeline.sim import places
from pipeline.sim.operands import cube_shape, load_size, result_bytes
from pipeline.sim.pipes import dispatch_time, working_dtype
from pipeline.sim.places import ACTION_AT, LANES, OPERAND_AT, PLACES
from pipeline.sim.program import SUBCORES_PER_CORE, Program, widened
from pipeline.sim.state import NOTHING, State, tick

SCHEMA = EVENTS.arrow.remove(EVENTS.arrow.get_field_index("run_id"))

_WAIT_OPS = {places.SLICE_WRITTEN: "WAIT_INTRA_BLOCK", places.BARRIER: "WAIT_FLAG_DEV"}
_OPS = tuple(dict.fromkeys([*(place.op for place in PLACES), "WAIT_FLAG", *_WAIT_OPS.values()]))
_UNITS = ("RVECEX",)


def _codes(vocabulary: tuple[str, ...], words: Iterable[str]) -> np.ndarray:
    return np.array([vocabulary.index(word) if word else NOTHING for word in words], np.int8)


# Most columns depend only on an event's sort: its place, and the flag that it waits for, if any.
_SORTS = [(number, place, flag) for number, place in enumerate(PLACES) for flag in range(NOTHING, places.FLAG_COUNT)]
_SORTS_PER_PLACE = places.FLAG_COUNT + 1
_SETTERS = [*places.FLAGS.values(), ""]
_CODED_BY_SORT = {
    name: (_codes(vocabulary, words), vocabulary)
    for name, vocabulary, words in (
        ("pipe", PIPES, [place.pipe for _, place, _ in _SORTS]),
        ("kind", KINDS, ["wait" if f >= 0 else "sync" if n == places.AWAIT_SLICE else "work" for n, _, f in _SORTS]),
        ("waits_for", PIPES, [_SETTERS[flag] for _, _, flag in _SORTS]),
        ("waits_for_subcore", SUBCORES, ["AIC" if flag == places.SLICE_WRITTEN else "" for _, _, flag in _SORTS]),
        ("src_mem", MEMORIES, [place.src_mem if flag < 0 else "" for _, place, flag in _SORTS]),
        ("dst_mem", MEMORIES, [place.dst_mem if flag < 0 else "" for _, place, flag in _SORTS]),
    )
}
_OP_BY_SORT = _codes(
    _OPS,
    (place.op if flag < 0 or place.pipe == "SCALAR" else _WAIT_OPS.get(flag, "WAIT_FLAG") for _, place, flag in _SORTS),
)
_UNIT_BY_SORT = _codes(_UNITS, (_UNITS[0] if place.pipe == "VECTOR" and flag < 0 else "" for _, place, flag in _SORTS))
_PC_BY_SORT = np.array([places.FIRST_PC + places.PC_STEP * n + places.WORK_OFFSET * (f < 0) for n, _, f in _SORTS])

# The rows of the arrays that `_fill` writes. NOTHING stands for null.
_WIDE = ("start_tick", "end_tick", "dispatch_tick", "bytes")
_START, _END, _DISPATCH, _BYTES = range(len(_WIDE))
_NARROW = ("rows", "m", "n", "k")
_ROWS, _M, _N, _K, _DTYPE, _SORT, _NARROW_ROWS = range(len(_NARROW) + 3)


def event_table(program: Program, state: State) -> pa.Table:
    counts = (state.lanes["log_end"] - state.lanes["log_start"]).reshape(-1, LANES).sum(axis=1)
    total = int(counts.sum())
    wide, narrow = np.empty((len(_WIDE), total), np.int64), np.empty((_NARROW_ROWS, total), np.int32)
    compiled(_fill)(tuple(program), state.chips, state.operands, state.lanes, state.log, wide, narrow)
    sort = narrow[_SORT].astype(np.intp)
    core, side = np.divmod(np.arange(len(counts), dtype=np.int16), SUBCORES_PER_CORE)
    columns = {
        "core": pa.array(np.repeat(core, counts)),
        "subcore": coded(np.repeat(side, counts), SUBCORES),
        "unit": _text(_UNIT_BY_SORT[sort], _UNITS),
        "op": _text(_OP_BY_SORT[sort], _OPS),
        "dtype": _text(narrow[_DTYPE], DTYPES),
        "pc": pa.array(_PC_BY_SORT[sort]),
        "bank_conflicts": pa.nulls(total, pa.int32()),
        **{name: coded(codes[sort], vocabulary) for name, (codes, vocabulary) in _CODED_BY_SORT.items()},
        **{name: _nullable(values) for name, values in zip(_WIDE + _NARROW, [*wide, *narrow], strict=False)},
    }
    return pa.Table.from_arrays([columns[name] for name in SCHEMA.names], schema=SCHEMA)


def _nullable(values: np.ndarray) -> pa.Array:
    # Several times faster than pa.array(mask=...), which walks the mask bit by bit.
    validity = pa.py_buffer(np.packbits(values >= 0, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(values)])


def _text(codes: np.ndarray, vocabulary: tuple[str, ...]) -> pa.DictionaryArray:
    indices = _nullable(codes.astype(np.int32, copy=False))
    return pa.DictionaryArray.from_arrays(indices, pa.array(vocabulary, pa.string()), safe=False)


def _fill(
    program_parts: tuple,
    chips: np.ndarray,
    operands: np.ndarray,
    lanes: np.ndarray,
    log: np.ndarray,
    wide: np.ndarray,
    narrow: np.ndarray,
) -> None:
    program = Program(*program_parts)
    case, plan, chip = program.cases[0], program.plans[0], chips[0]
    event = 0
    for number in range(len(lanes)):
        for at in range(lanes[number].log_start, lanes[number].log_end):
            row = log[at]
            dispatch = rows = m = n = k = dtype = NOTHING
            size = float(NOTHING)
            if row.flag == NOTHING and row.instruction != NOTHING:
                instruction = program.instructions[row.instruction]
                box, action = program.boxes[instruction.box], ACTION_AT[row.place]
                dispatch = tick(dispatch_time(chip, case, row.instruction - program.starts[number // LANES] + 1))
                cube_m, cube_n = cube_shape(case, plan, box)
                if action == places.READ:
                    size, rows = load_size(operands[OPERAND_AT[row.place]], box, instruction)
                elif action <= places.WRITE_UB:
                    size = result_bytes(case, box, widened(row.place))
                    rows = box.slices if action == places.READ_SLICES else box.batches * box.rows
                elif action == places.TO_L0A:
                    size = operand_bytes(case.dtype_a, cube_m, widened(instruction.k))
                elif action == places.TO_L0B:
                    size = operand_bytes(case.dtype_b, cube_n, widened(instruction.k))
                elif action == places.TO_BIAS_TABLE:
                    size = (box.batches if case.bias_batched else 1) * box.columns * ACCUMULATOR_BYTES
                elif action == places.CUBE:
                    m, n, k, dtype = cube_m, cube_n, instruction.k, working_dtype(chip, case, action)
                elif action != places.NO_WORK:
                    n, dtype = box.batches * box.rows * box.columns, working_dtype(chip, case, action)
            wide[_START, event], wide[_END, event], wide[_DISPATCH, event] = row.start, row.end, dispatch
            wide[_BYTES, event] = np.ceil(size)
            narrow[_ROWS, event], narrow[_M, event], narrow[_N, event], narrow[_K, event] = rows, m, n, k
            narrow[_DTYPE, event], narrow[_SORT, event] = dtype, widened(row.place) * _SORTS_PER_PLACE + row.flag + 1
            event += 1
