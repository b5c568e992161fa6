from pipeline.bmm.cases import case_table
from pipeline.calibration.validation import flip_table
from pipeline.hardware.machine import load_machine


def test_a_flip_shows_two_different_plans():
    cases = case_table([{"m": 16, "n": n, "k": k, "trans_b": True} for n in (4096, 8192) for k in (1023, 2047, 4096)])
    flips = flip_table(cases, load_machine(), load_machine(overrides={"t_cmd_ns": 200})).to_pylist()
    assert flips
    assert all(flip["plan_before"] != flip["plan_after"] for flip in flips)


def test_the_same_parameters_flip_nothing():
    assert not len(flip_table(case_table([{"m": 16, "n": 64, "k": 64}]), load_machine(), load_machine()))
