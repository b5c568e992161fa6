"""Stands in for the cluster, so that a test can plant a fault in a task. test_sweep_faults.py uses the real one."""

from contextlib import nullcontext

from pipeline.jobs import cluster
from pipeline.jobs.sweep import run as sweep


class InProcess:
    def map(self, function, items, *_):
        return ((item, cluster.attempt(function, item)) for item in items)


def sweep_in_process(monkeypatch):
    monkeypatch.setattr(sweep, "open_cluster", lambda *_, **__: nullcontext(InProcess()))
    monkeypatch.setattr(cluster, "start_early", lambda *_: None)
