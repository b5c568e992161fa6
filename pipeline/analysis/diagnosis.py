"""Gathers what `diagnose` says of one run from the derived tables, stored or fresh."""

import logging
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from pipeline.analysis.derive import analyze_runs, summary_bound
from pipeline.analysis.settings import Thresholds
from pipeline.hardware.devices import Device
from pipeline.lake.steps import Steps
from pipeline.lake.tables.runs import RUNS
from pipeline.readers.traces.msprof.lost_subcores import untraced_note
from pipeline.readers.traces.sites import Outcome
from pipeline.resources import read_sql

Row = dict[str, Any]

DIAGNOSIS_TABLES = ("diagnoses", "run_metrics", "periodicity", "bubbles", "source_lines", "vendor_summaries")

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


_PERIODICITY = """
SELECT periodicity.* FROM periodicity JOIN run_metrics USING (run_id)
WHERE run_id = $run_id AND core = critical_core AND subcore = critical_subcore
"""
_UTILIZATIONS = """
SELECT split_part(key, '.', 3) AS pipe, value FROM vendor_summaries
WHERE run_id = $run_id AND key LIKE 'pipe_utilization.pipeline_util_summary.%.mean' AND value IS NOT NULL
ORDER BY value DESC, pipe
"""


def diagnose_runs(
    connection: duckdb.DuckDBPyConnection, tables: dict[str, pa.Table], device: Device | None, thresholds: Thresholds
) -> list[Diagnosis]:
    """Analyses the tables that a reader gave."""
    for row in tables["ingest_accounting"].to_pylist():
        if row["outcome"] == Outcome.NO_TRACE:
            log.warning("%s.", untraced_note(row["file"]))
    tables |= analyze_runs(connection, tables, thresholds, [device] if device else [])
    for name in DIAGNOSIS_TABLES:
        connection.register(name, tables[name])
    return [gather_diagnosis(connection, run, thresholds) for run in tables["runs"].to_pylist()]


def gather_diagnosis(
    connection: duckdb.DuckDBPyConnection, run: Row, thresholds: Thresholds | None = None
) -> Diagnosis:
    """`connection` has the DIAGNOSIS_TABLES, of one sweep at most."""
    select = Steps(connection, run_id=run["run_id"]).select
    bound = metrics = next(iter(select("FROM run_metrics WHERE run_id = $run_id").to_pylist()), None)
    if metrics is None:
        summary = select("FROM vendor_summaries WHERE run_id = $run_id")
        tables = {"runs": pa.Table.from_pylist([run], RUNS.arrow), "vendor_summaries": summary}
        bound = next(iter(summary_bound(connection, tables, thresholds).to_pylist()), None)
    return Diagnosis(
        run,
        select("FROM diagnoses WHERE run_id = $run_id ORDER BY rank"),
        metrics,
        bound,
        next(iter(select(_PERIODICITY).to_pylist()), None),
        select(read_sql("diagnosis/key_bubbles.sql")).to_pylist(),
        select(_UTILIZATIONS).to_pylist(),
    )
