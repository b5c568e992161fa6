"""DuckDB connections: one that a worker keeps, and one with a view of every table."""

import glob
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import sleep

import duckdb
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.lake import layout
from pipeline.lake.damage import MISSING, Damage, despite_other_sweeps, find_damage, note_opened, refuse, warn
from pipeline.lake.plain_columns import with_plain_columns
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.steps import new_connection
from pipeline.lake.tables.registry import TABLES

_ATTEMPTS, _PAUSE_SECONDS = 100, 0.1  # To list the lake while no change is under way.
_TASK_MEMORY = "1GB"
_kept = threading.local()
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


@contextmanager
def task_connection(threads: int = 1) -> Iterator[duckdb.DuckDBPyConnection]:
    """For a worker's task, which must leave nothing in it. A new database would have to get all its memory again.

    So this thread's next task has the same one, unless an error may have spoilt it.
    """
    connection = vars(_kept).pop(str(threads), None) or new_connection(threads, _TASK_MEMORY)
    yield connection
    vars(_kept)[str(threads)] = connection


@despite_other_sweeps
def connect(
    lake: Path | str,
    sweeps: Collection[str] | None = None,
    tables: Collection[str] | None = None,
    threads: int | None = None,
    memory: str | None = None,
    needed: Collection[str] | None = None,
    may_be_incomplete: bool = False,
    for_users: bool = False,
) -> duckdb.DuckDBPyConnection:
    """A view for every table, over the batches committed by now. `sweeps` and `tables` narrow it.

    Damage in the `needed` sweeps, by default those named, is an error, unless they `may_be_incomplete` and the file is
    only missing. Any other damaged file is left out with a warning, and its sweep is not `complete`.
    Views `for_users` also have the columns of `plain_columns.py`.
    """
    lake = Path(lake).absolute()
    layout.require_lake(lake)
    wanted = None if sweeps is None else list(sweeps)
    names = set(TABLES if tables is None else tables)
    needed = (wanted or ()) if needed is None else needed
    for _ in range(_ATTEMPTS):
        connection, snapshot = new_connection(threads, memory), Snapshot(lake)
        try:
            damages = _create_views(connection, snapshot, wanted, names, needed, for_users)
        except duckdb.IOException:
            if not snapshot.is_outdated():
                raise
        else:
            if not snapshot.is_outdated():
                break
        sleep(_PAUSE_SECONDS)
    else:
        raise InputError(f"{lake} keeps changing while it is read; try again")
    for sweep, found in damages.items():
        if sweep in needed:
            refuse([damage for damage in found if not (may_be_incomplete and damage.state == MISSING)])
        warn(found)
    return connection


def connect_to_batches(
    lake: Path, sweep: str, tables: Collection[str], left_out: Collection[str]
) -> duckdb.DuckDBPyConnection:
    """For the sweep's writer, which knows what is damaged."""
    connection, snapshot = new_connection(), Snapshot(lake.absolute())
    for table in tables:
        files = [path for batch, path in snapshot.counted(table, sweep).items() if batch not in left_out]
        connection.execute(f'CREATE VIEW "{table}" AS {_select(table, files)}')
    return connection


def _create_views(
    connection: duckdb.DuckDBPyConnection,
    snapshot: Snapshot,
    wanted: list[str] | None,
    tables: set[str],
    needed: Collection[str],
    for_users: bool,
) -> dict[str, list[Damage]]:
    sweeps = snapshot.sweeps(*tables) if wanted is None else wanted
    damages: dict[str, list[Damage]] = {sweep: [] for sweep in sweeps}
    pruning = {sweep: time for sweep in sweeps if (time := snapshot.pruned_at(sweep))}

    def whole_files(table: str) -> list[str]:
        files = []
        for sweep in sweeps:
            note_opened(snapshot.lake, sweep, [table])
            damages[sweep] += find_damage(snapshot, sweep, [table], hurried=sweep not in needed)
            left_out = {damage.batch for damage in damages[sweep] if damage.table in (table, "runs")}
            files += [path for batch, path in snapshot.counted(table, sweep).items() if batch not in left_out]
        return files

    def variants() -> list[str | None]:
        table = "sweep_parameters"
        whole = (sweep for sweep in sweeps if not find_damage(snapshot, sweep, [table]))
        files = [path for sweep in whole for path in snapshot.counted(table, sweep).values()]
        return [row[0] for row in connection.sql(f"SELECT DISTINCT variant FROM ({_select(table, files)})").fetchall()]

    # Copied before the batches are listed: a sweep that ends later must not look complete with a part of its rows.
    rows = whole_files("sweeps")
    if "sweeps" in tables:
        connection.execute(f"CREATE TABLE sweeps AS {_select('sweeps', rows)}")
    snapshot.forget_listings()
    for table in sorted(tables - {"sweeps"} | {"runs"}, key="runs".__ne__):
        select = _select(table, whole_files(table))
        if table == "runs" and pruning:
            stored = f"events_stored AND sweep NOT IN ({', '.join(map(sql_text, pruning))})"
            select = f"SELECT * REPLACE ({stored} AS events_stored) FROM ({select})"
        if for_users:
            select = with_plain_columns(table, select, variants() if table == "recommendations" else ())
        if table in tables:
            connection.execute(f'CREATE VIEW "{table}" AS {select}')
    if "sweeps" in tables:
        for sweep, time in pruning.items():
            connection.execute("UPDATE sweeps SET pruned_at = ? WHERE sweep = ?", [time, sweep])
        for sweep in filter(damages.get, sweeps):
            if any(damage.table == "sweeps" for damage in damages[sweep]):
                connection.execute("INSERT INTO sweeps (sweep) VALUES (?)", [sweep])
            connection.execute("UPDATE sweeps SET complete = false WHERE sweep = ?", [sweep])
    return damages


def sql_text(text: str) -> str:
    """A string literal, for the places where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"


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
    paths = ", ".join(sql_text(glob.escape(file)) for file in files)
    # Hive partitioning would also let a folder such as k=64 above the lake overwrite that column.
    sweep = "url_decode(regexp_extract(_file, 'sweep=([^=]*)/[^/]*$', 1))"
    return (
        f"SELECT {sweep} AS sweep, {columns} FROM read_parquet([{paths}], "
        f"schema = MAP {{{schema}}}, hive_partitioning = false, filename = '_file')"
    )


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"{sql_type(kind.value_type)}[]"
    return _SQL_TYPES[kind.value_type if pa.types.is_dictionary(kind) else kind]
