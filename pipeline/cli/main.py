"""The `npupipe` command. Each sub-command is the function of that name in the module of that name.

Where the package has a function of that name too, that one computes and the one here only prints its result.
"""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer

import pipeline
from pipeline.api.command import running
from pipeline.cli.options import EXIT_BAD_INPUT, command_of, log
from pipeline.cli.plain_values import PlainCommand, PlainGroup
from pipeline.cli.process import load_numpy, own_process
from pipeline.errors import InputError

COMMANDS = {
    "Model": ("recommend", "evaluate", "verify", "devices"),
    "Run and analyse": ("sweep", "ingest", "diagnose", "analyze", "experiment", "calibrate"),
    "Ship": (
        "dispatch",
        "export",
    ),
    "Read the lake": ("compare", "report", "trace", "sql", "tables", "prune"),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"npupipe {pipeline.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Model, simulate, diagnose and calibrate batched matmul on Ascend NPUs."""


def make_app(words: Sequence[str]) -> typer.Typer:
    """For a quick start, only commands among `words` get their options. The others are there only to be listed."""
    app = typer.Typer(
        cls=PlainGroup, callback=_root, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    is_one_command = any(name in words[:1] for names in COMMANDS.values() for name in names)
    for panel, names in COMMANDS.items():
        for name in names:
            if name not in words and is_one_command:
                continue
            function = getattr(import_module(f"pipeline.cli.{name}"), name)
            register = app.command(name, cls=PlainCommand, help=function.__doc__, rich_help_panel=panel)
            if name not in words:
                register(lambda: None)
            else:
                run = command_of(getattr(pipeline, name), function) if name in pipeline.__all__ else function
                register(_guarding(run))
    return app


def _guarding(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**values: Any) -> None:
        load_numpy()
        with running(values):
            command(**values)

    return run


def main(arguments: list[str] | None = None) -> None:
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    with own_process() if arguments is None else nullcontext():
        try:
            make_app(sys.argv[1:] if arguments is None else arguments)(arguments, prog_name="npupipe")
        except (InputError, OSError) as error:
            log.error("error: %s", " ".join(str(error).splitlines()))
            sys.exit(EXIT_BAD_INPUT)
