"""Writes to the lake. A file is staged, then renamed into place; a batch counts once its runs file is there."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import InputError
from pipeline.lake import layout
from pipeline.lake.changes import commit, committing, own_files, unindex
from pipeline.lake.damage import Damage, find_damage
from pipeline.lake.locks import driver_lock
from pipeline.lake.parquet import ROW_GROUP_ROWS, open_writer, read_file
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.tables.registry import TABLES

Tables = Mapping[str, pa.Table]


@contextmanager
def writing(lake: Path, sweep: str) -> Iterator[Path]:
    """Makes this process the sweep's only driver, clears what a killed one left, and yields a staging folder.

    Tasks that stage their files there can commit only while this lasts, so a late one cannot store a run twice.
    """
    layout.create_lake(lake)
    with driver_lock(lake, sweep):
        with committing(lake, sweep):
            if not own_files(lake, sweep) and (index := layout.index_file(lake, sweep)).exists():
                index.unlink()  # The sweep was deleted by hand.
            _discard_uncommitted(lake, sweep)
        try:
            staging = layout.staging_root(lake, sweep) / uuid.uuid4().hex
            staging.mkdir(parents=True)
            yield staging.absolute()
        finally:
            _discard_uncommitted(lake, sweep)


class BatchWriter:
    """Collects a batch piece by piece, and puts it in place when the `with` block ends without an error.

    To replace committed files, write to a draft, and give that to `changes.commit`.
    """

    def __init__(self, lake: Path, sweep: str, batch: str, staging: Path | None = None) -> None:
        if staging is None:
            layout.create_lake(lake)
            staging = layout.staging_root(lake, sweep)
            staging.mkdir(parents=True, exist_ok=True)
        self._lake, self._sweep, self._batch = lake, sweep, batch
        self._prefix = staging / uuid.uuid4().hex
        self._writers: dict[str, pq.ParquetWriter] = {}
        self._pending: dict[str, list[pa.Table]] = {}

    def add(self, tables: Tables) -> None:
        for name, table in tables.items():
            pending = self._pending.setdefault(name, [])
            pending.append(TABLES[name].conform(table))
            if sum(piece.num_rows for piece in pending) >= ROW_GROUP_ROWS // 4:
                self._flush(name)

    def __enter__(self) -> "BatchWriter":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._commit()
        finally:
            for name, writer in self._writers.items():
                with suppress(OSError):  # A full disk has been reported once already.
                    writer.close()
                self._draft(name).unlink(missing_ok=True)

    def _draft(self, table: str) -> Path:
        return self._prefix.with_suffix(f".{table}")

    def _flush(self, name: str) -> None:
        if name not in self._writers:
            self._writers[name] = open_writer(self._draft(name), TABLES[name].arrow)
        if self._pending[name]:
            self._writers[name].write_table(pa.concat_tables(self._pending[name]), ROW_GROUP_ROWS)
            self._pending[name] = []

    def _commit(self) -> None:
        names = sorted(self._pending, key=("runs", "measurements").__contains__)
        for name in names:
            self._flush(name)
            self._writers[name].close()
            with self._draft(name).open("rb+") as file:
                os.fsync(file.fileno())
        unindex(self._lake, self._sweep, self._batch, names)
        for name in names:
            target = layout.batch_file(self._lake, name, self._sweep, self._batch)
            target.parent.mkdir(parents=True, exist_ok=True)
            if not self._sweep[0].isalpha():
                self._keep_names_text(name)
            self._draft(name).replace(target)

    def _keep_names_text(self, table: str) -> None:
        """Other readers guess the type of `sweep` from the folders; one that is plainly text stops 007 becoming 7."""
        placeholder = self._lake / table / layout.PLACEHOLDER_FOLDER / "empty.parquet"
        if not placeholder.exists():
            placeholder.parent.mkdir(exist_ok=True)
            draft = self._draft("placeholder")
            open_writer(draft, TABLES[table].arrow).close()
            draft.replace(placeholder)


def commit_batch(lake: Path, sweep: str, batch: str, tables: Tables, staging: Path | None = None) -> None:
    """Writes one file named `batch` in each table. `batch` is a plain file stem, such as a hash."""
    with BatchWriter(lake, sweep, batch, staging) as writer:
        writer.add(tables)


def write_sweep_tables(lake: Path, sweep: str, tables: Tables, part: str = "all") -> None:
    """Writes tables that belong to no run. Writing the same `part` again replaces it."""
    commit_batch(lake, sweep, layout.SWEEP_FILE_PREFIX + part, tables)


def replace_sweep_tables(lake: Path, sweep: str, parts: Mapping[str, Tables]) -> None:
    """Writes several parts as one change, even while the sweep runs."""
    with committing(lake, sweep) as scratch:
        for part, tables in parts.items():
            write_sweep_tables(scratch, sweep, tables, part)
        commit(lake, sweep, scratch)


def read_batch(lake: Path, sweep: str, batch: str, table: str) -> pa.Table:
    """For the sweep's writer: one table of a batch in today's schema; empty if the batch has none."""
    path, schema = layout.batch_file(lake, table, sweep, batch), TABLES[table]
    if not path.exists():
        return schema.arrow.empty_table()
    try:
        return schema.conform(read_file(path))
    except ValueError:
        raise InputError(str(Damage(lake, sweep, table, batch, str(path), "damaged"))) from None


def delete_batches(lake: Path, sweep: str, batches: Iterable[str]) -> None:
    """Only for batches that hold nothing of worth. `changes.commit` replaces the others."""
    for batch in batches:
        unindex(lake, sweep, batch, TABLES)
        for table in sorted(TABLES, key="runs".__ne__):
            layout.batch_file(lake, table, sweep, batch).unlink(missing_ok=True)


def _discard_uncommitted(lake: Path, sweep: str) -> None:
    shutil.rmtree(layout.staging_root(lake, sweep), ignore_errors=True)
    # A batch that has lost its runs file is whole again if that is restored.
    lost = (damage.batch for damage in find_damage(Snapshot(lake), sweep, ["runs"]))
    committed = {*layout.committed_batches(lake, sweep), *lost}
    for table in TABLES:
        for stem in layout.file_stems(lake, table, sweep):
            if layout.is_our_name(stem) and not layout.counts(stem, committed):
                layout.batch_file(lake, table, sweep, stem).unlink(missing_ok=True)
