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
    rules: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the regions of this JSON of `dispatch`.")
    ] = None,
    lake: options.Lake = options.DEFAULT_LAKE,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The page.")] = Path("report.html"),
) -> None:
    """One HTML file about a sweep, which works offline.

    \b
    npupipe report
    npupipe report --name "nightly-{date}" --baseline release -o tonight.html
    npupipe report --rules rules.json
    """
    from pipeline.report.html.page import write_report

    regions = None
    if rules:
        from pipeline.deploy.dispatch.rules import read_rules, region_table

        regions = region_table(read_rules(rules))
    data = write_report(lake, name, baseline, output, regions)
    if data.shortfall:
        options.log.warning("warning: %s; the report says so.", data.shortfall)
    options.log.info("Wrote the report on %r to %s", data.sweep["sweep"], output)
