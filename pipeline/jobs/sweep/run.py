"""The sweep job: finds what is still to do, runs it on the cluster, and marks the sweep complete."""

import logging
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.compiling import precompile
from pipeline.compile_cache import precompiling
from pipeline.jobs.cluster import Cluster, TaskFailure, map_isolating, open_cluster, worker_count
from pipeline.jobs.sweep.batches import CaseBatch, cut_batches, estimate
from pipeline.jobs.sweep.candidates import CaseGroup, list_candidates
from pipeline.jobs.sweep.kernel_plans import with_kernel_plans
from pipeline.jobs.sweep.replacing import discard_other_draft, place_for, replace_with_draft, require_same_inputs
from pipeline.jobs.sweep.results import Job
from pipeline.jobs.sweep.setup import Sweep
from pipeline.jobs.sweep.task import failure_tables, run_batch
from pipeline.lake import layout
from pipeline.lake.connection import connect_to_batches
from pipeline.lake.damage import CALIBRATED, Damage, find_damage
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.store import commit_batch, delete_batches, write_sweep_tables, writing
from pipeline.lake.sweeps import begin_sweep, finish_sweep, read_sweep
from pipeline.lake.tables.registry import TABLES
from pipeline.sim.simulate import warm_up

FAILED_PREFIX = "failed-"  # Of a batch that a rerun deletes and tries again.
BYTES_PER_EVENT = 2
BYTES_PER_CASE = 4_000
_SPLIT = 8  # A batch that fails is cut into this many, until the case at fault is alone.
_DONE = """
    SELECT case_key FROM recommendations LEFT JOIN (SELECT run_id, status AS outcome FROM runs) USING (run_id)
    GROUP BY ALL HAVING bool_and(coalesce(outcome, 'failed') <> 'failed')
"""

log = logging.getLogger("npupipe")


def forecast(sweep: Sweep, lake: Path) -> pa.Table:
    """The figures of --dry-run. Events and bytes are upper estimates."""
    place = place_for(sweep, lake)
    groups = _missing_cases(sweep, place, _damages(sweep, place))
    top, max_events = sweep.row["top"], sweep.row["max_events"]
    loads = [estimate(list_candidates(group, top), max_events, sweep.external is not None) for group in groups]
    runs, skipped, timed, kept = (sum(int(load[index].sum()) for load in loads) for index in range(4))
    cases, kept = sum(group.cases.num_rows for group in groups), timed if sweep.external else kept
    disk = int(kept * BYTES_PER_EVENT) + cases * BYTES_PER_CASE
    figures = {"sweep": sweep.name, "cases": sweep.row["case_count"], "cases_done": sweep.row["case_count"] - cases}
    figures |= {"runs": runs, "skipped_runs": skipped, "simulated_events": timed, "stored_events": kept}
    return pa.Table.from_pylist([figures | {"disk_bytes": disk}])


def precompile_all() -> None:
    """After an install, compiles the simulator beside the model, once for all workers."""
    with precompiling(warm_up):
        precompile()


def run_sweep(sweep: Sweep, lake: Path, workers: int | None, scheduler: str | None) -> tuple[int, Path]:
    """Returns how many cases it ran, and where the sweep is: in the lake, or in a draft if the old one stays."""
    place = place_for(sweep, lake)  # Before the lock too, which finishes a replacement that was killed at its end.
    with writing(lake, sweep.name) as staging:
        if place == lake or (place := place_for(sweep, lake)) == lake:
            return _run_missing(sweep, lake, staging, workers, scheduler), lake
        discard_other_draft(sweep, lake)
        with writing(place, sweep.name) as draft_staging:
            count = _run_missing(sweep, place, draft_staging, workers, scheduler)
        return count, lake if replace_with_draft(sweep.name, lake) else place


def _run_missing(sweep: Sweep, lake: Path, staging: Path, workers: int | None, scheduler: str | None) -> int:
    stored = read_sweep(lake, sweep.name)
    if stored:
        require_same_inputs(sweep, stored, lake)
    damages = _damages(sweep, lake)
    groups = _missing_cases(sweep, lake, damages)
    if not groups:
        if damages:
            _begin(sweep, lake, damages)
        if damages or (stored and not stored["complete"]):
            finish_sweep(lake, sweep.name)
        return 0
    if not stored:
        # At once, so that a night which never gets its cluster is an incomplete night and not an absent one.
        _begin(sweep, lake, damages)
    count = sum(group.cases.num_rows for group in groups)
    log.info("Sweep %r: %s of %s cases to run.", sweep.name, f"{count:,}", f"{sweep.row['case_count']:,}")
    settings = {name: sweep.row[name] for name in ("origin", "top", "max_events", "backend", "backend_version")}
    job = Job(lake.absolute(), sweep.name, staging, external=sweep.external, **settings)
    if not scheduler and not job.external:
        precompile_all()
    batches = _plan_batches(job, groups, worker_count(workers, scheduler))
    limit = job.external.max_jobs if job.external else None
    with open_cluster(workers, scheduler, lake, tasks=min(len(batches), limit or len(batches))) as cluster:
        if stored:  # Nothing is deleted until the cluster is known to work.
            _begin(sweep, lake, damages)
        try:
            _run_batches(cluster, job, batches, limit)
        except BaseException:
            log.error("The sweep is incomplete. The same command, with --name %s, resumes it.", shlex.quote(sweep.name))
            raise
    finish_sweep(lake, sweep.name)
    return count


def _begin(sweep: Sweep, lake: Path, damages: list[Damage]) -> None:
    begin_sweep(lake, sweep.name, "sweep", **sweep.row)
    write_sweep_tables(lake, sweep.name, {"sweep_parameters": sweep.parameters})
    failed = [batch for batch in layout.committed_batches(lake, sweep.name) if batch.startswith(FAILED_PREFIX)]
    for damage in damages:
        log.warning("%s is %s: deleting what is left of its batch, to make it again.", damage.path, damage.state)
    damaged = {damage.batch for damage in damages if damage.table != "sweep_parameters"}
    delete_batches(lake, sweep.name, [*failed, *damaged])


def _damages(sweep: Sweep, lake: Path) -> list[Damage]:
    return find_damage(Snapshot(lake), sweep.name, TABLES.keys() - {"sweeps", *CALIBRATED}, thorough=True)


def _missing_cases(sweep: Sweep, lake: Path, damages: list[Damage]) -> list[CaseGroup]:
    """A case is done when it has its recommendations and all their runs, and none of these failed."""
    stored = read_sweep(lake, sweep.name)
    if stored is None or stored["fingerprint"] != sweep.row["fingerprint"]:
        return sweep.groups
    left_out = {damage.batch for damage in damages}
    with connect_to_batches(lake, sweep.name, ("recommendations", "runs"), left_out) as connection:
        done = connection.sql(_DONE).to_arrow_table()["case_key"].combine_chunks()
    missing = (np.flatnonzero(~pc.is_in(group.cases["case_key"], done).to_numpy()) for group in sweep.groups)
    return [group.take(rows) for group, rows in zip(sweep.groups, missing, strict=True) if len(rows)]


def _plan_batches(job: Job, groups: list[CaseGroup], workers: int) -> list[CaseBatch]:
    found = [list_candidates(group, job.top) for group in groups]
    if job.external and job.external.emits_kernels:
        found = list(map(with_kernel_plans, found))
    costs = [estimate(candidates, job.max_events, job.external is not None).costs for candidates in found]
    batches = [CaseBatch(found[index].take(rows), costs[index][rows]) for index, rows in cut_batches(costs, workers)]
    return [case for batch in batches for case in batch.split(len(batch.costs))] if job.external else batches


def _run_batches(cluster: Cluster, job: Job, batches: list[CaseBatch], limit: int | None) -> None:
    for batch, result in map_isolating(
        cluster,
        partial(run_batch, job),
        batches,
        "Sweeping",
        weight=lambda batch: batch.cost,
        limit=limit,
        split=lambda batch: batch.split(_SPLIT),
        undo=lambda batch: delete_batches(job.lake, job.sweep, [batch.name]),
    ):
        if tables := failure_tables(job, batch, result.error) if isinstance(result, TaskFailure) else result:
            # A task can also be lost after all its runs have ended well.
            prefix = FAILED_PREFIX if "failed" in tables["runs"]["status"].to_pylist() else ""
            commit_batch(job.lake, job.sweep, prefix + batch.name, tables, job.staging)
