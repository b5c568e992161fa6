"""Runs the files of sql/. Each is one SELECT, whose rows the later ones read as a table of the file's name."""

import uuid
from collections.abc import Mapping
from multiprocessing.util import get_temp_dir
from pathlib import Path
from string import Template

import duckdb
import pyarrow as pa

from pipeline.hardware.dtypes import DTYPES, rated_as
from pipeline.resources import read_sql

Step = str | tuple[str, ...]

# Parsing is slow, and a worker runs the same texts for every batch.
_statements: dict[str, list[duckdb.Statement]] = {}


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


class Steps:
    """A step is a path under sql/ without its extension.

    A $name in the SQL is one of `constants`, which are pasted in and so must be our own text, or else one of `values`.
    """

    TABLE = "TEMP TABLE"

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, constants: Mapping[str, object] | None = None, /, **values: object
    ) -> None:
        self.connection, self.constants, self.values = connection, dict(constants or {}), values
        self.provide({"dtypes": pa.table({"dtype": DTYPES, "rated_as": [rated_as(name) for name in DTYPES]})})

    def provide(self, tables: Mapping[str, pa.Table]) -> None:
        for name, table in tables.items():
            self.connection.register(name, table)

    def build(self, *steps: Step) -> None:
        """Makes a table of each step. Steps in a tuple run as one statement, and only the last one is kept."""
        for step in steps:
            self.execute(self._creation(step))

    def parse(self, *steps: Step) -> None:
        """Ahead of `build`, when there is time to spare."""
        for step in steps:
            self._parsed(self._creation(step))

    def execute(self, script: str) -> None:
        for statement in self._parsed(script):
            self.connection.execute(statement, self._bound(statement))

    def rows(self, step: Step) -> pa.Table:
        """Quicker than `select` for a long query, which DuckDB would parse and bind twice."""
        self.build(step)
        return self.select(f"FROM {table_of(step)}")

    def select(self, query: str) -> pa.Table:
        (statement,) = self._parsed(query)
        return self.connection.sql(statement, params=self._bound(statement)).to_arrow_table()

    def sql(self, step: str) -> str:
        return self.fill(read_sql(f"{step}.sql"))

    def fill(self, sql: str) -> str:
        return Template(sql).safe_substitute(self.constants)

    def _creation(self, step: Step) -> str:
        *earlier, last = (step,) if isinstance(step, str) else step
        query = self.sql(last)
        if earlier:
            query = f"WITH {', '.join(f'{table_of(path)} AS ({self.sql(path)})' for path in earlier)} FROM ({query})"
        return f"CREATE OR REPLACE {self.TABLE} {table_of(last)} AS {query}"

    def _parsed(self, sql: str) -> list[duckdb.Statement]:
        if sql not in _statements:
            _statements[sql] = self.connection.extract_statements(sql)
        return _statements[sql]

    def _bound(self, statement: duckdb.Statement) -> dict[str, object] | None:
        return {name: self.values[name] for name in statement.named_parameters} or None


def table_of(step: Step) -> str:
    return (step if isinstance(step, str) else step[-1]).rpartition("/")[2]
