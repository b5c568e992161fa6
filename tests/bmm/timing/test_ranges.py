import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

import pipeline
from pipeline.bmm.cases import case_records
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.search.best import best_plans, stock_plans
from pipeline.bmm.timing.ranges import speedup_ranges
from pipeline.bmm.timing.total import time_plans
from pipeline.calibration.shipped.kernels import read_kernels
from pipeline.hardware.doubts import ratio_error
from pipeline.hardware.machine import load_machine
from pipeline.hardware.parameters import Parameter

CASES = case_records(random_cases(300, 11))


def speedups(plans, stock, machine):
    return time_plans(CASES, stock, machine).total / time_plans(CASES, plans, machine).total


def picks_and_stock(machine):
    return best_plans(CASES, machine).plans[:, 0].copy(), stock_plans(CASES, machine)


def test_one_doubt_and_the_models_error_add_as_squares():
    machine = load_machine()
    plans, stock = picks_and_stock(machine)
    parameters = machine.parameters | {"t_cmd_ns": Parameter(100, "fitted", "", 0, 200)}
    machine = replace(machine, parameters=parameters, given=frozenset(parameters.keys() - {"t_cmd_ns"}))
    centre, *ends = (np.log(speedups(plans, stock, machine.with_values({"t_cmd_ns": ns}))) for ns in (100, 0, 200))
    down, up = (centre - np.min(ends, 0)).clip(0), (np.max(ends, 0) - centre).clip(0)
    ranges, error, moved = (
        speedup_ranges(CASES, plans, stock, machine),
        ratio_error(machine.device),
        abs(ends[1] - centre) > 0.02,
    )
    assert moved.sum() > 30
    assert ranges.low[moved] == pytest.approx(np.exp(centre - np.hypot(down, error))[moved])
    assert ranges.high[moved] == pytest.approx(np.exp(centre + np.hypot(up, error))[moved])
    assert set(ranges.rests_on.filter(moved).to_pylist()) == {"t_cmd_ns"}


@pytest.mark.parametrize(
    ("sku", "params"), [("950PR_9589", "default"), ("950PR_9589", "datasheet"), ("910B2", "default")]
)
def test_the_range_holds_the_speedup_at_either_end_of_any_parameter(sku, params):
    machine = load_machine(sku, params)
    plans, stock = picks_and_stock(machine)
    low, high, _ = speedup_ranges(CASES, plans, stock, machine)
    ends = [{doubt.parameter: end} for doubt in machine.doubts for end in doubt.ends]
    moved = np.array([speedups(plans, stock, machine.with_values(values)) for values in ends])
    assert ((low <= moved) & (moved <= high)).all(axis=0).mean() >= 0.98


def test_a_value_that_the_user_sets_is_in_no_doubt_and_an_unmeasured_chip_in_more():
    assert "t_cmd_ns" in {doubt.parameter for doubt in load_machine().doubts}
    assert "t_cmd_ns" not in {doubt.parameter for doubt in load_machine(overrides={"t_cmd_ns": 50}).doubts}
    assert ratio_error(load_machine("310B1").device) > ratio_error(load_machine().device) > math.log(1.05)


def test_only_the_stock_plan_has_no_range():
    for row in pipeline.recommend(random_cases(100, 12), top=2).to_pylist():
        if row["is_vendor"]:
            assert (row["speedup_low"], row["speedup_high"], row["rests_on"]) == (1, 1, None)
        else:
            assert row["speedup_low"] < row["speedup_vs_vendor"] < row["speedup_high"]


def test_the_range_holds_four_in_five_real_ratios_of_two_tilings(shared_data):
    held, widths = [], []
    for kernels in read_kernels(shared_data):
        names = kernels.tilings_of
        pairs = [
            pair for pair in itertools.combinations(np.flatnonzero(names != ""), 2) if len(set(names[[*pair]])) == 1
        ]
        if pairs:
            one, other = np.transpose(pairs)
            machine = load_machine(kernels.machine.device.sku)
            low, high, _ = speedup_ranges(kernels.cases[one], kernels.plans[one], kernels.plans[other], machine)
            real = kernels.measured_us[other] / kernels.measured_us[one]
            held += list((low <= real) & (real <= high))
            widths += list(high / low)
    print(f"{np.mean(held):.0%} of {len(held)} ratios are held, and the median high / low is {np.median(widths):.2f}")
    assert np.mean(held) >= 0.8
    assert np.median(widths) < 1.6
