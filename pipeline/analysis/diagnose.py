"""Diagnoses kernels in this process: a tool's output where it lies, or a run of the lake."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from pipeline.analysis.derive import analyze_runs
from pipeline.analysis.diagnosis import DIAGNOSIS_TABLES, Diagnosis, gather_diagnosis
from pipeline.analysis.settings import Thresholds
from pipeline.analysis.steps import AuditError
from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.hardware.devices import Device
from pipeline.lake.connection import connect, new_connection
from pipeline.lake.find_run import find_run
from pipeline.lake.layout import FORMAT_FILE
from pipeline.readers.board.profile_kernels import ProfiledKernel, profile_tables, profiled_chip, profiled_kernels
from pipeline.readers.cases.read import read_table
from pipeline.readers.discovery import find_inputs
from pipeline.readers.timings.profile_chip import require_profiled_chip
from pipeline.readers.timings.profiles import is_profile_sheet
from pipeline.readers.traces.launch import NothingToReadError, read_launch
from pipeline.readers.traces.msprof.lost_subcores import untraced_note
from pipeline.readers.traces.options import ReadOptions
from pipeline.readers.traces.sites import Outcome
from pipeline.sim.places import PC_LABELS

MAX_LAUNCHES = 20

log = logging.getLogger("npupipe")


class Diagnoses(NamedTuple):
    kernels: list[Diagnosis]
    failures: list[str]  # Why each of the other launches could not be read.

    @property
    def findings(self) -> pa.Table:
        findings = pa.concat_tables(kernel.findings for kernel in self.kernels)
        names = [run["case_id"] or run["origin"] for run, found, *_ in self.kernels for _ in range(len(found))]
        return findings.append_column("kernel", pa.array(names, pa.string()))


def diagnose_path(path: Path, options: ReadOptions, thresholds: Thresholds, op: str | None, top: int) -> Diagnoses:
    """`op` and `top` choose among the kernels of a profile, which is read only where there is no launch."""
    launches, tables = find_inputs([path])
    if op is not None and not tables:
        raise InputError(f"{path}: --op chooses among the kernels of a profile, and this is none")
    if not launches or op is not None:
        return diagnose_profiles(tables, options, thresholds, op, top)
    if len(launches) > MAX_LAUNCHES:
        raise InputError(
            f"{path} holds {len(launches)} launches, and diagnose takes {MAX_LAUNCHES}; "
            "name one's folder, or ingest them all and read the diagnoses table"
        )
    diagnoses, failures = [], []
    for launch in launches:
        try:
            diagnoses += _diagnose_runs(read_launch(launch, **vars(options)), options, thresholds)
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


def diagnose_profiles(
    paths: Sequence[Path | GivenTable], options: ReadOptions, thresholds: Thresholds, op: str | None, top: int
) -> Diagnoses:
    diagnoses, failures = [], []
    for path in paths:
        try:
            kernels = _chosen_kernels(path, options.device, op)
        except InputError as error:
            failures.append(str(error))
            continue
        if len(kernels) > top:
            log.info(
                "%s: the %d of %d kernels that take most time; --top and --op give others.", path, top, len(kernels)
            )
        diagnoses += _diagnose_runs(profile_tables(kernels[:top], str(path), options), options, thresholds)
    if not diagnoses:
        raise InputError(failures[0])
    return Diagnoses(diagnoses, failures)


def _chosen_kernels(path: Path | GivenTable, device: Device | None, op: str | None) -> list[ProfiledKernel]:
    sheet = read_table(path)
    if not is_profile_sheet(sheet):
        raise InputError(
            f"{path}: not a trace, summary.json, `msprof op` folder or profile, so it shows no pipe's work"
        )
    if device:
        require_profiled_chip(profiled_chip(sheet), device, path)
    if kernels := profiled_kernels(sheet, device, op) or (op is None and profiled_kernels(sheet, device, "")):
        return kernels
    raise InputError(
        f"{path}: no kernel{f' like {op!r}' if op else ''} has pipe times. A profile has them at level 1 with "
        "PipeUtilization (torch_npu: aic_metrics=AiCMetrics.PipeUtilization; msprof: --aic-metrics=PipeUtilization)"
    )


def _diagnose_runs(tables: dict[str, pa.Table], options: ReadOptions, thresholds: Thresholds) -> list[Diagnosis]:
    for row in tables["ingest_accounting"].to_pylist():
        if row["outcome"] == Outcome.NO_TRACE:
            log.warning("%s.", untraced_note(row["file"]))
    with new_connection() as connection:
        tables |= analyze_runs(connection, tables, thresholds, [options.device] if options.device else [])
        for name in DIAGNOSIS_TABLES:
            connection.register(name, tables[name])
        return [gather_diagnosis(connection, run, thresholds) for run in tables["runs"].to_pylist()]


def diagnose_stored(lake: Path, text: str, sweep: str | None, device: str | None) -> Diagnosis:
    if not (lake / FORMAT_FILE).exists():
        raise InputError(f"{text}: no such file or folder, and no lake at {lake} in which it could be a run")
    run = find_run(lake, text, sweep, device)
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
