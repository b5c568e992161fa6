"""DuckDB connections: a bare one with limits, and one with a view of every table."""

import glob
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.util import get_temp_dir
from pathlib import Path

import duckdb
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.lake import layout
from pipeline.lake.tables.registry import TABLES

_SQL_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.string(): "VARCHAR",
    pa.timestamp("us"): "TIMESTAMP",
}


def new_connection(threads: int | None = None, memory: str | None = None) -> duckdb.DuckDBPyConnection:
    """An empty database that spills to a private folder and never fetches an extension. `memory` is like "1GB"."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        # Workers share this private folder with their driver, which deletes it even if they are killed.
        "temp_directory": str(Path(get_temp_dir()) / uuid.uuid4().hex),
    }
    if threads:
        config["threads"] = threads
    if memory:
        config["memory_limit"] = memory
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    return connection


@contextmanager
def naming_damage() -> Iterator[None]:
    """A file that was copied only in part, or removed during the query, is not a fault of the query."""
    try:
        yield
    except (duckdb.InvalidInputException, duckdb.IOException) as error:
        if ".parquet" not in str(error):
            raise
        raise InputError(f"a file of the lake is damaged or gone: {str(error).splitlines()[0]}") from None


@naming_damage()
def connect(
    lake: Path | str,
    sweeps: Iterable[str] | None = None,
    tables: Iterable[str] | None = None,
    threads: int | None = None,
    memory: str | None = None,
) -> duckdb.DuckDBPyConnection:
    """A view for every table, over the batches committed by now. `sweeps` and `tables` narrow it."""
    lake = Path(lake).absolute()
    layout.require_lake(lake)
    wanted = None if sweeps is None else list(sweeps)
    names = set(TABLES if tables is None else tables)
    connection = new_connection(threads, memory)
    if "sweeps" in names:
        # Copied before the batches are listed: a sweep that ends later must not look complete with a part of its rows.
        connection.execute(f"CREATE TABLE sweeps AS {_select('sweeps', _files(lake, 'sweeps', wanted, {}))}")
    batches = {
        sweep: set(layout.committed_batches(lake, sweep))
        for sweep in (layout.sweeps_in(lake, "runs") if wanted is None else wanted)
    }
    for table in names - {"sweeps"}:
        connection.execute(f'CREATE VIEW "{table}" AS {_select(table, _files(lake, table, wanted, batches))}')
    return connection


def sql_text(text: str) -> str:
    """A string literal, for the places where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"


def _files(lake: Path, table: str, sweeps: list[str] | None, batches: dict[str, set[str]]) -> list[str]:
    files = []
    for sweep in layout.sweeps_in(lake, table) if sweeps is None else sweeps:
        folder, committed = glob.escape(str(layout.sweep_folder(lake, table, sweep))), batches.get(sweep, set())
        stems = layout.file_stems(lake, table, sweep)
        files += [f"{folder}/{stem}.parquet" for stem in stems if layout.counts(stem, committed)]
    return files


def _select(table: str, files: list[str]) -> str:
    types = {column.name: sql_type(column.type) for column in TABLES[table].columns}
    if not files:
        nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in types.items())
        return f"SELECT NULL::VARCHAR AS sweep, {nulls} WHERE false"
    # A stated schema makes a column that an older file lacks null, without opening every file as union_by_name does.
    schema = ", ".join(
        f"'{name}': {{name: '{name}', type: '{kind}', default_value: NULL}}" for name, kind in types.items()
    )
    columns = ", ".join(f'"{name}"' for name in types)
    # Hive partitioning would also let a folder such as k=64 above the lake overwrite that column.
    sweep = "url_decode(regexp_extract(_file, 'sweep=([^=]*)/[^/]*$', 1))"
    return (
        f"SELECT {sweep} AS sweep, {columns} FROM read_parquet([{', '.join(map(sql_text, files))}], "
        f"schema = MAP {{{schema}}}, hive_partitioning = false, filename = '_file')"
    )


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"{sql_type(kind.value_type)}[]"
    return _SQL_TYPES[kind.value_type if pa.types.is_dictionary(kind) else kind]
