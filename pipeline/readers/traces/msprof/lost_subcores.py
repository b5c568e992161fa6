"""Finds the sub-cores of which msprof left an instruction table and no trace."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.readers.traces.dialects import named_subcore
from pipeline.readers.traces.msprof.instruction_tables import read_instruction_tables
from pipeline.readers.traces.options import ReadOptions
from pipeline.readers.traces.sites import Outcome

_MOST_NAMED = 4
_ROUNDING_US = 0.01


def lost_subcores(
    tables: Sequence[Path], events: pa.Table, run: dict[str, Any], options: ReadOptions
) -> list[dict[str, Any]]:
    """A row of ingest_accounting for each. If one outlasts all that is traced, the run's time would be false."""
    if not tables:
        return []
    places = events.select(["core", "subcore"]).group_by(["core", "subcore"], use_threads=False).aggregate([])
    traced = {(row["core"], row["subcore"]) for row in places.to_pylist()}
    named = ((path, named_subcore(path.parent.name)) for path in tables)
    lost = read_instruction_tables(
        path for path, place in named if place and place not in traced and options.selects(place[0])
    )
    worked = {path: lost.worked_us(path, run["clock_mhz"]) for path in lost.rows}
    longest = sorted(worked, key=lambda path: -worked[path])
    if longest and run["total_us"] is not None and worked[longest[0]] > run["total_us"] + _ROUNDING_US:
        others = "".join(f", nor has {path.parent.name}" for path in longest[1:_MOST_NAMED])
        raise InputError(
            f"{run['origin']}: {longest[0].parent.name} worked for at least {worked[longest[0]]:,.2f} µs and has no "
            f"trace{others}; the traces that are there span only {run['total_us']:,.2f} µs. Run msprof again, or name "
            "the folder of one sub-core to read it alone"
        )
    return [{"file": str(path), "events_read": 0, "outcome": Outcome.NO_TRACE.value, "events": 0} for path in longest]


def untraced_note(table: str) -> str:
    return f"{Path(table).parent} ran and has no trace, so the kernel may have taken longer than the traces show"
