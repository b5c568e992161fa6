"""Runs the files of sql/. Each is one SELECT, whose rows the later ones read as a table of the file's name."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from string import Template

import duckdb
import pyarrow as pa

from pipeline.hardware.dtypes import DTYPES, rated_as
from pipeline.resources import read_sql


class Steps:
    """A step is a path under sql/ without its extension.

    A $name in the SQL is one of `constants`, which are pasted in and so must be our own text, or else one of `values`.
    """

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, constants: Mapping[str, object] | None = None, /, **values: object
    ) -> None:
        self.connection, self.constants, self.values = connection, dict(constants or {}), values
        self.provide({"dtypes": pa.table({"dtype": DTYPES, "rated_as": [rated_as(name) for name in DTYPES]})})

    def provide(self, tables: Mapping[str, pa.Table]) -> None:
        for name, table in tables.items():
            self.connection.register(name, table)

    def build(self, *steps: str | tuple[str, ...]) -> None:
        """Makes a table of each step. Steps in a tuple run as one statement, and only the last one is kept."""
        for step in steps:
            chain = (step,) if isinstance(step, str) else step
            *earlier, (name, query) = ((PurePosixPath(path).name, self.sql(path)) for path in chain)
            if earlier:
                query = f"WITH {', '.join(f'{table} AS ({sql})' for table, sql in earlier)} FROM ({query})"
            self.connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}", self._bound(query))

    def rows(self, step: str) -> pa.Table:
        self.build(step)
        return self.connection.table(PurePosixPath(step).name).to_arrow_table()

    def select(self, query: str) -> pa.Table:
        return self.connection.sql(query, params=self._bound(query)).to_arrow_table()

    def sql(self, step: str) -> str:
        return self.fill(read_sql(f"{step}.sql"))

    def fill(self, sql: str) -> str:
        return Template(sql).safe_substitute(self.constants)

    def _bound(self, sql: str) -> dict[str, object] | None:
        names = self.connection.extract_statements(sql)[0].named_parameters if "$" in sql else ()  # Parsing is slow.
        return {name: self.values[name] for name in names} or None
