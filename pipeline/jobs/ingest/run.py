"""The ingest job: stores tables of timings at once, and has the cluster read and analyse launches."""

import os
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline import __version__
from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.jobs.cluster import Cluster, TaskFailure, describe, map_isolating, open_cluster, worker_count
from pipeline.jobs.ingest.history import History
from pipeline.jobs.ingest.profiles import profile_batch, profiled_runs, store_profiled_runs
from pipeline.jobs.ingest.replacing import judge_draft, name_deleted, resume_draft
from pipeline.jobs.ingest.task import Destination, Item, LaunchBatch, ingest_batch, stage_trace, text_bytes
from pipeline.lake import layout
from pipeline.lake.changes import commit, committing, discard_draft, index_new_files
from pipeline.lake.damage import CALIBRATED, find_damage, refuse
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.store import Tables, commit_batch, delete_batches, read_batch, write_sweep_tables, writing
from pipeline.lake.sweeps import SweepRow, begin_sweep, expand_name, finish_sweep, read_sweep, update_sweep, utc_now
from pipeline.lake.tables.registry import TABLES
from pipeline.lake.tables.runs import RUNS
from pipeline.readers.cases.read import read_table
from pipeline.readers.discovery import find_inputs
from pipeline.readers.timings.measurements import read_measurements
from pipeline.readers.traces.launch import READER_VERSION
from pipeline.readers.traces.options import ReadOptions
from pipeline.readers.traces.source_lines import require_symbolizer
from pipeline.short_hash import short_hash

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
    refused: dict[Path, str] = field(default_factory=dict)  # Why a launch could not replace its stored run.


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


class _Work(NamedTuple):
    """What the lake lacks of an ingest, or holds in another form."""

    items: list[Item]
    timings: list[Path]
    profiled: list[Path]


def run_ingest(job: Ingest, lake: Path, workers: int | None, scheduler: str | None) -> int:
    """Returns how many inputs were in the lake already."""
    with writing(lake, job.name) as staging:
        stored = read_sweep(lake, job.name)
        if stored and stored["kind"] != "ingest":
            raise InputError(f"{job.name!r} in {lake} is a sweep; give another --name")
        damages = find_damage(Snapshot(lake), job.name, TABLES.keys() - {*CALIBRATED}, thorough=job.replace)
        if not job.replace:
            refuse(damages)
        history = History(lake, job.name, damages)
        work = _Work(
            _missing_items(job, history),
            _missing_timings(job, lake, {damage.batch for damage in damages}),
            [path for path, tables in job.profiled.items() if _lacks_profile(history, path, tables)],
        )
        unchanged = len(job.items) + len(job.timings) - len(work.items) - len(work.timings)
        outdated = {run for item in work.items for run in history.runs_of(item.launch)}
        history.require_removable(outdated)
        read = partial(_read, job, work, workers=workers, scheduler=scheduler)
        if stored and (outdated or damages or work.timings or work.profiled):
            _replace(job, work, lake, stored, history, read)
        elif any(work) or not (stored and stored["complete"]):
            begin_sweep(lake, job.name, "ingest", origin=_origins(job, stored))
            read(work.items, Destination(lake.absolute(), job.name, staging))
            finish_sweep(lake, job.name)
        return unchanged


def _read(
    job: Ingest, work: _Work, items: list[Item], destination: Destination, workers: int | None, scheduler: str | None
) -> None:
    lake, sweep, staging = destination
    for path in work.timings:
        write_sweep_tables(lake, sweep, job.timings[path], short_hash(path))
    for path in work.profiled:
        store_profiled_runs(lake, sweep, path, job.profiled[path], job.options, staging)
    if items:
        count = worker_count(workers, scheduler)
        tasks = sum(text_bytes(item.launch.files) for item in items) // SHARED_BYTES + 1
        with open_cluster(workers, scheduler, lake, ("pipeline.jobs.ingest.task",), tasks) as cluster:
            _run_items(cluster, destination, items, min(count, tasks), scheduler is None)


def _replace(
    job: Ingest,
    work: _Work,
    lake: Path,
    stored: SweepRow,
    history: History,
    read: Callable[[list[Item], Destination], None],
) -> None:
    """Queries see nothing of it until one commit."""
    name, draft = job.name, layout.change_path(lake, "draft", job.name)
    with writing(draft, name) as staging:
        read(resume_draft(draft, name, work.items, history), Destination(draft.absolute(), name, staging))
        replaced, job.refused = judge_draft(draft, name, work.items, history)
        # A damaged batch with no other file than that of its runs recorded a failure.
        files = Counter(path.stem for path in set(history.files_of(history.damaged)))
        dropped = {*map(profile_batch, work.profiled), *(batch for batch in files if files[batch] == 1)}
        removed = history.remove(replaced, draft, staging) + history.files_of(dropped)
        has_changes = bool(removed or work.timings or layout.committed_batches(draft, name) or not stored["complete"])
        is_pruned = any(run.is_pruned for runs in history.by_batch.values() for run in runs - replaced)
        row = {"kind": "ingest", "origin": _origins(job, stored), "npupipe_version": __version__, "complete": True}
        row |= {"finished_at": utc_now(), "pruned_at": stored["pruned_at"] if is_pruned else None}
        update_sweep(draft, name, started_at=stored["started_at"], **row)
    if not has_changes:
        discard_draft(lake, name)
        return
    name_deleted(name, replaced, [path for path in work.timings if _timings_file(lake, name, path).exists()])
    with committing(lake, name):
        commit(lake, name, draft, removed)
    index_new_files(lake, name)


def _origins(job: Ingest, stored: SweepRow | None) -> str:
    earlier = stored["origin"].split(", ") if stored and stored["origin"] else ()
    return ", ".join(dict.fromkeys([*earlier, *job.origin.split(", ")]))


def _refuse_change(job: Ingest, origin: Path) -> None:
    if not job.replace:
        raise InputError(
            f"{job.name!r} already holds {origin}, from other bytes or with other options; "
            "give another --name to keep both, or --replace"
        )


def _missing_items(job: Ingest, history: History) -> list[Item]:
    items = []
    for item in job.items:
        earlier = history.runs_of(item.launch)
        stored_ids = {run.run_id.partition("-")[0] for run in earlier}
        is_same = bool(earlier) and stored_ids == {item.run_id()}
        is_partly_lost = any(run.is_pruned or run.batch in history.damaged for run in earlier)
        if is_same and all(run.status != "failed" for run in earlier) and not (is_partly_lost and job.replace):
            continue
        read_by_older = ({item.run_id(version)} == stored_ids for version in range(1, READER_VERSION))
        if any(run.status == "ok" for run in earlier) and not any(read_by_older):
            _refuse_change(job, item.launch.origin)
        items.append(item)
    return items


def _missing_timings(job: Ingest, lake: Path, damaged: set[str]) -> list[Path]:
    missing = []
    for path, tables in job.timings.items():
        if (part := _timings_file(lake, job.name, path).stem) not in damaged:
            earlier = read_batch(lake, job.name, part, "measurements")
            # The first release did not store these two, which add nothing to what was timed.
            shared = [name for name in earlier.column_names if name not in ("has_plan", "labels")]
            if earlier.num_rows and earlier.select(shared).equals(tables["measurements"].select(shared)):
                continue
            if earlier.num_rows:
                _refuse_change(job, path)
        missing.append(path)
    return missing


def _timings_file(lake: Path, sweep: str, path: Path) -> Path:
    return layout.batch_file(lake, "measurements", sweep, layout.SWEEP_FILE_PREFIX + short_hash(path))


def _lacks_profile(history: History, path: Path, tables: Tables) -> bool:
    stored = {run.run_id for run in history.by_batch.get(profile_batch(path), ())}
    return profile_batch(path) in history.damaged or stored != set(tables["runs"]["run_id"].to_pylist())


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
    for item in items:
        item.staged_id = item.run_id()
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
