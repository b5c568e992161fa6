"""The sweeps of a lake: their names and their rows in the sweeps table."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline import __version__
from pipeline.errors import InputError, did_you_mean
from pipeline.lake import layout
from pipeline.lake.store import read_batch, write_sweep_tables
from pipeline.lake.tables.sweeps import SWEEPS

SweepRow = dict[str, Any]  # The columns of SWEEPS, and `sweep`.
RELATIVE_NAMES = ("latest", "previous")


def expand_name(template: str) -> str:
    """The name for a new sweep, with {date} filled in."""
    name = template.replace("{date}", date.today().isoformat())
    if name in RELATIVE_NAMES:
        raise InputError(f"{name!r} always means the {name} sweep of a lake; give another --name")
    layout.folder_name(name)
    return name


def read_sweep(lake: Path, name: str) -> SweepRow | None:
    rows = read_batch(lake, name, f"{layout.SWEEP_FILE_PREFIX}all", "sweeps").to_pylist()
    return {"sweep": name} | rows[0] if rows else None


def list_sweeps(lake: Path) -> list[SweepRow]:
    """Oldest first."""
    layout.require_lake(lake)
    rows = (read_sweep(lake, name) for name in layout.sweeps_in(lake, "sweeps"))
    return sorted(filter(None, rows), key=lambda row: row["started_at"])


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


def update_sweep(lake: Path, name: str, **columns: Any) -> None:
    row = (read_sweep(lake, name) or {"started_at": utc_now()}) | columns
    write_sweep_tables(lake, name, {"sweeps": pa.Table.from_pylist([row], SWEEPS.arrow)})


def utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
