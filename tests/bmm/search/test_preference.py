import numpy as np
import pytest

import pipeline
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.search.preference import preferred

CASES = random_cases(300, 21)
TILED = {"ToMatmul", "ASW_Basic", "ASW_Basic_ReducedCores"}


@pytest.mark.parametrize(
    ("ticks", "tie", "left"),
    [
        ([100.9, 100, 100.5, 100.2], 0.01, [0]),  # The stock plan is first, and only the third is deployable too.
        ([101.1, 100, 100.5, 100.2], 0.01, [2]),
        ([120, 100, 101.1, 100.2], 0.01, [1, 3]),
        ([100.1, 100, 100, 100], 0, [1]),
        ([100, 100, 100, 100], 0, [0]),
    ],
)
def test_a_near_tie_goes_to_the_stock_plan_and_then_to_a_deployable_one(ticks, tie, left):
    listed = np.zeros(4, int)
    count = preferred(np.array(ticks), np.array([True, False, True, False]), 4, tie, listed)
    assert listed[:count].tolist() == left


@pytest.mark.parametrize("device", ["950PR_9589", "910B2"])
def test_no_pick_asks_for_a_change_that_gains_under_one_percent(device):
    result = pipeline.recommend(CASES, top=4, device=device).to_pylist()
    for pick in (row for row in result if row["rank"] == 1):
        least = min(row["t_total"] for row in result if row["case_id"] == pick["case_id"])
        assert pick["t_total"] <= 1.01 * least
        assert pick["is_vendor"] or pick["vendor_t_total"] > 1.01 * least or pick["speedup_vs_vendor"] > 1
        assert not pick["plan_note"] or pick["deployable_t_total"] > 1.01 * least
        assert pick["deployable_t_total"] <= pick["vendor_t_total"]


def test_theory_goes_by_time_alone():
    result = pipeline.recommend(CASES, top=2, params="theory").to_pylist()
    assert all(result[at - 1]["t_total"] <= row["t_total"] for at, row in enumerate(result) if row["rank"] == 2)


@pytest.mark.parametrize("device", ["950PR_9589", "910B2"])
def test_deployable_plans_need_no_kernel_and_take_the_time_that_was_promised(device):
    free, kept = (pipeline.recommend(CASES, device=device, deployable=flag) for flag in (False, True))
    assert set(pipeline.recommend(CASES, device=device, deployable=True, top=8)["plan_note"].to_pylist()) == {""}
    assert len(set(free["plan_note"].to_pylist())) > 1
    assert (kept["t_total"].to_numpy() <= 1.02 * free["deployable_t_total"].to_numpy()).all()
    assert min(kept["speedup_vs_vendor"].to_pylist()) >= 1


def test_the_rival_is_of_another_branch_and_as_fast_as_a_search_of_that_branch_finds():
    picks = pipeline.recommend(CASES).to_pylist()
    alone = {
        name: pipeline.recommend(CASES, branch=name)["t_total"].to_pylist() for name in ("IterBatch", "MergeBatch")
    }
    ratios = []
    for at, row in enumerate(picks):
        if rival := row["rival_branch"]:
            assert rival != row["plan_branch"] and not {rival, row["plan_branch"]} <= TILED
            assert row["branch_margin_pct"] == pytest.approx(100 * (row["rival_t_total"] / row["t_total"] - 1))
            ratios += [row["rival_t_total"] / alone[rival][at]] if rival in alone and alone[rival][at] else []
    assert len(ratios) > 50 and np.quantile(ratios, 0.8) < 1.02


def test_a_branch_that_needs_a_new_kernel_says_so():
    (row,) = pipeline.recommend(shape="256,8,8,64", device="910B2", branch="MergeBatch", deployable=True).to_pylist()
    assert not row["feasible"] and "needs a new kernel" in row["violations"]
