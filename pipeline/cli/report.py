from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import options


def report(
    name: Annotated[str, typer.Option("--name", help="The sweep: its name, latest or previous.")] = "latest",
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The sweep to compare with. Default: the last complete one like it."),
    ] = None,
    lake: options.Lake = options.DEFAULT_LAKE,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The page.")] = Path("report.html"),
) -> None:
    """One HTML file about a sweep, which works offline.

    \b
    npupipe report
    npupipe report --name "nightly-{date}" --baseline release -o tonight.html
    """
    from pipeline.report.html.page import write_report

    data = write_report(lake, name, baseline, output)
    if data.shortfall:
        options.log.warning("warning: %s; the report says so.", data.shortfall)
    options.log.info("Wrote the report on %r to %s", data.sweep["sweep"], output)
