"""Frees disk space: drops the events and bubbles of old sweeps, or whole sweeps."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.lake import layout
from pipeline.lake.store import commit_batch, delete_sweep, read_batch, writing
from pipeline.lake.sweeps import list_sweeps, resolve_name, update_sweep, utc_now
from pipeline.lake.tables.registry import TABLES

LARGE_TABLES = ("events", "bubbles")


def choose_sweeps(lake: Path, names: Sequence[str], keep: int | None, older_than_days: float | None) -> list[str]:
    """The named sweeps, or those that neither `keep` nor `older_than_days` protects."""
    by_age = keep is not None or older_than_days is not None
    if bool(names) == by_age:
        raise InputError("say what to prune: either --name NAME, or --keep N and/or --older-than DAYS")
    if names:
        return list(dict.fromkeys(resolve_name(lake, name) for name in names))
    # Real traces cannot be made again, and an unfinished sweep may yet be resumed, so those go only by name.
    rows = [row for row in list_sweeps(lake) if row["backend"] == "embedded" and row["complete"]]
    old, now = rows[: max(len(rows) - (keep or 0), 0)], utc_now()
    return [row["sweep"] for row in old if (now - row["started_at"]) / timedelta(days=1) >= (older_than_days or 0)]


def prune_sweeps(lake: Path, names: Sequence[str], whole: bool, dry_run: bool) -> dict[str, int]:
    """The bytes freed in each sweep that had any to free."""
    freed = {}
    for name in names:
        folders = (layout.sweep_folder(lake, table, name) for table in (TABLES if whole else LARGE_TABLES))
        size = sum(path.stat().st_size for folder in folders for path in folder.glob("*.parquet"))
        if size:
            freed[name] = size
        if size and not dry_run:
            with writing(lake, name) as staging:
                if whole:
                    delete_sweep(lake, name)
                else:
                    _drop_events(lake, name, staging)
    return freed


def _drop_events(lake: Path, name: str, staging: Path) -> None:
    update_sweep(lake, name, pruned_at=utc_now())
    for batch in layout.committed_batches(lake, name):
        # The runs say so first, so that no run ever claims events that are gone.
        runs = read_batch(lake, name, batch, "runs")
        runs = runs.drop_columns("events_stored").append_column("events_stored", pa.repeat(False, runs.num_rows))
        commit_batch(lake, name, batch, {"runs": runs}, staging)
        for table in LARGE_TABLES:
            layout.batch_file(lake, table, name, batch).unlink(missing_ok=True)
