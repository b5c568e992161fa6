import logging
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import (
    DEFAULT_LAKE,
    EXIT_SOME_FAILED,
    DeviceOption,
    Format,
    FormatOption,
    LakeOption,
    OutputOption,
    SchedulerOption,
    SetOption,
    WorkersOption,
)


class Backend(StrEnum):
    embedded = "embedded"
    npusim = "npusim"
    msprof = "msprof"


def sweep(
    source: Annotated[str, typer.Argument(help="demo, nightly, calibration, a sweep file, or a case or plan file.")],
    name: Annotated[str | None, typer.Option("--name", help="Its name in the lake; {date} is today.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For the CSV tables. Default: results/NAME.")] = None,
    top: Annotated[
        int | None, typer.Option(min=0, max=100, metavar="K", help="Time the model's K best plans. Default: 4.")
    ] = None,
    max_events: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Skip a run with more events. Default: 2000000.")
    ] = None,
    backend: Annotated[Backend | None, typer.Option(case_sensitive=False, help="Default: embedded.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the cases, events and disk space.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Delete the sweep of this name and run it anew.")] = False,
    device: DeviceOption = None,
    params: Annotated[
        str | None, typer.Option("--params", metavar="SET", help="default, datasheet, theory or a parameter file.")
    ] = None,
    assignments: SetOption = None,
    lake: LakeOption = DEFAULT_LAKE,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    format: FormatOption = Format.table,
    output: OutputOption = None,
) -> None:
    """Simulate each case's best plans and the stock operator's, analyse them, and recommend one.

    Options win over the sweep file. Running a command again does only what is missing or failed.

    \b
    npupipe sweep demo
    npupipe sweep cases.csv --device Ascend910B4 --top 8
    npupipe sweep nightly --dry-run
    """
    started = time.monotonic()
    from pipeline.jobs.cluster import check_options, start_early

    check_options(workers, scheduler)
    if not (dry_run or scheduler):
        start_early("pipeline.jobs.sweep.task", "numba.np.arraymath")  # The slowest of numba's lazy imports.

    from pipeline.hardware.parameters import parse_overrides
    from pipeline.jobs.sweep.run import forecast, run_sweep
    from pipeline.jobs.sweep.setup import SweepRequest, prepare_sweep
    from pipeline.report.output import check_output
    from pipeline.report.text import sweep_summary

    check_output(output)
    overrides = parse_overrides(assignments or [])
    request = SweepRequest(source, name, device, params, overrides, top, max_events, backend and backend.value, replace)
    job = prepare_sweep(request, lake)
    folder = sweep_summary.results_folder(out, job.name)
    if dry_run:
        sweep_summary.show_forecast(job.name, forecast(job, lake)._asdict(), format, output)
        return
    folder.mkdir(parents=True, exist_ok=True)  # Better to fail now than after the night's work.
    ran = run_sweep(job, lake, workers, scheduler)
    summary = sweep_summary.SweepSummary(lake, job.name, job.listing)
    summary.write_files(folder)
    summary.show(format, output)
    logging.getLogger("npupipe").info("%s", summary.account(ran, time.monotonic() - started, folder))
    if summary.has_failures:
        raise typer.Exit(EXIT_SOME_FAILED)
