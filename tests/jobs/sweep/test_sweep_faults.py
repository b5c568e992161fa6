"""A real scheduler, workers and driver as separate processes on loopback."""

import os
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

import pytest

from pipeline.jobs import cluster
from pipeline.jobs.sweep import batches
from pipeline.jobs.sweep.run import run_sweep
from pipeline.jobs.sweep.setup import SweepRequest, prepare_sweep
from pipeline.lake import layout
from pipeline.lake.connection import connect
from pipeline.lake.tables.registry import TABLES
from tests.jobs.in_process import sweep_in_process

SWEEP = '[[family]]\nname = "f"\nbatch = [1, 48]\nm = [8, 200]\nn = 96\nk = [1, 4096]\n'
SMALL_BATCHES = "from pipeline.jobs.sweep import batches; batches.MIN_BATCH_COST = 15_000"

# Stops a worker at the worst moment: its batch's other files are in place, and the runs file is not.
TRAP = """
import os, pathlib, time

def replace(draft, target):
    if target.parent.parent.name == "runs" and os.listdir(target.parent) and os.path.exists("trap"):
        pathlib.Path(f"trapped-{os.getpid()}").touch()
        while os.path.exists("trap"):
            time.sleep(0.02)
    os.replace(draft, target)

pathlib.Path.replace = replace
"""


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(*arguments):
        with (tmp_path / "log").open("a") as log:
            processes.append(subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, stdout=log, stderr=log))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def contents(lake):
    connection = connect(lake)
    columns = dict.fromkeys(TABLES, "*") | {"sweeps": "* EXCLUDE (started_at, finished_at)"}
    return {
        table: connection.sql(f"SELECT {names} FROM {table} ORDER BY ALL").to_arrow_table()
        for table, names in columns.items()
    }


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The tables of an undisturbed run in this process."""
    with chdir(tmp_path_factory.mktemp("undisturbed")), pytest.MonkeyPatch.context() as patch:
        sweep_in_process(patch)
        Path("s.toml").write_text(SWEEP)
        run_sweep(prepare_sweep(SweepRequest("s.toml"), Path("lake")), Path("lake"), 1, None)
        tables = contents("lake")
    assert set(tables["runs"]["status"].to_pylist()) == {"ok"}
    assert tables["events"].num_rows > 10_000
    return tables


def test_a_killed_worker_and_a_killed_driver_change_no_row(npupipe, start, expected, tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text(SWEEP)
    (tmp_path / "trap.py").write_text(TRAP)
    (tmp_path / "trap").touch()

    local = (
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "s.json",
    )
    start("-m", "dask", "scheduler", "--port", "0", *local)
    worker = ("-m", "dask", "worker", "--no-nanny", "--nthreads", "1", "--local-directory", ".", "--preload", "trap.py")
    workers = [start(*worker, *local) for _ in range(2)]
    wait_until((tmp_path / "s.json").exists)
    command = ("sweep", "s.toml", "--scheduler", "s.json")
    driver = start("-c", f"{SMALL_BATCHES}; from pipeline.cli.main import main; main()", *command)
    wait_until(lambda: len(list(tmp_path.glob("trapped-*"))) == 2 or driver.poll() is not None)
    assert driver.poll() is None, (tmp_path / "log").read_text()

    during = connect("lake")
    assert len(layout.file_stems(tmp_path / "lake", "events", "s")) > len(
        layout.committed_batches(tmp_path / "lake", "s")
    )
    assert (
        during.sql("SELECT count(*) FROM events").fetchall()
        == during.sql("SELECT sum(event_count) FROM runs WHERE events_stored").fetchall()
    )
    assert "another npupipe is writing" in npupipe(*command).err

    with monkeypatch.context() as patch:
        patch.setattr(cluster, "_code_version", lambda: "0.0.1")
        refused = npupipe(*command, "--lake", "other")
    assert (refused.code, "this command runs 0.0.1" in refused.err) == (2, True)

    workers[0].kill()
    driver.kill()
    driver.wait()
    assert connect("lake").sql("SELECT complete FROM sweeps").fetchall() == [(False,)]

    # The second worker still holds a batch of the dead driver, and tries to commit it while the next driver runs.
    run_batches = cluster.Cluster.map
    monkeypatch.setattr(
        cluster.Cluster, "map", lambda *arguments: (tmp_path / "trap").unlink() or run_batches(*arguments)
    )
    assert npupipe(*command).code == 0
    assert contents("lake") == expected


def test_two_workers_of_which_one_is_killed_give_the_tables_of_one(npupipe, expected, tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text(SWEEP)
    bounded_map = cluster.Cluster.map

    def map_with_one_death(self, function, *arguments):
        def task(batch):
            result = function(batch)
            if not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), 9)
            return result

        return bounded_map(self, task, *arguments)

    monkeypatch.setattr(cluster.Cluster, "map", map_with_one_death)
    monkeypatch.setattr(batches, "MIN_BATCH_COST", 50_000)
    assert npupipe("sweep", "s.toml", "--workers", 2).code == 0
    assert (tmp_path / "died").exists()
    assert contents("lake") == expected
