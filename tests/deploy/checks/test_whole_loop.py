"""From `experiment`, through its script on CPU torch with a stand-in torch_npu, to `ingest` and `calibrate`."""

import json

import pytest

import pipeline
from pipeline.calibration.design import candidates
from tests.calibration.planted import by_name
from tests.deploy.checks.test_run_script import run_script

CHIP, LAUNCH_US = "Ascend910B3", 7


def test_the_times_of_designed_runs_come_back_as_parameters(npupipe, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "_MOST_PRODUCTS", 2**24)  # A CPU has to compute them.
    monkeypatch.setattr(candidates, "_MOST_INSTRUCTIONS", 1000)
    runs = pipeline.experiment(budget=8, out=tmp_path / "runs", device=CHIP).runs
    assert runs["kernel"].null_count == 0
    times = {row["run"]: row["t_total"] + LAUNCH_US for row in runs.to_pylist()}
    done = run_script(tmp_path / "runs", times=times, chip=f"{CHIP},20")
    assert done.returncode == 0, done.stdout + done.stderr

    assert npupipe("ingest", "runs").code == 0
    fits = by_name(json.loads(npupipe("calibrate", "-o", "params.toml", "--format", "json").out))
    launch = fits["method_launch_us", "emitted_kernel:bf16"]
    assert launch["low"] < LAUNCH_US < launch["high"]
    assert (launch["value"], launch["samples"]) == (pytest.approx(LAUNCH_US, abs=1), 8)
    assert npupipe("recommend", "--shape", "8,64,64,64", "--device", CHIP, "--params", "params.toml").code == 0
