"""How well the model's picks and times agree with our simulator. This is agreement, not accuracy."""

import os
from typing import NamedTuple

import numpy as np
import pytest

from pipeline.bmm.cases import case_records
from pipeline.bmm.plans import BRANCHES
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.search.best import best_plans, stock_plans
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import load_machine
from pipeline.sim.simulate import simulate
from tests.benchmarks.harness import show
from tests.bmm.random_operators import OPERATORS, operator_cases
from tests.bmm.random_plans import random_plans
from tests.sim.kernels import event_bound

CASES = int(os.environ.get("PICKS_CASES", 1000))
SEED = int(os.environ.get("PICKS_SEED", 20270102))
TOP, RANDOM = 20, 20
LONG_US = 20
MAX_EVENTS = 400_000  # For the first pick; it keeps the run to minutes.


class Trial(NamedTuple):
    cases: np.ndarray
    plans: np.ndarray  # [case, plan]: the model's top 20, padded with its last; the stock plan; the random ones.
    modelled: np.ndarray
    simulated: np.ndarray


def run_trial(machine, count, seed, table=None):
    pool = case_records(random_cases(10 * count, seed, machine.input_dtypes) if table is None else table)
    first = best_plans(pool, machine).plans[:, 0].copy()
    long = time_plans(pool, first, machine).total > LONG_US * machine.clock_mhz
    affordable = event_bound(pool, first) <= MAX_EVENTS
    cases = pool[np.concatenate([np.flatnonzero(affordable & (long == wanted))[: count // 2] for wanted in (0, 1)])]
    ranked, counts = best_plans(cases, machine, TOP)
    ranked = np.take_along_axis(ranked, np.minimum(np.arange(TOP), counts[:, None] - 1), axis=1)
    others = (stock_plans(cases, machine)[:, None], random_plans(cases, machine, RANDOM, seed))
    plans = np.zeros((len(cases), TOP + 1 + RANDOM), ranked.dtype).view(np.recarray)
    plans[:, :TOP], plans[:, TOP : TOP + 1], plans[:, TOP + 1 :] = ranked, *others
    modelled = time_plans(cases.repeat(plans.shape[1]), plans.ravel(), machine).total.reshape(plans.shape)
    simulated = np.zeros(plans.shape)
    for row, column in np.ndindex(plans.shape):
        repeated = counts[row] <= column < TOP
        case, plan = cases[row : row + 1], plans[row, column : column + 1]
        simulated[row, column] = (
            simulated[row, column - 1] if repeated else simulate(case, plan, machine, False).total_ticks
        )
    return Trial(cases, plans, modelled, simulated)


def scores(trial, rows):
    """First pick and best of 8 as geometric means of the fastest plan's speed, and the first pick's median error."""
    simulated, modelled = trial.simulated[rows], trial.modelled[rows]
    fastest = simulated.min(axis=1)
    first, of_eight = (np.exp(np.log(fastest / simulated[:, :top].min(axis=1)).mean()) for top in (1, 8))
    errors = np.abs(modelled / simulated - 1)
    return 100 * first, 100 * of_eight, 100 * np.median(errors[:, 0]), 100 * np.median(errors)


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("sku", ["950PR_9589", "910B2"])
def test_other_operators_picks_agree_with_the_simulator(sku, operator):
    starts = ("launch_us", "core_start_ns", "ramp_up_ns")
    starts += ("quantised_launch_us", "stage_launch_us", "grouped_launch_us")
    machine = load_machine(sku, overrides=dict.fromkeys(starts, 0))
    trial = run_trial(machine, CASES // 5, SEED, operator_cases(operator, 2 * CASES, SEED, machine))
    first, _, error, _ = scores(trial, slice(None))
    show(f"picks, {sku}, {operator}", first, f"% first pick, median error {error:.2f}%", "97.5%")
    assert first >= 97.5


def test_picks_agree_with_the_simulator():
    trial = run_trial(load_machine(overrides={"launch_us": 0, "core_start_ns": 0}), CASES, SEED)
    picked = trial.plans[:, 0].branch
    groups = {"all": picked >= 0} | {name: picked == code for code, name in enumerate(BRANCHES)}
    for name, rows in groups.items():
        if rows.any():
            first, of_eight, error, any_error = scores(trial, rows)
            rest = (
                f"% first pick, {of_eight:.2f}% best of 8, median error {error:.2f}% ({any_error:.2f}% over all plans)"
            )
            show(f"picks, {name}, {rows.sum()} cases", first, rest)
    first, of_eight, error, _ = scores(trial, groups["all"])
    assert first >= 97.5
    assert of_eight >= 99.5
    assert error <= 3
