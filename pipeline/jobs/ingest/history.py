"""What an earlier ingest left under the same name: which inputs are done, and which have changed since."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.lake import layout
from pipeline.lake.store import commit_batch, delete_batches, read_batch
from pipeline.lake.tables.registry import TABLES
from pipeline.readers.discovery import Launch


class StoredRun(NamedTuple):
    batch: str
    run_id: str
    origin: str
    status: str


class History:
    def __init__(self, lake: Path, sweep: str) -> None:
        self._lake, self._sweep = lake, sweep
        self._by_place: defaultdict[str, set[StoredRun]] = defaultdict(set)
        for batch in layout.committed_batches(lake, sweep):
            rows = read_batch(lake, sweep, batch, "runs").select(StoredRun._fields[1:]).to_pylist()
            runs = {row["run_id"]: StoredRun(batch, **row) for row in rows}
            for run in runs.values():
                self._by_place[run.origin].add(run)
            for row in read_batch(lake, sweep, batch, "ingest_accounting").select(["run_id", "file"]).to_pylist():
                self._by_place[row["file"]].add(runs[row["run_id"]])

    def runs_of(self, launch: Launch) -> set[StoredRun]:
        """Those from the same place or with any of its files, however they were named then."""
        places = (launch.origin, *launch.files, *launch.copies)
        return {run for place in places for run in self._by_place.get(str(place), ())}

    def forget(self, runs: set[StoredRun], staging: Path) -> None:
        run_ids = pa.array([run.run_id for run in runs], pa.string())
        for batch in {run.batch for run in runs}:
            tables = {"runs": self._without(batch, "runs", run_ids)}
            if not tables["runs"].num_rows:
                delete_batches(self._lake, self._sweep, [batch])
                continue
            names = [name for name in TABLES if layout.batch_file(self._lake, name, self._sweep, batch).exists()]
            tables |= {name: self._without(batch, name, run_ids) for name in names}
            commit_batch(self._lake, self._sweep, batch, tables, staging)

    def _without(self, batch: str, name: str, run_ids: pa.Array) -> pa.Table:
        table = read_batch(self._lake, self._sweep, batch, name)
        return table.filter(pc.invert(pc.is_in(table["run_id"], run_ids)))
