"""Diagnoses the kernels of a profile from their pipe times."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pipeline.analysis.diagnosis import Diagnoses, diagnose_runs
from pipeline.analysis.settings import Thresholds
from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.hardware.devices import Device
from pipeline.lake.steps import new_connection
from pipeline.readers.board.profile_kernels import ProfiledKernel, profile_tables, profiled_chip, profiled_kernels
from pipeline.readers.cases.read import read_table
from pipeline.readers.timings.profile_chip import require_profiled_chip
from pipeline.readers.timings.profiles import is_profile_sheet
from pipeline.readers.traces.options import ReadOptions

log = logging.getLogger("npupipe")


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
        with new_connection(1) as connection:
            tables = profile_tables(kernels[:top], str(path), options)
            diagnoses += diagnose_runs(connection, tables, options.device, thresholds)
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
