"""Stands in for the cluster, so that a test can plant a fault in a task. test_sweep_faults.py uses the real one."""

from contextlib import nullcontext

from pipeline.jobs import analyze, cluster
from pipeline.jobs.ingest import run as ingest
from pipeline.jobs.sweep import run as sweep


class InProcess:
    def map(self, function, items, *_):
        return ((item, cluster.attempt(function, item)) for item in items)


def sweep_in_process(monkeypatch):
    """Ingests and analyses too."""
    for job in (sweep, ingest, analyze):
        monkeypatch.setattr(job, "open_cluster", lambda *_, **__: nullcontext(InProcess()))
    monkeypatch.setattr(cluster, "start_early", lambda *_: None)
