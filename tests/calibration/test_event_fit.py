import json

import pytest

from pipeline.calibration.event_fit import SETTINGS
from tests.calibration.planted import TRACED, by_name, fits_of, write_trace


@pytest.mark.parametrize("t_cmd", [0, 20, 50])
def test_a_noisy_trace_gives_back_what_was_planted(tmp_path, t_cmd):
    truth = TRACED | {"t_cmd_ns": t_cmd}
    fits = fits_of(tmp_path / "lake", write_trace(tmp_path / "trace_core0.json", truth))
    assert {name: fits[name]["value"] for name in truth} == pytest.approx(truth, rel=0.02, abs=0.05 if t_cmd else 0.5)
    assert fits["cube_factor.fp8"]["verdict"] == "refuted"
    assert fits["gm_bandwidth_gbps"]["status"] == "undetermined"  # One core cannot fill GM.


def test_one_transfer_size_cannot_separate_t_cmd_from_bandwidth(tmp_path):
    fits = fits_of(tmp_path / "lake", write_trace(tmp_path / "trace_core0.json", loads=[(16384, 8)]))
    for name, assumed in (("t_cmd_ns", 18), ("core_bandwidth_gbps", 165)):
        assert (fits[name]["status"], fits[name]["value"], fits[name]["low"]) == ("undetermined", assumed, None)
        assert "several sizes" in fits[name]["reason"]
    assert fits["read_latency_ns"]["value"] == pytest.approx(400, rel=0.02)


def test_a_trace_of_execution_times_shows_costs_as_they_are(tmp_path):
    fits = fits_of(tmp_path / "lake", write_trace(tmp_path / "trace_core0.json", queued=False))
    assert fits["t_cmd_ns"]["value"] == pytest.approx(50, abs=1)


def test_a_long_run_is_fitted_on_its_opening(tmp_path, monkeypatch):
    monkeypatch.setitem(SETTINGS, "max_events", 520)
    fits = fits_of(tmp_path / "lake", write_trace(tmp_path / "trace_core0.json"))
    assert 200 < fits["t_cmd_ns"]["samples"] < 400  # About half of the 560 loads.
    assert fits["t_cmd_ns"]["value"] == pytest.approx(50, abs=1)


def test_the_real_loop_of_one_step_size_determines_neither_t_cmd_nor_the_cube(npupipe, shared_data):
    assert npupipe("ingest", shared_data / "traces/msprof_950_matmul", "--device", "950PR_9599").code == 0
    fits = by_name(json.loads(npupipe("calibrate", "--format", "json").out))
    assert [fits[name]["status"] for name in ("t_cmd_ns", "cube_tflops")] == ["undetermined"] * 2


def test_the_calibration_sweep_determines_every_parameter_of_a_plain_kernel(npupipe):
    truth = {"t_cmd_ns": 50, "cube_factor.fp4": 3.5, "vector_factor.int8": 3, "gm_bandwidth_gbps": 1500, "launch_us": 1}
    truth["saturation_bytes"] = 2048  # The default is too small to slow more than one size of block.
    planted = [f"--set={name}={value}" for name, value in truth.items()]
    assert npupipe("sweep", "calibration", "--workers", 1, "--top", 0, *planted).code == 0
    outcome = npupipe("calibrate", "--folds", 0, "--format", "json")
    fits = by_name(json.loads(outcome.out))
    other_operators = {
        "dequantise_passes",
        "widen_passes",
        *(f"{n}_launch_us" for n in ("stage", "grouped")),
    }
    assert {name for name, fit in fits.items() if fit["status"] != "fitted"} == other_operators
    assert {name: fits[name]["value"] for name in truth} == pytest.approx(truth, rel=0.01)
    assert "only tests the method" in outcome.err
