"""Reads one instruction trace, in any dialect, into events."""

import re
from collections.abc import Iterator

import numpy as np

from pipeline.errors import InputError
from pipeline.readers.traces import limits
from pipeline.readers.traces.chrome.columns import FLOW_PHASES, OPERAND_KEYS, Shape, TraceColumns, read_columns
from pipeline.readers.traces.chrome.links import attach_flows, close_pairs
from pipeline.readers.traces.clock import are_ticks, npusim_scale
from pipeline.readers.traces.dialects import VECTOR_SIDE, Dialect
from pipeline.readers.traces.msprof.instruction_tables import InstructionTables
from pipeline.readers.traces.normalize import (
    OUTCOMES,
    STORED,
    UNKNOWN,
    Codes,
    Part,
    accounting_rows,
    combinations,
    event_table,
    outcomes_of,
    per_code,
)
from pipeline.readers.traces.operands import Operands, from_fields, from_text, program_counter
from pipeline.readers.traces.options import ReadOptions
from pipeline.readers.traces.sites import CUBE_SIDE_PIPES, Outcome, Site, classify, vector_track
from pipeline.readers.traces.source_lines import from_stack
from pipeline.readers.traces.trace_files import Trace

_UB_LOAD = re.compile("OUT_TO_UB|SRC_TO_DST_ALIGN")


def read_trace(trace: Trace, options: ReadOptions, tables: InstructionTables) -> list[Part]:
    """A part for each launch in the trace. Only a merged trace has more than one."""
    if trace.missing_chunk is not None:
        raise InputError(
            f"{trace.paths[0]}: chunk {trace.missing_chunk} of this trace is missing, and with it whole pipes"
        )
    read = read_columns(trace.paths)
    if read.dialect is None or not any(read.kept):
        return [Part(None, read.dialect.backend if read.dialect else None, _accounting(read, np.empty(0, np.int8)))]
    dialect, columns = read.dialect, read.columns
    shapes, texts = [Shape(*shape) for shape in read.shapes], list(read.texts)

    # The mnemonic may be in the operand text, and the meaning of that text depends on the mnemonic.
    (shape_of, text_of, fields_of), codes = combinations(columns["shape"], columns["text"], columns["fields"])
    ops = [_mnemonic(shapes[shape], texts[text], dialect) for shape, text in zip(shape_of, text_of, strict=True)]
    located = Codes()
    site_of = located.of(zip(shape_of, ops, strict=True), len(ops), trace.paths[0])
    sites = [_site(read, shapes[shape], op, dialect, trace, tables) for shape, op in located]
    sites = _with_subcores(sites, dialect, options)
    described = Codes()
    operands_of = described.of(zip(ops, text_of, fields_of, strict=True), len(ops), trace.paths[0])
    fields = [_field_operands(values) for values in read.fields]
    operands = [
        fields[field].filled_from(from_text(op, texts[text])) if text else fields[field]
        for op, text, field in described
    ]
    site_codes, operand_codes = site_of[codes], operands_of[codes]

    outcome = outcomes_of(sites)[site_codes]
    start, duration = columns["ts"], columns["dur"]
    is_instant = np.array([shape.phase in ("i", "I") for shape in shapes])[columns["shape"]]
    duration[is_instant & np.isnan(duration)] = 0
    close_pairs(shapes, columns, outcome)
    stored = outcome == STORED
    usable = stored & (np.abs(start) < limits.MAX_TICK) & np.isfinite(duration)
    scale, clock_mhz = _scale(dialect, start[usable], duration[usable], options, tables, trace)
    with np.errstate(over="ignore", invalid="ignore"):
        start, duration = np.rint(start * scale), np.rint(duration * scale)
        is_timed = (start >= 0) & (duration >= 0) & (start + duration < limits.MAX_TICK)
    outcome[stored & ~is_timed] = OUTCOMES.index(Outcome.BAD_TIME)
    channel, sites, site_codes = attach_flows(shapes, columns, sites, site_codes)

    pcs = per_code(list(read.pcs), program_counter)
    stacks = ((program_counter(text), from_stack(stack)) for text, stack in read.sources.items())
    lines = {pc: line for pc, line in stacks if pc is not None and line}
    parts = []
    for launch, launch_outcome in _by_launch(sites, site_codes, outcome, trace):
        rows = launch_outcome == STORED
        start_tick, waited = start[rows].astype(np.int64), columns["wait_time"][rows]
        is_dispatched = (waited >= 0) & (waited <= start_tick)
        numbers = {
            "start_tick": start_tick,
            "end_tick": start_tick + duration[rows].astype(np.int64),
            "pc": pcs[columns["pc"][rows]],
            "dispatch_tick": np.where(is_dispatched, start_tick - waited, UNKNOWN).astype(np.int64),
            "channel": channel[rows],
        }
        events = event_table(sites, site_codes[rows], operands, operand_codes[rows], numbers)
        parts.append(Part(events, dialect.backend, _accounting(read, launch_outcome), clock_mhz, launch, lines))
    return parts


def _field_operands(values: tuple[object, ...]) -> Operands:
    named = zip(OPERAND_KEYS.values(), values, strict=True)
    return from_fields({name: value for name, value in named if value is not None})


def _mnemonic(shape: Shape, text: str, dialect: Dialect) -> str:
    if shape.name or not dialect.mnemonic_in_text:
        return shape.name or ""
    return next(iter(text.replace(",", " ").split(None, 1)), "")


def _site(read: TraceColumns, shape: Shape, op: str, dialect: Dialect, trace: Trace, tables: InstructionTables) -> Site:
    if shape.phase in FLOW_PHASES:
        return Site(Outcome.FLOW)
    place = dialect.locate(read.track(shape))
    site = classify((tables.pipes.get(op) or vector_track(op)) if place.track == VECTOR_SIDE else place.track, op)
    core = (trace.core or 0) if place.core is None else place.core
    if core > limits.MAX_CORE:
        raise InputError(f"{trace.paths[0]}: core {core} is past the limit of {limits.MAX_CORE}")
    return site._replace(core=core, subcore=place.subcore or trace.subcore, launch=place.launch)


def _with_subcores(sites: list[Site], dialect: Dialect, options: ReadOptions) -> list[Site]:
    """Fills in sub-cores that follow from the pipe, and sets aside what has none or is on another core."""
    shared_pipes_on = "AIC" if any(site.pipe in CUBE_SIDE_PIPES for site in sites) else "AIV0"
    has_vector_work = any(site.pipe == "VECTOR" for site in sites)

    def placed(site: Site) -> Site:
        if site.outcome is not Outcome.STORED:
            return site
        if not options.selects(site.core):
            return site._replace(outcome=Outcome.OTHER_CORE)
        if site.subcore:
            return site
        if site.pipe in CUBE_SIDE_PIPES:
            return site._replace(subcore="AIC")
        if dialect.names_subcores:
            return site._replace(outcome=Outcome.NO_SUBCORE)
        is_vector = site.pipe in ("VECTOR", "PUSHQ", "MTE3") or (has_vector_work and _UB_LOAD.search(site.op or ""))
        return site._replace(subcore="AIV0" if is_vector else shared_pipes_on)

    return [placed(site) for site in sites]


def _scale(
    dialect: Dialect,
    times: np.ndarray,
    durations: np.ndarray,
    options: ReadOptions,
    tables: InstructionTables,
    trace: Trace,
) -> tuple[float, float | None]:
    """Ticks in one unit of the file's time, and the clock."""
    if dialect.time == "ticks" or (dialect.time == "npusim_us" and are_ticks(times, durations)):
        return 1, options.stated_clock_mhz
    if dialect.time == "npusim_us":
        divisor, clock_mhz = npusim_scale(times)
        return divisor, options.clock_mhz or clock_mhz
    clock = options.clock_mhz or tables.clock_mhz(options.device)
    if clock is None:
        raise InputError(
            f"{trace.paths[0]}: the times are microseconds and the clock is unknown: {tables.why_no_clock}; "
            "give --device SKU or --clock-mhz"
        )
    return clock, clock


def _by_launch(
    sites: list[Site], site_codes: np.ndarray, outcome: np.ndarray, trace: Trace
) -> Iterator[tuple[str, np.ndarray]]:
    """Each launch, with the outcomes of the events as that launch sees them."""
    launches = sorted({site.launch for site in sites if site.outcome is Outcome.STORED}) or [""]
    if len(launches) > limits.MAX_LAUNCHES_IN_FILE:
        raise InputError(f"{trace.paths[0]}: past the limit of {limits.MAX_LAUNCHES_IN_FILE} launches in one file")
    if len(launches) == 1:
        yield "", outcome
        return
    for launch in launches:
        is_other = np.array([site.launch != launch for site in sites])[site_codes] & (outcome == STORED)
        yield launch, np.where(is_other, OUTCOMES.index(Outcome.OTHER_LAUNCH), outcome)


def _accounting(read: TraceColumns, outcome: np.ndarray) -> list[dict[str, object]]:
    rows, dialect = [], read.dialect.name if read.dialect else None
    for index, outcomes in enumerate(np.split(outcome, np.cumsum(read.kept)[:-1])):
        counts = np.bincount(outcomes, minlength=len(OUTCOMES)) + [read.set_aside[index][name] for name in OUTCOMES]
        rows += accounting_rows(read.paths[index], dialect, read.events_read[index], counts)
    return rows
