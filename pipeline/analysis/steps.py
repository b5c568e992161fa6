"""What the steps of the analysis need around them: a session with their macros and settings, and audits."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from weakref import WeakKeyDictionary

import duckdb
import pyarrow as pa

from pipeline.analysis.settings import Thresholds, codes, load_thresholds
from pipeline.analysis.two_threads import TwoThreadSteps
from pipeline.errors import AuditError
from pipeline.events import MNEMONICS
from pipeline.lake.steps import Steps

_MACROS = ("intervals", "bubbles", "metrics", "periodicity", "diagnosis")
# They stay in the database, for a worker's next batch, and hold these thresholds.
_macros_made_with: WeakKeyDictionary[duckdb.DuckDBPyConnection, dict[str, object]] = WeakKeyDictionary()

# The others take longer than they save. DuckDB also expects far too few rows from the streaming steps: it would hash
# the large side of a join, and make a nested loop of an ASOF join. So joins run as written: small side on the right.
_OPTIMIZERS = {"filter_pushdown", "unused_columns", "column_lifetime", "cte_inlining", "deliminator"}
_OPTIMIZERS_FOR_MANY_ROWS = {
    *("expression_rewriter", "common_subexpressions", "statistics_propagation", "reorder_filter", "in_clause"),
    *("join_filter_pushdown", "empty_result_pullup", "common_aggregate"),
}


@contextmanager
def analysis_steps(
    connection: duckdb.DuckDBPyConnection, thresholds: Thresholds | None = None, two_threads: bool = False
) -> Iterator[Steps]:
    """The session is private, so that its tables hide none of the caller's."""
    # A bare 0.3 would be a DECIMAL, which overflows beside a tick count.
    limits: dict[str, object] = {
        name: f"{value!r}::DOUBLE" if isinstance(value, float) else value
        for name, value in (thresholds or load_thresholds()).items()
    }
    constants = codes() | MNEMONICS | limits
    with ExitStack() as stack:
        steps = Steps(stack.enter_context(_session(connection)), constants)
        if _macros_made_with.get(connection) != limits:
            steps.execute("".join(steps.sql(f"{folder}/macros") for folder in _MACROS))
            _macros_made_with[connection] = limits
        stack.callback(steps.connection.execute, "RESET disabled_optimizers")  # It applies to the whole database.
        _optimize_with(steps, _OPTIMIZERS | _OPTIMIZERS_FOR_MANY_ROWS)
        if two_threads:
            other = stack.enter_context(_session(connection))
            steps = stack.enter_context(closing(TwoThreadSteps(steps.connection, other, constants)))
        yield steps


def _session(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    return connection.cursor().execute("SET SESSION asof_loop_join_threshold = 0")  # See _OPTIMIZERS.


def expect_few_rows(steps: Steps) -> None:
    """From here on, planning a step takes longer than running it."""
    _optimize_with(steps, _OPTIMIZERS)


def _optimize_with(steps: Steps, wanted: set[str]) -> None:
    known = steps.connection.execute("FROM duckdb_optimizers()").fetchall()
    steps.connection.execute(f"SET disabled_optimizers = '{','.join(name for (name,) in known if name not in wanted)}'")


def audit(steps: Steps, name: str, run_ids: pa.Array) -> None:
    """An audit is a step of sql/audits, whose table has the runs that break a rule."""
    for row in steps.select(f"FROM {name} LIMIT 1").to_pylist():
        raise AuditError(f"audit {name} failed for run {run_ids[row['run']]}: {row['problem']}")
