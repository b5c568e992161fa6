"""Frees disk space: drops the events and bubbles of old sweeps, or whole sweeps."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from pipeline.errors import InputError
from pipeline.lake import layout
from pipeline.lake.changes import delete_sweep, drop_events, own_files
from pipeline.lake.damage import find_damage
from pipeline.lake.locks import driver_lock
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.sweeps import RELATIVE_NAMES, SweepRow, expand_name, list_sweeps, resolve_name, utc_now
from pipeline.lake.tables.registry import TABLES

_DATE = re.compile(r"20\d\d[-_.]?[01]\d[-_.]?[0-3]\d([-_T]\d\d[:-]?\d\d([:-]?\d\d)?)?")

log = logging.getLogger("npupipe")


def choose_sweeps(
    lake: Path, names: Sequence[str], keep: int | None, older_than_days: float | None, whole: bool
) -> list[str]:
    """The named sweeps, or those that neither `keep` nor `older_than_days` protects."""
    by_age = keep is not None or older_than_days is not None
    if bool(names) == by_age:
        raise InputError("say what to prune: either --name NAME, or --keep N and/or --older-than DAYS")
    rows, snapshot = list_sweeps(lake), Snapshot(lake)
    half_deleted = snapshot.sweeps_under("delete") if whole else []
    if half_deleted and set(names) & set(RELATIVE_NAMES):  # `latest` has moved on to a sweep that was not meant.
        log.info("Only finishing the deletion that was stopped.")
        return half_deleted
    if names:
        leftovers = {*half_deleted, *snapshot.sweeps(*TABLES)}
        given = (name if name in RELATIVE_NAMES else expand_name(name) for name in names)
        return list(dict.fromkeys(name if name in leftovers else resolve_name(lake, name) for name in given))
    # Real traces cannot be made again, and an unfinished sweep may yet be resumed, so those go only by name.
    rows = [row for row in rows if row["backend"] == "embedded" and row["complete"]]
    spared, now = {name for series in _series(rows) for name in series[::-1][: keep or 0]}, utc_now()
    old = (row for row in rows if (now - row["started_at"]) / timedelta(days=1) >= (older_than_days or 0))
    return half_deleted + [row["sweep"] for row in old if row["sweep"] not in spared]


def _series(rows: list[SweepRow]) -> list[list[str]]:
    """Names that differ only in their date; or, of one source, only in their last number; or the rest of one source.

    Each is counted on its own, so that trials do not push out nights.
    """
    stems = {row["sweep"]: (row["origin"], re.sub(r"[-_]?\d+$", "", row["sweep"])) for row in rows}
    sizes, series = Counter(stems.values()), defaultdict(list)
    for name, (origin, stem) in stems.items():
        series[_DATE.sub("{date}", name) if _DATE.search(name) else (origin, stem * (sizes[origin, stem] > 1))].append(
            name
        )
    return list(series.values())


def prune_sweeps(lake: Path, names: Sequence[str], whole: bool, dry_run: bool) -> Iterator[tuple[str, int]]:
    """Yields each sweep that had anything to prune, with the bytes freed."""
    for name in names:
        files, snapshot = own_files(lake, name, TABLES if whole else layout.LARGE_TABLES), Snapshot(lake)
        jobs = layout.job_folders(lake, name) if whole else []
        if not (whole or files or snapshot.has("prune", name) or find_damage(snapshot, name, layout.LARGE_TABLES)):
            continue
        size = sum(path.lstat().st_size for path in (*files, *(file for job in jobs for file in job.rglob("*"))))
        if not dry_run:
            with driver_lock(lake, name):
                what = "all" if whole else "the events and bubbles"
                log.info("Deleting %s of %r%s.", what, name, f", and the output of its {len(jobs):,} jobs" * bool(jobs))
                (delete_sweep if whole else drop_events)(lake, name)
        yield name, size
