"""Turns the engine's log into the event table, ordered by sub-core, pipe and time."""

import itertools

import numpy as np
import pyarrow as pa

from pipeline.bmm.formats import l0_bytes
from pipeline.columns import blank, nullable
from pipeline.events import CODED, EVENTS, VOCABULARIES
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPES
from pipeline.jit import compiled
from pipeline.sim import places
from pipeline.sim.engine.pipes import dispatch_time
from pipeline.sim.engine.state import NOTHING, State, tick
from pipeline.sim.engine.steps import vector_elements, working_dtype
from pipeline.sim.operands import cube_shape, load_size, result_bytes
from pipeline.sim.places import ACTION_AT, LANES, OPERAND_AT, PLACES
from pipeline.sim.program import SUBCORES_PER_CORE, Program, widened

SCHEMA = EVENTS.arrow.remove(EVENTS.arrow.get_field_index("run_id"))

_WAIT_OPS = {places.SLICE_WRITTEN: "WAIT_INTRA_BLOCK", places.BARRIER: "WAIT_FLAG_DEV"}
_SETTERS = {places.AIV0_STORED: "AIV0", places.AIV1_STORED: "AIV1"}
_SETTERS |= dict.fromkeys((places.SLICE_WRITTEN, places.TILE_READY, places.WEIGHTS_TAKEN), "AIC")
_WAIT_OPS |= dict.fromkeys(_SETTERS, "WAIT_INTRA_BLOCK")
_OPS = tuple(dict.fromkeys([*(place.op for place in PLACES), "WAIT_FLAG", *_WAIT_OPS.values()]))
_UNITS = ("RVECEX",)
_NEVER_NULL = ("core", "subcore", "pipe", "op", "kind", "start_tick", "end_tick", "pc")
_VOCABULARIES = VOCABULARIES | {"unit": _UNITS, "op": _OPS, "dtype": DTYPES}
_DICTIONARIES = {name: pa.array(words, pa.string()) for name, words in _VOCABULARIES.items()}


def _index_type(name: str) -> type:
    return np.int8 if SCHEMA.field(name).type == CODED else np.int32


def _words_of(number: int, flag: int) -> dict[str, str]:
    """The text columns of a place's wait for this flag, or of its work."""
    place = PLACES[number]
    if flag == NOTHING:
        kind, unit = "sync" if place.op == "WAIT_INTRA_BLOCK" else "work", _UNITS[0] if place.pipe == "VECTOR" else ""
        return place._asdict() | {"kind": kind, "unit": unit}
    return {
        "pipe": place.pipe,
        "op": place.op if place.pipe == "SCALAR" else _WAIT_OPS.get(flag, "WAIT_FLAG"),
        "kind": "wait",
        "waits_for": list(places.FLAGS.values())[flag],
        "waits_for_subcore": _SETTERS.get(flag, ""),
    }


# Most columns depend only on an event's form: its place, and the flag that it waits for, if any.
_FORMS = list(itertools.product(range(len(PLACES)), range(NOTHING, places.FLAG_COUNT)))
_FORMS_PER_PLACE = places.FLAG_COUNT + 1
_WORDS = list(itertools.starmap(_words_of, _FORMS))
_CODES_BY_FORM: dict[str, np.ndarray] = {
    name: np.array([words.index(form[name]) if form.get(name) else NOTHING for form in _WORDS], _index_type(name))
    for name, words in _VOCABULARIES.items()
    if name not in ("subcore", "dtype")
}
_PC_BY_FORM = np.array([places.FIRST_PC + places.PC_STEP * n + places.WORK_OFFSET * (f < 0) for n, f in _FORMS])

# The rows of the arrays that `_fill` writes. NOTHING stands for null.
_WIDE = ("start_tick", "end_tick", "dispatch_tick", "bytes")
_START, _END, _DISPATCH, _BYTES = range(len(_WIDE))
_NARROW = ("rows", "m", "n", "k", "dtype")
_ROWS, _M, _N, _K, _DTYPE, _FORM = range(len(_NARROW) + 1)


def event_table(program: Program, state: State) -> pa.Table:
    counts = (state.lanes["log_end"] - state.lanes["log_start"]).reshape(-1, LANES).sum(axis=1)
    total = int(counts.sum())
    wide, narrow = np.empty((len(_WIDE), total), np.int64), np.empty((_FORM + 1, total), np.int32)
    compiled(_fill)(*program[:-1], state.chips, state.totals, state.operands, state.lanes, state.log, wide, narrow)
    form = narrow[_FORM].astype(np.intp)
    core, side = np.divmod(np.arange(len(counts), dtype=np.int16), SUBCORES_PER_CORE)
    values = {
        "core": np.repeat(core, counts),
        "subcore": np.repeat(side.astype(np.int8), counts),
        "pc": _PC_BY_FORM.take(form),
        **{name: codes.take(form) for name, codes in _CODES_BY_FORM.items()},
        **dict(zip(_WIDE, wide, strict=True)),
        **dict(zip(_NARROW, narrow[:_FORM], strict=True)),
    }
    columns = {name: pa.array(column) if name in _NEVER_NULL else nullable(column) for name, column in values.items()}
    for name, dictionary in _DICTIONARIES.items():
        columns[name] = pa.DictionaryArray.from_arrays(columns[name], dictionary, safe=False)
    columns |= {name: blank(total, SCHEMA.field(name).type, is_null=True) for name in ("bank_conflicts", "weight")}
    return pa.Table.from_arrays([columns[name] for name in SCHEMA.names], schema=SCHEMA)


def _fill(
    cases: np.ndarray,
    plans: np.ndarray,
    code: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    chips: np.ndarray,
    totals: np.ndarray,
    operands: np.ndarray,
    lanes: np.ndarray,
    log: np.ndarray,
    wide: np.ndarray,
    narrow: np.ndarray,
) -> None:
    case, plan, chip = cases[0], plans[0], chips[0]
    event = 0
    for number in range(len(lanes)):
        for at in range(lanes[number].log_start, lanes[number].log_end):
            row = log[at]
            dispatch = rows = m = n = k = dtype = NOTHING
            size = float(NOTHING)
            if row.flag == NOTHING and row.instruction != NOTHING:
                instruction = code[row.instruction]
                box, action = boxes[instruction.box], ACTION_AT[row.place]
                dispatch = tick(dispatch_time(chip, totals[0], row.instruction - starts[number // LANES] + 1))
                cube_m, cube_n = cube_shape(case, plan, box)
                if action == places.READ:
                    size, rows = load_size(operands[OPERAND_AT[row.place]], box, instruction)
                elif action <= places.WRITE_UB or action == places.TO_UB or action == places.TO_L1:
                    size = result_bytes(case, box, instruction)
                    rows = box.slices if action == places.READ_SLICES else box.batches * box.rows
                elif action == places.TO_L0A:
                    size = l0_bytes(case, True, cube_m, widened(instruction.k))
                elif action == places.TO_L0B:
                    size = l0_bytes(case, False, cube_n, widened(instruction.k))
                elif action == places.TO_BIAS_TABLE:
                    size = (box.batches if case.bias_batched else 1) * box.columns * ACCUMULATOR_BYTES
                elif action == places.CUBE:
                    m, n, k, dtype = cube_m, cube_n, instruction.k, working_dtype(chip, case, action)
                elif action != places.NO_WORK:
                    n, dtype = vector_elements(action, box, widened(instruction.k)), working_dtype(chip, case, action)
            wide[_START, event], wide[_END, event], wide[_DISPATCH, event] = tick(row.start), tick(row.end), dispatch
            wide[_BYTES, event] = np.ceil(size)
            narrow[_ROWS, event], narrow[_M, event], narrow[_N, event], narrow[_K, event] = rows, m, n, k
            narrow[_DTYPE, event], narrow[_FORM, event] = dtype, widened(row.place) * _FORMS_PER_PLACE + row.flag + 1
            event += 1
