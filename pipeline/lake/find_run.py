"""Finds the run that a user names."""

import logging
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.hardware.devices import load_device
from pipeline.lake.connection import connect
from pipeline.lake.damage import despite_other_sweeps
from pipeline.lake.sweeps import resolve_name

RunRow = dict[str, Any]  # The columns of RUNS, and `sweep`.

# Nights share run ids, so the newest copy with events comes first. A case stands for its fastest run with events.
_MATCHES = """
SELECT runs.*, starts_with(run_id, $text) AND case_id IS DISTINCT FROM $text AS by_id
FROM runs LEFT JOIN sweeps USING (sweep)
WHERE starts_with(run_id, $text) OR case_id = $text
ORDER BY run_id = $text DESC, by_id, events_stored DESC, started_at DESC, total_us, is_vendor, run_id
"""


@despite_other_sweeps
def find_run(lake: Path, text: str, sweep: str | None = None, device: str | None = None) -> RunRow:
    """The run with this id, or an id that starts so, or else the fastest one of the case with this name."""
    sweeps = None if sweep is None else [resolve_name(lake, sweep)]
    with connect(lake, sweeps, ("runs", "sweeps")) as connection:
        matches = connection.sql(_MATCHES, params={"text": text}).to_arrow_table()
    if not matches.num_rows:
        raise InputError(
            f"{lake} has no run or case {text!r}; npupipe sql 'SELECT run_id, case_id FROM runs' lists them"
        )
    chips = sorted(matches["device"].drop_null().unique().to_pylist())
    if device is not None:
        sku = device if device in chips else load_device(device).sku
        if sku not in chips:
            raise InputError(f"{text!r} has no run on {sku}" + (f", only on {', '.join(chips)}" if chips else ""))
        matches = matches.filter(pc.equal(matches["device"], sku))
    (run,) = matches.slice(0, 1).to_pylist()
    count = len(matches["run_id"].unique())
    if run.pop("by_id") and run["run_id"] != text and count > 1:
        raise InputError(f"{count} run ids start with {text!r}; give more of it")
    if device is None and len(chips) > 1:
        logging.getLogger("npupipe").info("%r ran on %s; --device chooses.", text, ", ".join(chips))
    return run
