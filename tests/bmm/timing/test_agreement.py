"""The model against the simulator, on every branch. The two share only the cost of one instruction."""

import numpy as np
import pytest

from pipeline.bmm.cases import case_records
from pipeline.bmm.plans import BRANCHES
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.search.best import best_plans
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import load_machine
from pipeline.sim.simulate import simulate
from tests.bmm.random_plans import random_plans
from tests.sim.kernels import event_bound

PLANS_A_BRANCH = 120
MOST_EVENTS = 20_000


@pytest.fixture(scope="module", params=["Ascend950PR_9589", "Ascend910B2"])
def pool(request):
    # The launch is the same number on both sides, and would hide the errors.
    machine = load_machine(request.param, overrides={"launch_us": 0, "core_start_ns": 0, "ramp_up_ns": 0})
    return machine, case_records(random_cases(1500, 3, machine.input_dtypes))


def errors(machine, cases, plans):
    quick = np.flatnonzero(event_bound(cases, plans) <= MOST_EVENTS)[:PLANS_A_BRANCH]
    assert len(quick) >= 20
    simulated = [simulate(cases[row : row + 1], plans[row : row + 1], machine, False).total_ticks for row in quick]
    return np.abs(time_plans(cases[quick], plans[quick], machine).total / simulated - 1)


@pytest.mark.parametrize("branch", range(len(BRANCHES)), ids=BRANCHES)
def test_the_best_plans_of_a_branch(pool, branch):
    machine, cases = pool
    ranked, counts = best_plans(cases, machine, branch=branch)
    assert errors(machine, cases[counts > 0], ranked[counts > 0, 0]).mean() < 0.04


def test_random_plans_of_every_branch(pool):
    """These have the shallow buffers that the search avoids."""
    machine, cases = pool
    cases, plans = cases.repeat(2), random_plans(cases, machine, 2, seed=3).ravel()
    for branch, name in enumerate(BRANCHES):
        assert errors(machine, cases[plans.branch == branch], plans[plans.branch == branch]).mean() < 0.075, name
