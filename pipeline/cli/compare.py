import math
from typing import Annotated

import typer

from pipeline.cli import options
from pipeline.errors import InputError


def compare(
    old: Annotated[str, typer.Argument(help="A sweep's name, latest or previous.")] = "previous",
    new: Annotated[str, typer.Argument(help="The sweep to judge.")] = "latest",
    threshold: Annotated[
        float, typer.Option(min=0, metavar="PCT", help="Ignore a change of a simulated time up to this.")
    ] = 0.0,
    noise: Annotated[
        float | None, typer.Option(min=0, metavar="PCT", help="The same for a measured time. Default: 5.")
    ] = None,
    stock: Annotated[bool, typer.Option("--stock", help="Follow the stock operator's plan, not the pick.")] = False,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Pass although NEW leaves out or skips cases of OLD.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Rows in each printed section.")] = 10,
    lake: options.LakeOption = options.DEFAULT_LAKE,
    format: options.FormatOption = options.Format.table,
    output: options.OutputOption = None,
) -> None:
    """What changed between two sweeps: the worst regression first, with its cause.

    Exits with 3 if a case is slower or newly fails, and else with 1 if a sweep is incomplete or cases are missing.

    \b
    npupipe compare previous latest
    npupipe compare baseline "nightly-{date}" --threshold 1
    npupipe compare -o changes.csv
    """
    from pipeline.analysis.comparison import DEFAULT_NOISE_PCT, compare_sweeps
    from pipeline.report.output import check_output
    from pipeline.report.text.comparison import emit_comparison

    check_output(output)
    noise = DEFAULT_NOISE_PCT if noise is None else noise
    if not math.isfinite(threshold + noise):
        raise InputError("--threshold and --noise take a number of percent")
    comparison = compare_sweeps(lake, old, new, threshold, noise, stock, allow_missing)
    emit_comparison(comparison, format, output, limit)
    if comparison.regressions:
        raise typer.Exit(options.EXIT_REGRESSION)
    if comparison.gaps:
        raise typer.Exit(options.EXIT_SOME_FAILED)
