import numpy as np
import pytest

from pipeline import evaluate
from pipeline.bmm.cases import case_records
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.search.best import best_plans
from pipeline.bmm.stock.fitting import make_deployable
from pipeline.bmm.stock.limits import needs_of
from pipeline.bmm.stock.routing import stock_choices
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import load_machine

TILES = {"m": 2048, "n": 2176, "k": 1024, "base_m": 128, "base_n": 128, "base_k": 64, "k_l1": 128, "l1_stages": 2}
BATCHES = {"batch": 512, "m": 16, "n": 32, "k": 128, "l1_stages": 2, "tail_strategy": "A0", "fixpipe_unitflag": 0}


@pytest.mark.parametrize(
    ("plan", "on_950", "on_910b"),
    [
        (TILES, "", ""),
        (TILES | {"l1_stages": 4}, "", "another number of L1"),
        (TILES | {"l1_stages": 1}, "another number of L1", ""),
        (TILES | {"l1_stages": 3}, "another number of L1", "another number of L1"),
        (TILES | {"l1_stages_b": 1}, "another number of L1", ""),
        (TILES | {"l0_stages": 1}, "another number of L0", ""),
        (TILES | {"k_l1": 160}, "not whole K steps", "not whole K steps"),
        (TILES | {"swizzle_w": 8}, "window", "window"),
        (TILES | {"tail_m_cnt": 2}, "", "a cut last round on this chip"),
        (TILES | {"tail_m_cnt": 4}, "over several rounds", "a cut last round on this chip"),
        (TILES | {"l2_policy_in": "non_allocate_a"}, "", "L2 bypass"),
        (TILES | {"l2_policy_out": "direct_gm"}, "skips L2", "skips L2"),
        (TILES | {"single_core_m": 256}, "several streamed tiles", "several streamed tiles"),
        (TILES | {"m": 128, "resident": "a_full"}, "", "residency"),
        (TILES | {"batch_a": 4, "batch_b": 1}, "folds the batch", "folds the batch"),
        (TILES | {"batch": 2, "m": 128, "n": 128, "grid_k": 4}, "", "K slices other"),
        (BATCHES | {"merge_b0": 4}, "", "MergeBatch on this chip"),
        (BATCHES | {"b_l1": 4}, "", ""),
        (BATCHES | {"b_l1": 4, "has_bias": True}, "", "whole batches in L1"),
        (BATCHES | {"b_l1": 4, "has_bias": True, "bias_batched": True}, "whole batches in L1", ""),
        (BATCHES | {"l1_form": "c", "k_l1": 64}, "one operand resident", "one operand resident"),
    ],
)
def test_each_chip_has_its_own_limits(plan, on_950, on_910b):
    for device, need in (("950PR_9589", on_950), ("910B2", on_910b)):
        row = evaluate([plan], device=device).to_pylist()[0]
        assert row["feasible"], row["violations"]
        assert need in row["plan_note"] and bool(need) == bool(row["plan_note"]), (device, row["plan_note"])


@pytest.mark.parametrize("sku", ["950PR_9589", "910B3"])
def test_stock_plans_need_nothing_and_picks_can_be_made_deployable(sku):
    machine = load_machine(sku)
    cases = case_records(random_cases(300, 7, ("bf16", "fp32")))
    cases = cases[cases.k > 1]
    stock = stock_choices(cases, machine)
    assert np.mean(needs_of(cases, stock.plans, machine) == 0) > 0.98
    plans = best_plans(cases, machine).plans[:, 0].copy()
    assert all(make_deployable(machine.chips[0], case, plan) for case, plan in zip(cases, plans, strict=True))
    assert not needs_of(cases, plans, machine).any()
    assert not time_plans(cases, plans, machine).violations.any()
