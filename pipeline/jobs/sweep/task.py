"""What a worker does with a batch of cases: time the plans, analyse the events and commit the rows."""

import threading
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline.analysis.derive import analyze_runs
from pipeline.hardware.machine import Machine
from pipeline.jobs.cluster import describe
from pipeline.jobs.external.run import ExternalBackend
from pipeline.jobs.sweep.batches import CaseBatch
from pipeline.jobs.sweep.results import Job, Results
from pipeline.lake import layout
from pipeline.lake.connection import task_connection
from pipeline.lake.store import BatchWriter, Tables, commit_batch, read_batch
from pipeline.lake.tables.runs import RUNS
from pipeline.sim.simulate import Simulation, simulate, warm_up

# Runs are analysed together up to either limit, which bounds a worker's memory.
ANALYSIS_EVENTS, ANALYSIS_RUNS = 4_000_000, 2_000
_LOADING = threading.Lock()  # A user's worker may have several threads, and only one may set up compiled code.
_REPORTED = ("source", "status", "error", "origin", "clock_mhz", "total_ticks", "total_us", "event_count", "accuracy")


def run_batch(job: Job, batch: CaseBatch) -> Tables | None:
    """Commits the cases that ran, and returns the rows of those that failed.

    A task may run twice with different failures, so only the driver can record them exactly once.
    """
    with _LOADING:
        results = Results(job, batch.candidates)
        if not job.external:
            warm_up()
    if job.external:
        return _run_external(job, job.external, batch, results)
    with BatchWriter(job.lake, job.sweep, batch.name, job.staging) as writer:
        for events in _events_in_chunks(job, results):
            tables = {"events": pa.concat_tables(events.values())}
            writer.add(tables | _analysed(tables | results.run_tables(list(events)), results.machine))
        writer.add(results.case_tables([rows for rows in results.rows_by_case if not results.has_failed(rows)]))
    failed = [rows for rows in results.rows_by_case if results.has_failed(rows)]
    return results.case_tables(failed) if failed else None


def failure_tables(job: Job, batch: CaseBatch, error: str) -> Tables:
    """The rows of cases whose task did not finish. They keep the model's recommendation."""
    results = Results(job, batch.candidates)
    committed = _load_finished_jobs(job, results) if job.external else set()
    for run in results.runs:
        if run["status"] is None:
            run |= {"status": "failed", "error": error}
    return _uncommitted_tables(results, committed)


def _events_in_chunks(job: Job, results: Results) -> Iterator[dict[int, pa.Table]]:
    held: dict[int, pa.Table] = {}
    count = 0
    for rows in results.rows_by_case:
        for row, events in _simulate_case(job, results, rows):
            if held and (count + events.num_rows > ANALYSIS_EVENTS or len(held) == ANALYSIS_RUNS):
                yield held
                held.clear()
                count = 0
            run_id = [results.runs[row]["run_id"]]
            indices = np.zeros(events.num_rows, np.int32)
            held[row] = events.add_column(0, "run_id", pa.DictionaryArray.from_arrays(indices, run_id, safe=False))
            count += events.num_rows
    if held:
        yield held


def _simulate_case(job: Job, results: Results, rows: range) -> Iterator[tuple[int, pa.Table]]:
    """Times every plan, and yields the events of the best, the stock one and the user's own."""

    def simulated(row: int, events: bool) -> Simulation:
        return simulate(results.cases[row : row + 1], results.plans[row : row + 1], results.machine, events)

    kept = {}
    for row in rows:
        run = results.runs[row]
        if run["status"] is not None:
            continue
        try:
            timed = simulated(row, run["is_vendor"])
        except Exception as error:
            run |= {"status": "failed", "error": describe(error)}
            continue
        if timed.event_count > job.max_events:
            run |= job.too_large(f"{timed.event_count:,} events")
            continue
        run |= {"status": "ok", "total_ticks": timed.total_ticks, "event_count": timed.event_count}
        run["total_us"], kept[row] = timed.total_ticks / results.machine.clock_mhz, timed.events
    if results.has_failed(rows):
        return
    best = results.best(rows)
    for row, events in kept.items():
        if row == best or results.runs[row]["is_vendor"] or results.is_user_plan[row]:
            results.runs[row]["events_stored"] = True
            yield row, simulated(row, True).events if events is None else events


def _run_external(job: Job, backend: ExternalBackend, batch: CaseBatch, results: Results) -> Tables | None:
    """A job takes minutes, so each commits as a batch of its own, which a rerun keeps."""
    committed = _load_finished_jobs(job, results)
    for row, run in enumerate(results.runs):
        if run["status"] is not None:
            continue
        fields, run_id = results.table.slice(row, 1).to_pylist()[0], run["run_id"]
        folder = layout.jobs_folder(job.lake, job.sweep) / run_id
        tables = backend.run(fields, run_id, folder, results.machine.device)
        run |= RUNS.conform(tables["runs"]).select(_REPORTED).to_pylist()[0]
        if run["status"] == "ok":
            run["events_stored"] = "events" in tables and tables["events"].num_rows > 0
            tables |= results.run_tables([row])
            commit_batch(job.lake, job.sweep, run_id, tables | _analysed(tables, results.machine), job.staging)
            committed.add(row)
    tables = _uncommitted_tables(results, committed)
    if any(map(results.has_failed, results.rows_by_case)):
        return tables
    commit_batch(job.lake, job.sweep, batch.name, tables, job.staging)
    return None


def _load_finished_jobs(job: Job, results: Results) -> set[int]:
    committed = set()
    for row, run in enumerate(results.runs):
        for earlier in read_batch(job.lake, job.sweep, run["run_id"], "runs").to_pylist():
            run |= earlier
            committed.add(row)
    return committed


def _uncommitted_tables(results: Results, committed: set[int]) -> dict[str, pa.Table]:
    rows = [row for row in range(len(results.runs)) if row not in committed]
    return results.case_tables(results.rows_by_case) | results.run_tables(rows)


def _analysed(tables: dict[str, pa.Table], machine: Machine) -> dict[str, pa.Table]:
    with task_connection() as connection:
        return analyze_runs(connection, tables, devices=[machine.device])
