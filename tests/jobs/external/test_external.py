import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from pipeline.bmm.cases import case_table
from pipeline.errors import InputError
from pipeline.hardware.devices import load_device
from pipeline.jobs.external import supervisor as external_supervisor
from pipeline.jobs.external.run import prepare_backend
from pipeline.jobs.worker_environment import worker_environment
from pipeline.readers.sweeps.schema import ProgramSettings

DEVICE = load_device("Ascend950PR_9589")
ROW = case_table([{"m": 8, "n": 2, "k": 3, "batch_a": 4, "trans_b": True}]).to_pylist()[0] | {"plan_base_m": 16}
# It ignores polite signals, and leaves an orphan in a session of its own.
STUBBORN = 'trap "" INT TERM; echo $$ > "$PIDS"; (setsid sleep 60 & echo $! >> "$PIDS"); exec sleep 60'


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def backend(tmp_path, monkeypatch):
    """Puts the stand-in on PATH under both tools' names, and gives a back end whose program is this shell text."""
    (tools := tmp_path / "bin").mkdir()
    for name in ("npusim", "msprof"):
        script(tools / name, f'exec "{sys.executable}" -S "{Path(__file__).with_name("stand_in_tool.py")}" "$@"')
    monkeypatch.setenv("PATH", str(tools), prepend=":")
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", str(tmp_path))
    monkeypatch.setenv("PIDS", str(tmp_path / "pids"))

    def prepare(body="true", name="npusim", device=DEVICE, **settings):
        defaults = {"program": script(tmp_path / "my app", body), "args": "{m}", "retries": 0}
        return prepare_backend(name, ProgramSettings(**defaults | settings), [device])

    return prepare


def run(backend, tmp_path, row=ROW):
    tables = pickle.loads(pickle.dumps(backend)).run(row, "r1", tmp_path / "job", DEVICE)
    return tables["runs"].to_pylist()[0], tables


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stubborn_pids(tmp_path):
    return [int(pid) for pid in (tmp_path / "pids").read_text().split()] if (tmp_path / "pids").exists() else []


@pytest.mark.parametrize("name", ["npusim", "msprof"])
def test_a_job_gives_its_events_and_keeps_the_verdict_and_the_log(backend, tmp_path, name):
    row, tables = run(backend('echo "[PASS] max error 0.001"', name), tmp_path)
    assert (row["status"], row["error"], row["total_ticks"]) == ("ok", None, 165 * 8 + 330)
    assert (row["source"], row["backend"], row["accuracy"]) == ("vendor_sim", name, "[PASS] max error 0.001")
    assert tables["events"]["run_id"].to_pylist() == ["r1", "r1"]
    assert sorted(path.name for path in Path(row["origin"]).iterdir()) == ["attempt1.log", "output"]


@pytest.mark.parametrize("name", ["npusim", "msprof"])
def test_values_reach_the_program_as_single_arguments(backend, tmp_path, name):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "weights").write_text("w\n")
    args = "{m} --id={case_id} {batch},{base_m},{plan_base_m} {trans_b} {{x}}"
    body = '(printf "%s\\n" "$@"; cat data/weights) > "$PIDS"'
    case_id = "a'b $(touch pwned); {m} ../x"
    run(backend(body, name, args=args, files=[tmp_path / "data"]), tmp_path, ROW | {"case_id": case_id})
    assert (tmp_path / "pids").read_text().splitlines() == ["8", f"--id={case_id}", "4,16,16", "1", "{x}", "w"]


@pytest.mark.parametrize(
    ("body", "settings", "message"),
    [
        ("exit 3", {}, "npusim exited with 1: Simulation FAILED, exit 3"),
        ('echo "[ERROR] 7 values differ"; exit 1', {}, "[ERROR] 7 values differ"),
        ("exit 3", {"name": "msprof"}, "Child process exited with return value 3"),
        ("kill -SEGV $$", {"name": "msprof"}, "Child process killed by signal 11"),
        ('echo "[ERROR] Running task failed"', {"name": "msprof"}, "the program failed under msprof"),
        ("true", {"name": "msprof", "env": {"REPORT": "lost core"}}, "core1.cubecore0 ran and has no trace"),
        ("true", {"name": "msprof", "kernel": "gemm"}, "is a kernel named like 'gemm'"),
        ("true", {"name": "msprof", "env": {"KERNELS": "fill cast"}}, "set kernel in [backend]"),
        ("true", {"env": {"KERNELS": "my_bmm MatMulV2"}}, "one of ['MatMulV2', 'my_bmm']"),
        ("true", {"name": "msprof", "env": {"KERNELS": "my_bmm MatMulV2"}}, "one of ['MatMulV2', 'my_bmm']"),
        ("true", {"kernel": "gemm"}, "no launch is named like gemm"),
        ("true", {"env": {"KERNELS": "bmm_early"}}, "the kernel left early"),
        ("true", {"env": {"REPORT": "nothing"}}, "exited with 0 but wrote no report: auto generate report failed!"),
        ("true", {"env": {"REPORT": "no record", "CORES": "32"}}, "traced only some cores"),
        ("true", {"env": {"KERNELS": "fill cast"}}, "set kernel in [backend]"),
        ('echo "[FAIL] 7 wrong"; echo "[PASS] other"', {}, "wrong result: [FAIL] 7 wrong"),
    ],
)
def test_a_failure_gives_its_cause_and_its_log(backend, tmp_path, body, settings, message):
    row, tables = run(backend(body, **settings), tmp_path)
    assert (row["status"], list(tables)) == ("failed", ["runs"])
    assert message in row["error"]
    assert str(tmp_path / "job" / "attempt1.log") in row["error"]


@pytest.mark.parametrize("name", ["npusim", "msprof"])
@pytest.mark.parametrize(
    ("kernels", "kernel", "launch"),
    [
        ("fill MatMul MatMul cast", None, 2),
        ("fill MatMul _Z4cast", "cast", 2),
        ("bmm bmm_check", "bmm", 0),
        ("mine " * 12, None, 11),
    ],
)
def test_the_right_launch_of_several_is_read(backend, tmp_path, name, kernels, kernel, launch):
    row, _ = run(backend(name=name, kernel=kernel, env={"KERNELS": kernels}), tmp_path)
    assert row["total_ticks"] == 165 * (8 + launch) + 330


@pytest.mark.parametrize("env", [{"REPORT": "none"}, {"REPORT": "broken"}, {"KERNELS": "bmm bmm_empty"}])
def test_a_good_record_counts_although_its_report_failed(backend, tmp_path, env):
    row, _ = run(backend(env=env), tmp_path)
    assert (row["status"], row["total_ticks"]) == ("ok", 165 * 8 + 330)


def test_a_retry_starts_afresh_and_keeps_both_logs(backend, tmp_path):
    body = '[ -e litter ] && exit 2; touch litter; [ -e "$PIDS" ] || { touch "$PIDS"; exit 1; }'
    row, _ = run(backend(body, retries=2), tmp_path)
    assert row["status"] == "ok"
    assert sorted(log.name for log in (tmp_path / "job").glob("*.log")) == ["attempt1.log", "attempt2.log"]


def test_a_timeout_ends_the_whole_process_tree(backend, tmp_path):
    row, _ = run(backend(STUBBORN, timeout_s=2), tmp_path)
    assert "npusim timed out after 2 s" in row["error"]
    assert [psutil.pid_exists(pid) for pid in stubborn_pids(tmp_path)] == [False, False]


def test_the_program_has_the_users_environment_and_not_the_workers(backend, tmp_path, monkeypatch):
    program = backend(f'env > "{tmp_path}/seen"')
    own = {name: os.environ[name] for name in ("PATH", "ASCEND_TOOLKIT_HOME")} | {"OMP_NUM_THREADS": "48"}
    monkeypatch.setattr(os, "environ", dict(own))
    os.environ.update(worker_environment())
    assert os.environ["OMP_NUM_THREADS"] == "1"
    run(program, tmp_path)
    seen = dict(line.split("=", 1) for line in (tmp_path / "seen").read_text().splitlines())
    assert seen["OMP_NUM_THREADS"] == "48"
    assert not seen.keys() & (os.environ.keys() - own.keys())


def test_a_tool_that_ignores_the_interrupt_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(external_supervisor, "GRACE_SECONDS", 0.1)
    env = {"PIDS": str(tmp_path / "pids")}
    problem = external_supervisor.run_supervised(["sh", "-c", STUBBORN], tmp_path, env, tmp_path / "log", 1)
    assert problem == "timed out after 1 s"
    assert [psutil.pid_exists(pid) for pid in stubborn_pids(tmp_path)] == [False, False]


def test_a_killed_worker_leaves_no_job_running(tmp_path):
    code = (
        "import sys, pathlib, pipeline.jobs.external.supervisor as s; s.GRACE_SECONDS = 0.1; "
        "s.run_supervised(['sh', '-c', sys.argv[1]], '.', {'PIDS': 'pids'}, pathlib.Path('log'), 60)"
    )
    with subprocess.Popen([sys.executable, "-c", code, STUBBORN], cwd=tmp_path) as worker:
        wait_for(lambda: len(stubborn_pids(tmp_path)) == 2)
        worker.kill()
    wait_for(lambda: not any(map(psutil.pid_exists, stubborn_pids(tmp_path))))


def test_a_back_end_knows_whether_its_program_is_given_the_plan(backend):
    templates = ("{m} {run_id} {{base_m}}", "{m} --tile={base_m}", "{plan_branch}")
    assert [backend(args=args).takes_plan for args in templates] == [False, True, True]


def test_the_version_follows_what_decides_the_result(backend):
    version = backend().version
    assert backend(timeout_s=5, max_jobs=9).version == version
    assert version not in {backend("false").version, backend(args="{n}").version, backend(env={"A": "1"}).version}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tool": "no-such-tool"}, "no-such-tool was not found"),
        ({"name": "cannsim"}, "unknown back end"),
        ({"program": "absent"}, "not an executable file"),
        ({"files": ["absent"]}, "must exist"),
        ({"args": "{base_mm}"}, "unknown field 'base_mm' .did you mean base_m"),
        ({"args": "{m.real}"}, "unknown field"),
        ({"args": "{m"}, "a literal brace is written twice"),
        ({"accuracy_pattern": "["}, "accuracy_pattern"),
        ({"tool_args": ["--pv"]}, "without accurate timing"),
        ({"name": "msprof", "tool_args": ["--timeout=1"]}, "cuts the kernel short"),
        ({"cores": "0..3"}, "is not a core or a range"),
        ({"env": {"ASCEND_TOOLKIT_HOME": ""}}, "npusim needs ASCEND_TOOLKIT_HOME"),
        ({"device": load_device("910B2")}, "npusim models only"),
    ],
)
def test_a_bad_set_up_is_refused_before_any_job(backend, settings, message):
    with pytest.raises(InputError, match=message):
        backend(**settings)


def test_a_sweep_runs_its_jobs_through_the_tool(backend, npupipe, tmp_path):
    backend('[ "$1" != 3 ] && echo "[PASS]"')
    (tmp_path / "mine.toml").write_text(
        '[backend]\nprogram = "my app"\nargs = "{m}"\nretries = 0\n[[family]]\nname = "f"\nm = [2, 3]\nn = 16\nk = 16\n'
    )
    assert npupipe("sweep", "mine.toml", "--backend", "npusim", "--workers", 1).code == 1
    # The program is told nothing of the plan, so its time goes to no plan of the model's.
    query = "select case_id, status, total_ticks, accuracy from runs order by 1"
    assert npupipe("sql", query, "--format", "csv").out.splitlines()[1:] == [
        f"f_1x2x16x16_bf16,ok,{165 * 2 + 330},[PASS]",
        "f_1x3x16x16_bf16,failed,,",
    ]
