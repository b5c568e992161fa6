from typing import Annotated, Any

import typer

from pipeline.cli import options


def compare(
    comparison: Any,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Rows in each printed section.")] = 10,
    lake: options.Lake = options.DEFAULT_LAKE,
    format: options.Format = "table",
    output: options.Output = None,
) -> None:
    """What changed between two sweeps or two folders of results: the worst regression first, with its cause.

    Exits with 3 if a case is slower or newly fails, and else with 1 if a sweep is incomplete or cases are missing.

    \b
    npupipe compare previous latest
    npupipe compare baseline "nightly-{date}" --threshold 0
    npupipe compare OPPROF_before OPPROF_after
    npupipe compare -o changes.csv
    """
    from pipeline.report.text.comparison import emit_comparison

    emit_comparison(comparison, format, output, limit)
    if comparison.regressions:
        raise typer.Exit(options.EXIT_REGRESSION)
    options.exit_if_failed(comparison.gaps)
