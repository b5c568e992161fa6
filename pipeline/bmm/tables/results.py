"""Recommendation tables: the best plans for cases, and scores for given plans."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from string import Formatter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import CASES, case_records, named_devices, require_supported
from pipeline.bmm.compiling import precompile_for
from pipeline.bmm.constraints import INFERRED, template
from pipeline.bmm.plans import BRANCHES, SPECIAL
from pipeline.bmm.search.best import ANY_BRANCH, Ranking, best_plans, search
from pipeline.bmm.search.refusals import why_no_plan
from pipeline.bmm.stock.limits import beyond_stock
from pipeline.bmm.stock.problem import STRATEGIES
from pipeline.bmm.stock.routing import StockChoices, stock_choices
from pipeline.bmm.tables.advice import advise
from pipeline.bmm.tables.comparisons import alternative_values, range_values, rests_on_guess
from pipeline.bmm.tables.expected import expected_us
from pipeline.bmm.tables.plan_columns import PLAN_COLUMNS, branch_name, clipped, named, plan_values
from pipeline.bmm.tables.result_columns import FOOTPRINT_COLUMNS, RESULT_COLUMNS, TIMING_COLUMNS
from pipeline.bmm.tables.texts import joined, microseconds, placed
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.bmm.timing.roofline import roofline_us
from pipeline.bmm.timing.total import BOTTLENECKS, time_plans
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.machine import Machine
from pipeline.records import Records, quick_to_read
from pipeline.threads import in_threads

_BOUND_TYPES = ("memory", "memory", "memory", "compute", "write-out", "compute", "reduce", "compute")  # As BOTTLENECKS.
_ONLY_IF_FEASIBLE: tuple[str, ...] = (
    *(column.name for column in TIMING_COLUMNS),
    "bound_type",
    "advice",
    "speedup_vs_vendor",
)
_ONLY_IF_FEASIBLE += ("speedup_low", "speedup_high", "rests_on", "branch_margin_pct")
_COMPARED_PLAN = ("branch", "used_core_num", "base_m", "base_n", "base_k", "k_l1", "tail_strategy", "b_l1")
_PART_ROWS = 4096


class Choices(NamedTuple):
    """Plans for the cases of a table. Each array has one entry for each plan."""

    case_rows: np.ndarray
    plans: Records
    ranks: np.ndarray  # 1 is the model's best plan for the case; 0 is a plan that the search did not rank.


def recommend(
    table: pa.Table,
    machine: Machine,
    top: int = 1,
    branch: str | None = None,
    with_stock: bool = False,
    through_api: bool = True,
    deployable: bool = False,
) -> pa.Table:
    """The `top` best distinct plans of each case, and with `with_stock` the stock plan too.

    A case that has no plan, or none in `branch`, keeps one infeasible row that says why.
    """
    only = ANY_BRANCH if branch is None else BRANCHES.index(branch_name(branch))

    def recommend_part(rows: slice) -> pa.Table:
        cases, stock = prepare(table[rows], machine, through_api)
        ranking, alternatives = search(cases, machine, top, only, stock.plans, deployable=deployable)
        choices = choose(ranking, stock.plans, with_stock)
        result = describe(table[rows], cases, stock, choices, machine, alternatives)
        lacking = ranking.counts == 0
        if (branch is not None and with_stock) or not lacking.any():
            return result
        reasons = _why_no_plans(cases[lacking], stock.plans[lacking], machine, only, deployable)
        reasons = placed(reasons, lacking).take(choices.case_rows)
        return _without_plans(result, reasons, branch and BRANCHES[only])

    return _in_parts(table, machine, recommend_part)


def _why_no_plans(cases: Records, stock_plans: Records, machine: Machine, only: int, deployable: bool) -> pa.Array:
    exists = best_plans(cases, machine, 1, only, stock_plans).counts if deployable else np.zeros(len(cases))
    chip = quick_to_read(machine.chips)[0]
    needs_kernel = f"every {BRANCHES[only]} plan that was found needs a new kernel"
    pairs = zip(quick_to_read(cases), exists, strict=True)
    return pa.array([needs_kernel if found else why_no_plan(chip, case, only) for case, found in pairs], pa.string())


def _in_parts(table: pa.Table, machine: Machine, score: Callable[[slice], pa.Table]) -> pa.Table:
    """Scores runs of rows side by side. A part's records stay in the processor's cache, and their memory is reused."""
    require_supported(table, machine)
    precompile_for(len(table))
    if len(table) <= _PART_ROWS:
        return score(slice(None))
    parts = [slice(start, start + _PART_ROWS) for start in range(0, len(table), _PART_ROWS)]
    return pa.concat_tables(
        _replaced(result, {"case_row": pc.add(result["case_row"], rows.start)})
        for rows, result in zip(parts, in_threads(score, parts), strict=True)
    )


def choose(ranking: Ranking, stock_plans: Records, with_stock: bool) -> Choices:
    ranked, counts = ranking
    wanted = np.arange(ranked.shape[1] + 1) < counts[:, None]
    # The last column is the stock plan, which also replaces the plan that a branch does not have.
    wanted[:, -1] = counts == 0
    if with_stock:
        wanted[:, -1] |= ~(ranked == stock_plans[:, None]).any(axis=1)
    rows, columns = np.divmod(np.flatnonzero(wanted), wanted.shape[1])
    ranks = (columns + 1) % wanted.shape[1]
    plans = ranked.take(rows * ranked.shape[1] + np.maximum(ranks - 1, 0))
    plans[ranks == 0] = stock_plans[rows[ranks == 0]]
    return Choices(rows, plans, ranks)


def stock_results(table: pa.Table, machine: Machine) -> pa.Table:
    cases, stock = prepare(table, machine)
    return describe(table, cases, stock, _one_each(stock.plans), machine)


def evaluate(table: pa.Table, machine: Machine) -> pa.Table:
    """The plan in each row's plan_ columns, beside the best one for its case."""
    cases, stock = prepare(table, machine)
    plans = plan_records(table, cases, machine)

    def evaluate_part(rows: slice) -> pa.Table:
        part, own, stock_part = cases[rows], plans[rows], StockChoices(*(field[rows] for field in stock))
        ranking, alternatives = search(part, machine, 1, ANY_BRANCH, stock_part.plans)
        given = describe(table[rows], part, stock_part, _one_each(own), machine, alternatives)
        expected = expected_us(table[rows], part, own, time_plans(part, own, machine).total, machine)
        given = _replaced(given, {"expected_us": pa.array(expected, mask=given["t_total"].is_null().to_numpy())})
        return beside_best(given, part, ranking.plans[:, 0].copy(), machine)

    return _in_parts(table, machine, evaluate_part)


def beside_best(given: pa.Table, cases: Records, best: Records, machine: Machine) -> pa.Table:
    """Adds the best_ columns to result rows. Where the best plan is clearly faster, the advice is to take it."""
    timings = time_plans(cases, best, machine)
    plan, times = plan_values(cases, best, timings, machine), _times_us(timings, machine)
    columns = {f"best_{name}": pc.if_else(timings.violations > 0, None, plan[name]) for name in _COMPARED_PLAN}
    columns |= {f"best_{name}": pa.array(time, mask=timings.violations > 0) for name, time in times.items()}
    own, least = (column.to_numpy(zero_copy_only=False) for column in (given["t_total"], columns["best_t_total"]))
    branch, cores, m, n, k, k_l1, tail, _ = (columns[f"best_{name}"] for name in _COMPARED_PLAN)
    take_best = joined(
        pc.list_element(pc.split_pattern(given["advice"], ";"), 0), "; ", branch, " on ", cores,
        " cores with tiles of ", m, " x ", n, " x ", k, ", k_l1 ", k_l1, " and last round ", tail, " would save ",
        microseconds(np.nan_to_num(own - least)),
    )  # fmt: skip
    columns["slowdown_vs_best"] = pc.divide(given["t_total"], columns["best_t_total"])
    return _replaced(given, columns | {"advice": pc.if_else(own >= 1.02 * least, take_best, given["advice"])})


def for_each_device(
    table: pa.Table,
    device: str | None,
    machine_for: Callable[[str | None], Machine],
    score: Callable[[pa.Table, Machine], pa.Table],
) -> pa.Table:
    """Scores each row on the chip that it names, unless `device` names one for all."""
    chips = named_devices(table) if device is None else None
    if chips is None:
        return score(table, machine_for(device))
    skus = np.array(chips)
    rows_by_sku = {sku: np.flatnonzero(skus == sku) for sku in dict.fromkeys(chips)}
    return in_case_order((rows, score(table.take(rows), machine_for(sku))) for sku, rows in rows_by_sku.items())


def in_case_order(parts: Iterable[tuple[np.ndarray, pa.Table]]) -> pa.Table:
    """Joins the results for parts of one case table. Each comes with the rows of that table that it was given."""
    tables = [_replaced(part, {"case_row": rows[part["case_row"].to_numpy()]}) for rows, part in parts]
    return pa.concat_tables(tables, promote_options="default").sort_by("case_row")


def prepare(table: pa.Table, machine: Machine, through_api: bool = True) -> tuple[Records, StockChoices]:
    require_supported(table, machine)
    cases = case_records(table)
    precompile_for(len(cases))
    return cases, stock_choices(cases, machine, through_api)


def _one_each(plans: Records) -> Choices:
    return Choices(np.arange(len(plans)), plans, np.zeros(len(plans), np.int64))


def _times_us(timings: Records, machine: Machine) -> dict[str, np.ndarray]:
    """The t_ columns. Each is the field of Timing of that name, except for two."""
    special = {"t_fill": timings.lead_in, "t_mte2": timings.mte2_gm + timings.mte2_l2}
    names = [column.name for column in TIMING_COLUMNS if column.name.startswith("t_")]
    times = {name: (special[name] if name in special else timings[name[2:]]) / machine.clock_mhz for name in names}
    return times | {"t_stall": times["t_stall"].round(9)}  # A difference, so rounding noise would show.


def describe(
    table: pa.Table,
    all_cases: Records,
    stock: StockChoices,
    choices: Choices,
    machine: Machine,
    alternatives: Records | None = None,
) -> pa.Table:
    """One result row for each plan. This is the only place where plans become columns."""
    rows, plans, ranks = choices
    stock_ticks = time_plans(all_cases, stock.plans, machine).total[rows]
    source, cases, stock_plans = table.take(rows), all_cases.take(rows), stock.plans.take(rows)
    timings = time_plans(cases, plans, machine)
    is_vendor = clipped(cases, plans) == clipped(cases, stock_plans)
    on_cube = stock_plans.branch != SPECIAL
    chip = machine.chips[0]
    ticks_per_k = np.maximum(chip.cube_ticks_per_k[cases.dtype_a], chip.cube_ticks_per_k[cases.dtype_b])
    m, n, k = (cases[name].astype(np.float64) for name in "mnk")
    speedups, differs = stock_ticks / np.maximum(timings.total, 1e-9), ~is_vendor & (timings.violations == 0)
    guessed = rests_on_guess(source, stock.stand_in[rows], stock_ticks / machine.clock_mhz, speedups)
    values: dict[str, Any] = {
        **{name: source[name] for name in CASES.arrow.names},
        **{f"plan_{name}": column for name, column in plan_values(cases, plans, timings, machine).items()},
        **{name: timings[name] for name in timings.dtype.names or ()},
        **_times_us(timings, machine),
        "rank": pa.array(ranks, pa.int32(), mask=ranks == 0),
        "is_vendor": is_vendor,
        "plan_case_id": source["case_id"],
        "plan_note": beyond_stock(cases, plans, is_vendor, machine),
        "bottleneck": named(timings.bottleneck, BOTTLENECKS),
        "feasible": timings.violations == 0,
        "violations": pa.repeat("", len(rows)),
        "bound_type": named(timings.bottleneck, _BOUND_TYPES),
        "advice": advise(cases, plans, timings, machine, stock_ticks),
        "t_roofline": roofline_us(cases, machine),
        "ai_full": 2 * m * n * k / (m * k + k * n + m * n),
        "balance_point": 2 * 16 * 16 / ticks_per_k * chip.cube_cores / chip.gm_rate * DTYPE_BYTES[cases.dtype_a],
        "vendor_branch": named(stock_plans.branch, BRANCHES),
        "vendor_strategy": named(stock.strategies[rows], STRATEGIES),
        "vendor_stand_in": stock.stand_in[rows],
        **{f"vendor_base_{side}": pa.array(stock_plans[f"base_{side}"], mask=~on_cube) for side in "mnk"},
        "vendor_t_total": pa.array(stock_ticks / machine.clock_mhz, mask=stock_ticks == 0),
        "speedup_vs_vendor": speedups,
        **range_values(cases, plans, stock_plans, differs, guessed, machine),
        "expected_us": pa.array(expected_us(source, cases, stock_plans, stock_ticks, machine), mask=stock_ticks == 0),
        **alternative_values(None if alternatives is None else alternatives.take(rows), plans, timings.total, machine),
    }
    columns = {
        column.name: value if isinstance(value, pa.Array | pa.ChunkedArray) else pa.array(value, column.type)
        for column in RESULT_COLUMNS
        for value in (values[column.name],)
    }
    carried = {name: source[name] for name in source.column_names if name not in columns}
    result = pa.table(columns | carried | {"case_row": rows})
    return _with_violations(result, timings.violations, machine) if timings.violations.any() else result


def _with_violations(result: pa.Table, masks: np.ndarray, machine: Machine) -> pa.Table:
    chip, broken = machine.chips[0], np.flatnonzero(masks)
    limits = {name: chip[name] for name in chip.dtype.names}
    templates = [template(mask) for mask in masks[broken].tolist()]
    named_columns = {name for text in set(templates) for _, name, _, _ in Formatter().parse(text)}
    figures = result.select(["case_id", *(named_columns & set(result.column_names) - limits.keys())]).take(broken)
    texts = [text.format_map(ChainMap(row, limits)) for text, row in zip(templates, figures.to_pylist(), strict=True)]
    result = _blanked(result, _ONLY_IF_FEASIBLE, pa.array(masks & ~INFERRED > 0))
    return _replaced(result, {"violations": placed(pa.array(texts), masks > 0).fill_null("")})


def _without_plans(result: pa.Table, reasons: pa.Array, branch: str | None) -> pa.Table:
    refused = reasons.is_valid()
    plan_names = [column.name for column in (*PLAN_COLUMNS[4:], *FOOTPRINT_COLUMNS)]
    name_or_null = pa.scalar(branch, pa.string())
    changes = {"plan_branch": name_or_null, "violations": reasons, "feasible": False, "is_vendor": False}
    return _replaced(
        _blanked(result, (*plan_names, *_ONLY_IF_FEASIBLE), refused),
        {name: pc.if_else(refused, value, result[name]) for name, value in changes.items()},
    )


def _blanked(result: pa.Table, names: tuple[str, ...], where: pa.Array) -> pa.Table:
    """Only the marks of null change, which is many times quicker than `if_else`."""
    shown, columns = pc.invert(where), {name: pa.concat_arrays(result[name].chunks) for name in names}
    for name, column in columns.items():
        valid = pc.and_(shown, column.is_valid()) if column.null_count else shown
        columns[name] = pa.Array.from_buffers(column.type, len(column), [valid.buffers()[1], *column.buffers()[1:]])
    return _replaced(result, columns)


def _replaced(table: pa.Table, columns: dict[str, Any]) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)
