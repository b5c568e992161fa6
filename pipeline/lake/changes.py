"""Changes what is committed: replaces files, drops a sweep's events, or deletes it.

One rename, or one empty file, in `_changes` decides a change. From then on `Snapshot` shows its outcome, and
`settle` carries it out in steps that are safe to repeat, so the next writer finishes what a killed one left.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pyarrow as pa

from pipeline.lake import layout
from pipeline.lake.damage import find_damage
from pipeline.lake.locks import commit_lock, if_there_is_room
from pipeline.lake.parquet import open_writer, read_file
from pipeline.lake.snapshot import Index, Plan, Snapshot, stamp_of
from pipeline.lake.tables.registry import TABLES

# The row goes last, so that a deletion can be named again until it is done.
_ORDER = sorted(TABLES, key=lambda table: (table == "sweeps", table == "runs"))


@contextmanager
def committing(lake: Path, sweep: str) -> Iterator[Path]:
    """Takes the commit lock, finishes earlier changes, and yields a place for the files of a new one."""
    with commit_lock(lake, sweep):
        _settle(lake, sweep)
        yield layout.change_path(lake, "scratch", sweep)


def commit(lake: Path, sweep: str, draft: Path, removed: Iterable[Path] = (), is_whole: bool = False) -> None:
    """Inside `committing`: the files of `draft` come and `removed` go, all at once. `draft` is laid out as a lake."""
    gone = {path.relative_to(lake) for path in removed}
    index, drafted = {} if is_whole else Snapshot(lake).index(sweep), Snapshot(draft)
    for path in gone:
        index.get(path.parts[0], {}).pop(path.stem, None)
    for table in TABLES:
        stamps = drafted.stamps(table, sweep)
        for stem, file in drafted.files(table, sweep).items():
            index.setdefault(table, {})[stem] = stamps.get(stem) or stamp_of(file)
    plan = Plan(frozenset(str(path) for path in gone if not (draft / path).exists()), is_whole)
    _write(draft / layout.PLAN_FILE, plan)
    _write(draft / layout.NEXT_INDEX_FILE, index)  # Not as the draft's own, which a kill would leave wrong.
    (lake / layout.CHANGES).mkdir(exist_ok=True)
    draft.replace(layout.change_path(lake, "commit", sweep))
    _flush(lake / layout.CHANGES)
    _move_in(lake, sweep)


def drop_events(lake: Path, sweep: str) -> None:
    """Needs no free space. If none is free even afterwards, the next writer records it in the sweep's files."""
    with commit_lock(lake, sweep), if_there_is_room():
        _move_in(lake, sweep)
        with if_there_is_room():
            _decide(lake, "prune", sweep)
        _finish_prune(lake, sweep)


def delete_sweep(lake: Path, sweep: str) -> None:
    """Needs no free space."""
    with commit_lock(lake, sweep):
        with if_there_is_room():
            _decide(lake, "delete", sweep)
        _finish_delete(lake, sweep)


def discard_draft(lake: Path, sweep: str) -> None:
    with committing(lake, sweep) as scratch, suppress(FileNotFoundError):
        layout.change_path(lake, "draft", sweep).replace(scratch)  # Half a draft must not be resumed.
        _remove(scratch)


def own_files(lake: Path, sweep: str, tables: Iterable[str] = _ORDER) -> list[Path]:
    """Without anything that the user keeps in the sweep's folders."""
    committed = set(layout.committed_batches(lake, sweep))
    return [
        layout.batch_file(lake, table, sweep, stem)
        for table in tables
        for stem in layout.file_stems(lake, table, sweep)
        if layout.counts(stem, committed) or layout.is_our_name(stem)
    ]


def index_new_files(lake: Path, sweep: str) -> None:
    with committing(lake, sweep):
        snapshot = Snapshot(lake)
        index = snapshot.index(sweep)
        for table in TABLES:
            for stem, path in snapshot.counted(table, sweep).items():
                if stem not in index.setdefault(table, {}):
                    index[table][stem] = stamp_of(path)
        _replace_index(lake, sweep, index)


def unindex(lake: Path, sweep: str, batch: str, tables: Iterable[str]) -> None:
    """Before a file is deleted or written again outside a commit, so that this is not taken for damage."""
    snapshot = Snapshot(lake)
    if listed := [table for table in tables if batch in snapshot.stamps(table, sweep)]:
        with committing(lake, sweep):
            index = Snapshot(lake).index(sweep)
            for table in listed:
                index.get(table, {}).pop(batch, None)
            _replace_index(lake, sweep, index)


def _settle(lake: Path, sweep: str) -> None:
    if layout.change_path(lake, "delete", sweep).exists():
        _finish_delete(lake, sweep)
    _remove(layout.change_path(lake, "scratch", sweep))
    _move_in(lake, sweep)
    if layout.change_path(lake, "prune", sweep).exists():
        _finish_prune(lake, sweep)


def _decide(lake: Path, change: layout.Change, sweep: str) -> None:
    (lake / layout.CHANGES).mkdir(exist_ok=True)
    if not (mark := layout.change_path(lake, change, sweep)).exists():
        mark.touch()
        _flush(mark.parent)


def _move_in(lake: Path, sweep: str) -> None:
    pending = layout.change_path(lake, "commit", sweep)
    if not pending.exists():
        return
    # Other tools go by the runs files, so the old ones go first and the new ones come last.
    for name in sorted(Snapshot(lake).plan(sweep).removed, key=lambda name: not name.startswith("runs/")):
        _remove(lake / name)
    files = [path for table in _ORDER for path in sorted(pending.glob(f"{table}/*/*"))]
    for path in (*layout.job_folders(pending, sweep), *files):
        target = lake / path.relative_to(pending)
        if path.is_dir():
            _remove(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
    if (index := pending / layout.NEXT_INDEX_FILE).exists():
        layout.index_file(lake, sweep).parent.mkdir(parents=True, exist_ok=True)
        index.replace(layout.index_file(lake, sweep))
    _remove_empty_folders(lake, sweep)
    _remove(pending)


def _finish_prune(lake: Path, sweep: str) -> None:
    for path in own_files(lake, sweep, layout.LARGE_TABLES):
        path.unlink()
    _remove(scratch := layout.change_path(lake, "scratch", sweep))
    _decide(lake, "prune", sweep)  # There may be room for it only now.
    snapshot = Snapshot(lake)
    damaged = {damage.path for damage in find_damage(snapshot, sweep, ("runs", "sweeps"), thorough=True)}
    pruned_at = snapshot.pruned_at(sweep) or datetime.now(UTC)
    for table, column, value in (("runs", "events_stored", False), ("sweeps", "pruned_at", pruned_at)):
        for stem, file in snapshot.files(table, sweep).items():
            if file not in damaged:
                rows = read_file(Path(file))  # With the columns of later releases too.
                values = pa.repeat(pa.scalar(value, TABLES[table].arrow.field(column).type), rows.num_rows)
                rows = pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | {column: values})
                (target := layout.batch_file(scratch, table, sweep, stem)).parent.mkdir(parents=True, exist_ok=True)
                with open_writer(target, rows.schema) as writer:
                    writer.write_table(rows)
                _flush(target)
    commit(lake, sweep, scratch)
    layout.change_path(lake, "prune", sweep).unlink()


def _finish_delete(lake: Path, sweep: str) -> None:
    unfinished: tuple[layout.Change, ...] = ("draft", "scratch", "commit", "prune")
    folders = [layout.staging_root(lake, sweep), *layout.job_folders(lake, sweep), layout.index_file(lake, sweep)]
    for path in (*(layout.change_path(lake, change, sweep) for change in unfinished), *folders):
        _remove(path)
    for path in own_files(lake, sweep):
        path.unlink()
    _remove_empty_folders(lake, sweep)
    _remove(layout.change_path(lake, "delete", sweep))


def _replace_index(lake: Path, sweep: str, index: Index) -> None:
    _write(scratch := layout.change_path(lake, "scratch", sweep), index)
    layout.index_file(lake, sweep).parent.mkdir(parents=True, exist_ok=True)
    scratch.replace(layout.index_file(lake, sweep))


def _write(path: Path, value: Index | Plan) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.encode(value, order="deterministic"))
    _flush(path)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _remove_empty_folders(lake: Path, sweep: str) -> None:
    folders = [layout.sweep_folder(lake, table, sweep) for table in (*TABLES, layout.INDEX)]
    for folder in (*folders, layout.jobs_folder(lake, sweep)):
        with suppress(OSError):
            folder.rmdir()
