"""Spends a budget of runs: up to half on timing both sides of close calls, and the rest by optimal design.

The formula gives each random candidate's slope for each parameter. Runs are added and exchanged to narrow the
parameters and the close calls most, with the launch cost, the L2 state and the formula's own errors unknown too.
"""

import logging
from collections import Counter
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import CASES
from pipeline.bmm.plans import BRANCHES
from pipeline.bmm.tables import results
from pipeline.bmm.timing.total import time_plans
from pipeline.calibration.design.candidates import Runs, joined, random_runs
from pipeline.calibration.design.close_calls import CloseCalls, close_calls, rivals_in
from pipeline.calibration.design.optimal import Design
from pipeline.calibration.design.sensitivities import Sensitivities, own_interval, rehearsed, sensitivities_of
from pipeline.deploy.kernel.nearest import nearest_plans
from pipeline.deploy.kernel.refusals import TARGETS
from pipeline.deploy.run_folder import RunFolder
from pipeline.errors import InputError
from pipeline.hardware.machine import Machine
from pipeline.sim.simulate import simulate

CLOSE_CALL = "close_call"
_CANDIDATES = 12_000
_RUNNABLE_DTYPES = ("bf16", "fp16", "fp32", "int8")
_TARGET_CALLS, _CALLS_WEIGHT = 40, 4  # Together, the closest calls count like this many parameters.
_WEIGHTS = {"t_cmd_ns": 4, "method_launch_us": 1}  # T_cmd decides between the batched branches, and is least known.
_SETTLED = 0.005  # A ratio of two times that is known this well.
_FORMULA_ERROR = 0.02  # A run that the simulator times otherwise than the formula would mislead the fit.


class Experiment(NamedTuple):
    runs: (
        pa.Table
    )  # Result rows with `run` and `kernel`. `family` is close_call, or the parameter that it narrows most.
    parameters: pa.Table  # Each with the half-width of the 95% interval to expect.
    close_calls: pa.Table


def design_experiment(table: pa.Table, budget: int, stock_only: bool, machine: Machine) -> tuple[Experiment, RunFolder]:
    """`table` has the user's cases, if any."""
    if not stock_only and machine.device.npu_arch not in TARGETS:
        raise InputError(f"kernels are for the 950 and the 910B, not {machine.device.sku}; add --stock-only")
    rivals, pool = rivals_in(table, machine), random_runs(_CANDIDATES, _dtypes(table, machine), stock_only, machine)
    ideal, count = rivals.runs, len(rivals.leaders)
    # A call is between the plans that would be recommended, and the nearest that have a kernel are timed.
    timed = ideal._replace(plans=np.where(ideal.is_stock, ideal.plans, nearest_plans(ideal.cases, ideal.plans)))
    runs = joined(ideal, timed, pool)
    sensitivities = sensitivities_of(runs, machine)
    calls = close_calls(rivals, sensitivities.swings[:count], machine)
    design = _design(sensitivities, calls)
    design.close(np.arange(2 * count))
    pairs = count + np.column_stack([calls.leaders, calls.rivals])
    if not stock_only:
        _time_both_sides(design, runs, pairs, budget // 2, machine)

    folder, parts, written = RunFolder(), [], dict[int, str]()  # Each with why it was refused, if it was.
    is_usable = cache(partial(_is_usable, runs, machine))
    while True:  # A few plans are refused only when their kernel is written, and others take their places.
        design.fill(budget, is_usable)
        if not (new := [row for row in design.rows if row not in written]):
            break
        families = [CLOSE_CALL if row < 2 * count else _purpose(design, sensitivities, row) for row in new]
        result = folder.add(_stated(runs.take(np.array(new)), families, machine), machine)
        parts.append(result.filter(result["run"].is_valid()))
        design.close(np.array(new)[result["run"].is_null().to_numpy()])
        written.update(zip(new, result["reason"].to_pylist(), strict=True))
    if not design.rows:
        raise InputError(f"the script can run nothing on {machine.device.sku}")
    if len(design.rows) < budget:
        logging.getLogger("npupipe").warning("Only %d different runs were found.", len(design.rows))
    chosen = pa.concat_tables(parts).drop_columns(["case_row", "reason"])
    expected = _parameter_table(runs.take(np.array(design.rows)), machine)

    def obstacle(pair: list[int]) -> str:
        if all(row in design.rows for row in pair):
            return ""
        refusals = (written.get(row) or runs.refusal(row, machine) for row in pair)
        return "only the stock operator runs" if stock_only else next(filter(None, refusals), "the budget is spent")

    return Experiment(chosen, expected, _call_table(ideal, calls, list(map(obstacle, pairs.tolist())))), folder


def _dtypes(table: pa.Table, machine: Machine) -> list[str]:
    """A type that sets the cube's base rate, and then the user's others."""
    theirs = [name for name, _ in Counter(table["dtype_a"].to_pylist()).most_common()]
    usable = [name for name in (*theirs, "bf16", "fp16") if name in _RUNNABLE_DTYPES and name in machine.input_dtypes]
    first = next(name for name in usable if name in _RUNNABLE_DTYPES[:2])
    return [first, *(name for name in theirs if name in usable and name not in _RUNNABLE_DTYPES[:2])]


def _design(found: Sensitivities, calls: CloseCalls) -> Design:
    """The targets are the unknowns, of which a method's L2 state counts for nothing, and then the closest calls."""
    gaps = calls.slopes[:_TARGET_CALLS] * found.deviations / found.plausible
    floors = [
        (u.resolution / 4 / deviation) ** 2 for u, deviation in zip(found.unknowns, found.deviations, strict=True)
    ]
    wanted = [_WEIGHTS.get(u.name, not u.method) for u in found.unknowns]
    return Design(
        found.slopes / found.noise[:, None],
        np.pad(np.vstack([np.eye(len(floors)), gaps]), [(0, 0), (0, found.slopes.shape[1] - len(floors))]),
        np.concatenate([floors, np.full(len(gaps), _SETTLED**2)]),
        np.concatenate([wanted, np.full(len(gaps), _CALLS_WEIGHT / max(len(gaps), 1))]),
    )


def _time_both_sides(design: Design, runs: Runs, pairs: np.ndarray, most: int, machine: Machine) -> None:
    for pair in pairs.tolist():
        new = [row for row in pair if row not in design.rows]
        has_room = len(design.rows) + len(new) <= max(most, 2 * (most > 0))
        if has_room and not any(runs.refusal(row, machine) for row in new):
            for row in new:
                design.add(row)


def _is_usable(runs: Runs, machine: Machine, row: int) -> bool:
    if runs.refusal(row, machine):
        return False
    case, plan = runs.cases[row : row + 1], runs.plans[row : row + 1]
    modelled = time_plans(case, plan, machine).total[0]
    return bool(abs(simulate(case, plan, machine, False).total_ticks / modelled - 1) < _FORMULA_ERROR)


def _purpose(design: Design, found: Sensitivities, row: int) -> str:
    return found.unknowns[int(design.gains(np.array([row]), row)[0, : len(found.unknowns)].argmax())].name


def _stated(runs: Runs, families: list[str], machine: Machine) -> pa.Table:
    """The stock operator's rows have no plan."""
    rows = np.arange(len(families))
    choices = results.Choices(rows, runs.plans, np.zeros_like(rows))
    described = results.describe(runs.table, *results.prepare(runs.table, machine), choices, machine)
    plans = described.select([name for name in described.column_names if name.startswith("plan_")])
    plans = plans.take(pa.array(rows, mask=runs.is_stock))
    columns = {name: runs.table[name] for name in CASES.arrow.names} | {"family": families}
    return pa.table(columns | dict(zip(plans.column_names, plans.columns, strict=True)))


def _parameter_table(runs: Runs, machine: Machine) -> pa.Table:
    found = rehearsed(runs, machine)
    known = [own_interval(machine, estimate.unknown.name) for estimate in found]
    return pa.table(
        {
            "parameter": [estimate.unknown.name for estimate in found],
            "assumed": [estimate.unknown.assumed for estimate in found],
            "plus_minus_now": pa.array([ends and (ends[1] - ends[0]) / 2 for ends in known], pa.float64()),
            "plus_minus": pa.array([e.reach if e.determined else None for e in found], pa.float64()),
            "status": ["fitted" if estimate.determined else "undetermined" for estimate in found],
        }
    )


def _call_table(rivals: Runs, calls: CloseCalls, obstacles: list[str]) -> pa.Table:
    names = np.where(rivals.is_stock, "stock", np.array(BRANCHES)[rivals.plans.branch])
    return pa.table(
        {
            "case_id": rivals.table["case_id"].take(calls.leaders),
            "best": pa.array(names[calls.leaders], pa.string()),
            "rival": pa.array(names[calls.rivals], pa.string()),
            "rival_slower_pct": 100 * np.expm1(calls.gaps),
            "plus_minus_pct": 200 * calls.doubts,
            "both_timed": pa.array([not obstacle for obstacle in obstacles], pa.bool_()),
            "why_not": pa.array(obstacles, pa.string()),
        }
    )
