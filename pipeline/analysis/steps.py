"""What the steps of the analysis need around them: a session with their macros and settings, and audits."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from pipeline.analysis.settings import Thresholds, codes, load_thresholds
from pipeline.events import MNEMONICS
from pipeline.lake.steps import Steps

_MACROS = ("intervals", "bubbles", "metrics", "periodicity", "diagnosis")

# The others take longer than they save. DuckDB also expects far too few rows from the streaming steps: it would hash
# the large side of a join, and make a nested loop of an ASOF join. So joins run as written: small side on the right.
_OPTIMIZERS = {"filter_pushdown", "unused_columns", "column_lifetime", "cte_inlining", "deliminator"}
_OPTIMIZERS_FOR_MANY_ROWS = {
    *("expression_rewriter", "common_subexpressions", "statistics_propagation", "reorder_filter", "in_clause"),
    *("join_filter_pushdown", "empty_result_pullup", "common_aggregate"),
}


class AuditError(RuntimeError):
    """The results of an analysis contradict each other, so none of them is kept."""


@contextmanager
def analysis_steps(connection: duckdb.DuckDBPyConnection, thresholds: Thresholds | None = None) -> Iterator[Steps]:
    """The session is private, so that its tables hide none of the caller's."""
    # A bare 0.3 would be a DECIMAL, which overflows beside a tick count.
    limits = {
        name: f"{value!r}::DOUBLE" if isinstance(value, float) else value
        for name, value in (thresholds or load_thresholds()).items()
    }
    with connection.cursor() as session:
        steps = Steps(session, codes() | MNEMONICS | limits)
        steps.execute("".join(steps.sql(f"{folder}/macros") for folder in _MACROS))
        session.execute("SET SESSION asof_loop_join_threshold = 0")  # See _OPTIMIZERS.
        _optimize_with(steps, _OPTIMIZERS | _OPTIMIZERS_FOR_MANY_ROWS)
        try:
            yield steps
        finally:
            session.execute("RESET disabled_optimizers")  # It applies to the whole database.


def expect_few_rows(steps: Steps) -> None:
    """From here on, planning a step takes longer than running it."""
    _optimize_with(steps, _OPTIMIZERS)


def _optimize_with(steps: Steps, wanted: set[str]) -> None:
    known = steps.connection.execute("FROM duckdb_optimizers()").fetchall()
    steps.connection.execute(f"SET disabled_optimizers = '{','.join(name for (name,) in known if name not in wanted)}'")


def audit(steps: Steps, name: str, run_ids: pa.Array) -> None:
    """An audit selects the runs that break a rule."""
    for run, problem in steps.connection.execute(steps.sql(f"audits/{name}")).fetchall():
        raise AuditError(f"audit {name} failed for run {run_ids[run]}: {problem}")
