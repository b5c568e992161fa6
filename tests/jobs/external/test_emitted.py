"""Sweeps without a program. A shell script stands in for the host's Python, and keeps what it was asked to run."""

import csv
import io
import sys
from pathlib import Path

import pytest

from tests.jobs.in_process import analyse_with, sweep_in_process

SWEEP = """top = 1
[[family]]
name = "f"
batch = 128
m = 4
n = 128
k = 512
bias = [false, true]
plan_branch = "IterBatch"
plan_used_core_num = 7
plan_l2_policy_in = "non_allocate"
"""
PYTHON = """[ "$1" = -c ] && exec echo $MISSING
cp plans.csv "$KEPT/$3.csv"; echo "$MSPROF_SIMULATOR_MODE" > "$KEPT/mode"
echo "$VERDICT"
"""


@pytest.fixture
def sweep(npupipe, tmp_path, monkeypatch):
    sweep_in_process(monkeypatch)
    analyse_with(monkeypatch)
    (tools := tmp_path / "bin").mkdir()
    tool = f'exec "{sys.executable}" -S "{Path(__file__).with_name("stand_in_tool.py")}" "$@"'
    for name, body in (("npusim", tool), ("msprof", tool), ("python3", PYTHON)):
        (tools / name).write_text(f"#!/bin/sh\n{body}\n")
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tools), prepend=":")
    for name in ("ASCEND_TOOLKIT_HOME", "ASCEND_HOME_PATH", "KEPT"):
        monkeypatch.setenv(name, str(tmp_path))

    def run(backend, table="", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "mine.toml").write_text(SWEEP + table)
        return npupipe("sweep", "mine.toml", "--backend", backend, "--workers", 1)

    return run


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_each_time_is_stored_under_the_plan_of_the_kernel_that_ran(sweep, npupipe, tmp_path):
    assert sweep("msprof", VERDICT="[PASS]").code == 0
    runs = rows(npupipe("sql", "FROM recommendations JOIN runs USING (sweep, run_id)", "--format", "csv").out)
    ran = [row for path in tmp_path.glob("run_*.csv") for row in rows(path.read_text())]
    names = [name for name in ran[0] if name.startswith("plan_")]
    timed = [run for run in runs if run["status"] == "ok"]
    assert sorted([run[name] for name in names] for run in timed) == sorted(
        [row[name] for name in names] for row in ran
    )
    assert [run["plan_l2_policy_in"] for run in timed if run["is_user_plan"] == "true"] == ["allocate"]
    biased = {(run["status"], run["error"]) for run in runs if run["has_bias"] == "true"}
    assert biased == {("skipped", "the plan has no kernel: a bias is unchecked")}
    assert (tmp_path / "mode").read_text() == "1\n"


def test_a_kernel_whose_result_was_not_checked_gives_no_time(sweep, npupipe):
    assert sweep("npusim", "[backend]\nretries = 0").code == 1
    assert "never checked" in npupipe("sql", "SELECT error FROM runs", "--format", "csv").out
    assert npupipe("sql", "SELECT count(total_us) FROM runs", "--format", "csv").out.split()[1] == "0"


@pytest.mark.parametrize(
    ("table", "variables", "message"),
    [
        ("", {"MISSING": "torch_npu ptodsl"}, "need torch_npu, ptodsl"),
        ("", {"ASCEND_HOME_PATH": ""}, "needs ASCEND_HOME_PATH"),
        ('[backend]\nargs = "{m}"', {}, "give program too"),
    ],
)
def test_what_is_missing_is_named_before_any_job(sweep, table, variables, message):
    outcome = sweep("npusim", table, **variables)
    assert outcome.code == 2
    assert message in outcome.err
