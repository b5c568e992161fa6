"""The `npupipe` command. Each sub-command is the function of that name in the module of that name."""

import logging
import sys
from importlib import import_module
from typing import Annotated

import typer

from pipeline import __version__
from pipeline.cli.options import EXIT_BAD_INPUT
from pipeline.errors import InputError

COMMANDS = {
    "Model": ("recommend", "evaluate", "verify", "devices"),
    "Run and analyse": ("sweep", "ingest", "diagnose", "analyze", "calibrate"),
    "Read the lake": ("compare", "report", "trace", "sql", "tables", "prune"),
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, names in COMMANDS.items():
    for name in names:
        app.command(rich_help_panel=panel)(getattr(import_module(f"pipeline.cli.{name}"), name))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"npupipe {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Model, simulate, diagnose and calibrate batched matmul on Ascend NPUs."""


def main(arguments: list[str] | None = None) -> None:
    log = logging.getLogger("npupipe")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="npupipe")
    except (InputError, OSError) as error:
        log.error("error: %s", " ".join(str(error).splitlines()))
        sys.exit(EXIT_BAD_INPUT)
