"""Turns plans into a target's files, and times what those files really run."""

import re
from importlib import import_module
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.search.best import best_plans
from pipeline.bmm.stock.problem import MUL_OPERATOR
from pipeline.bmm.stock.routing import StockChoices
from pipeline.bmm.tables import results
from pipeline.bmm.tables.plan_columns import clipped
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.bmm.timing.total import time_plans
from pipeline.deploy.export.target import Conversion, Request, Target
from pipeline.hardware.machine import Machine
from pipeline.readers.cases.read import has_plan
from pipeline.records import Records

CANDIDATES = 8  # For a case with no plan. The fastest plan is not always the fastest once a target has changed it.
SAME_TIME = 1e-3


def export_plans(
    table: pa.Table, machine: Machine, to: str, stock_only: bool, through_api: bool
) -> tuple[pa.Table, dict[str, str]]:
    """A result row for each row of `table`, and the files by their paths."""
    target = cast(Target, import_module(f"pipeline.deploy.export.{to}"))
    cases, stock = results.prepare(table, machine, through_api)
    rows, plans = _candidates(table, cases, stock, machine, stock_only)
    asked = time_plans(cases[rows], plans, machine)
    feasible = asked.violations == 0
    is_stock = clipped(cases[rows], plans) == clipped(cases[rows], stock.plans[rows])
    # A target may rely on feasible plans, so the stock plan stands in for the others.
    sound = np.where(feasible, plans, stock.plans[rows]).view(np.recarray)
    request = Request(cases[rows], sound, is_stock, stock.strategies[rows] == MUL_OPERATOR, machine, through_api)
    conversion = target.convert(request)
    possible = feasible & (conversion.refusals == "")
    ticks = np.where(possible, time_plans(cases[rows], conversion.plans, machine).total, np.inf)

    wanted, best = _fastest(rows, asked.total), _fastest(rows, ticks)
    refusals = _with_taken_slots(conversion, best, ticks, table)
    exported = feasible[best] & (refusals == "")
    final = np.where(exported, conversion.plans[best], plans[best]).view(np.recarray)
    choices = results.Choices(np.arange(len(cases)), final, np.zeros(len(cases), np.int64))
    result = results.describe(table, cases, stock, choices, machine)
    lost = conversion.not_expressed.take(wanted)
    is_other = np.abs(ticks[best] - asked.total[wanted]) > SAME_TIME * asked.total[wanted]
    lost = pc.if_else(pc.and_(pc.equal(lost, ""), is_other), "these sizes, since whole tiles must fit", lost)

    paths, entries, files = np.full(len(cases), None), np.full(len(cases), None), {}
    if exported.any():
        kept = best[exported]
        request = Request(
            cases[exported], final[exported], is_stock[kept], request.calls_mul[kept], machine, through_api
        )
        rendering = target.render(request, result.filter(exported))
        folder = re.sub(r"[^\w-]", "_", machine.device.sku)  # A device file may give any name.
        files = {f"{folder}/{path}": text for path, text in rendering.files.items()}
        paths[exported], entries[exported] = [f"{folder}/{path}" for path in rendering.paths], rendering.entries
    columns = {
        "exported": pa.array(exported),
        "export_file": pa.array(paths, pa.string()),
        "export_entry": pa.array(entries, pa.string()),
        "requested_t_total": pa.array(asked.total[wanted] / machine.clock_mhz, mask=~feasible[best]),
        "not_expressed": pc.if_else(exported, lost, ""),
        "not_exported": pc.if_else(feasible[best], pa.array(refusals, pa.string()), result["violations"]),
    }
    return pa.table({name: result[name] for name in result.column_names} | columns), files


def _fastest(rows: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """For each row, which of its plans has the least time; the first of equals."""
    order = np.lexsort((ticks, rows))
    return order[np.unique(rows[order], return_index=True)[1]]


def _with_taken_slots(conversion: Conversion, best: np.ndarray, ticks: np.ndarray, table: pa.Table) -> np.ndarray:
    """The refusal for each row, whose plan is the one at `best`. A slot goes to the fastest plan that wants it."""
    refusals, holders = conversion.refusals[best], dict[object, int]()
    if conversion.slots is not None:
        for row in np.argsort(ticks[best], kind="stable")[: np.isfinite(ticks[best]).sum()].tolist():
            if (holder := holders.setdefault(conversion.slots[best[row]], row)) != row:
                refusals[row] = f"a plan of case {table['case_id'][holder]} has the same key, and is no slower"
    return refusals


def _candidates(
    table: pa.Table, cases: Records, stock: StockChoices, machine: Machine, stock_only: bool
) -> tuple[np.ndarray, Records]:
    """Plans with the rows that they are for: a row's own plan, or else the model's best few."""
    if stock_only:
        return np.arange(len(cases)), stock.plans
    stated = has_plan(table)
    own, planless = np.flatnonzero(stated), np.flatnonzero(~stated)
    ranking = best_plans(cases[planless], machine, CANDIDATES, stock=stock.plans[planless])
    found = results.choose(ranking, stock.plans[planless], with_stock=True)
    plans = np.concatenate([plan_records(table.take(own), cases[own], machine), found.plans])
    return np.concatenate([own, planless[found.case_rows]]), plans.view(np.recarray)
