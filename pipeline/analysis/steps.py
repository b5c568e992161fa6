"""Runs files of sql/ one after another. Each is one SELECT, whose result the later ones read under its name."""

from collections.abc import Iterable, Mapping
from string import Template

import duckdb
import pyarrow as pa

from pipeline.analysis.settings import Thresholds, codes
from pipeline.events import MNEMONICS
from pipeline.resources import read_sql

_MACROS = ("intervals", "bubbles", "metrics", "periodicity", "diagnosis")


class AuditError(RuntimeError):
    """The results of an analysis contradict each other, so none of them is kept."""


class Steps:
    """A private session on a connection, so that its names hide nothing of the caller's.

    A step is a path under sql/ without its extension.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, thresholds: Thresholds) -> None:
        self._session = connection.cursor()
        # A bare 0.3 would be a DECIMAL, which overflows beside a tick count.
        self._values = (
            codes()
            | MNEMONICS
            | {name: f"{value!r}::DOUBLE" if isinstance(value, float) else value for name, value in thresholds.items()}
        )
        self._set_aside: set[str] = set()
        # DuckDB expects far too few rows from the streaming steps. It would then hash the large side of a join, and
        # make a nested loop of an ASOF join. So joins run as they are written, with the small side on the right.
        self._execute("SET SESSION asof_loop_join_threshold = 0")
        self._execute("SET disabled_optimizers = 'join_order, build_side_probe_side, compressed_materialization'")
        self._execute("".join(self.fill(read_sql(f"{folder}/macros.sql")) for folder in _MACROS))

    def __enter__(self) -> "Steps":
        return self

    def __exit__(self, *_: object) -> None:
        self._execute("RESET disabled_optimizers")  # It applies to the whole database.
        self._session.close()

    def fill(self, sql: str, **fragments: str) -> str:
        return Template(sql).substitute(self._values, **fragments)

    def provide(self, tables: Mapping[str, pa.Table]) -> None:
        for name, table in tables.items():
            self._session.register(name, table)

    def run(self, *steps: str, **fragments: str) -> None:
        """Keeps the last step's result as a table. The steps before it only stream into it."""
        self._execute(f"CREATE OR REPLACE TEMP TABLE {_name(steps[-1])} AS {self._query(steps, fragments)}")

    def result(self, *steps: str) -> pa.Table:
        return self.select(self._query(steps, {}))

    def select(self, query: str) -> pa.Table:
        return self._session.sql(query).to_arrow_table()

    def set_aside(self, names: Iterable[str]) -> None:
        """Saves the rows of these tables from being replaced, until `restore` adds them back."""
        for name in names:
            verb = "INSERT INTO {}" if name in self._set_aside else "CREATE TEMP TABLE {} AS"
            self._execute(f"{verb.format(f'earlier_{name}')} FROM {name}")
            self._set_aside.add(name)

    def restore(self) -> None:
        for name in self._set_aside:
            self._execute(f"INSERT INTO earlier_{name} FROM {name}; DROP TABLE {name}")
            self._execute(f"ALTER TABLE earlier_{name} RENAME TO {name}")

    def audit(self, name: str, run_ids: pa.Array) -> None:
        for run, problem in self._execute(self._query([f"audits/{name}"], {})):
            raise AuditError(f"audit {name} failed for run {run_ids[run]}: {problem}")

    def _query(self, steps: Iterable[str], fragments: dict[str, str]) -> str:
        *earlier, (_, last) = ((_name(step), self.fill(read_sql(f"{step}.sql"), **fragments)) for step in steps)
        tables = ", ".join(f"{name} AS ({sql})" for name, sql in earlier)
        return f"WITH {tables} FROM ({last})" if earlier else last

    def _execute(self, sql: str) -> list[tuple]:
        return self._session.execute(sql).fetchall()


def _name(step: str) -> str:
    return step.rpartition("/")[2]
