"""A run folder's script on CPU torch, with stand-ins for torch_npu and the device compiler."""

import csv
import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

from pipeline.deploy.run_folder import write_run_folder
from pipeline.hardware.machine import load_machine
from tests.deploy.examples import table_of
from tests.deploy.on_cpu import ENVIRONMENT

CASE = {"batch_a": 3, "batch_b": 3, "m": 20, "n": 48, "k": 70}
PLAN = {"plan_branch": "IterBatch"}


def written(folder, *rows):
    return write_run_folder(table_of(*rows), folder, load_machine, "Ascend910B3").to_pylist()


def run_script(folder, *options, times=(), chip="Ascend910B4,20"):
    environment = ENVIRONMENT | {"STAND_IN_TIMES": json.dumps(dict(times)), "STAND_IN_CHIP": chip}
    command = [sys.executable, folder / "run.py", "--calls", "3", *options]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def measured(folder):
    with (folder / "measurements.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_every_kind_of_run_is_timed_on_a_cold_l2_under_the_chips_own_name(tmp_path, npupipe):
    runs = written(
        folder := tmp_path / "run",
        CASE | PLAN | {"trans_a": True, "case_id": '=1+1, "x"'},
        CASE | {"trans_b": True, "batch_shape_a": "3x1", "batch_shape_b": "1x3"},
        CASE | {"dtype_a": "int8", "dtype_b": "int8"},
        CASE | {"batch_b": 1, "has_bias": True},
    )
    done = run_script(folder, times={run["run"]: 11.0 + index for index, run in enumerate(runs)})
    assert done.returncode == 0, done.stdout + done.stderr
    rows = measured(folder)
    assert [row["measured_us"] for row in rows] == [f"{time}.000" for time in (11, 12, 13, 14) for _ in range(3)]
    assert [(row["method"], row["plan_branch"]) for row in rows[::3]] == [
        ("emitted_kernel:bf16", "IterBatch"),
        ("stock_operator:bf16", ""),
        ("stock_operator:int8", ""),
        ("stock_operator:bf16", ""),
    ]
    assert {row["device"] for row in rows} == {"Ascend910B4"}
    assert (rows[0]["case_id"], rows[0]["mte2_us"], rows[0]["mac_us"]) == ('\'=1+1, "x"', "5.5", "")
    assert npupipe("ingest", folder).code == 0
    timed = npupipe("sql", "SELECT measured_us, calls, has_plan FROM measurements ORDER BY 1", "--format", "csv")
    assert timed.out.split()[1:] == ["11,3,true", "12,3,false", "13,3,false", "14,3,false"]


def test_failed_runs_give_no_time_and_a_second_start_does_only_them(tmp_path):
    good, crash, lost = (run["run"] for run in written(tmp_path, *(CASE | {"m": m} for m in (1, 2, 3))))
    first = run_script(tmp_path, times={good: 5, crash: "crash", lost: "lost profile"})
    assert first.returncode == 1
    assert "wrote no kernel_details.csv" in first.stdout
    assert "1 of 3 runs are timed" in first.stdout
    assert {row["run"] for row in measured(tmp_path)} == {good}
    assert run_script(tmp_path, times={good: 99}).returncode == 0
    assert [row["measured_us"] for row in measured(tmp_path)[::3]] == ["5.000", "10.000", "10.000"]


def test_a_second_script_does_not_start_beside_the_first(tmp_path):
    written(tmp_path, CASE)
    with (tmp_path / ".running").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "running in this folder already" in run_script(tmp_path).stdout


def test_a_run_that_hangs_is_ended(tmp_path):
    (run,) = written(tmp_path, CASE)
    assert "still running after 3 s" in run_script(tmp_path, "--timeout", "3", times={run["run"]: "hang"}).stdout


def test_a_kernel_with_wrong_numbers_gives_no_time(tmp_path):
    (run,) = written(tmp_path, CASE | PLAN)
    assert run_script(tmp_path, "--check", run["run"]).stdout == "[PASS]\n"
    kernel = tmp_path / "kernels" / f"{run['kernel']}.py"
    kernel.write_text(kernel.read_text().replace("OUTPUT_PITCH = 48", "OUTPUT_PITCH = 47"))
    assert "outputs are wrong" in run_script(tmp_path).stdout
    assert not (tmp_path / "measurements.csv").exists()


def test_a_kernel_is_not_launched_on_the_other_architecture(tmp_path):
    written(tmp_path, CASE | PLAN)
    assert "this kernel is for Ascend910B3" in run_script(tmp_path, chip="Ascend950PR_9589,32").stdout


def test_a_sweep_with_no_program_builds_and_checks_the_kernel_under_the_simulator(npupipe, tmp_path, monkeypatch):
    tool = Path(__file__).parents[2] / "jobs/external/stand_in_tool.py"
    (tmp_path / "npusim").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{tool}" "$@"\n')
    (tmp_path / "npusim").chmod(0o755)
    path = os.pathsep.join((str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]))
    for name, value in (ENVIRONMENT | {"PATH": path, "ASCEND_TOOLKIT_HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    (tmp_path / "cases.csv").write_text("batch,m,n,k\n64,20,48,70\n")
    assert npupipe("sweep", "cases.csv", "--backend", "npusim", "--top", 1, "--workers", 1).code == 0
    verdicts = npupipe("sql", "SELECT DISTINCT accuracy FROM runs WHERE status = 'ok'", "--format", "csv")
    assert verdicts.out.split() == ["accuracy", "[PASS]"]
