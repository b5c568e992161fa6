"""--replace: the new sweep runs in a draft, which takes the old one's place only when it is whole."""

import logging
import shlex
from pathlib import Path

import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.jobs.sweep.setup import Sweep, changed_inputs
from pipeline.lake import layout
from pipeline.lake.changes import commit, committing, discard_draft, own_files
from pipeline.lake.connection import connect_to_batches
from pipeline.lake.damage import find_damage
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.store import commit_batch, read_batch
from pipeline.lake.sweeps import SweepRow, read_sweep

_PATH_COLUMNS = (("runs", "origin"), ("runs", "error"), ("ingest_accounting", "file"))

log = logging.getLogger("npupipe")


def place_for(sweep: Sweep, lake: Path) -> Path:
    """The lake itself, or the draft of a replacement."""
    stored = read_sweep(lake, sweep.name)
    if stored is None:
        return lake
    if not sweep.replace or stored["kind"] != "sweep":
        require_same_inputs(sweep, stored, lake)
        return lake
    was_stopped = not stored["complete"] or Snapshot(lake).plan(sweep.name).is_whole
    if was_stopped and stored["fingerprint"] == sweep.row["fingerprint"]:
        return lake
    return layout.change_path(lake, "draft", sweep.name)


def require_same_inputs(sweep: Sweep, stored: SweepRow, lake: Path) -> None:
    if stored["kind"] != "sweep":
        raise InputError(
            f"{sweep.name!r} in {lake} holds ingested data, which no sweep replaces; give another --name, "
            f"or delete it with `npupipe prune --name {shlex.quote(sweep.name)} --whole`"
        )
    if stored["damage"]:
        raise InputError(str(stored["damage"]))
    if stored["fingerprint"] != sweep.row["fingerprint"]:
        raise InputError(
            f"{sweep.name!r} in {lake} holds a sweep of {changed_inputs(stored, sweep.row)}; "
            "give another --name, or --replace to delete it"
        )


def discard_other_draft(sweep: Sweep, lake: Path) -> None:
    stopped = read_sweep(layout.change_path(lake, "draft", sweep.name), sweep.name)
    if stopped and stopped["fingerprint"] != sweep.row["fingerprint"]:
        log.info("Deleting an unfinished replacement of %r, which had other inputs.", sweep.name)
        discard_draft(lake, sweep.name)


def replace_with_draft(name: str, lake: Path) -> bool:
    """False if the old sweep stays, because the draft has failures that it has not."""
    draft = layout.change_path(lake, "draft", name)
    failed = _cases(draft, name, "status = 'failed'")
    if failed and not failed <= _cases(lake, name, "status = 'failed'") and _cases(lake, name, "status = 'ok'"):
        return False
    if layout.job_folders(draft, name):
        _point_to_final_place(draft, name)
    with committing(lake, name):
        old, jobs = read_sweep(lake, name), layout.job_folders(lake, name)
        started = f", started {old['started_at']:%Y-%m-%d %H:%M} UTC" if old else ""
        output = f", and the output of its {len(jobs):,} jobs" * bool(jobs)
        log.info("Deleting the old sweep %r%s%s: the new one is whole.", name, started, output)
        commit(lake, name, draft, [*own_files(lake, name), *jobs], is_whole=True)
    return True


def _cases(lake: Path, name: str, condition: str) -> set[str]:
    damaged = {damage.batch for damage in find_damage(Snapshot(lake), name, ["runs"], thorough=True)}
    with connect_to_batches(lake, name, ["runs"], damaged) as connection:
        return {key for (key,) in connection.sql(f"SELECT DISTINCT case_key FROM runs WHERE {condition}").fetchall()}


def _point_to_final_place(draft: Path, name: str) -> None:
    """Rows name their jobs' folders, which are about to move."""
    detour = f"/{layout.CHANGES}/{draft.name}/"
    for table, column in _PATH_COLUMNS:
        for batch in layout.file_stems(draft, table, name):
            rows = read_batch(draft, name, batch, table)
            if not (paths := pc.replace_substring(rows[column], detour, "/")).equals(rows[column]):
                commit_batch(draft, name, batch, {table: rows.drop_columns(column).append_column(column, paths)})
