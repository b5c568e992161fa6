"""Sweeps that nobody designed for a fit. The benchmarks repeat this a hundred times."""

import numpy as np
import pytest

import pipeline
from tests.calibration import ordinary
from tests.calibration.planted import add

GRIDS = [
    ({"batch": [16, 128], "m": [1, 8, 64], "n": [128, 512], "k": [128, 512]}, 18, 4),
    ({"batch": [16, 128], "m": [4, 16], "n": [128, 512, 1024], "k": [128], "trans_b": True}, 18, 10),
    ({"m": [16, 64], "n": [256, 1024], "k": [4096, 8192]}, 60, 4),
]


@pytest.fixture(autouse=True)
def quick_sweeps(monkeypatch):
    ordinary.without_analysis(monkeypatch)


@pytest.mark.parametrize(("grid", "t_cmd", "reach"), GRIDS, ids=["attention", "short_k", "long_k"])
def test_t_cmd_is_found_where_all_cores_load_at_once(tmp_path, grid, t_cmd, reach):
    found = ordinary.estimates_of(ordinary.run_sweep(tmp_path / "sweep", grid, {"t_cmd_ns": t_cmd}))
    [fit] = [estimate for estimate in found if estimate.unknown.name == "t_cmd_ns"]
    assert t_cmd - reach < fit.low <= t_cmd <= fit.high < t_cmd + reach


def test_a_quantised_operators_start_is_not_taken_for_the_launch(tmp_path):
    grid, truth = {"m": [16, 64], "n": [64, 256], "k": [128, 512], "dtype": "fp8"}, {"launch_us": 2.0}
    score = ordinary.Score()
    score.add(ordinary.estimates_of(ordinary.run_sweep(tmp_path / "sweep", grid, truth)), truth)
    assert score.sweeps_refuting == 0
    assert all(score.held["launch_us"] + score.held["quantised_launch_us"])


def test_the_launch_is_told_from_the_910bs_ramp_up(tmp_path):
    night, lake = tmp_path / "night.toml", tmp_path / "lake"
    grid = "batch = [1, 16]\nm = [16, 128]\nn = [256, 1024]\nk = [512, 2048]"
    night.write_text(f'top = 2\n[[family]]\nname = "grid"\n{grid}')
    pipeline.sweep(str(night), device="910B2", overrides={"launch_us": 2}, lake=lake, out=tmp_path / "sweep")
    fits = pipeline.calibrate(lake=lake, folds=0, out=tmp_path / "fit").fits.to_pylist()
    assert [fit["value"] for fit in fits if fit["parameter"] == "launch_us"] == pytest.approx([2], rel=0.05)


def test_no_planted_value_is_refuted_in_random_sweeps(tmp_path):
    score, random = ordinary.Score(), np.random.default_rng(0)
    for number in range(2):
        grid, truth = ordinary.random_grid(random, 12, 2**30), ordinary.random_truth(random)
        score.add(ordinary.estimates_of(ordinary.run_sweep(tmp_path / str(number), grid, truth)), truth)
    assert (score.sweeps_refuting, score.held["t_cmd_ns"]) == (0, [True, True])


def test_on_totals_a_slow_l2_does_not_pass_for_slow_writes(tmp_path):
    truth = {"l2_bandwidth_gbps": 2500}
    grid = {"batch": [1, 4], "m": [256, 1024], "n": [512, 2048], "k": [64, 512]}
    plans = pipeline.connect(ordinary.run_sweep(tmp_path / "sweep", grid, truth)).sql("FROM recommendations")
    times = tmp_path / "times.csv"
    ordinary.write_simulated_times(times, plans.to_arrow_table(), truth, np.random.default_rng(0), noise=0)
    add(tmp_path / "lake", times)
    score = ordinary.Score()
    score.add(ordinary.estimates_of(tmp_path / "lake"), truth)
    assert (score.sweeps_refuting, score.held["l2_bandwidth_gbps"]) == (0, [True])
