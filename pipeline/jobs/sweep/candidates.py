"""The cases of a sweep, each with a stable key, and the plans to time for them."""

import hashlib
import json
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.recfunctions import structured_to_unstructured

from pipeline.analysis.profile_advice import PIPES, held_against_profile
from pipeline.bmm.cases import CASES, SHAPE_COLUMNS, case_records
from pipeline.bmm.search.best import ANY_BRANCH, search
from pipeline.bmm.stock.routing import StockChoices
from pipeline.bmm.tables.plan_columns import clipped
from pipeline.bmm.tables.results import Choices, beside_best, choose, describe, prepare
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.hardware.machine import Machine
from pipeline.lake.tables.recommendations import RECOMMENDATIONS
from pipeline.readers.cases.read import has_plan, is_profile
from pipeline.records import Records
from pipeline.short_hash import short_hash

# A result file may be swept again, and its old results are not the user's own columns.
_OUR_NAMES = {"sweep", "error", *RECOMMENDATIONS.arrow.names}


class Timed(NamedTuple):
    timed_us: float
    method: str
    has_plan: bool  # Otherwise the stock operator itself ran.


@dataclass(frozen=True)
class CaseGroup:
    """Cases that run on one machine."""

    machine: Machine
    variant: str
    cases: pa.Table  # One row a case: the case columns, case_key, family, user_columns and how it was timed.
    own_plans: pa.Table  # The user's plans: the case and plan columns, and case_key.
    timed: pa.Table | None = None  # Kernels measured on this chip: the same, has_plan, method and timed_us.
    deployable: bool = False  # No pick may need a new kernel.

    @property
    def machine_digest(self) -> str:
        values = sorted((name, parameter.value) for name, parameter in self.machine.parameters.items())
        return short_hash(self.machine.device, values)

    def take(self, rows: np.ndarray) -> "CaseGroup":
        cases = self.cases.take(rows)
        own_plans, timed = (
            table.filter(pc.is_in(table["case_key"], cases["case_key"].combine_chunks())) if table else table
            for table in (self.own_plans, self.timed)
        )
        return replace(self, cases=cases, own_plans=own_plans, timed=timed)


@dataclass(frozen=True)
class Candidates:
    """The distinct plans to time for a group, case by case, in the order of the model's ranking."""

    group: CaseGroup
    stock: StockChoices  # For each case, as are the next two.
    best: Records
    alternatives: Records
    choices: Choices
    is_user_plan: np.ndarray  # For each choice, as is the next.
    timed: np.ndarray  # Its Timed, or None.

    @property
    def starts(self) -> np.ndarray:
        """The first choice of each case, and last the number of choices."""
        return np.searchsorted(self.choices.case_rows, np.arange(len(self.best) + 1))

    def take(self, rows: np.ndarray) -> "Candidates":
        """Those of the cases in these rows."""
        firsts, ends = np.searchsorted(self.choices.case_rows, [rows, rows + 1])
        kept = np.concatenate(list(map(np.arange, firsts, ends)))
        case_rows = np.repeat(np.arange(len(rows)), ends - firsts)
        choices = Choices(case_rows, self.choices.plans[kept], self.choices.ranks[kept])
        stock = StockChoices(*(values[rows] for values in self.stock))
        of_cases = self.group.take(rows), stock, self.best[rows], self.alternatives[rows]
        return Candidates(*of_cases, choices, self.is_user_plan[kept], self.timed[kept])

    def as_table(self) -> pa.Table:
        """The result columns, the group's other columns and is_user_plan."""
        machine, rows, cases = self.group.machine, self.choices.case_rows, case_records(self.group.cases)
        table = describe(self.group.cases, cases, self.stock, self.choices, machine, self.alternatives)
        table = table.drop_columns("case_row")
        only_users = (self.choices.ranks == 0) & ~table["is_vendor"].to_numpy()
        if only_users.any():
            advice = beside_best(table, cases[rows], self.best[rows], machine)["advice"]
            advice = pc.if_else(only_users, advice, table["advice"])
            table = table.drop_columns("advice").append_column("advice", advice)
        if "calls" in table.column_names:
            table = held_against_profile(table)
        return table.append_column("is_user_plan", pa.array(self.is_user_plan))

    def programs(self) -> tuple[Records, Records]:
        """The case and the plan that the simulator gets for each choice."""
        cases = case_records(self.group.cases)[self.choices.case_rows]
        return cases, _normal_form(cases, self.choices.plans)


def group_cases(table: pa.Table, machine: Machine, variant: str) -> tuple[CaseGroup, pa.Table]:
    """The group, and the user's own columns by case_key. Rows that repeat a case_id give further plans for it."""
    case_of_row = pc.dictionary_encode(table["case_id"].combine_chunks()).indices.to_numpy()
    first_rows = table.take(np.unique(case_of_row, return_index=True)[1])
    user_columns = first_rows.select([name for name in first_rows.column_names if name not in _OUR_NAMES])
    planned = has_plan(table)
    keys = case_keys(first_rows, variant, set(table["case_id"].filter(planned).to_pylist()))
    measured = (
        ("calls", "measured_us", "transposes_assumed", "assumptions", *PIPES) if is_profile(table) else ("method",)
    )
    cases = first_rows.select(
        [*CASES.arrow.names, "family", *(name for name in measured if name in table.column_names)]
    )
    cases = cases.append_column("case_key", keys).append_column("user_columns", _as_json(user_columns))
    plan_names = [name for name in table.column_names if name.startswith("plan_")]
    own_plans = table.select(CASES.arrow.names + plan_names).append_column("case_key", keys.take(case_of_row))
    return CaseGroup(machine, variant, cases, own_plans.filter(planned)), user_columns.append_column("case_key", keys)


def case_keys(cases: pa.Table, variant: str, with_plans: Container[str] = ()) -> pa.Array:
    """Values at their default are left out, so that a case column added by a later release changes no key.

    Copies of a shape are numbered. Those `with_plans` are different kernels, so they go by name, in any order.
    """
    shapes = [shape.replace("scale_kind=mx;", "") for shape in shape_texts(cases)]  # mxfp8 has had the key of fp8.
    copies, keys = Counter(shapes), []
    seen: Counter[str] = Counter()
    for shape, name in zip(shapes, cases["case_id"].to_pylist(), strict=True):
        is_named = copies[shape] > 1 and name in with_plans
        copy = repr(name) if is_named else seen[shape]
        keys.append(hashlib.sha256(f"{shape}{copy};{variant}".encode()).hexdigest()[:16])
        seen[shape] += not is_named
    return pa.array(keys, pa.string())


def shape_texts(cases: pa.Table) -> list[str]:
    """Equal for equal cases. A column that an older lake lacks is null, and so has its default."""
    parts = []
    for column in SHAPE_COLUMNS:
        values = cases[column.name]
        text = pc.binary_join_element_wise(f"{column.name}=", values.cast(pa.string()), ";", "")
        parts.append(text if column.default is None else pc.if_else(pc.equal(values, column.default), "", text))
    return list(pc.binary_join_element_wise(*parts, "", null_handling="replace").to_pylist())


def _as_json(table: pa.Table) -> pa.Array:
    if not table.num_columns:
        return pa.nulls(table.num_rows, pa.string())
    return pa.array([json.dumps(row, ensure_ascii=False, default=str) for row in table.to_pylist()], pa.string())


def list_candidates(group: CaseGroup, top: int) -> Candidates:
    """The model's best `top` plans, the stock operator's, the user's own and those that were timed."""
    cases, stock = prepare(group.cases, group.machine)
    ranking, alternatives = search(cases, group.machine, max(top, 1), ANY_BRANCH, stock.plans, None, group.deployable)
    rows, plans, ranks = choices = choose(ranking, stock.plans, with_stock=True)
    if top == 0:
        is_stock = clipped(cases[rows], plans) == clipped(cases, stock.plans)[rows]
        choices = Choices(rows[is_stock], plans[is_stock], ranks[is_stock])
    listed = _with_given_plans(choices, group, cases, stock.plans)
    return Candidates(group, stock, ranking.plans[:, 0].copy(), alternatives, *listed)


def _with_given_plans(
    listed: Choices, group: CaseGroup, cases: Records, stock_plans: Records
) -> tuple[Choices, np.ndarray, np.ndarray]:
    """Also says which plans are the user's, and which were timed. One that is already listed is not listed again."""
    if not group.own_plans and not group.timed:
        return listed, np.zeros(len(listed.plans), bool), np.full(len(listed.plans), None)

    def stated(table: pa.Table) -> Choices:
        rows = pc.index_in(table["case_key"], group.cases["case_key"].combine_chunks()).to_numpy()
        plans = plan_records(table, cases[rows], group.machine)
        if "has_plan" in table.column_names:
            is_stock = ~table["has_plan"].to_numpy()
            plans[is_stock] = stock_plans[rows[is_stock]]
        return Choices(rows, plans, np.zeros_like(rows))

    given = [stated(table) for table in (group.own_plans, group.timed) if table]
    rows, plans, ranks = map(np.concatenate, zip(listed, *given, strict=True))
    plans = plans.view(np.recarray)
    fields = structured_to_unstructured(np.asarray(_normal_form(cases[rows], plans)), np.int64)
    _, first, same_as = np.unique(np.column_stack([rows, fields]), axis=0, return_index=True, return_inverse=True)
    kept = first[np.lexsort((first, rows[first]))]
    own, measured = np.split(first[same_as[len(listed.plans) :]], [group.own_plans.num_rows])
    timed = np.full(len(rows), None)
    kernels = [Timed(**kernel) for kernel in group.timed.select(Timed._fields).to_pylist()] if group.timed else []
    # They come fastest first. Another kernel that follows the stock plan does not stand for the stock operator.
    for row, kernel in sorted(zip(measured, kernels, strict=True), key=lambda pair: pair[1].has_plan):
        timed[row] = timed[row] or kernel
    return Choices(rows[kept], plans[kept], ranks[kept]), np.isin(kept, own), timed[kept]


def _normal_form(cases: Records, plans: Records) -> Records:
    """Plans that do the same work are equal in this form. Run ids are made from it, so it must not change."""
    plans = clipped(cases, plans)
    plans.single_core_k[cases.k == 0] = cases.k_unit[cases.k == 0]
    return plans
