"""What the steps of the analysis need around them: a session with their macros and settings, and audits."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from pipeline.analysis.settings import Thresholds, codes, load_thresholds
from pipeline.events import MNEMONICS
from pipeline.lake.steps import Steps

_MACROS = ("intervals", "bubbles", "metrics", "periodicity", "diagnosis")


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
        session.execute("".join(steps.sql(f"{folder}/macros") for folder in _MACROS))
        # DuckDB expects far too few rows from the streaming steps. It would then hash the large side of a join, and
        # make a nested loop of an ASOF join. So joins run as they are written, with the small side on the right.
        session.execute("SET SESSION asof_loop_join_threshold = 0")
        session.execute("SET disabled_optimizers = 'join_order, build_side_probe_side, compressed_materialization'")
        try:
            yield steps
        finally:
            session.execute("RESET disabled_optimizers")  # It applies to the whole database.


def audit(steps: Steps, name: str, run_ids: pa.Array) -> None:
    """An audit selects the runs that break a rule."""
    for run, problem in steps.connection.execute(steps.sql(f"audits/{name}")).fetchall():
        raise AuditError(f"audit {name} failed for run {run_ids[run]}: {problem}")
