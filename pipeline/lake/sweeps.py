"""The sweeps of a lake: their names and their rows in the sweeps table."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline import __version__
from pipeline.errors import InputError, did_you_mean
from pipeline.lake import layout
from pipeline.lake.changes import index_new_files
from pipeline.lake.damage import MISSING, Damage, evident_kind, find_damage
from pipeline.lake.parquet import read_file
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.store import write_sweep_tables
from pipeline.lake.tables.registry import TABLES
from pipeline.lake.tables.sweeps import SWEEPS

SweepRow = dict[str, Any]  # The columns of SWEEPS, `sweep`, and the `damage` of the row's own file, if any.
RELATIVE_NAMES = ("latest", "previous")


def expand_name(template: str) -> str:
    """The name for a new sweep, with {date} filled in."""
    name = template.replace("{date}", date.today().isoformat())
    if name in RELATIVE_NAMES:
        raise InputError(f"{name!r} always means the {name} sweep of a lake; give another --name")
    layout.folder_name(name)
    return name


def read_sweep(lake: Path, name: str) -> SweepRow | None:
    return _row(Snapshot(lake), name)


def list_sweeps(lake: Path) -> list[SweepRow]:
    """Oldest first."""
    layout.require_lake(lake)
    snapshot = Snapshot(lake)
    rows = (_row(snapshot, name) for name in snapshot.sweeps("measurements"))
    return sorted(filter(None, rows), key=lambda row: row["started_at"])


def _row(snapshot: Snapshot, name: str) -> SweepRow | None:
    """A sweep whose row is lost gets one from its other files, so that it can be named, replaced and deleted."""
    path = snapshot.files("sweeps", name).get(layout.ROW_STEM)
    damages = find_damage(snapshot, name, ["sweeps"])
    if path and not damages:
        try:
            row = SWEEPS.conform(read_file(Path(path))).to_pylist()[0]
            if row["started_at"]:
                return (
                    {"sweep": name, "damage": None} | row | {"pruned_at": snapshot.pruned_at(name) or row["pruned_at"]}
                )
        except FileNotFoundError:
            return _row(Snapshot(snapshot.lake), name)  # Another command has just moved it.
        except (ValueError, IndexError, OverflowError):
            pass
    files = [Path(file) for table in TABLES for file in snapshot.counted(table, name).values()]
    if not files:
        return None
    state = "damaged" if path else MISSING
    path = path or str(layout.batch_file(snapshot.lake, "sweeps", name, layout.ROW_STEM))
    damage = damages[0] if damages else Damage(snapshot.lake, name, "sweeps", layout.ROW_STEM, path, state)
    started = datetime.fromtimestamp(min(file.stat().st_mtime for file in files), UTC).replace(tzinfo=None)
    known = {"sweep": name, "kind": evident_kind(snapshot, name), "complete": False, "started_at": started}
    return dict.fromkeys(SWEEPS.arrow.names) | known | {"damage": damage}


def resolve_name(lake: Path, name: str = "latest", kind: str | None = None) -> str:
    """The name of an existing sweep. latest and previous go by start time, among the sweeps of `kind` if given."""
    rows = list_sweeps(lake)
    if name in RELATIVE_NAMES:
        names = [row["sweep"] for row in reversed(rows) if kind in (None, row["kind"])]
        if len(names) <= RELATIVE_NAMES.index(name):
            raise InputError(f"{lake} has no {name} sweep: it holds {len(names)}")
        return names[RELATIVE_NAMES.index(name)]
    known, name = [row["sweep"] for row in rows], expand_name(name)
    if name not in known:
        raise InputError(f"{lake} has no sweep {name!r}{did_you_mean(name, known)}; the sweeps table lists them")
    return name


def begin_sweep(lake: Path, name: str, kind: str, **columns: Any) -> None:
    """Records the sweep as incomplete. One that is already there keeps its start time."""
    columns |= {"kind": kind, "npupipe_version": __version__, "complete": False, "finished_at": None}
    update_sweep(lake, name, **columns)


def finish_sweep(lake: Path, name: str) -> None:
    update_sweep(lake, name, complete=True, finished_at=utc_now())
    index_new_files(lake, name)


def update_sweep(lake: Path, name: str, **columns: Any) -> None:
    row = (read_sweep(lake, name) or {"started_at": utc_now()}) | columns
    write_sweep_tables(lake, name, {"sweeps": pa.Table.from_pylist([row], SWEEPS.arrow)})


def utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
