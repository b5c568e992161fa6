"""Verifies the plans of a table: the user's own, or those that the model recommends."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import case_records
from pipeline.bmm.tables import results
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.hardware.machine import Machine
from pipeline.records import Records
from pipeline.sim.lower.lowering import lower
from pipeline.sim.lower.program_size import program_sizes
from pipeline.sim.replay.hazards import ReplayError
from pipeline.sim.replay.reference import check_program

MAX_ELEMENTS = 2**27  # In A, B and the output together.
MAX_INSTRUCTIONS = 2_000_000
PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"

VERDICTS = pa.schema(
    [("status", pa.string()), ("instructions", pa.int64()), ("max_error", pa.float64()), ("reason", pa.string())]
)
Verdict = tuple[str, int | None, float | None, str]


def plans_to_verify(
    table: pa.Table, has_plan: np.ndarray, machine: Machine, top: int, branch: str | None, with_stock: bool
) -> pa.Table:
    """Result rows: a row's own plan if it has one, and else the recommended ones."""
    own, planless = np.flatnonzero(has_plan), np.flatnonzero(~has_plan)
    jobs: list[tuple[np.ndarray, Callable[[pa.Table], pa.Table]]] = [
        (own, lambda rows: results.evaluate(rows, machine)),
        (own if with_stock else own[:0], lambda rows: results.stock_results(rows, machine)),
        (planless, lambda rows: results.recommend(rows, machine, top, branch, with_stock)),
    ]
    return results.in_case_order((rows, plans_for(table.take(rows))) for rows, plans_for in jobs if len(rows))


def with_verdicts(plans: pa.Table, machine: Machine, seed: int, advance: Callable[[float], None]) -> pa.Table:
    """Adds the columns of VERDICTS to result rows, and calls `advance` after each."""
    verdicts = []
    for row in range(plans.num_rows):
        verdicts.append(_verify_row(plans.slice(row, 1), machine, seed))
        advance(1)
    added = pa.table(list(zip(*verdicts, strict=True)), schema=VERDICTS)
    return pa.table({name: table[name] for table in (plans, added) for name in table.column_names})


def _verify_row(row: pa.Table, machine: Machine, seed: int) -> Verdict:
    if not row["feasible"][0].as_py():
        # Without tiles it is the answer of a branch that has no plan for the case, and not a wrong plan.
        return FAILED if row["plan_base_m"][0].is_valid else SKIPPED, None, None, row["violations"][0].as_py()
    case = case_records(row)
    return verify_plan(case, plan_records(row, case, machine), machine, seed)


def verify_plan(case: Records, plan: Records, machine: Machine, seed: int = 0) -> Verdict:
    batch, batch_a, batch_b, m, n, k = (int(case[name][0]) for name in ("batch", "batch_a", "batch_b", "m", "n", "k"))
    elements = (batch_a * m + batch_b * n) * k + batch * m * n
    if elements > MAX_ELEMENTS:
        return SKIPPED, None, None, f"A, B and the output have {elements:,} elements; the limit is {MAX_ELEMENTS:,}"
    instructions = int(program_sizes(case, plan, in_bulk=False)[0, 0])
    if instructions > MAX_INSTRUCTIONS:
        return SKIPPED, None, None, f"about {instructions:,} instructions; the limit is {MAX_INSTRUCTIONS:,}"
    program = lower(case, plan, machine, in_bulk=False)
    try:
        return PASSED, len(program.instructions), check_program(program, machine, seed), ""
    except ReplayError as error:
        return FAILED, len(program.instructions), None, str(error)
