"""Makes a command of an API function, and has the options for printing. Nothing slow is imported, for `--help`."""

import inspect
import logging
from collections.abc import Callable
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from pipeline.api.command import alternatives
from pipeline.api.options import DEFAULT_LAKE as DEFAULT_LAKE
from pipeline.api.options import Table as Table

EXIT_SOME_FAILED, EXIT_BAD_INPUT, EXIT_REGRESSION = 1, 2, 3

log = logging.getLogger("npupipe")

Lake = Annotated[Path, typer.Option("--lake", metavar="DIR", help="The folder of Parquet tables.")]
Format = Annotated[
    Literal["table", "csv", "json", "markdown"],
    typer.Option("--format", case_sensitive=False, help="How to print the table."),
]
Output = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="FILE", help="Write the whole table to a .csv, .xlsx or .parquet file."),
]


def command_of(function: Callable[..., Any], printer: Callable[..., None]) -> Callable[..., None]:
    """A command that takes the options of an API function, calls it, and gives the result to `printer`.

    After the result, the printer's parameters with a default are more options,
    and the others get the value of the function's option of that name.
    """
    compute = inspect.unwrap(function)  # Typer has checked the values already.
    theirs = {name: p for name, p in inspect.signature(compute).parameters.items() if p.kind != p.VAR_KEYWORD}
    _, *wanted = inspect.signature(printer).parameters.values()
    added = {p.name: p.replace(kind=p.KEYWORD_ONLY) for p in wanted if p.default is not p.empty}

    def run(**values: Any) -> None:
        if "output" in added and values["output"]:
            from pipeline.report.output import check_output

            check_output(values["output"])
        printer(compute(**{name: values[name] for name in theirs}), **{p.name: values[p.name] for p in wanted})

    parameters = [_for_typer(parameter) for name, parameter in theirs.items() if name not in added]
    vars(run).update(__signature__=inspect.Signature([*parameters, *added.values()]))
    return run


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    declared, option = get_args(parameter.annotation)
    kind: Any = alternatives(declared)[0]
    if get_origin(kind) is list:
        kind = GenericAlias(list, alternatives(get_args(kind)[0])[0])
    settings = option._asdict() | {"case_sensitive": False}
    flags = settings.pop("flags") or ["--" + parameter.name.replace("_", "-")]
    is_option = parameter.kind == parameter.KEYWORD_ONLY
    described = typer.Option(*flags, **settings) if is_option else typer.Argument(**settings)
    return parameter.replace(annotation=Annotated[kind, described])


def exit_if_failed(failures: object) -> None:
    if failures:
        raise typer.Exit(EXIT_SOME_FAILED)
