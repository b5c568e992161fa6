"""Puts two result folders, or tables, into a lake of their own, in this process, so that they can be compared."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.hardware.devices import load_device
from pipeline.jobs.ingest.run import Ingest, prepare_ingest
from pipeline.jobs.ingest.task import Destination, LaunchBatch, ingest_batch
from pipeline.lake.store import commit_batch, write_sweep_tables, writing
from pipeline.lake.sweeps import begin_sweep, finish_sweep
from pipeline.lake.tables.runs import RUNS
from pipeline.readers.traces.options import ReadOptions
from pipeline.short_hash import short_hash

OLD, NEW = "old", "new"


@contextmanager
def scratch_lake(old: Path | GivenTable, new: Path | GivenTable, device: str | None) -> Iterator[Path]:
    """A lake with the sweeps OLD and NEW. A launch of NEW that cannot be read is a failed run."""
    options = ReadOptions(load_device(device) if device else None)
    jobs = [prepare_ingest([path], name, device, options, False) for name, path in ((OLD, old), (NEW, new))]
    if all(len(job.items) == 1 for job in jobs):  # They are one kernel, however their files are named.
        for job in jobs:
            job.items[0].result = {"case_key": "only", "case_id": jobs[1].items[0].launch.origin.name}
    for error in (error for job in jobs for error in job.table_errors):
        raise InputError(error)
    with tempfile.TemporaryDirectory(prefix="npupipe-") as scratch:
        lake = Path(scratch, "lake")
        for error in _store(jobs[0], lake):  # It would pass as fixed.
            raise InputError(error)
        _store(jobs[1], lake)
        yield lake


def _store(job: Ingest, lake: Path) -> list[str]:
    """Returns why launches failed."""
    with writing(lake, job.name) as staging:
        begin_sweep(lake, job.name, "ingest", origin=job.origin)
        for path, tables in job.timings.items():
            write_sweep_tables(lake, job.name, tables, short_hash(path))
        batch = LaunchBatch("read", job.items, os.cpu_count() or 1)
        if unread := ingest_batch(Destination(lake, job.name, staging), batch):
            commit_batch(lake, job.name, "unread", {"runs": pa.Table.from_pylist(unread, RUNS.arrow)}, staging)
        finish_sweep(lake, job.name)
    return [run["error"] for run in unread if run["status"] == "failed"]
