from typing import Annotated

from pipeline.api import options
from pipeline.api.command import Option, command


@command
def analyze(
    *,
    name: Annotated[str, Option("The sweep or the ingested set.", "N")] = "latest",
    thresholds: options.Thresholds = None,
    lake: options.Lake = options.DEFAULT_LAKE,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> options.Table:
    """Analyses stored events again. A row for each batch has its runs and events, or its error."""
    from pipeline.analysis.settings import load_thresholds
    from pipeline.jobs.analyze import analyze_sweep
    from pipeline.lake.sweeps import resolve_name

    return analyze_sweep(lake, resolve_name(lake, name), load_thresholds(thresholds), workers, scheduler)
