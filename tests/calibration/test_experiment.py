import csv
import json
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.calibration.design import experiment
from pipeline.calibration.design.optimal import Design
from pipeline.readers.cases.read import read_cases
from tests.calibration import ordinary
from tests.calibration.planted import add, random_shapes, write_timings


def planned(folder):
    with Path(folder, "plans.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def few_candidates(monkeypatch):
    monkeypatch.setattr(experiment, "_CANDIDATES", 600)


def test_a_line_is_best_measured_at_its_ends():
    x = np.array([0, 0.5, -1, 0.1, 1, -0.5, 2])
    design = Design(100 * np.column_stack([np.ones(len(x)), x]), np.eye(2), np.zeros(2), np.ones(2))
    design.fill(2, lambda row: x[row] != 2)
    assert sorted(x[design.rows]) == [-1, 1]


def test_fifty_runs_time_both_batched_branches_and_pin_t_cmd(tmp_path):
    cases = [{"batch": 128, "m": m, "n": 128, "k": 512} for m in range(1, 17)]
    result = pipeline.experiment(cases, budget=50, out=tmp_path / "runs")
    rows = planned(tmp_path / "runs")
    merged, iterated = (
        {row["case_id"] for row in rows if row["plan_branch"] == b} for b in ("MergeBatch", "IterBatch")
    )
    assert len(rows) == 50
    assert len(merged & iterated) >= 3

    low, high = ordinary.t_cmd_from(tmp_path / "designed", result.runs, 30, seed=0)
    assert 26 < low < 30 < high < 34
    [expected] = [row["plus_minus"] for row in result.parameters.to_pylist() if row["parameter"] == "t_cmd_ns"]
    assert 1 / 3 < (high - low) / 2 / expected < 3


def test_the_stock_operator_alone_needs_no_kernel_and_its_times_come_back(npupipe, few_candidates):
    outcome = npupipe("experiment", "--stock-only", "--budget", 12, "-o", "my runs", "--device", "910B2")
    assert (outcome.code, "t_cmd_ns" in outcome.out, "python 'my runs/run.py'" in outcome.err) == (0, True, True)
    rows = planned("my runs")
    assert ({row["plan_branch"] for row in rows}, len(rows), Path("my runs/kernels").exists()) == ({""}, 12, False)
    with Path("timed.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "measured_us"])
        writer.writeheader()
        writer.writerows(row | {"measured_us": 900} for row in rows)
    add(Path("lake"), Path("timed.csv"))
    assert json.loads(npupipe("sql", "SELECT count(*) AS n FROM measurements", "--format", "json").out) == [{"n": 12}]


def test_a_close_call_that_is_not_timed_says_what_to_change(tmp_path, few_candidates):
    case = {"batch": 128, "m": 8, "n": 128, "k": 512, "dtype": "int8", "trans_b": True}
    cases = [case | {"case_id": "usual"}, case | {"case_id": "sums", "dtype_c": "int32"}]
    calls = pipeline.experiment(cases, budget=4, out=tmp_path).close_calls.to_pylist()
    usual, sums = ({call["why_not"] for call in calls if call["case_id"] == name} for name in ("usual", "sums"))
    assert [reason.rpartition("; ")[2] for reason in usual] == ["set dtype_c to int32"]
    assert sums == {"", "the budget is spent"}
    assert all(call["both_timed"] == (not call["why_not"]) for call in calls)


def test_each_plan_is_stated_in_full(tmp_path, few_candidates):
    result = pipeline.experiment(budget=4, out=tmp_path)
    again = pipeline.evaluate(read_cases(tmp_path / "plans.csv"), overrides={"t_cmd_ns": 200})
    names = [name for name in result.runs.column_names if name.startswith("plan_") and name != "plan_note"]
    assert again.select(names) == result.runs.select(names)  # Nothing is left to a search on another chip.


def test_what_a_calibration_has_settled_gets_no_more_runs(npupipe, few_candidates):
    def purposes(*options):
        assert npupipe("experiment", "--stock-only", "--budget", 20, "-o", "runs", *options).code == 0
        return {row["family"] for row in planned("runs")}

    provenance = 'status = "fitted"\norigin = "my chip"\nlow = 431.9\nhigh = 432.1'
    Path("p.toml").write_text(
        'format_version = 1\ndevice = "Ascend950PR_9589"\nbase = "default"\n'
        f"[parameters]\ncube_tflops = 432\n[provenance.cube_tflops]\n{provenance}\n"
    )
    assert "cube_tflops" in purposes() - purposes("--params", "p.toml")


def test_calibrate_names_the_command_where_it_says_undetermined(npupipe):
    add(Path("lake"), write_timings(Path("bench.csv"), random_shapes(2, seed=0)))
    command = "npupipe experiment --device Ascend950PR_9589 --budget 50 -o runs"
    assert command in npupipe("calibrate", "--folds", 0).out
    assert command in npupipe("calibrate", "--folds", 0, "--format", "json").err


@pytest.mark.parametrize(
    ("options", "message"),
    [(["two.csv"], "add --device"), (["-o", "two.csv"], "is a file"), (["none.csv"], "none.csv")],
)
def test_bad_usage_gets_one_line(npupipe, few_candidates, options, message):
    Path("two.csv").write_text("m,n,k,device\n64,64,64,Ascend910B2\n64,64,64,Ascend910B3\n")
    outcome = npupipe("experiment", "--budget", 1, "--stock-only", "-o", "runs", *options)
    assert (outcome.code, outcome.out, message in outcome.err, Path("runs").exists()) == (2, "", True, False)
