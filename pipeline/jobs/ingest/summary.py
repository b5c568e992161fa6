"""What an ingest has to tell: a row for each input, and whatever was not stored or is not known."""

import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.jobs.ingest.run import Ingest
from pipeline.lake.connection import connect
from pipeline.readers.traces.msprof.lost_subcores import untraced_note
from pipeline.readers.traces.sites import LOSSES, Outcome

_MOST_NOTES = 10  # Of one kind.
_NO_BASE, _WRONG_BASE = "the load base is unknown; give --elf-base", "check --elf-base, and build with -g"
_TABLES = ("runs", "run_metrics", "run_plans", "diagnoses", "ingest_accounting", "source_lines")
_RUNS = """
    SELECT origin, run_id, status, case_id, event_count AS events, total_us, total_ticks, t_total AS model_us,
           bound, bubble_density, title AS finding, device, clock_mhz, error
    FROM runs
    LEFT JOIN (SELECT run_id, bound, bubble_density FROM run_metrics) USING (run_id)
    LEFT JOIN (SELECT run_id, t_total FROM run_plans) USING (run_id)
    LEFT JOIN (SELECT run_id, title FROM diagnoses WHERE rank = 1) USING (run_id)
    WHERE origin IN (SELECT unnest($origins::VARCHAR[]))
    ORDER BY origin, run_id
"""
_LOSSES = """
    SELECT origin, outcome, sum(aside.events)::BIGINT AS events
    FROM ingest_accounting AS aside JOIN shown USING (run_id)
    WHERE outcome IN $losses GROUP BY ALL ORDER BY ALL
"""
_UNTRACED = "SELECT file FROM ingest_accounting SEMI JOIN shown USING (run_id) WHERE outcome = $outcome ORDER BY ALL"
_PRUNED = (
    "SELECT origin FROM runs SEMI JOIN shown USING (run_id) WHERE event_count > 0 AND NOT events_stored ORDER BY ALL"
)
_WITHOUT_LINES = "SELECT origin FROM shown ANTI JOIN source_lines USING (run_id) WHERE events > 0 ORDER BY ALL"


class IngestSummary:
    def __init__(self, job: Ingest, lake: Path, unchanged: int) -> None:
        self.name, self._job = job.name, job
        self._connection = connect(lake, [job.name], _TABLES, needed=())
        self._options = {
            str(item.launch.origin): item.options for item in job.items if item.launch.origin not in job.refused
        }
        self.runs = self._connection.sql(_RUNS, params={"origins": list(self._options)}).to_arrow_table()
        self._connection.register("shown", self.runs)
        self.failures = self.runs["status"].to_pylist().count("failed") + len(job.table_errors) + len(job.refused)
        self.inputs, self.notes, self.account = self._inputs(), list(self._notes()), self._account(lake, unchanged)

    def _inputs(self) -> pa.Table:
        """The runs, and then the tables of timings."""
        timings = [
            {"origin": str(path), "status": "ok", "measurements": tables["measurements"].num_rows}
            | {"device": ", ".join(pc.unique(tables["measurements"]["device"]).to_pylist())}
            for path, tables in self._job.timings.items()
        ]
        refused = [{"origin": str(path), "status": "failed", "error": why} for path, why in self._job.refused.items()]
        schema = self.runs.schema.insert(5, pa.field("measurements", pa.int64()))
        return pa.Table.from_pylist(self.runs.to_pylist() + refused + timings, schema)

    def short_table(self) -> pa.Table:
        """For a terminal: paths without the part that they share, and no empty columns."""
        table = self.inputs
        origins = table["origin"].to_pylist()
        top = os.path.commonpath([Path(origin).parent for origin in origins])
        table = table.set_column(0, "origin", pa.array([os.path.relpath(origin, top) for origin in origins]))
        hidden = {"error", "clock_mhz", *(() if table["total_us"].null_count else ("total_ticks",))}
        hidden |= {"device"} if not self._job.timings else set()
        return table.select(
            [name for name in table.column_names if name not in hidden and table[name].null_count < len(table)]
        )

    def _notes(self) -> Iterator[str]:
        runs = self.runs.to_pylist()
        losses = self._connection.sql(_LOSSES, params={"losses": [loss.value for loss in LOSSES]}).to_arrow_table()
        pruned = self._connection.sql(_PRUNED).fetchall()
        kinds = [
            [f"{origin}: its events were pruned; --replace stores them again" for (origin,) in pruned],
            [f"failed: {error}" for error in self._job.table_errors],
            [f"failed, so its stored run stays: {error}" for error in self._job.refused.values()],
            *(
                [f"{status}: {run['error']}" for run in runs if run["status"] == status]
                for status in ("failed", "skipped")
            ),
            [
                f"{row['origin']}: set aside {row['events']:,} of its events: {row['outcome']}"
                for row in losses.to_pylist()
            ],
            [
                untraced_note(file)
                for (file,) in self._connection.execute(_UNTRACED, {"outcome": Outcome.NO_TRACE.value}).fetchall()
            ],
            [
                f"{run['origin']}: counts ticks and does not name its clock, so total_us is empty; "
                "give --device SKU or --clock-mhz"
                for run in runs
                if run["status"] == "ok" and run["clock_mhz"] is None and run["total_us"] is None
            ],
            [
                f"{run['origin']}: its own clock of {run['clock_mhz']:g} MHz is used, not the device's {clock:g}"
                for run in runs
                if run["clock_mhz"]
                and (clock := self._options[run["origin"]].stated_clock_mhz) not in (None, run["clock_mhz"])
            ],
            [
                f"{origin}: no source lines: {_NO_BASE if self._options[origin].elf_base is None else _WRONG_BASE}"
                for origin in self._connection.sql(_WITHOUT_LINES).to_arrow_table()["origin"].to_pylist()
                if self._options[origin].elf
            ],
            [
                f"{path}: rows " + ", ".join(f"{row['reason']}: {row['row_count']:,}" for row in accounting)
                for path, tables in self._job.timings.items()
                if len(accounting := tables["measurement_accounting"].to_pylist()) > 1
            ],
        ]
        for notes in kinds:
            yield from notes[:_MOST_NOTES]
            if len(notes) > _MOST_NOTES:
                yield f"... and {len(notes) - _MOST_NOTES:,} more of these"

    def _account(self, lake: Path, unchanged: int) -> str:
        counts = {
            "runs": self.runs["status"].to_pylist().count("ok"),
            "events": pc.sum(self.runs["events"]).as_py(),
            "measurements": sum(tables["measurements"].num_rows for tables in self._job.timings.values()),
            "profiled kernels diagnosed": sum(tables["runs"].num_rows for tables in self._job.profiled.values()),
            "failed": self.failures,
            "inputs already there": unchanged,
        }
        figures = ", ".join(f"{what}: {count:,}" for what, count in counts.items() if count)
        return f"Ingested as {self._job.name!r} in {lake} ({figures or 'nothing'})."
