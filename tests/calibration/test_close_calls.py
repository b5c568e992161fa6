from pipeline.bmm.sampling import random_cases
from pipeline.calibration.design.close_calls import rivals_in
from pipeline.hardware.machine import load_machine


def test_a_stock_plan_that_is_the_best_of_its_branch_is_a_rival_once():
    rivals = rivals_in(random_cases(300, 4), load_machine())
    runs = list(zip(rivals.leaders.tolist(), rivals.runs.plans.tolist(), strict=True))
    assert len(set(runs)) == len(runs) > 400
