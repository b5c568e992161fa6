"""Runs files of sql/ one after another. Each is one SELECT, whose result the later ones read under its name."""

from collections.abc import Mapping
from string import Template

import duckdb
import pyarrow as pa

from pipeline.lake.analysis_settings import Thresholds, codes
from pipeline.resources import read_sql

_MACROS = ("intervals", "metrics", "periodicity", "diagnosis")


class AuditError(RuntimeError):
    """The results of an analysis contradict each other, so none of them is kept."""


class Steps:
    """A private session on a connection, so that its names hide nothing of the caller's."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, thresholds: Thresholds) -> None:
        self._session = connection.cursor()
        # A bare 0.3 would be a DECIMAL, which overflows beside a tick count.
        self._values = codes() | {
            name: f"{value!r}::DOUBLE" if isinstance(value, float) else value for name, value in thresholds.items()
        }
        self.tables: dict[str, pa.Table] = {}
        # Windows stream over tables that an earlier step has sorted.
        self._session.execute("SET preserve_insertion_order = true")
        for folder in _MACROS:
            self._session.execute(self.fill(read_sql(f"{folder}/macros.sql")))

    def __enter__(self) -> "Steps":
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def fill(self, sql: str, **fragments: str) -> str:
        return Template(sql).substitute(self._values, **fragments)

    def provide(self, tables: Mapping[str, pa.Table]) -> None:
        for name, table in tables.items():
            self.tables[name] = table
            self._session.register(name, table)

    def run(self, step: str, **fragments: str) -> pa.Table:
        """`step` is a path under sql/ without its extension."""
        table = self._session.sql(self.fill(read_sql(f"{step}.sql"), **fragments)).to_arrow_table()
        self.provide({step.rpartition("/")[2]: table})
        return table

    def drop(self, *names: str) -> None:
        for name in names:
            del self.tables[name]
            self._session.unregister(name)

    def audit(self, name: str, run_ids: pa.Array) -> None:
        offences = self.run(f"audits/{name}")
        for offence in offences.slice(0, 1).to_pylist():
            raise AuditError(f"audit {name} failed for run {run_ids[offence['run']]}: {offence['problem']}")
