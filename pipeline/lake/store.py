"""Writes to the lake. A file is staged, then renamed into place; a batch counts once its runs file is there."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import locket
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import InputError
from pipeline.lake import layout
from pipeline.lake.parquet import ROW_GROUP_ROWS, open_writer
from pipeline.lake.tables.registry import TABLES

Tables = Mapping[str, pa.Table]


@contextmanager
def writing(lake: Path, sweep: str) -> Iterator[Path]:
    """Makes this process the sweep's only driver, clears what a killed one left, and yields a staging folder.

    Tasks that stage their files there can commit only while this lasts, so a late one cannot store a run twice.
    """
    root = _staging_root(lake, sweep)
    layout.create_lake(lake)
    root.parent.mkdir(exist_ok=True)
    lock = locket.lock_file(str(root.parent / f"{root.name.replace('=', '-', 1)}.lock"), timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise InputError(
            f"another npupipe is writing {sweep!r} in {lake}; wait for it, or give another --name"
        ) from None
    try:
        _discard_uncommitted(lake, sweep)
        staging = root / uuid.uuid4().hex
        staging.mkdir(parents=True)
        yield staging.absolute()
    finally:
        _discard_uncommitted(lake, sweep)
        lock.release()


class BatchWriter:
    """Collects a batch piece by piece, and puts it in place when the `with` block ends without an error.

    Without a runs table among the pieces, it replaces those tables of a batch that is already committed.
    """

    def __init__(self, lake: Path, sweep: str, batch: str, staging: Path | None = None) -> None:
        if staging is None:
            layout.create_lake(lake)
            staging = _staging_root(lake, sweep)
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
        names = sorted(self._pending, key="runs".__eq__)
        for name in names:
            self._flush(name)
            self._writers[name].close()
            with self._draft(name).open("rb+") as file:
                os.fsync(file.fileno())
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


def read_batch(lake: Path, sweep: str, batch: str, table: str) -> pa.Table:
    """One table of a batch in today's schema; empty if the batch has none."""
    path, schema = layout.batch_file(lake, table, sweep, batch), TABLES[table]
    if not path.exists():
        return schema.arrow.empty_table()
    try:
        stored = pq.ParquetFile(path).read()
    except pa.ArrowInvalid as error:
        raise InputError(f"a file of the lake is damaged: {path}: {error}") from None
    return schema.conform(stored)


def delete_batches(lake: Path, sweep: str, batches: Iterable[str]) -> None:
    for batch in batches:
        for table in sorted(TABLES, key="runs".__ne__):
            layout.batch_file(lake, table, sweep, batch).unlink(missing_ok=True)


def delete_sweep(lake: Path, sweep: str) -> None:
    """The sweeps row goes first and the runs next, so a delete that is cut short leaves nothing that looks whole."""
    for table in dict.fromkeys(("sweeps", "runs", *TABLES)):
        with suppress(FileNotFoundError):
            shutil.rmtree(layout.sweep_folder(lake, table, sweep))
    shutil.rmtree(layout.jobs_folder(lake, sweep), ignore_errors=True)


def _staging_root(lake: Path, sweep: str) -> Path:
    return lake / "_staging" / layout.folder_name(sweep)


def _discard_uncommitted(lake: Path, sweep: str) -> None:
    shutil.rmtree(_staging_root(lake, sweep), ignore_errors=True)
    committed = set(layout.committed_batches(lake, sweep))
    for table in TABLES:
        for stem in layout.file_stems(lake, table, sweep):
            if not layout.counts(stem, committed):
                layout.batch_file(lake, table, sweep, stem).unlink(missing_ok=True)
