import time
from typing import TYPE_CHECKING, Annotated, Literal

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.given_table import GivenTable

if TYPE_CHECKING:
    from pipeline.report.text.sweep_summary import SweepSummary


@command
def sweep(
    source: Annotated[str | GivenTable, Option("demo, nightly, calibration, a sweep file, or a case or plan file.")],
    *,
    name: Annotated[str | None, Option("Its name in the lake; {date} is today.")] = None,
    out: options.Out = None,
    top: Annotated[int | None, Option("Time the model's K best plans. Default: 4.", "K", min=0, max=100)] = None,
    deployable: options.Deployable = False,
    max_events: Annotated[
        int | None, Option("A run with more events skips ahead, and a sample is stored. Default: 2000000.", "N", min=1)
    ] = None,
    backend: Annotated[Literal["embedded", "npusim", "msprof"] | None, Option("Default: embedded.")] = None,
    dry_run: Annotated[bool, Option("Only count the cases, events and disk space.")] = False,
    replace: Annotated[bool, Option("Run it anew, and then delete the sweep of this name.")] = False,
    device: options.Device = None,
    params: Annotated[str | None, Option("default, datasheet, theory or a parameter file.", "SET")] = None,
    overrides: options.Overrides = None,
    lake: options.Lake = options.DEFAULT_LAKE,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> "SweepSummary | options.Table":
    """Runs a sweep. The result has its `name` and the tables `picks` and `outcomes`; a dry run gives one table."""
    started = time.monotonic()
    from pipeline.jobs.cluster import check_options, start_early

    check_options(workers, scheduler)
    if not (dry_run or scheduler):
        start_early("pipeline.jobs.sweep.preload")

    from pipeline.jobs.sweep.run import forecast, run_sweep
    from pipeline.jobs.sweep.setup import SweepRequest, prepare_sweep
    from pipeline.lake.layout import create_lake
    from pipeline.report.text.sweep_summary import SweepSummary, results_folder

    values = options.parameter_values(overrides)
    job = prepare_sweep(
        SweepRequest(source, name, device, params, values, top, max_events, backend, replace, deployable), lake
    )
    folder = results_folder(out, job.name)
    if dry_run:
        return forecast(job, lake)
    create_lake(lake)  # First, since the folder may be inside it.
    folder.mkdir(parents=True, exist_ok=True)  # Better to fail now than after the night's work.
    cases_run, place = run_sweep(job, lake, workers, scheduler)
    summary = SweepSummary(place, job.name, job.listing)
    if place == lake:  # Otherwise the old sweep stays, and so do its files.
        summary.write_files(folder)
    summary.account = summary.describe(cases_run, time.monotonic() - started, folder if place == lake else None)
    return summary
