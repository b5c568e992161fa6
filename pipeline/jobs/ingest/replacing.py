"""Inputs that the lake holds already are read into a draft, and each takes the old one's place only if it was read."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from pipeline.jobs.ingest.history import History, StoredRun
from pipeline.jobs.ingest.task import Item
from pipeline.lake import layout
from pipeline.lake.damage import find_damage
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.store import delete_batches
from pipeline.lake.tables.registry import TABLES

_MOST_NAMED = 10

log = logging.getLogger("npupipe")


class Outcome(NamedTuple):
    replaced: set[StoredRun]
    refused: dict[Path, str]  # Why each launch whose stored run stays could not be read.


def resume_draft(draft: Path, sweep: str, items: list[Item], history: History) -> list[Item]:
    """Keeps what a stopped replacement has read of these very items, and returns the others."""
    drafted = History(draft, sweep, find_damage(Snapshot(draft), sweep, TABLES))
    found = ((item, drafted.runs_of(item.launch)) for item in items)
    current = {
        run
        for item, runs in found
        for run in runs
        if run.status == "ok" and run.run_id.partition("-")[0] == item.run_id()
    }
    usable = {batch for batch, runs in drafted.by_batch.items() if runs <= current}
    usable -= {*drafted.damaged, *history.by_batch}
    stems = {stem for table in TABLES for stem in layout.file_stems(draft, table, sweep)}
    delete_batches(draft, sweep, {*stems, *drafted.damaged} - usable)
    return [item for item in items if not any(run.batch in usable for run in drafted.runs_of(item.launch))]


def judge_draft(draft: Path, sweep: str, items: list[Item], history: History) -> Outcome:
    """Takes out of the draft the failures and remnants that would replace a good run, or that are stored already."""
    drafted, replaced, staying, refused = History(draft, sweep), set(), set(), {}
    for item in items:
        old, new = history.runs_of(item.launch), drafted.runs_of(item.launch)
        has_shrunk = sum(run.event_count for run in new) < sum(run.event_count for run in old)
        lost = history.lost_file(item.launch) if has_shrunk else None
        is_read = any(run.status == "ok" for run in new) and not lost
        if is_read or not (old == new or any(run.status == "ok" for run in old)):
            replaced |= old
            continue
        staying |= old
        delete_batches(draft, sweep, {run.batch for run in new})
        if old != new:
            cause = f"{lost} is gone; give another --name to store what is left" if lost else "nothing was read"
            refused[item.launch.origin] = next((run.error for run in new if run.error), cause)
    return Outcome(replaced - staying, refused)


def name_deleted(sweep: str, runs: Collection[StoredRun], tables: Collection[Path]) -> None:
    names = sorted(f"run {run.run_id} of {run.origin}" for run in runs if run.status == "ok")
    names = [*(f"the timings of {path}" for path in tables), *names]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED:,} more"]
    for name in names:
        log.info("Deleting from %r, now that the new is whole: %s.", sweep, name)
