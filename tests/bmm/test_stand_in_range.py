"""A large speed-up over a guessed stock plan may be none."""

import pytest

import pipeline
from pipeline.bmm.sampling import random_cases

NARROW = {"m": 16, "n": 100, "k": 4096}


@pytest.mark.parametrize("device", ["910B2", "950PR_9589"])
def test_only_a_known_stock_plan_makes_a_large_speedup_sure(device):
    rows = pipeline.recommend(random_cases(400, 8), device=device).to_pylist()
    large = [row for row in rows if row["speedup_vs_vendor"] > 1.6]
    assert len(large) > 10
    assert all((row["speedup_low"] <= 1) == row["vendor_stand_in"] for row in large)


def test_a_measurement_that_supports_the_stand_in_restores_the_range():
    stock_us = pipeline.recommend([NARROW], device="910B2")["vendor_t_total"][0].as_py()
    cases = [NARROW | {"measured_us": time} for time in (None, stock_us / 2, stock_us)]
    rows = pipeline.recommend(cases, device="910B2").to_pylist()
    assert [(row["speedup_low"] == 1, row["rests_on"] == "vendor_stand_in") for row in rows] == [
        (doubted, doubted) for doubted in (True, True, False)
    ]
