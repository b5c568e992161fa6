"""Gathers what `diagnose` says of one run from the derived tables, stored or fresh."""

import logging
import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.analysis.derive import analyze_runs, prepare, summary_bound
from pipeline.analysis.settings import Thresholds
from pipeline.hardware.devices import Device, bundled_devices
from pipeline.lake.steps import Steps, new_connection
from pipeline.lake.tables.runs import RUNS
from pipeline.readers.traces.msprof.lost_subcores import untraced_note
from pipeline.readers.traces.sites import Outcome
from pipeline.threads import is_own_process

Row = dict[str, Any]

DIAGNOSIS_TABLES = ("diagnoses", "run_metrics", "periodicity", "bubbles", "source_lines", "vendor_summaries")
_EVENTS_FOR_ALL_CORES = 2_000_000  # With fewer, DuckDB's own threads cost more than they save.
_UTILIZATION = re.compile(r"pipe_utilization\.pipeline_util_summary\.([^.]*).*\.mean")

_open_until_exit: list[duckdb.DuckDBPyConnection] = []

log = logging.getLogger("npupipe")


class Diagnosis(NamedTuple):
    run: Row
    findings: pa.Table
    metrics: Row | None  # None for a run without events.
    bound: Row | None  # From the metrics, or else from the vendor's summary.
    periodicity: Row | None  # Of the critical sub-core.
    key_bubbles: list[Row]
    utilizations: list[Row]  # From the vendor's summary, the busiest pipe first.


class Diagnoses(NamedTuple):
    kernels: list[Diagnosis]
    failures: list[str]  # Why each of the other launches could not be read.

    @property
    def findings(self) -> pa.Table:
        findings = pa.concat_tables(kernel.findings for kernel in self.kernels)
        names = [run["case_id"] or run["origin"] for run, found, *_ in self.kernels for _ in range(len(found))]
        return findings.append_column("kernel", pa.array(names, pa.string()))


def prepared_connection(thresholds: Thresholds) -> duckdb.DuckDBPyConnection:
    """For `diagnose_runs`, with all done that needs no events."""
    import_module("numpy.ma")  # Arrow would, at its first NumPy array.
    bundled_devices()
    connection = new_connection(1)
    if is_own_process.get():
        _open_until_exit.append(connection)  # Closing it takes longer than ending the process.
    prepare(connection, thresholds)
    return connection


def diagnose_runs(
    connection: duckdb.DuckDBPyConnection, tables: dict[str, pa.Table], device: Device | None, thresholds: Thresholds
) -> list[Diagnosis]:
    """Analyses the tables that a reader gave."""
    for row in tables["ingest_accounting"].to_pylist():
        if row["outcome"] == Outcome.NO_TRACE:
            log.warning("%s.", untraced_note(row["file"]))
    if len(tables.get("events", ())) > _EVENTS_FOR_ALL_CORES:
        connection.execute("RESET threads")
    tables |= analyze_runs(connection, tables, thresholds, [device] if device else [], two_threads=True)
    return [gather_diagnosis(connection, tables, run, thresholds) for run in tables["runs"].to_pylist()]


def gather_diagnosis(
    connection: duckdb.DuckDBPyConnection,
    tables: Mapping[str, pa.Table],
    run: Row,
    thresholds: Thresholds | None = None,
) -> Diagnosis:
    """`tables` has the DIAGNOSIS_TABLES, of one sweep at most."""
    own = {name: _where(tables[name], run_id=run["run_id"]) for name in DIAGNOSIS_TABLES}
    bound = metrics = _first(own["run_metrics"])
    periodicity, key_bubbles = None, []
    if metrics is None:
        bound = _first(summary_bound(connection, own | {"runs": pa.Table.from_pylist([run], RUNS.arrow)}, thresholds))
    else:
        critical = {"core": metrics["critical_core"], "subcore": metrics["critical_subcore"]}
        periodicity = _first(_where(own["periodicity"], **critical))
        steps = Steps(connection)
        steps.provide({"critical_bubbles": _where(own["bubbles"], **critical), "known_lines": own["source_lines"]})
        key_bubbles = steps.rows("diagnosis/key_bubbles").to_pylist()
    utilizations = [
        {"pipe": named[1], "value": row["value"]}
        for row in own["vendor_summaries"].to_pylist()
        if row["value"] is not None and (named := _UTILIZATION.fullmatch(row["key"]))
    ]
    utilizations.sort(key=lambda row: (-row["value"], row["pipe"]))
    return Diagnosis(run, own["diagnoses"].sort_by("rank"), metrics, bound, periodicity, key_bubbles, utilizations)


def _where(table: pa.Table, **values: object) -> pa.Table:
    for name, value in values.items():
        table = table.filter(pc.equal(table[name], value))
    return table


def _first(table: pa.Table) -> Row | None:
    return next(iter(table.to_pylist()), None)
