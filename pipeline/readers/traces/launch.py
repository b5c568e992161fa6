"""Reads the files of one launch into the lake's tables. No cluster is needed."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.events import EVENTS, KINDS
from pipeline.hardware.devices import Device, bundled_devices
from pipeline.lake.tables.ingested import INGEST_ACCOUNTING, SOURCE_LINES, VENDOR_SUMMARIES
from pipeline.lake.tables.runs import RUNS
from pipeline.readers.board.op_folder import read_op_folder
from pipeline.readers.discovery import Launch
from pipeline.readers.traces import source_lines
from pipeline.readers.traces.chrome.read import read_trace
from pipeline.readers.traces.clock import NPUSIM_MHZ
from pipeline.readers.traces.forks import in_forks
from pipeline.readers.traces.limits import MAX_FILE_BYTES
from pipeline.readers.traces.msprof.instruction_tables import read_instruction_tables
from pipeline.readers.traces.msprof.lost_subcores import lost_subcores
from pipeline.readers.traces.normalize import Part, require_few_enough
from pipeline.readers.traces.operands import program_counter, whole_number
from pipeline.readers.traces.options import ReadOptions
from pipeline.readers.traces.record_db import read_record
from pipeline.readers.traces.sites import Outcome
from pipeline.readers.traces.summaries import Figure, read_summary, read_utilization
from pipeline.readers.traces.trace_files import Trace
from pipeline.readers.traces.waits.releases import resolve_waits
from pipeline.readers.traces.waits.spans import span_point_waits
from pipeline.short_hash import short_hash
from pipeline.threads import in_threads

Tables = dict[str, pa.Table]

READER_VERSION = 2  # Raise it when the same files give other events, so that they are read again.
_DEVICE_CODE = 0x900  # The top of an absolute program counter.


class NothingToReadError(InputError):
    """The files are sound, but hold nothing that was asked for."""


def read_launch(
    launch: Launch,
    device: Device | None = None,
    cores: frozenset[int] | None = None,
    meanwhile: Sequence[Callable[[], object]] = (),
    **options: Any,
) -> Tables:
    """runs, events, vendor_summaries, source_lines and ingest_accounting. `options` are those of ReadOptions.

    There is one run, except for a merged trace of several launches. Raises InputError if a file cannot be read.
    """
    settings = ReadOptions(device, cores, **options)
    run_id = cache(partial(launch_id, launch, settings))
    parts = read_parts(launch, launch.traces, settings, [*meanwhile, run_id])
    return assemble(launch, parts, settings, run_id())


def launch_id(launch: Launch, options: ReadOptions, *more: object, reader_version: int = READER_VERSION) -> str:
    """A hash of the files' bytes, their place and all else that determines the result."""
    cores = None if options.cores is None else sorted(options.cores)
    facts = (reader_version, launch.origin, launch.copies, options.device, cores, options.clock_mhz, options.elf_base)
    logs = [Path(f"{launch.record}-wal")] if launch.record else []
    paths = [*launch.files, *logs, *filter(None, [options.elf])]
    return short_hash(*facts, *more, *zip(paths, in_threads(_checksum, paths), strict=True))


def _checksum(path: Path) -> tuple[int, int] | None:
    """CRC-32 and length: they only have to tell a file from its own earlier versions, and are quick."""
    crc = length = 0
    try:
        with path.open("rb") as file:
            while length <= MAX_FILE_BYTES and (block := file.read(1 << 20)):
                crc, length = zlib.crc32(block, crc), length + len(block)
    except OSError:
        return None  # Reading it will give the cause.
    return crc, length


def read_parts(
    launch: Launch, traces: Sequence[Trace], options: ReadOptions, meanwhile: Sequence[Callable[[], object]] = ()
) -> list[Part]:
    """The events of the launch's database, or of these of its traces. `meanwhile` is as for in_forks."""
    if launch.record:
        return [read_record(launch.record, options)]
    tables = read_instruction_tables(launch.instruction_tables)
    tasks = [partial(read_trace, trace, options, tables) for trace in traces if options.selects(trace.core)]
    parts: list[Part] = []
    for its_parts in in_forks(tasks, meanwhile):
        parts += its_parts
        require_few_enough(sum(part.events.num_rows for part in parts if part.events), launch.origin)
    return parts


def assemble(launch: Launch, parts: list[Part], options: ReadOptions, run_id: str) -> Tables:
    if launch.board_tables:
        return read_op_folder(launch.board_tables, launch.origin, options, run_id)
    figures: dict[str, Figure] = {}
    for path, read in ((launch.summary, read_summary), (launch.utilization, read_utilization)):
        figures |= read(path) if path else {}
    by_launch: defaultdict[str, list[Part]] = defaultdict(list)
    for part in parts:
        by_launch[part.launch].append(part)
    runs = []
    for label, its_parts in by_launch.items() or [("", [])]:
        identity = f"{run_id}-{label.lower()}" if label else run_id
        runs.append(_run_tables(launch, its_parts, figures, options, identity))
    return {name: pa.concat_tables([run[name] for run in runs]) for name in runs[0]}


def _run_tables(
    launch: Launch, parts: list[Part], figures: dict[str, Figure], options: ReadOptions, run_id: str
) -> Tables:
    info = parts[0].kernel_info if parts else {}
    run: dict[str, Any] = {
        "run_id": run_id,
        "source": "vendor_sim",
        "backend": next((part.backend for part in parts if part.backend), "npusim"),
        "device": options.device.sku if options.device else _named_sku(info.get("arch")),
        "status": "ok",
        "origin": str(launch.origin),
    }
    if launch.record or launch.traces:
        events = _events(launch, parts, run_id)
        instructions = events.select(["start_tick", "end_tick"]).filter(_is_instruction(events))
        ticks = pc.max(instructions["end_tick"]).as_py() - pc.min(instructions["start_tick"]).as_py()
        clock_mhz = _one_clock(launch, parts)
    else:
        events = EVENTS.arrow.empty_table()
        ticks = whole_number(figures.get("kernel_info.kernel_total_clocks"), 1 << 50)
        gigahertz = figures.get("kernel_info.frequency_ghz")
        clock_mhz = options.clock_mhz or (round(gigahertz * 1000, 3) if isinstance(gigahertz, float) else NPUSIM_MHZ)
    run |= {"clock_mhz": clock_mhz, "total_ticks": ticks, "event_count": events.num_rows}
    run |= {"total_us": ticks / clock_mhz if ticks is not None and clock_mhz else None}
    run |= {"events_stored": events.num_rows > 0}

    unread = dict.fromkeys(launch.copies, Outcome.COPY) | {
        path: Outcome.OTHER_CORE for trace in launch.traces if not options.selects(trace.core) for path in trace.paths
    }
    rows: dict[Any, list[dict[str, Any]]] = {
        RUNS: [run],
        INGEST_ACCOUNTING: [
            *(row for part in parts for row in part.accounting),
            *({"file": str(path), "events_read": 0, "outcome": why.value, "events": 0} for path, why in unread.items()),
            *lost_subcores(launch.given_tables, events, run, options),
        ],
        VENDOR_SUMMARIES: [
            {"key": key, "text" if isinstance(figure, str) else "value": figure} for key, figure in figures.items()
        ],
        SOURCE_LINES: [
            {"pc": counter, "file": file, "line": line, "function": function}
            for counter, (file, line, function) in sorted(_source_lines(launch, parts, events, options).items())
        ],
    }
    return {"events": events} | {
        schema.name: pa.Table.from_pylist([row | {"run_id": run_id} for row in its_rows], schema.arrow)
        for schema, its_rows in rows.items()
    }


def _is_instruction(events: pa.Table) -> np.ndarray:
    return np.concatenate([chunk.indices.to_numpy() != KINDS.index("mark") for chunk in events["kind"].chunks])


def _events(launch: Launch, parts: list[Part], run_id: str) -> pa.Table:
    tables = [part.events for part in parts if part.events]
    if not tables or not _is_instruction(events := pa.concat_tables(tables)).any():
        counts: defaultdict[str, int] = defaultdict(int)
        for row in (row for part in parts for row in part.accounting):
            counts[row["outcome"]] += row["events"]
        if not parts or counts[Outcome.OTHER_CORE]:
            raise NothingToReadError(f"{launch.origin}: none of the cores of --cores is in it")
        held = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
        if launch.record and not held:
            raise NothingToReadError(f"{launch.record}: no instructions were recorded, as for a warm-up launch")
        raise InputError(f"{launch.origin}: the trace has no instructions" + (f" (events: {held})" if held else ""))
    require_few_enough(events.num_rows, launch.origin)
    events = span_point_waits(resolve_waits(events))
    identity = pa.DictionaryArray.from_arrays(np.zeros(events.num_rows, np.int32), [run_id])
    return EVENTS.conform(events.append_column("run_id", identity)).unify_dictionaries()


def _one_clock(launch: Launch, parts: list[Part]) -> float | None:
    clocks = {part.clock_mhz for part in parts if part.events}
    if len(clocks) > 1:
        raise InputError(f"{launch.origin}: its traces have different clocks, so they are not of one launch")
    return clocks.pop()


def _named_sku(architecture: object) -> str | None:
    return next((sku for sku in bundled_devices() if sku.lower() == str(architecture).lower()), None)


def _source_lines(
    launch: Launch, parts: list[Part], events: pa.Table, options: ReadOptions
) -> dict[int, source_lines.SourceLine]:
    """What the trace carries comes first, then the report's map, then the ELF file."""
    lines = {counter: line for part in parts for counter, line in part.source_lines.items()}
    if not (lines or launch.source_map or options.elf):
        return {}
    counters = set(pc.unique(events["pc"]).drop_null().to_pylist())
    mapped, base = source_lines.from_source_map(launch.source_map) if launch.source_map else ({}, None)
    if launch.shares_source_map:  # Program counters that count from a kernel's entry could be another kernel's.
        mapped, base = {counter: line for counter, line in mapped.items() if counter >> 28 == _DEVICE_CODE}, None
    lines = mapped | lines
    entry = program_counter(parts[0].kernel_info.get("object_entry_pc")) if parts else None
    base = next((known for known in (options.elf_base, entry and -entry, base) if known is not None), None)
    if options.elf and base is not None:
        lines |= source_lines.from_elf(options.elf, counters - lines.keys(), base)
    return {counter: line for counter, line in lines.items() if counter in counters}
