"""Diagnoses kernels in this process: simulator output where it lies, or a run of the lake."""

import logging
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from pipeline.analysis.derive import analyze_runs
from pipeline.analysis.diagnosis import DIAGNOSIS_TABLES, Diagnosis, gather_diagnosis
from pipeline.analysis.settings import Thresholds
from pipeline.analysis.steps import AuditError
from pipeline.errors import InputError
from pipeline.lake.connection import connect, new_connection
from pipeline.lake.find_run import find_run
from pipeline.lake.layout import FORMAT_FILE
from pipeline.readers.discovery import Launch, find_inputs
from pipeline.readers.traces.launch import NothingToReadError, read_launch
from pipeline.readers.traces.options import ReadOptions
from pipeline.sim.places import PC_LABELS

MAX_LAUNCHES = 20

log = logging.getLogger("npupipe")


class Diagnoses(NamedTuple):
    kernels: list[Diagnosis]
    failures: list[str]  # Why each of the other launches could not be read.

    @property
    def findings(self) -> pa.Table:
        return pa.concat_tables(kernel.findings for kernel in self.kernels)


def diagnose_path(path: Path, options: ReadOptions, thresholds: Thresholds) -> Diagnoses:
    launches = find_inputs([path]).launches
    if not launches:
        raise InputError(f"{path} holds timings, but no trace or summary.json; `npupipe recommend` reads a profile")
    if len(launches) > MAX_LAUNCHES:
        raise InputError(
            f"{path} holds {len(launches)} launches, and diagnose takes {MAX_LAUNCHES}; "
            "name one's folder, or ingest them all and read the diagnoses table"
        )
    diagnoses, failures = [], []
    for launch in launches:
        try:
            diagnoses += _diagnose_launch(launch, options, thresholds)
        except NothingToReadError as error:
            if len(launches) == 1:
                raise
            log.info("Skipped %s", error)
        except AuditError as error:
            failures.append(f"{launch.origin}: {error}")
        except InputError as error:
            failures.append(str(error))
    if not diagnoses:
        raise InputError(failures[0] if failures else f"{path}: no launch holds instructions")
    return Diagnoses(diagnoses, failures)


def _diagnose_launch(launch: Launch, options: ReadOptions, thresholds: Thresholds) -> list[Diagnosis]:
    tables: dict[str, pa.Table] = read_launch(launch, **vars(options))
    with new_connection() as connection:
        tables |= analyze_runs(connection, tables, thresholds, [options.device] if options.device else [])
        for name in DIAGNOSIS_TABLES:
            connection.register(name, tables[name])
        return [gather_diagnosis(connection, run, thresholds) for run in tables["runs"].to_pylist()]


def diagnose_stored(lake: Path, text: str, sweep: str | None) -> Diagnosis:
    if not (lake / FORMAT_FILE).exists():
        raise InputError(f"{text}: no such file or folder, and no lake at {lake} in which it could be a run")
    run = find_run(lake, text, sweep)
    if run["status"] != "ok":
        raise InputError(f"run {run['run_id']} has status {run['status']}: {run['error']}")
    with connect(lake, [run["sweep"]], DIAGNOSIS_TABLES) as connection:
        found = gather_diagnosis(connection, run)
    if found.metrics is None and not found.findings.num_rows:
        raise InputError(
            f"run {run['run_id']} was only timed. A sweep analyses each case's fastest plan, the stock one and "
            "your own; name the case, or sweep a file with this plan"
        )
    if run["source"] == "embedded":
        for bubble in found.key_bubbles:
            bubble["source"] = PC_LABELS.get(bubble["pc"])
    return found
