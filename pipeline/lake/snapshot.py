"""The files that make up each sweep now. A change that is decided counts as done, however far it has got."""

import os
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from pipeline.lake import layout


class Stamp(NamedTuple):
    """What a sweep's index records of each file."""

    size: int
    modified_ns: int
    crc: int


class Plan(msgspec.Struct):
    """What a commit does besides moving its files in."""

    removed: frozenset[str] = frozenset()  # Files and job folders, relative to the lake.
    is_whole: bool = False  # It replaces the sweep.


Index = dict[str, dict[str, Stamp]]  # By table and batch.


def stamp_of(path: Path | str) -> Stamp:
    crc = 0
    with Path(path).open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
        status = os.fstat(file.fileno())
    return Stamp(status.st_size, status.st_mtime_ns, crc)


class Snapshot:
    """Reads each folder once, when it is first asked for."""

    def __init__(self, lake: Path) -> None:
        self.lake, self._version = lake, _version(lake)
        self._changes = set(layout.listing(lake / layout.CHANGES))
        self._files: dict[tuple[str, str], dict[str, str]] = {}
        self._indexes: dict[str, dict[str, msgspec.Raw]] = {}

    def is_outdated(self) -> bool:
        """Whether a change was under way while it was read."""
        pending = f"{self.lake}/{layout.CHANGES}/"
        listed = (path for files in self._files.values() for path in files.values()) if self._changes else ()
        has_moved = any(path.startswith(pending) and not Path(path).exists() for path in listed)
        return has_moved or _version(self.lake) != self._version

    def forget_listings(self) -> None:
        self._files.clear()

    def has(self, change: layout.Change, sweep: str) -> bool:
        return bool(self._changes) and layout.change_name(change, sweep) in self._changes

    def sweeps_under(self, change: layout.Change) -> list[str]:
        return sorted(unquote(name.partition("=")[2]) for name in self._changes if name.startswith(f"{change}="))

    def sweeps(self, *tables: str) -> list[str]:
        """Those with a row or runs, or with a folder in one of `tables`."""
        names = {name for table in ("sweeps", "runs", *tables) for name in layout.sweeps_in(self.lake, table)}
        return sorted(names.union(self.sweeps_under("commit")).difference(self.sweeps_under("delete")))

    def pruned_at(self, sweep: str) -> datetime | None:
        """Of a prune that the sweep's own files may not tell of yet."""
        with suppress(FileNotFoundError):
            if self.has("prune", sweep):
                seconds = layout.change_path(self.lake, "prune", sweep).stat().st_mtime
                return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
        return None

    def plan(self, sweep: str) -> Plan:
        with suppress(FileNotFoundError):
            if self.has("commit", sweep):
                path = layout.change_path(self.lake, "commit", sweep) / layout.PLAN_FILE
                return msgspec.json.decode(path.read_bytes(), type=Plan)
        return Plan()

    def files(self, table: str, sweep: str) -> dict[str, str]:
        """The path of each batch's file, whether or not the batch is committed."""
        if (table, sweep) not in self._files:
            self._files[table, sweep] = {} if self.is_dropped(table, sweep) else self._listed(table, sweep)
        return self._files[table, sweep]

    def counted(self, table: str, sweep: str) -> dict[str, str]:
        committed = set(self.files("runs", sweep))  # First: a batch's other files are in place before this one.
        return {stem: path for stem, path in self.files(table, sweep).items() if layout.counts(stem, committed)}

    def stamps(self, table: str, sweep: str) -> dict[str, Stamp]:
        """The files that must be there. A running sweep has more, and one of release 0.1.0 has no index."""
        with suppress(msgspec.DecodeError):
            if not self.is_dropped(table, sweep):
                return msgspec.json.decode(self._index(sweep).get(table, b"{}"), type=dict[str, Stamp])
        return {}

    def index(self, sweep: str) -> Index:
        return {table: self.stamps(table, sweep) for table in self._index(sweep)}

    def is_dropped(self, table: str, sweep: str) -> bool:
        return self.has("delete", sweep) or (table in layout.LARGE_TABLES and self.has("prune", sweep))

    def _listed(self, table: str, sweep: str) -> dict[str, str]:
        folder = f"{table}/{layout.folder_name(sweep)}"
        removed, found = self.plan(sweep).removed, {}
        for root in self._roots(sweep):  # In the direction in which files move, so that none slips past.
            for stem in layout.stems_in(f"{root}/{folder}"):
                if stem not in found and (name := f"{folder}/{stem}.parquet") not in removed:
                    found[stem] = f"{root}/{name}"
        return found

    def _index(self, sweep: str) -> dict[str, msgspec.Raw]:
        if sweep in self._indexes:
            return self._indexes[sweep]
        *pending, _ = self._roots(sweep)
        for path in (*(root / layout.NEXT_INDEX_FILE for root in pending), layout.index_file(self.lake, sweep)):
            if sweep not in self._indexes:
                with suppress(FileNotFoundError, ValueError):  # The tables are whole without their index.
                    self._indexes[sweep] = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
        return self._indexes.setdefault(sweep, {})

    def _roots(self, sweep: str) -> list[Path]:
        return [layout.change_path(self.lake, "commit", sweep), self.lake] if self.has("commit", sweep) else [self.lake]


def _version(lake: Path) -> int:
    with suppress(FileNotFoundError):
        return (lake / layout.CHANGES).stat().st_mtime_ns
    return 0
