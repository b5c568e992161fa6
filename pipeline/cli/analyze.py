import logging
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import options

ThresholdsOption = Annotated[
    Path | None,
    typer.Option("--thresholds", metavar="FILE", help="A TOML file of limits to use instead of the defaults."),
]


def analyze(
    name: Annotated[str, typer.Option(metavar="N", help="The sweep or the ingested set.")] = "latest",
    thresholds: ThresholdsOption = None,
    lake: options.LakeOption = options.DEFAULT_LAKE,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Work out metrics, bubbles, periodicity and findings again from stored events.

    \b
    npupipe analyze
    npupipe analyze --name nightly-2027-01-02 --thresholds strict.toml
    """
    from pipeline.analysis.settings import load_thresholds
    from pipeline.jobs.analyze import analyze_sweep
    from pipeline.jobs.cluster import check_options
    from pipeline.lake.sweeps import resolve_name

    check_options(workers, scheduler)
    sweep = resolve_name(lake, name)
    outcome = analyze_sweep(lake, sweep, load_thresholds(thresholds), workers, scheduler)
    logging.getLogger("npupipe").info(
        "%s: analysed runs: %s; events: %s.", sweep, f"{outcome.runs:,}", f"{outcome.events:,}"
    )
    if outcome.failed_batches:
        raise typer.Exit(options.EXIT_SOME_FAILED)
