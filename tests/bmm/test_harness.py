"""A timing method's launch cost and L2 state reach expected_us, and nothing else."""

import pyarrow as pa
import pytest

import pipeline
from pipeline.bmm.sampling import random_cases

LAUNCH = """
[parameters]
method_launch_us.bf16 = 25
[provenance."method_launch_us.bf16"]
origin = "method wall"
"""


@pytest.fixture
def params(tmp_path):
    def write(text):
        (tmp_path / "p.toml").write_text(text)
        return str(tmp_path / "p.toml")

    return write


def test_times_picks_and_advice_are_the_devices(params):
    cases = random_cases(100, 31, ("bf16", "fp16"))
    timed = pipeline.recommend(cases, params=params("method_launch_us.bf16 = 25\nl2_dirty_share.bf16 = 0.8"))
    assert timed.drop_columns("expected_us") == pipeline.recommend(cases).drop_columns("expected_us")
    for row in timed.to_pylist():
        added = row["expected_us"] - row["vendor_t_total"]
        assert added >= 24.99 if row["dtype_a"] == "bf16" else added == 0


def test_evaluate_holds_a_measurement_against_its_own_methods_time(params):
    plans = {"m": [256] * 3, "n": [256] * 3, "k": [256] * 3, "base_m": [64] * 3, "measured_us": [30.0] * 3}
    table = pa.table(plans | {"case_id": ["a", "b", "c"], "method": ["wall", None, "msprof"]})
    rows = pipeline.evaluate(table, params=params(LAUNCH)).to_pylist()
    assert [row["expected_us"] - row["t_total"] for row in rows] == pytest.approx([25, 25, 0])
    assert [row["error_pct"] for row in rows] == pytest.approx([100 * (row["expected_us"] / 30 - 1) for row in rows])


def test_a_method_that_ends_in_warm_finds_small_operands_in_l2():
    methods = ["msprof_loop_warm", "Warm", "msprof", "after warm-up", "swarm", None]
    cases = pa.Table.from_pylist([{"m": 16, "n": n, "k": 4096, "method": x} for n in (4096, 65536) for x in methods])
    rows = pipeline.recommend(cases, device="Ascend910B2")
    assert rows["vendor_t_total"] == pipeline.recommend(cases.drop_columns("method"), device="910B2")["vendor_t_total"]
    shares = rows["expected_us"].to_numpy() / rows["vendor_t_total"].to_numpy()
    # L2 is over twice as quick as GM, and holds the 34 MB but not the 537 MB.
    assert (shares[:2] < 0.7).all() and shares[2:] == pytest.approx(1)


def test_a_warm_loop_keeps_its_l2_until_that_is_set_or_fitted(params):
    case = [{"m": 16, "n": 4096, "k": 4096, "method": "loop_warm", "device": "910B2"}]

    def expected(**options):
        return pipeline.recommend(case, **options)["expected_us"][0].as_py()

    cold = pipeline.recommend(case)["vendor_t_total"][0].as_py()
    assert expected(set={"method_launch_us.bf16": 1}) == pytest.approx(expected() + 1)
    assert expected(set={"l2_warm_share.bf16": 0}) == pytest.approx(cold)
    fitted = '[parameters]\nl2_warm_share.bf16 = 0\n[provenance."l2_warm_share.bf16"]\norigin = "method {}"'
    assert expected(params=params(fitted.format("loop_warm"))) == pytest.approx(cold)
    assert expected(params=params(fitted.format("another"))) == expected() < 0.7 * cold
