"""The shipped parameters against the real timings that they were fitted to. The benchmark cross-validates them."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import pipeline
from pipeline.calibration.shipped.copies import read_copies
from pipeline.calibration.shipped.kernels import SOURCES, read_kernels
from pipeline.hardware.devices import load_device
from pipeline.hardware.machine import load_machine
from pipeline.hardware.parameters import fitted_series, shipped_accuracy
from tests.calibration.scoreboard import default_us, errors_pct, ranking


def timings(shared_data, title):
    parts = list(read_kernels(shared_data, [s for s in SOURCES if s.title == title and not s.method]))
    columns = zip(*((default_us(part), part.measured_us, part.tilings_of) for part in parts), strict=True)
    return [np.concatenate(column) for column in columns]


@pytest.mark.parametrize(
    ("title", "most_pct"), [("device times", 2.5), ("inside models", 15), ("batched", 15), ("stated tilings", 9)]
)
def test_the_defaults_predict_device_times_with_their_launch(shared_data, title, most_pct):
    assert errors_pct(*timings(shared_data, title)[:2]).mean() < most_pct


def test_batched_kernels_as_their_rows_name_the_method(shared_data):
    path = shared_data / "device_times/910b_batched.csv"
    measured = pyarrow.csv.read_csv(path)["measured_us"].to_numpy()
    assert errors_pct(pipeline.recommend(path)["expected_us"].to_numpy(), measured).mean() < 15


def test_timed_tilings_come_in_the_right_order(shared_data):
    order, speed = ranking(*timings(shared_data, "stated tilings"))
    assert order >= 95 and speed >= 98


def test_bare_copies(shared_data):
    errors = np.concatenate([errors_pct(default_us(part), part.measured_us) for part in read_copies(shared_data)])
    assert np.median(errors) < 10


def test_short_rows_of_a_transposed_weight_cost_what_was_reported():
    """hw-native-sys/pypto 2309 reports +2, +16 and +23% for [N, K] over [K, N]. No fit has seen these."""
    common = {"m": 16, "k": 5120, "dtype": "bf16", "dtype_c": "fp32", "branch": "ToMatmul", "base_m": 16}
    plans = [
        common | {"n": n, "trans_b": transposed, "base_n": columns, "k_l1": chunk}
        for n, columns, chunk in ((5120, 256, 256), (5120, 512, 64), (17408, 1024, 64))
        for transposed in (False, True)
    ]
    times = pipeline.evaluate(pa.Table.from_pylist(plans), device="Ascend910B2")["t_total"].to_numpy()
    assert times[1::2] / times[::2] == pytest.approx([1.02, 1.16, 1.23], abs=0.12)


@pytest.mark.parametrize(
    ("sku", "series"),
    [("950PR_957b", "950PR"), ("910_9589", "950PR"), ("950DT_9591", "950DT"), ("910_9382", "910B"), ("910B4", "910B"),
     ("910B4-1", "910B4-1"), ("310B1", "")],
)  # fmt: skip
def test_every_chip_of_a_fitted_architecture_has_a_fit_with_its_doubt(sku, series):
    device = load_device(sku)
    assert fitted_series(device) == series
    accuracy, fitted = (
        shipped_accuracy(device),
        [p for p in load_machine(sku).parameters.values() if p.status == "fitted"],
    )
    assert (accuracy is not None) == bool(fitted) == bool(series)
    assert all(parameter.low <= parameter.value <= parameter.high for parameter in fitted)
    assert accuracy is None or 0 < accuracy.mean_error_pct < accuracy.p90_error_pct


def test_t_cmd_is_fitted_below_the_time_of_a_whole_small_command():
    for sku, command_ns in (("950PR_9589", 23.9), ("910B1", 11.2)):  # 302 MB in commands of 128 B
        t_cmd = load_machine(sku).parameters["t_cmd_ns"]
        assert t_cmd.status == "fitted" and 0 < t_cmd.value < command_ns
