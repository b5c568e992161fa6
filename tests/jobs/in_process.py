"""Stands in for the cluster, so that a test can plant a fault in a task. test_sweep_faults.py uses the real one."""

from contextlib import nullcontext

import pyarrow.compute as pc

from pipeline.jobs import analyze, cluster
from pipeline.jobs.ingest import run as ingest
from pipeline.jobs.ingest import task as ingest_task
from pipeline.jobs.sweep import run as sweep
from pipeline.jobs.sweep import task as sweep_task


class InProcess:
    def map(self, function, items, *_):
        return ((item, cluster.attempt(function, item)) for item in items)


def sweep_in_process(monkeypatch):
    """Ingests and analyses too."""
    for job in (sweep, ingest, analyze):
        monkeypatch.setattr(job, "open_cluster", lambda *_, **__: nullcontext(InProcess()))
    monkeypatch.setattr(cluster, "start_early", lambda *_: None)


def analyse_with(monkeypatch, analysis=lambda *_, **__: {}):
    """Puts a function like analyze_runs in the place of every job's analysis."""

    def in_parts(connection, tables, parts, **options):
        for part in filter(None, parts):
            is_stored = pc.field("run_id").isin(part["events"]["run_id"].chunk(0).dictionary)
            stored = {name: rows.filter(is_stored) for name, rows in tables.items()}
            yield analysis(connection, stored | part, **options)

    for module in (sweep_task, ingest_task, analyze):
        monkeypatch.setattr(module, "analyze_runs", analysis)
    monkeypatch.setattr(sweep_task, "analyze_in_parts", in_parts)
