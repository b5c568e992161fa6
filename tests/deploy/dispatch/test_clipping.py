import numpy as np
import pytest

from pipeline.bmm.cases import case_table
from pipeline.bmm.plans import ASW, BRANCHES, SPECIAL, STREAM_K
from pipeline.bmm.stock.limits import needs_of
from pipeline.bmm.timing.total import time_plans
from pipeline.deploy.dispatch.shapes import limits_of, shapes_of
from pipeline.deploy.dispatch.templates import FIELDS, PLAIN
from pipeline.hardware.machine import load_machine
from tests.deploy.dispatch.examples import any_cases, any_templates


def plan_for(shape, **changes):
    batch, m, n, k = shape
    shapes = shapes_of(case_table([{"batch_a": batch, "batch_b": batch, "m": m, "n": n, "k": k}]))
    template = np.array([[changes.get(name, plain) for name, plain in zip(FIELDS, PLAIN, strict=True)]])
    plans, fits = shapes.plans(np.arange(1), template, limits_of(load_machine(), False))
    assert fits[0]
    return plans[0]


def test_tiles_are_cut_evenly_and_fill_the_round():
    # 300 rows are two tiles of 160. With 4 batches, 4 columns of 1024 / 4 give each of the 32 cores one tile.
    plan = plan_for((4, 300, 1024, 512))
    assert (plan.branch, plan.base_m, plan.base_n, plan.used_core_num) == (ASW, 160, 256, 32)


def test_few_tiles_share_k():
    plan = plan_for((4, 16, 128, 8192), slice_k=256, narrowest=128)
    assert (plan.branch, plan.single_core_k, plan.used_core_num) == (STREAM_K, 8192 // (32 // 4), 32)


@pytest.mark.parametrize("deployable", [False, True])
@pytest.mark.parametrize("device", ["Ascend950PR_9589", "Ascend910B2", "Ascend910B4"])
def test_a_template_that_fits_breaks_no_limit(device, deployable):
    machine = load_machine(device)
    shapes = shapes_of(any_cases(3000, machine, seed=1))
    rows = np.tile(np.flatnonzero(shapes.readable), 20)
    plans, fits = shapes.plans(rows, any_templates(len(rows), seed=2), limits_of(machine, deployable))
    cases, plans = shapes.cases[rows[fits]], plans[fits]
    assert fits.mean() > 0.85
    assert set(time_plans(cases, plans, machine).violations.tolist()) == {0}
    if deployable:
        assert set(needs_of(cases, plans, machine).tolist()) == {0}
    else:
        assert set(plans.branch.tolist()) == set(range(len(BRANCHES))) - {SPECIAL}
