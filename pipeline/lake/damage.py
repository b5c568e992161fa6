"""Finds the files of a sweep that are missing or damaged, and says what mends them.

Commands import this before they start their workers, so it loads Arrow only on use.
"""

import logging
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

from pipeline.errors import InputError
from pipeline.lake import layout
from pipeline.lake.snapshot import Snapshot, Stamp, stamp_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MISSING = "missing"
ANALYSED = (
    *("path_metrics", "periodicity", "core_metrics", "pipe_metrics", "run_metrics"),
    *("bubbles", "bubble_summary", "diagnoses"),
)
CALIBRATED = tuple(f"calibration_{name}" for name in ("fits", "residuals", "errors", "stages", "flips"))
_QUICK_BYTES = 1 << 20
_FAULT_OF_QUERY = re.compile(r"(Binder|Parser|Catalog|Conversion|Out of \w+|INTERRUPT) Error")


class Damage(NamedTuple):
    lake: Path
    sweep: str
    table: str
    batch: str
    path: str
    state: str  # missing, empty or damaged

    def __str__(self) -> str:
        name, snapshot = f"--name {shlex.quote(self.sweep)}", Snapshot(self.lake)
        has_events = self.batch in snapshot.files("events", self.sweep)
        if self.table in CALIBRATED or (self.table in ANALYSED and has_events):
            remedy = f"run `npupipe {'calibrate' if self.table in CALIBRATED else 'analyze'} {name}`"
        else:
            kind = evident_kind(snapshot, self.sweep)
            # Release 0.1.0 kept no index, and its sweeps cannot be resumed with today's model.
            is_released = not snapshot.stamps("runs", self.sweep) and _row(snapshot, self.sweep).get("complete")
            replace = " --replace" * bool(kind == "ingest" or self.table == "sweeps" or is_released)
            remedy = f"repeat its `npupipe {kind}` command with `{name}{replace}`"
        if self.table in layout.LARGE_TABLES:
            other = f"`npupipe prune {name}` drops the events and keeps the rest"
        else:
            other = f"`npupipe prune {name} --whole` deletes the sweep"
        return f"a file of the lake is {self.state}: {self.path}. Restore it from a copy, or {remedy}; {other}"


@dataclass
class _Reading:
    """What one command has read, and found so far."""

    opened: dict[tuple[Path, str], set[str]] = field(default_factory=dict)  # Tables, by lake and sweep.
    verdicts: dict[tuple[str, int], bool] = field(default_factory=dict)  # Whole or not, by path and time.
    warned: set[str] = field(default_factory=set)


_reading: ContextVar[_Reading | None] = ContextVar("reading", default=None)


def evident_kind(snapshot: Snapshot, sweep: str) -> str:
    """Without the sweep's row."""
    return "sweep" if any(snapshot.files(name, sweep) for name in ("sweep_parameters", "recommendations")) else "ingest"


def find_damage(
    snapshot: Snapshot, sweep: str, tables: Iterable[str], thorough: bool = False, hurried: bool = False
) -> list[Damage]:
    """Reads the files that have changed since they were indexed; if `thorough`, all; if `hurried`, no large one."""
    found = []
    for table in tables:
        stamps, files = snapshot.stamps(table, sweep), snapshot.files(table, sweep)
        states = dict.fromkeys((stamps.keys() or _evident_batches(snapshot, sweep, table)) - files.keys(), MISSING)
        for batch, path in snapshot.counted(table, sweep).items():
            states[batch] = _state(path, stamps.get(batch), thorough, hurried and table in layout.LARGE_TABLES)
        for batch, state in states.items():
            if state:
                path = files.get(batch) or str(layout.batch_file(snapshot.lake, table, sweep, batch))
                found.append(Damage(snapshot.lake, sweep, table, batch, path, state))
    return sorted(found)


def refuse(damages: list[Damage]) -> None:
    if damages:
        raise InputError(_described(damages))


def warn(damages: list[Damage]) -> None:
    """Of one sweep, whose damaged files are left out."""
    warned = (_reading.get() or _Reading()).warned
    if new := [damage for damage in damages if damage.path not in warned]:
        warned.update(damage.path for damage in new)
        logging.getLogger("npupipe").warning("warning: %r lacks rows, because %s", new[0].sweep, _described(new))


def has_left_out_rows() -> bool:
    return bool((_reading.get() or _Reading()).warned)


def note_opened(lake: Path, sweep: str, tables: Iterable[str]) -> None:
    (_reading.get() or _Reading()).opened.setdefault((lake, sweep), set()).update(tables)


@contextmanager
def naming_damage() -> Iterator[None]:
    """Around a command. DuckDB's errors name no file, so after one, all files that were opened are read in full."""
    reading = _reading.get() or _Reading()
    token = _reading.set(reading)
    try:
        yield
    except Exception as error:
        if _may_be_damage(error):
            for (lake, sweep), tables in reading.opened.items():
                damages = find_damage(Snapshot(lake), sweep, sorted(tables), thorough=True)
                if damages := [damage for damage in damages if damage.path not in reading.warned]:
                    raise _FoundLateError(_described(damages)) from None
            if reading.opened and "No files found" in str(error) and "/sweep=" in str(error):
                raise InputError("another command changed the lake while this one read it; run it again") from None
        raise
    finally:
        _reading.reset(token)


def despite_other_sweeps(read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Calls `read` again once it has met damage, which it can then leave out unless it needs that sweep."""

    @wraps(read)
    def repeated(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with naming_damage():
            while True:
                verdicts = (_reading.get() or _Reading()).verdicts
                known = len(verdicts)
                try:
                    with naming_damage():
                        return read(*arguments, **options)
                except _FoundLateError:
                    if len(verdicts) == known:
                        raise

    return repeated


class _FoundLateError(InputError):
    pass


def _may_be_damage(error: BaseException) -> bool:
    cause = error.__context__ if isinstance(error, InputError) and not isinstance(error, _FoundLateError) else error
    is_of_reading = type(cause).__module__.lstrip("_").startswith(("duckdb", "pyarrow"))
    is_of_reading |= isinstance(cause, UnicodeDecodeError) or (type(cause) is OSError and not cause.errno)
    return is_of_reading and not _FAULT_OF_QUERY.match(str(cause))


def _described(damages: list[Damage]) -> str:
    worst = min(damages, key=lambda damage: (damage.table != "sweeps", damage.table in (*ANALYSED, *CALIBRATED)))
    return f"{worst}" + f" ({len(damages) - 1:,} more of its files are affected)" * (len(damages) > 1)


def _state(path: str, stamp: Stamp | None, thorough: bool, hurried: bool) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each of thousands of files slows every query
    except FileNotFoundError:
        return MISSING
    if not status.st_size:
        return "empty"
    verdicts, key = (_reading.get() or _Reading()).verdicts, (path, status.st_mtime_ns)
    if key not in verdicts:
        if stamp and stamp.size == status.st_size:
            # In a copy of a lake every file has another time.
            if thorough or (stamp.modified_ns != status.st_mtime_ns and not (hurried and stamp.size > _QUICK_BYTES)):
                verdicts[key] = stamp_of(path).crc == stamp.crc
        elif stamp or thorough:  # Another size is no damage if a tool has written the file anew.
            from pipeline.lake.parquet import is_readable

            verdicts[key] = is_readable(Path(path))
    return "" if verdicts.get(key, True) else "damaged"


def _evident_batches(snapshot: Snapshot, sweep: str, table: str) -> set[str]:
    """Without an index, a file is known to be missing by those that are always written with it."""

    def batches(name: str) -> set[str]:
        return set(snapshot.counted(name, sweep))

    if snapshot.is_dropped(table, sweep):
        return set()
    if table == "sweeps":
        if layout.ROW_STEM in snapshot.files(table, sweep):
            return set()
        had_row = layout.sweep_folder(snapshot.lake, table, sweep).exists() and (
            batches("runs") or batches("measurements")
        )
        return {layout.ROW_STEM} if had_row or batches("sweep_parameters") or batches("ingest_accounting") else set()
    if snapshot.stamps("runs", sweep) and table not in CALIBRATED:
        return set()
    if table == "runs":
        evident = {stem for name in ("run_plans", "ingest_accounting") for stem in snapshot.files(name, sweep)}
    elif table == "recommendations":
        evident = batches("run_plans") - batches("ingest_accounting")
    elif table == "measurements":
        evident = batches("measurement_accounting")
    elif table in (*ANALYSED, "events", *CALIBRATED):
        first, second, *_ = (name for name in (CALIBRATED if table in CALIBRATED else ANALYSED) if name != table)
        evident = batches(first) and batches(first) & batches(second)
    else:
        return set()
    evident = set(filter(layout.is_our_name, evident))
    if evident <= snapshot.files(table, sweep).keys():
        return evident
    row = _row(snapshot, sweep)  # A sweep that has not ended may be writing them.
    return evident if row.get("complete") and not (row.get("pruned_at") and table in layout.LARGE_TABLES) else set()


def _row(snapshot: Snapshot, sweep: str) -> dict[str, Any]:
    from pipeline.lake.parquet import read_file

    try:
        return dict(read_file(Path(snapshot.files("sweeps", sweep)[layout.ROW_STEM])).to_pylist()[0])
    except (LookupError, ValueError, FileNotFoundError):
        return {}
