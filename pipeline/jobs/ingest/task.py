"""What a worker does with launches: read them, analyse them and commit the rows."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from pipeline.analysis.derive import analyze_runs
from pipeline.errors import InputError
from pipeline.jobs.cluster import describe
from pipeline.lake.connection import task_connection
from pipeline.lake.store import BatchWriter
from pipeline.lake.tables.recommendations import RUN_PLANS
from pipeline.lake.tables.runs import RUNS
from pipeline.readers.discovery import Launch
from pipeline.readers.traces.launch import READER_VERSION, NothingToReadError, Tables, assemble, launch_id, read_parts
from pipeline.readers.traces.normalize import Part
from pipeline.readers.traces.options import ReadOptions
from pipeline.readers.traces.trace_files import Trace

ANALYSIS_EVENTS = 1_000_000  # Runs are analysed together until they hold this many.
_GZIP_RATIO = 25  # For weighing files only.
_CASE_COLUMNS = ("case_id", "case_key", "family", "is_vendor")


class Destination(NamedTuple):
    lake: Path
    sweep: str
    staging: Path


class StagedPart(NamedTuple):
    """A part whose events wait in a file, so that they do not travel through the driver."""

    part: Part
    events: Path | None


@dataclass
class Item:
    """A launch with all that the user said about it."""

    launch: Launch
    options: ReadOptions
    result: dict[str, Any] | None = None  # Its case and plan with the model's timing.
    staged: list[StagedPart] = field(default_factory=list)  # Its traces, if several workers have read them.
    staged_id: str = ""  # Its run id, from before they did.

    def run_id(self, reader_version: int = READER_VERSION) -> str:
        return launch_id(self.launch, self.options, self.result, reader_version=reader_version)

    def unread_run(self, status: str, error: str) -> dict[str, Any]:
        device = self.options.device
        facts = {name: (self.result or {}).get(name) for name in _CASE_COLUMNS}
        facts |= {"run_id": self.run_id(), "origin": str(self.launch.origin)}
        facts |= {"source": "silicon" if self.launch.board_tables else "vendor_sim"}
        return facts | {"device": device and device.sku, "status": status, "error": error, "events_stored": False}


class LaunchBatch(NamedTuple):
    name: str
    items: list[Item]
    threads: int = 1


def text_bytes(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size * (_GZIP_RATIO if path.suffix == ".gz" else 1) for path in paths if path.exists())


def stage_trace(staging: Path, work: tuple[Item, Trace]) -> list[StagedPart]:
    item, trace = work
    staged = []
    for part in read_parts(item.launch, [trace], item.options):
        path = staging / f"{uuid.uuid4().hex}.arrow" if part.events else None
        if path and part.events:
            with pa.ipc.new_stream(str(path), part.events.schema) as writer:
                writer.write_table(part.events)
        staged.append(StagedPart(replace(part, events=None), path))
    return staged


def ingest_batch(destination: Destination, batch: LaunchBatch) -> list[dict[str, Any]]:
    """Commits the launches that could be read, and returns the runs of the others for the driver to record."""
    unread = []
    held: list[tuple[Item, Tables]] = []
    with BatchWriter(destination.lake, destination.sweep, batch.name, destination.staging) as writer:
        for item in batch.items:
            try:
                held.append((item, _read(item)))
            except InputError as error:
                status = "skipped" if isinstance(error, NothingToReadError) else "failed"
                unread.append(item.unread_run(status, describe(error)))
            if sum(tables["events"].num_rows for _, tables in held) >= ANALYSIS_EVENTS or item is batch.items[-1]:
                _write(writer, held, batch.threads)
                held.clear()
    return unread


def _read(item: Item) -> Tables:
    run_id = item.staged_id or item.run_id()  # First, so that a file that is still growing is seen to have changed.
    parts = [
        replace(part, events=pa.ipc.open_stream(pa.memory_map(str(path))).read_all() if path else None)
        for part, path in item.staged
    ] or read_parts(item.launch, item.launch.traces, item.options)
    tables = assemble(item.launch, parts, item.options, run_id)
    if item.result:
        runs = [run | {name: item.result.get(name) for name in _CASE_COLUMNS} for run in tables["runs"].to_pylist()]
        if len(runs) > 1:
            raise InputError(f"{item.launch.origin}: holds {len(runs)} launches, so --cases cannot give it one case")
        tables["runs"] = pa.Table.from_pylist(runs, RUNS.arrow)
        tables["run_plans"] = pa.Table.from_pylist([item.result | {"run_id": runs[0]["run_id"]}], RUN_PLANS.arrow)
    return tables


def _write(writer: BatchWriter, held: list[tuple[Item, Tables]], threads: int) -> None:
    if not held:
        return
    pieces = defaultdict(list)
    for _, tables in held:
        for name, table in tables.items():
            pieces[name].append(table)
    joined = {name: pa.concat_tables(tables) for name, tables in pieces.items()}
    devices = list({item.options.device for item, _ in held if item.options.device})
    with task_connection(threads) as connection, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(writer.add, joined)  # Much of the analysis runs on one thread.
        derived = analyze_runs(connection, joined, devices=devices)
        writing.result()
    writer.add(derived)
