from typing import Annotated

import typer

from pipeline.cli import options


def prune(
    keep: Annotated[int | None, typer.Option(min=0, metavar="N", help="Spare the N newest of a series.")] = None,
    older_than: Annotated[float | None, typer.Option(min=0, metavar="DAYS", help="Spare younger sweeps.")] = None,
    name: Annotated[list[str] | None, typer.Option("--name", help="Prune this sweep; may be repeated.")] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Delete the summaries too: the sweep is gone.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be freed.")] = False,
    lake: options.Lake = options.DEFAULT_LAKE,
) -> None:
    """Drop the events and bubbles of old sweeps, and keep their summaries.

    The nights of one name are a series; trials are counted apart.
    Unfinished sweeps, and data from outside simulators, are pruned only by --name.

    \b
    npupipe prune --keep 7
    npupipe prune --older-than 30 --dry-run
    npupipe prune --name experiment --whole
    """
    from rich.filesize import decimal

    from pipeline.lake.prune import choose_sweeps, prune_sweeps

    pruned = prune_sweeps(lake, choose_sweeps(lake, name or [], keep, older_than, whole), whole, dry_run)
    verb, what = "would delete" if dry_run else "deleted", "the whole sweep" if whole else "events and bubbles"
    sweep = None
    for sweep, size in pruned:
        print(f"{sweep}: {verb} {what}, {decimal(size)}")
    if sweep is None:
        options.log.info("Nothing to prune.")
