"""Runs the analysis again over the stored events of a sweep, one Dask task a batch."""

import logging
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from pipeline.analysis.derive import analyze_runs
from pipeline.analysis.settings import Thresholds
from pipeline.errors import InputError
from pipeline.hardware.devices import DEFAULT_DEVICE, Device, load_device
from pipeline.jobs.cluster import TaskFailure, map_isolating, open_cluster
from pipeline.lake import layout
from pipeline.lake.changes import commit, committing
from pipeline.lake.connection import connect, task_connection
from pipeline.lake.damage import find_damage, refuse
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.store import commit_batch, read_batch, writing
from pipeline.lake.sweeps import read_sweep

_INPUTS = ("runs", "events", "stretches", "vendor_summaries", "run_plans")
_DRAFT = "draft"  # In the staging folder, until every batch is done.

log = logging.getLogger("npupipe")


def analyze_sweep(
    lake: Path, sweep: str, thresholds: Thresholds, workers: int | None, scheduler: str | None
) -> pa.Table:
    """A row for each batch. One that fails keeps its earlier tables."""
    lake = lake.absolute()
    rows = []
    with writing(lake, sweep) as staging:
        refuse(find_damage(Snapshot(lake), sweep, ("sweeps", *_INPUTS)))
        # Without its events, a pruned batch would lose its metrics.
        is_pruned = bool((read_sweep(lake, sweep) or {}).get("pruned_at"))
        sources = ("events",) if is_pruned else ("events", "vendor_summaries")
        stored = {batch for table in sources for batch in layout.file_stems(lake, table, sweep)}
        batches = [batch for batch in layout.committed_batches(lake, sweep) if batch in stored]
        if not batches and is_pruned:
            raise InputError(f"the events of {sweep!r} were pruned; sweep or ingest it again with --replace")
        if not batches:
            raise InputError(f"{sweep!r} has no stored events or summaries to analyse")
        task = partial(_analyze_batch, lake, sweep, staging, thresholds, _recorded_devices(lake, sweep))
        with open_cluster(workers, scheduler, lake, (__name__,), len(batches)) as cluster:
            for batch, result in map_isolating(cluster, task, batches, "Analysing"):
                if isinstance(result, TaskFailure):
                    log.error("batch %s keeps its earlier tables: %s", batch, result.error)
                    result = {"runs": 0, "events": 0, "error": result.error}
                rows.append({"sweep": sweep, "batch": batch} | result)
        with committing(lake, sweep):
            commit(lake, sweep, staging / _DRAFT)
    return pa.Table.from_pylist(rows).sort_by("batch")


def _recorded_devices(lake: Path, sweep: str) -> list[Device]:
    """The chips as the sweep saw them, since a user's device file may be gone."""
    query = "SELECT device, map(list(parameter), list(value::BIGINT)) FROM ({}) GROUP BY device".format(
        "SELECT DISTINCT ON (device, parameter) * FROM sweep_parameters WHERE parameter IN $figures"
    )
    with connect(lake, [sweep], ["sweep_parameters"]) as connection:
        rows = connection.sql(query, params={"figures": [field.name for field in fields(Device)]}).fetchall()
    return [replace(load_device(DEFAULT_DEVICE), sku=sku, **figures) for sku, figures in rows]


def _analyze_batch(
    lake: Path, sweep: str, staging: Path, thresholds: Thresholds, devices: list[Device], batch: str
) -> dict[str, object]:
    tables = {name: read_batch(lake, sweep, batch, name) for name in _INPUTS}
    with task_connection() as connection:
        derived = analyze_runs(connection, tables, thresholds, devices)
    commit_batch(staging / _DRAFT, sweep, batch, derived, staging)
    analysed = {run for name in ("run_metrics", "diagnoses") for run in derived[name]["run_id"].to_pylist()}
    return {"runs": len(analysed), "events": tables["events"].num_rows, "error": ""}
