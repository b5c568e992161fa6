"""A second thread for steps that can wait. DuckDB plans on one thread, and planning is most of a small run's time."""

import re
import uuid
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import duckdb
import pyarrow as pa

from pipeline.lake.steps import Step, Steps, table_of

_CHANGED_TABLE = re.compile(r"(?:REPLACE|DROP) TABLE (\w+)")


class Aside(str):
    """Marks a step that the next ones do not need."""


class _Started(NamedTuple):
    table: str
    words: frozenset[str]  # Those of its SQL, and so the tables that it reads.
    done: Future[None]


class TwoThreadSteps(Steps):
    """A statement waits for each step aside that makes a table that it reads, or reads one that it changes."""

    TABLE = "TABLE"  # The other session could not see a temporary one.

    def __init__(
        self, session: duckdb.DuckDBPyConnection, other: duckdb.DuckDBPyConnection, constants: Mapping[str, object]
    ) -> None:
        self._other, self._thread = other, ThreadPoolExecutor(1)
        self._asides: list[_Started] = []
        self._provided: dict[str, pa.Table] = {}
        self._schema = f"steps_{uuid.uuid4().hex}"
        session.execute(f"CREATE SCHEMA {self._schema}; USE {self._schema}")
        other.execute(f"USE {self._schema}")
        super().__init__(session, constants)

    def provide(self, tables: Mapping[str, pa.Table]) -> None:
        super().provide(tables)
        self._provided |= tables

    def build(self, *steps: Step) -> None:
        for step in steps:
            if isinstance(step, Aside):
                self._start(table_of(step), self._creation(step))
            else:
                super().build(step)

    def execute(self, script: str) -> None:
        self._wait_for_asides(script)
        super().execute(script)

    def select(self, query: str) -> pa.Table:
        self._wait_for_asides(query)
        return super().select(query)

    def close(self) -> None:
        self._other.interrupt()
        self._thread.shutdown(cancel_futures=True)
        self.connection.execute(f"USE main; DROP SCHEMA {self._schema} CASCADE")

    def _start(self, table: str, sql: str) -> None:
        inputs = {name: rows for name, rows in self._provided.items() if name in _words(sql)}
        done = self._thread.submit(self._run_aside, self._parsed(sql)[0], inputs)
        self._asides.append(_Started(table, _words(sql), done))

    def _run_aside(self, statement: duckdb.Statement, inputs: Mapping[str, pa.Table]) -> None:
        for name, table in inputs.items():
            self._other.register(name, table)
        self._other.execute(statement)

    def _wait_for_asides(self, sql: str) -> None:
        """In order, so that the first error is the one raised."""
        changed = _CHANGED_TABLE.findall(sql)
        for aside in self._asides:
            if aside.done.done() or aside.table in _words(sql) or aside.words.intersection(changed):
                aside.done.result()


@cache
def _words(sql: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub("--.*", "", sql)))
