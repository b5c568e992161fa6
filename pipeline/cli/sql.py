import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import options
from pipeline.errors import InputError
from pipeline.file_guard import reads


def sql(
    query: Annotated[
        str | None, typer.Argument(help="DuckDB SQL, a file of it, a saved query's name, or - for stdin.")
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option("-p", "--param", metavar="NAME=VALUE", help="The value of $NAME. $sweep defaults to latest."),
    ] = None,
    table: Annotated[
        list[str] | None, typer.Option("--table", metavar="NAME=FILE", help="Your own CSV or Parquet file as a table.")
    ] = None,
    saved: Annotated[bool, typer.Option("--list", help="List the saved queries.")] = False,
    show: Annotated[bool, typer.Option("--show", help="Print the query's text instead of running it.")] = False,
    lake: options.Lake = options.DEFAULT_LAKE,
    format: options.Format = "table",
    output: options.Output = None,
) -> None:
    """Ask the lake anything in SQL. `npupipe tables` describes the tables.

    \b
    npupipe sql "SELECT status, count(*) FROM runs GROUP BY ALL"
    npupipe sql --list
    npupipe sql wins -p limit=5 -p sweep=previous
    npupipe sql "FROM runs JOIN mine USING (case_id)" --table mine=mine.csv
    npupipe sql mine.sql -o answer.parquet
    """
    from pipeline.lake.saved_queries import find_query, list_saved
    from pipeline.report.output import check_output, emit

    check_output(output)
    if saved:
        emit(list_saved(), format, output)
        return
    if query is None and sys.stdin.isatty():
        raise InputError("give a query, a file or a saved query's name; --list shows the saved ones")
    found = find_query("-" if query is None else query)
    if show:
        print(found.text.rstrip())
        return

    from pipeline.lake.query import may_lack_rows, parse_assignments, run_query

    own_tables = {}
    for name, path in parse_assignments("--table", table or []).items():
        from pipeline.readers.sheets.own_table import read_own_table

        reads(Path(path).expanduser())
        own_tables[name] = read_own_table(Path(path).expanduser())
    try:
        with run_query(lake, found, parse_assignments("--param", param or []), own_tables) as rows:
            if rows is not None:
                emit(rows, format, output)
            elif output is not None:
                raise InputError(f"-o {output}: the last statement gives no rows to write")
    except BrokenPipeError:  # The reader has all that it wants, and Python's last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    options.exit_if_failed(may_lack_rows(lake, found))
