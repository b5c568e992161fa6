from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import options


def tables(
    name: Annotated[str | None, typer.Argument(help="A table. Default: list them all.")] = None,
    format: options.Format = "table",
    output: options.Output = None,
    # Every lake has the same tables. The option is taken so that scripts can pass it to every command alike.
    lake: Annotated[Path, typer.Option("--lake", hidden=True)] = options.DEFAULT_LAKE,
) -> None:
    """The lake's tables, and each column's type, unit and meaning.

    \b
    npupipe tables
    npupipe tables bubbles
    """
    from pipeline.report.output import emit
    from pipeline.report.text.catalog import find_table, list_columns, list_tables

    if name is None:
        emit(list_tables(), format, output)
        return
    table = find_table(name)
    options.log.info("One row of %s is %s.", table.name, table.grain)
    emit(list_columns(table), format, output)
