"""What a worker does with a batch of cases: time the plans, analyse the events and commit the rows."""

import threading
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline.analysis.derive import analyze_in_parts, analyze_runs
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import Machine
from pipeline.jobs.cluster import describe
from pipeline.jobs.external.run import ExternalBackend
from pipeline.jobs.sweep.batches import CaseBatch
from pipeline.jobs.sweep.results import Job, Results, Run
from pipeline.lake import layout
from pipeline.lake.connection import task_connection
from pipeline.lake.store import BatchWriter, Tables, commit_batch, read_batch
from pipeline.lake.tables.runs import RUNS
from pipeline.sim.simulate import Simulation, simulate, warm_up
from pipeline.sim.skipping.stored import FEW_EVENTS, store_long_run, stored_sample
from pipeline.sim.skipping.timing import Timing, time_long_run

ANALYSIS_EVENTS = 3_000_000  # Runs are analysed together up to this many, which bounds a worker's memory.
MOST_TICKS = 2**40  # Of a run, since the analysis packs ticks into keys.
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
    with BatchWriter(job.lake, job.sweep, batch.name, job.staging) as writer, task_connection() as connection:
        tables, parts = results.run_tables(range(len(results.runs))), _store_events(job, results, writer)
        for derived in analyze_in_parts(connection, tables, parts, devices=[results.machine.device]):
            writer.add(derived)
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


def _store_events(job: Job, results: Results, writer: BatchWriter) -> Iterator[Tables]:
    """Runs the cases, and gives what it stores of them in one or more parts."""
    held: dict[str, Tables] = {}
    count = 0

    def stored() -> Tables:
        tables = _joined(held)
        held.clear()
        writer.add(tables)
        return tables

    for rows in results.rows_by_case:
        for row, tables in _simulate_case(job, results, rows):
            if held and count + tables["events"].num_rows > ANALYSIS_EVENTS:
                yield stored()
                count = 0
            held[results.runs[row]["run_id"]] = tables
            count += tables["events"].num_rows
    yield stored()


def _joined(runs: dict[str, Tables]) -> dict[str, pa.Table]:
    """All runs share one dictionary of ids, which makes that column six times as quick to write."""
    run_ids, pieces = pa.array(runs, pa.string()), defaultdict(list)
    for number, tables in enumerate(runs.values()):
        for name, table in tables.items():
            ids = pa.DictionaryArray.from_arrays(np.full(len(table), number, np.int32), run_ids, safe=False)
            pieces[name].append(table.add_column(0, "run_id", ids))
    return {name: pa.concat_tables(tables) for name, tables in pieces.items()}


def _simulate_case(job: Job, results: Results, rows: range) -> Iterator[tuple[int, Tables]]:
    """Times every plan, and yields the events of the best, the stock one and the user's own."""
    kernels = {row: (results.cases[row : row + 1], results.plans[row : row + 1], results.machine) for row in rows}
    timed = {}
    for row in rows:
        run = results.runs[row]
        try:
            if run["status"] is None and (timing := _time_run(job, run, *kernels[row])):
                timed[row] = timing
        except Exception as error:
            run |= {"status": "failed", "error": describe(error)}
    if results.has_failed(rows):
        return
    best = results.best(rows)
    for row, timing in timed.items():
        run = results.runs[row]
        if row == best or run["is_vendor"] or results.is_user_plan[row]:
            run["events_stored"] = True
            if isinstance(timing, Timing):
                stored = store_long_run(*kernels[row], timing, job.max_events)
                run["sample_events"] = stored.events.num_rows
                yield row, stored._asdict()
            else:
                yield row, {"events": timing.events or simulate(*kernels[row], True).events}


def _time_run(job: Job, run: Run, case: np.ndarray, plan: np.ndarray, machine: Machine) -> Simulation | Timing | None:
    """Notes the outcome in `run`. A Timing is that of a run that skips ahead, and None that of one that is skipped."""
    timed: Simulation | Timing | None = None
    if not run["skips_ahead"]:
        # The first plan stays the best in two cases of three, and then need not be simulated again for its events.
        timed = simulate(case, plan, machine, run["is_vendor"] or run["plan_rank"] == 1)
    if timed is None or timed.event_count > job.max_events:
        if not (job.may_skip_ahead and stored_sample(case, plan, machine, FEW_EVENTS, job.max_events)):
            run |= job.too_large(f"{timed.event_count:,} events" if timed else "even a sample has too many events")
            run["skips_ahead"] = None
            return None
        if (predicted := time_plans(case, plan, machine).total[0]) > 2 * MOST_TICKS:  # Spares seconds of simulation.
            run |= _too_long(predicted, machine)
            return None
        timed = time_long_run(case, plan, machine, job.max_events)
        if timed.total_ticks >= MOST_TICKS:
            run |= _too_long(timed.total_ticks, machine)
            return None
        run |= {"skips_ahead": True, "timed_share": timed.timed_share, "timed_doubt": timed.doubt}
    run |= {"status": "ok", "total_ticks": timed.total_ticks, "event_count": timed.event_count}
    run["total_us"] = timed.total_ticks / machine.clock_mhz
    return timed


def _too_long(ticks: float, machine: Machine) -> Run:
    minutes, most = (value / machine.clock_mhz / 6e7 for value in (ticks, MOST_TICKS))
    error = f"about {minutes:,.0f} minutes on the chip, above the limit of {most:.0f} (2^40 ticks)"
    return {"status": "skipped", "error": error, "skips_ahead": None}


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
