"""Finds the run that a user names."""

from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.lake.connection import connect
from pipeline.lake.sweeps import resolve_name

RunRow = dict[str, Any]  # The columns of RUNS, and `sweep`.

# Nights share run ids, so the newest copy with events comes first. A case stands for its fastest run with events.
_MATCHES = """
SELECT runs.*, starts_with(run_id, $text) AND case_id IS DISTINCT FROM $text AS by_id
FROM runs LEFT JOIN sweeps USING (sweep)
WHERE starts_with(run_id, $text) OR case_id = $text
ORDER BY run_id = $text DESC, by_id, events_stored DESC, started_at DESC, total_us, is_vendor, run_id
"""


def find_run(lake: Path, text: str, sweep: str | None = None) -> RunRow:
    """The run with this id, or an id that starts so, or else the fastest one of the case with this name."""
    sweeps = None if sweep is None else [resolve_name(lake, sweep)]
    with connect(lake, sweeps, ("runs", "sweeps")) as connection:
        matches = connection.sql(_MATCHES, params={"text": text}).to_arrow_table()
    if not matches.num_rows:
        raise InputError(
            f"{lake} has no run or case {text!r}; npupipe sql 'SELECT run_id, case_id FROM runs' lists them"
        )
    (run,) = matches.slice(0, 1).to_pylist()
    count = len(matches["run_id"].unique())
    if run.pop("by_id") and run["run_id"] != text and count > 1:
        raise InputError(f"{count} run ids start with {text!r}; give more of it")
    return run
