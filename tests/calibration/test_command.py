import csv
import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

from pipeline.hardware.machine import load_machine
from pipeline.hardware.parameters import METHOD_PARAMETERS
from pipeline.resources import config_path
from tests.calibration.planted import TIMED, add, random_shapes, write_timings, write_trace

LAKE = Path("lake")
SHAPES = random_shapes(60, seed=2, dtypes=["bf16"])
QUICK = ("--folds", 0, "--params", "datasheet")


def timed(name, launch_us, shapes=SHAPES, sweep="data", **options):
    add(
        LAKE, write_timings(Path(f"{name}.csv"), shapes, TIMED | {"method_launch_us.bf16": launch_us}, **options), sweep
    )


def rows(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_file_predicts_unseen_shapes_and_the_tables_are_kept(npupipe):
    timed("bench", 20)
    outcome = npupipe("calibrate", "-o", "p.toml", "--params", "datasheet", "--folds", 3)
    assert outcome.code == 0
    assert all(part in outcome.out for part in ("Fitted", "cross-validated", "Worst residuals", "recommendations flip"))
    truth = TIMED | {"method_launch_us.bf16": 20}
    write_timings(Path("unseen.csv"), random_shapes(40, 3, ["bf16"]), truth, spread=0, outliers=0)
    assert npupipe("recommend", "unseen.csv", "--params", "p.toml", "-o", "out.csv").code == 0
    assert np.mean([abs(float(row["expected_us"]) / float(row["measured_us"]) - 1) for row in rows("out.csv")]) < 0.02

    total = rows("results/data/calibration_errors.csv")[0]
    assert float(total["fitted_pct"]) < float(total["held_out_pct"]) < 6 < float(total["before_pct"])
    assert npupipe("calibrate", *QUICK).code == 0
    stored = npupipe("sql", "SELECT count(*) AS n FROM calibration_residuals", "--format", "json")
    assert json.loads(stored.out) == [{"n": len(SHAPES)}]


def test_of_two_methods_for_one_dtype_the_file_holds_one(npupipe):
    timed("clock", 30)
    timed("events", 4, SHAPES[:40])
    outcome = npupipe("calibrate", "-o", "p.toml", *QUICK)
    assert "2 methods time bf16" in outcome.err
    assert load_machine(params="p.toml")["method_launch_us.bf16"] == pytest.approx(30, abs=1)
    assert npupipe("calibrate", "-o", "p.toml", "--method", "events:bf16", *QUICK).code == 0
    assert load_machine(params="p.toml")["method_launch_us.bf16"] == pytest.approx(4, abs=1)


def test_sources_are_fitted_apart_and_the_most_real_is_written(npupipe):
    timed("chip", 10)
    add(LAKE, write_timings(Path("sim.csv"), SHAPES, {"gm_bandwidth_gbps": 900}, source="embedded"))
    fits = json.loads(npupipe("calibrate", "-o", "p.toml", "--format", "json", *QUICK).out)
    found = {fit["source"]: fit["value"] for fit in fits if fit["parameter"] == "gm_bandwidth_gbps"}
    assert found == pytest.approx({"silicon": 1350, "embedded": 900}, rel=0.06)
    assert load_machine(params="p.toml")["gm_bandwidth_gbps"] == pytest.approx(found["silicon"], rel=1e-3)


def test_embedded_data_passes_no_judgement_on_theory(npupipe):
    timed("sim", 5, source="embedded")
    out = npupipe("calibrate", *QUICK).out
    assert ("only tests the method" in out, "The data refutes" in out) == (True, False)


def test_theory_suits_a_chip_that_lacks_some_of_its_types(npupipe):
    Path("old.csv").write_text("device,source,m,n,k,dtype,measured_us\nAscend910B2,silicon,512,512,512,bf16,9\n")
    add(LAKE, Path("old.csv"))
    outcome = npupipe("calibrate", "--params", "theory", "-o", "p.toml", "--format", "json")
    assert outcome.code == 0
    assert "cube_factor.fp8" not in {fit["parameter"] for fit in json.loads(outcome.out)}


def test_contradictory_repeats_and_a_poor_fit_are_said(npupipe):
    lines = [f"Ascend950PR_9589,silicon,{m},8192,8192,bf16,{us}" for m in (16, 2048, 16384) for us in (900, 1800)]
    Path("odd.csv").write_text("\n".join(["device,source,m,n,k,dtype,measured_us", *lines]))
    add(LAKE, Path("odd.csv"))
    messages = npupipe("calibrate", *QUICK).err
    assert "repeats of 3 of 3 measurements scatter" in messages
    assert "still misses odd:bf16" in messages


def test_a_fixed_parameter_keeps_its_value(npupipe):
    timed("bench", 5)
    assert npupipe("calibrate", "-o", "p.toml", "--set", "cube_tflops=410", "--fix", "cube_tflops", *QUICK).code == 0
    assert load_machine(params="p.toml")["cube_tflops"] == 410


def test_a_trace_that_names_no_chip_needs_one(npupipe):
    add(LAKE, write_trace(Path("trace_core0.json")), device=None)
    outcome = npupipe("calibrate")
    assert (outcome.code, "add --device" in outcome.err) == (2, True)
    assert npupipe("calibrate", "--device", "950PR_9589", "-o", "p.toml").code == 0
    assert load_machine(params="p.toml")["t_cmd_ns"] == pytest.approx(50, abs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "p.csv"], "name a .toml file"),
        (["--name", "dta"], "did you mean data"),
        (["--device", "910B4"], "no measurements or runs for Ascend910B4"),
        (["--source", "vendor_sim"], "no measurements or runs for vendor_sim"),
        (["--fix", "tcmd_ns"], "did you mean t_cmd_ns"),
        (["--method", "other", "-o", "p.toml"], "the data has only bench:bf16"),
        (["--method", "bench:bf16"], "add -o"),
        (["--lake", "nowhere"], "no lake"),
    ],
)
def test_bad_usage_gets_one_line(npupipe, options, message):
    timed("bench", 5, SHAPES[:4])
    outcome = npupipe("calibrate", *options)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


def test_one_file_cannot_hold_two_chips(npupipe, shared_data):
    for name in ("950pr_vendor_sim", "950dt_vendor_sim"):
        add(LAKE, shared_data / f"measurements/{name}.csv")
    outcome = npupipe("calibrate", "-o", "p.toml")
    assert (outcome.code, "add --device" in outcome.err) == (2, True)


def test_silicon_refutes_486_tflops_and_confirms_the_fp4_factor(npupipe, shared_data):
    add(LAKE, shared_data / "measurements/950pr_silicon_wallclock.csv")
    out = npupipe("calibrate", "--folds", 0).out
    assert "refutes theory's cube_tflops = 486" in out
    assert "confirms theory's cube_factor.fp4 = 4 " in out


def test_a_profile_is_held_against_the_model_stage_by_stage(npupipe, shared_data):
    assert npupipe("ingest", shared_data / "profiles/op_summary_910c.csv.gz", "--device", "910B4-1").code == 0
    assert npupipe("calibrate", "--out", "out", *QUICK).code == 0
    assert {"mte2", "mmad", "total"} <= {row["stage"] for row in rows("out/calibration_stages.csv")}


def shipped(folder):
    return {path.name: tomllib.loads(path.read_text())["parameters"] for path in folder.glob("fitted_*.toml")}


def test_the_defaults_hold_nothing_of_a_timing_method():
    names = [name for parameters in shipped(config_path("parameters")).values() for name in parameters]
    assert "gm_bandwidth_gbps" in names
    assert not [name for name in names if name.startswith(METHOD_PARAMETERS)]
