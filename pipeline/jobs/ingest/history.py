"""What an earlier ingest left under the same name: which inputs are done, and which have changed since."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.lake import layout
from pipeline.lake.changes import own_files
from pipeline.lake.damage import Damage
from pipeline.lake.store import commit_batch, read_batch
from pipeline.lake.tables.registry import TABLES
from pipeline.readers.discovery import Launch


class StoredRun(NamedTuple):
    batch: str
    run_id: str
    origin: str
    status: str = "ok"
    error: str | None = None
    is_pruned: bool = False
    event_count: int = 0


class History:
    def __init__(self, lake: Path, sweep: str, damages: Collection[Damage] = ()) -> None:
        self._lake, self._sweep = lake, sweep
        self._unreadable = {(damage.batch, damage.table) for damage in damages}
        self.damaged = {damage.batch: damage for damage in damages if not layout.counts(damage.batch, set())}
        self.by_batch: dict[str, set[StoredRun]] = {}
        self._by_place: defaultdict[str, set[StoredRun]] = defaultdict(set)
        for batch in {*layout.committed_batches(lake, sweep), *self.damaged}:
            runs = {}
            for row in self._rows(batch, "runs"):
                events = row["event_count"] or 0
                is_pruned = row["status"] == "ok" and bool(events) and not row["events_stored"]
                run = StoredRun(batch, row["run_id"], row["origin"], row["status"], row["error"], is_pruned, events)
                runs[run.run_id] = run
                self._by_place[run.origin].add(run)
            for row in self._rows(batch, "ingest_accounting"):  # It also tells of runs whose own file is lost.
                self._by_place[row["file"]].add(
                    runs.setdefault(row["run_id"], StoredRun(batch, row["run_id"], row["file"]))
                )
            self.by_batch[batch] = set(runs.values())

    def runs_of(self, launch: Launch) -> set[StoredRun]:
        """Those from the same place or with any of its files, however they were named then."""
        places = (launch.origin, *launch.files, *launch.copies)
        return {run for place in places for run in self._by_place.get(str(place), ())}

    def lost_file(self, launch: Launch) -> str | None:
        """A file that gave a stored run events and is gone, if no file of the launch was written since."""
        for run in sorted(self.runs_of(launch), key=lambda run: run.run_id):
            rows = (row for row in self._rows(run.batch, "ingest_accounting") if row["run_id"] == run.run_id)
            if gone := [row["file"] for row in rows if row["events"] and not Path(row["file"]).exists()]:
                stored = layout.batch_file(self._lake, "ingest_accounting", self._sweep, run.batch).stat().st_mtime
                if all(path.stat().st_mtime <= stored for path in launch.files if path.exists()):
                    return str(min(gone))
        return None

    def require_removable(self, runs: set[StoredRun]) -> None:
        """A damaged batch cannot be written again without some of its runs, so they go together or not at all."""
        for batch in self.damaged.keys() & {run.batch for run in runs}:
            if others := self.by_batch[batch] - runs:
                raise InputError(f"{min(others).origin} must be read again too, since {self.damaged[batch]}")

    def remove(self, runs: set[StoredRun], draft: Path, staging: Path) -> list[Path]:
        """Copies the other runs of their batches to `draft`, and returns the files of those batches."""
        self.require_removable(runs)
        run_ids = pa.array([run.run_id for run in runs], pa.string())
        batches = {run.batch for run in runs}
        for batch in batches:
            if self.by_batch[batch] - runs:
                names = [name for name in TABLES if layout.batch_file(self._lake, name, self._sweep, batch).exists()]
                tables = {name: self._without(batch, name, run_ids) for name in names}
                commit_batch(draft, self._sweep, batch, tables, staging)
        return self.files_of(batches)

    def files_of(self, batches: Collection[str]) -> list[Path]:
        """With those that are missing, which the index lists."""
        lost = [layout.batch_file(self._lake, table, self._sweep, batch) for batch, table in self._unreadable]
        return [path for path in (*own_files(self._lake, self._sweep), *lost) if path.stem in batches]

    def _rows(self, batch: str, table: str) -> list[dict[str, Any]]:
        return (
            [] if (batch, table) in self._unreadable else read_batch(self._lake, self._sweep, batch, table).to_pylist()
        )

    def _without(self, batch: str, name: str, run_ids: pa.Array) -> pa.Table:
        table = read_batch(self._lake, self._sweep, batch, name)
        return table.filter(pc.invert(pc.is_in(table["run_id"], run_ids)))
