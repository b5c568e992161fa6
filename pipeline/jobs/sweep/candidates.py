"""The cases of a sweep, each with a stable key, and the plans to time for them."""

import hashlib
import json
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.recfunctions import structured_to_unstructured

from pipeline.bmm.cases import CASES, case_records
from pipeline.bmm.tables.result_columns import RESULT_COLUMNS
from pipeline.bmm.tables.results import evaluate, recommend, warm_up
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.hardware.machine import Machine
from pipeline.lake.tables.recommendations import RECOMMENDATIONS
from pipeline.readers.cases.read import has_plan
from pipeline.records import Records
from pipeline.sim.lower.program_size import program_sizes

_RESULT_NAMES = [column.name for column in RESULT_COLUMNS]
_SHAPE_COLUMNS = [column for column in CASES.columns if column.name != "case_id"]
# A result file may be swept again, and its old results are not the user's own columns.
_OUR_NAMES = {"sweep", "error", *RECOMMENDATIONS.arrow.names}
# The simulator needs numba anyway, so even a few cases are modelled quicker by compiled code.
_compile_model = cache(warm_up)
_CARRIED = ["case_key", "family", "user_columns"]


@dataclass(frozen=True)
class CaseGroup:
    """Cases that run on one machine."""

    machine: Machine
    variant: str
    cases: pa.Table  # One row a case: the case columns, case_key, family and user_columns.
    own_plans: pa.Table  # The user's plans: the case and plan columns, and case_key.

    @property
    def machine_digest(self) -> str:
        values = sorted((name, parameter.value) for name, parameter in self.machine.parameters.items())
        return digest(self.machine.device, values)

    def take(self, rows: np.ndarray) -> "CaseGroup":
        cases = self.cases.take(rows)
        own_plans = self.own_plans.filter(pc.is_in(self.own_plans["case_key"], cases["case_key"].combine_chunks()))
        return replace(self, cases=cases, own_plans=own_plans)


@dataclass(frozen=True)
class Candidates:
    """Distinct plans, case by case, in the order of the model's ranking."""

    table: pa.Table  # The result columns, the carried ones and is_user_plan.
    cases: Records  # One for each row, as are the next three.
    plans: Records
    instructions: np.ndarray  # 0 for a plan that breaks a limit.
    event_bounds: np.ndarray  # The events if every wait were to block.
    starts: np.ndarray  # The first row of each case, and last the number of rows.

    def rows_by_case(self) -> list[range]:
        return [range(start, stop) for start, stop in pairwise(self.starts.tolist())]


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def group_cases(table: pa.Table, machine: Machine, variant: str) -> tuple[CaseGroup, pa.Table]:
    """The group, and the user's own columns by case_key. Rows that repeat a case_id give further plans for it."""
    case_of_row = pc.dictionary_encode(table["case_id"].combine_chunks()).indices.to_numpy()
    first_rows = table.take(np.unique(case_of_row, return_index=True)[1])
    user_columns = first_rows.select([name for name in first_rows.column_names if name not in _OUR_NAMES])
    planned = has_plan(table)
    keys = case_keys(first_rows, variant, set(table["case_id"].filter(planned).to_pylist()))
    cases = first_rows.select([*CASES.arrow.names, "family"])
    cases = cases.append_column("case_key", keys).append_column("user_columns", _as_json(user_columns))
    plan_names = [name for name in table.column_names if name.startswith("plan_")]
    own_plans = table.select(CASES.arrow.names + plan_names).append_column("case_key", keys.take(case_of_row))
    return CaseGroup(machine, variant, cases, own_plans.filter(planned)), user_columns.append_column("case_key", keys)


def case_keys(cases: pa.Table, variant: str, with_plans: Container[str] = ()) -> pa.Array:
    """Values at their default are left out, so that a case column added by a later release changes no key.

    Copies of a shape are numbered. Those `with_plans` are different kernels, so they go by name, in any order.
    """
    parts = []
    for column in _SHAPE_COLUMNS:
        values = cases[column.name]
        text = pc.binary_join_element_wise(f"{column.name}=", values.cast(pa.string()), ";", "")
        parts.append(text if column.default is None else pc.if_else(pc.equal(values, column.default), "", text))
    shapes = pc.binary_join_element_wise(*parts, "").to_pylist()
    copies, keys = Counter(shapes), []
    seen: Counter[str] = Counter()
    for shape, name in zip(shapes, cases["case_id"].to_pylist(), strict=True):
        is_named = copies[shape] > 1 and name in with_plans
        copy = repr(name) if is_named else seen[shape]
        keys.append(hashlib.sha256(f"{shape}{copy};{variant}".encode()).hexdigest()[:16])
        seen[shape] += not is_named
    return pa.array(keys, pa.string())


def _as_json(table: pa.Table) -> pa.Array:
    if not table.num_columns:
        return pa.nulls(table.num_rows, pa.string())
    return pa.array([json.dumps(row, ensure_ascii=False, default=str) for row in table.to_pylist()], pa.string())


def list_candidates(group: CaseGroup, top: int) -> Candidates:
    """The model's best `top` plans, the stock operator's and the user's own."""
    _compile_model()
    machine = group.machine
    table = recommend(group.cases.select(CASES.arrow.names), machine, max(top, 1), with_stock=True)
    if top == 0:
        table = table.filter(table["is_vendor"])
    case_rows, table = table["case_row"].to_numpy(), table.select(_RESULT_NAMES)
    is_own = np.zeros(table.num_rows, bool)
    if group.own_plans.num_rows:
        table, case_rows, is_own = _with_own_plans(table, case_rows, group)
    order = np.lexsort((table["rank"].fill_null(top + 1).to_numpy(), case_rows))
    table, case_rows = table.take(order).append_column("is_user_plan", pa.array(is_own[order])), case_rows[order]
    for name in _CARRIED:
        table = table.append_column(name, group.cases[name].take(case_rows))
    cases = case_records(table)
    plans = plan_records(table, cases, machine)
    feasible, sizes = table["feasible"].to_numpy(), np.zeros((len(plans), 2), np.int64)
    sizes[feasible] = program_sizes(cases[feasible], plans[feasible])
    starts = np.searchsorted(case_rows, np.arange(group.cases.num_rows + 1))
    return Candidates(table, cases, plans, sizes[:, 0], sizes[:, 1], starts)


def _with_own_plans(
    table: pa.Table, case_rows: np.ndarray, group: CaseGroup
) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """A plan that is already listed is marked as the user's, not listed again."""
    own = evaluate(group.own_plans.drop_columns("case_key"), group.machine).select(_RESULT_NAMES)
    own_rows = pc.index_in(group.own_plans["case_key"], group.cases["case_key"].combine_chunks()).to_numpy()
    both, case_rows = pa.concat_tables([table, own.cast(table.schema)]), np.concatenate([case_rows, own_rows])
    plans = plan_records(both, case_records(both), group.machine)
    identity = np.column_stack([case_rows, structured_to_unstructured(np.asarray(plans), np.int64)])
    _, first, same_as = np.unique(identity, axis=0, return_index=True, return_inverse=True)
    is_own = np.zeros(both.num_rows, bool)
    is_own[first[same_as[table.num_rows :]]] = True
    kept = np.sort(first)
    return both.take(kept), case_rows[kept], is_own[kept]
