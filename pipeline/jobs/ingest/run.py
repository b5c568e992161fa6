"""The ingest job: stores tables of timings at once, and has the cluster read and analyse launches."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.jobs.cluster import Cluster, TaskFailure, describe, map_isolating, open_cluster, worker_count
from pipeline.jobs.ingest.history import History, StoredRun
from pipeline.jobs.ingest.profiles import profiled_runs, store_profiled_runs
from pipeline.jobs.ingest.task import Destination, Item, LaunchBatch, ingest_batch, stage_trace, text_bytes
from pipeline.lake import layout
from pipeline.lake.store import Tables, commit_batch, delete_batches, read_batch, write_sweep_tables, writing
from pipeline.lake.sweeps import begin_sweep, expand_name, finish_sweep, read_sweep
from pipeline.lake.tables.runs import RUNS
from pipeline.readers.cases.read import read_table
from pipeline.readers.discovery import find_inputs
from pipeline.readers.timings.measurements import read_measurements
from pipeline.readers.traces.launch import READER_VERSION, short_hash
from pipeline.readers.traces.options import ReadOptions
from pipeline.readers.traces.source_lines import require_symbolizer

BATCH_BYTES = 1 << 30  # Of trace text.
SHARED_BYTES = 32 << 20  # Less than this is not worth another worker.


@dataclass
class Ingest:
    """Everything that was found and checked; nothing has been written."""

    name: str
    origin: str
    items: list[Item]
    timings: dict[Path, Tables]
    table_errors: list[str]
    replace: bool
    options: ReadOptions
    profiled: dict[Path, Tables]  # The runs that the timings' pipe times give.


def prepare_ingest(
    sources: Sequence[Path | GivenTable], name: str | None, device: str | None, options: ReadOptions, replace: bool
) -> Ingest:
    if options.elf:
        require_symbolizer(options.elf)
    paths = [source for source in sources if isinstance(source, Path)]
    given = [source.table for source in sources if isinstance(source, GivenTable)]
    tables: list[Path | GivenTable] = [GivenTable(f"table-{number}", table) for number, table in enumerate(given, 1)]
    launches, files = find_inputs(paths) if paths else ([], [])
    timings: dict[Path, Tables] = {}
    profiled: dict[Path, Tables] = {}
    errors = []
    for source in [*files, *tables]:
        try:
            origin, measured = Path(str(source)), read_measurements(source, device)
            if measured["measurements"]["transposes_assumed"].null_count == 0 and (
                source in tables or origin.is_file()
            ):
                profiled[origin] = profiled_runs(read_table(source), origin, options)
            timings[origin] = measured
        except InputError as error:
            errors.append(describe(error))
    if not timings and not launches:
        raise InputError(errors[0] if errors else "give a file, a folder or a table to ingest")
    places = [path.resolve() for path in paths]
    top = Path(os.path.commonpath(places or [Path()]))
    name = name or (top.name if top.is_dir() else top.name.removesuffix(".gz").rpartition(".")[0]) or "ingest"
    items = [Item(launch, options) for launch in launches]
    origins = ", ".join(map(str, [*places, *tables]))
    return Ingest(expand_name(name), origins, items, timings, errors, replace, options, profiled)


def run_ingest(job: Ingest, lake: Path, workers: int | None, scheduler: str | None) -> int:
    """Returns how many inputs were in the lake already."""
    with writing(lake, job.name) as staging:
        stored = read_sweep(lake, job.name)
        if stored and stored["kind"] != "ingest":
            raise InputError(f"{job.name!r} in {lake} is a sweep; give another --name")
        history = History(lake, job.name)
        items, outdated, has_changes = _missing_items(job, history)
        timings = _missing_timings(job, lake)
        # Trying a file again that failed before leaves the sweep's own row as it was.
        has_changes = has_changes or bool(timings) or not (stored and stored["complete"])

        def begin() -> None:
            if has_changes:
                origins = dict.fromkeys([*(stored["origin"].split(", ") if stored else ()), *job.origin.split(", ")])
                begin_sweep(lake, job.name, "ingest", origin=", ".join(origins))
            history.forget(outdated, staging)
            for path, tables in timings.items():
                write_sweep_tables(lake, job.name, tables, short_hash(path))
            for path, tables in job.profiled.items():
                store_profiled_runs(lake, job.name, path, tables, job.options, staging)

        if items:
            count = worker_count(workers, scheduler)
            tasks = sum(text_bytes(item.launch.files) for item in items) // SHARED_BYTES + 1
            with open_cluster(workers, scheduler, lake, ("pipeline.jobs.ingest.task",), tasks) as cluster:
                begin()  # Nothing is deleted until the cluster is known to work.
                destination = Destination(lake.absolute(), job.name, staging)
                _run_items(cluster, destination, items, min(count, tasks), scheduler is None)
        else:
            begin()
        if has_changes:
            finish_sweep(lake, job.name)
        return len(job.items) + len(job.timings) - len(items) - len(timings)


def _refuse_change(job: Ingest, origin: Path) -> None:
    if not job.replace:
        raise InputError(
            f"{job.name!r} already holds {origin}, from other bytes or with other options; "
            "give another --name to keep both, or --replace"
        )


def _missing_items(job: Ingest, history: History) -> tuple[list[Item], set[StoredRun], bool]:
    """What to read, the stored runs that it replaces, and whether any of it is more than a retry."""
    items, outdated, has_changes = [], set(), False
    for item in job.items:
        earlier = history.runs_of(item.launch)
        stored_ids = {run.run_id.partition("-")[0] for run in earlier}
        is_same = bool(earlier) and stored_ids == {item.run_id()}
        if is_same and all(run.status != "failed" for run in earlier):
            continue
        read_by_older = ({item.run_id(version)} == stored_ids for version in range(1, READER_VERSION))
        if any(run.status == "ok" for run in earlier) and not any(read_by_older):
            _refuse_change(job, item.launch.origin)
        items.append(item)
        outdated |= earlier
        has_changes |= not is_same
    return items, outdated, has_changes


def _missing_timings(job: Ingest, lake: Path) -> dict[Path, Tables]:
    missing = {}
    for path, tables in job.timings.items():
        earlier = read_batch(lake, job.name, layout.SWEEP_FILE_PREFIX + short_hash(path), "measurements")
        shared = [name for name in earlier.column_names if name in tables["measurements"].column_names]
        # An earlier release stored fewer columns.
        if not earlier.num_rows or not earlier.select(shared).equals(tables["measurements"].select(shared)):
            if earlier.num_rows:
                _refuse_change(job, path)
            missing[path] = tables
    return missing


def _run_items(cluster: Cluster, destination: Destination, items: list[Item], workers: int, is_local: bool) -> None:
    lake, sweep, staging = destination

    def record(run: dict[str, Any]) -> None:
        tables = {"runs": pa.Table.from_pylist([run], RUNS.arrow)}
        commit_batch(lake, sweep, f"{run['status']}-{run['run_id']}", tables, staging)

    sizes = {item.launch.origin: text_bytes(item.launch.files) + 1 for item in items}
    share = sum(sizes.values()) / workers
    large = [item for item in items if sizes[item.launch.origin] > 1.5 * share and len(item.launch.traces) > 1]
    errors = _share_reading(cluster, staging, large)
    for item in large:
        if item.launch.origin in errors:
            record(item.unread_run("failed", errors[item.launch.origin]))
    items = [item for item in items if item.launch.origin not in errors]
    count = workers * int(share // BATCH_BYTES + 1)
    groups = _balanced(items, [sizes[item.launch.origin] for item in items], count)
    threads = max(1, workers // max(1, len(groups))) if is_local else 1  # The cores of idle workers.
    for batch, result in map_isolating(
        cluster,
        partial(ingest_batch, destination),
        [LaunchBatch(uuid.uuid4().hex[:16], group, threads) for group in groups],
        "Ingesting",
        weight=lambda batch: len(batch.items),
        split=lambda batch: [LaunchBatch(uuid.uuid4().hex[:16], [item], threads) for item in batch.items],
        undo=lambda batch: delete_batches(lake, sweep, [batch.name]),
    ):
        for run in [batch.items[0].unread_run("failed", result.error)] if isinstance(result, TaskFailure) else result:
            record(run)


def _share_reading(cluster: Cluster, staging: Path, items: list[Item]) -> dict[Path, str]:
    """Has all workers read the traces of launches that would keep one busy alone. Returns errors by origin."""
    work = [(item, trace) for item in items for trace in item.launch.traces]
    staged = {}
    errors: dict[Path, str] = {}
    for (item, trace), result in map_isolating(cluster, partial(stage_trace, staging), work, "Reading"):
        if isinstance(result, TaskFailure):
            errors[item.launch.origin] = min(result.error, errors.get(item.launch.origin, result.error))
        else:
            staged[trace] = result
    for item in items:
        item.staged = [part for trace in item.launch.traces for part in staged.get(trace, ())]
    return errors


def _balanced(items: list[Item], sizes: list[int], count: int) -> list[list[Item]]:
    """At most `count` groups of about the same size, each in the order given."""
    loads, group_of = np.zeros(count), np.zeros(len(items), int)
    for index in np.argsort(sizes, kind="stable")[::-1]:
        group_of[index] = loads.argmin()
        loads[group_of[index]] += sizes[index]
    return [[items[index] for index in np.flatnonzero(group_of == group)] for group in np.unique(group_of)]
