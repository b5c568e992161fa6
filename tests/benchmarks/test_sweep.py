"""The sweep job. NIGHTLY_STEP=1 runs the whole night, which takes minutes; the default runs every 10th case."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.jobs.sweep.batches import cut_batches, estimate
from pipeline.jobs.sweep.candidates import list_candidates
from pipeline.jobs.sweep.setup import DEFAULT_MAX_EVENTS, DEFAULT_TOP, SweepRequest, prepare_sweep
from pipeline.lake import layout
from pipeline.lake.connection import connect
from pipeline.lake.store import commit_batch
from pipeline.lake.tables.registry import TABLES
from pipeline.readers.sweeps.sweep_file import load_sweep
from tests.benchmarks.harness import Usage, run_command, show

STEP = int(os.environ.get("NIGHTLY_STEP", 10))
OTHER_PYTHON = os.environ.get("OTHER_PYTHON")  # One with another version of npupipe, to sweep the random cases too.
NIGHTS = 30
SUMMARY = "SELECT sweep, family, count(*), avg(total_us) FROM runs WHERE status = 'ok' GROUP BY ALL ORDER BY ALL"


def run_sweep(folder, *arguments, python=sys.executable):
    """Samples every process, since workers are not children that the command waits for."""
    started, cpu, peak = time.perf_counter(), {}, 0
    command = [python, "-m", "pipeline", "sweep", *map(str, arguments)]
    driver = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for process in (driver, *driver.children(recursive=True)):
                cpu[process.pid], peak = sum(process.cpu_times()[:2]), max(peak, process.memory_info().rss)
        with suppress(psutil.TimeoutExpired):
            driver.wait(0.1)
    assert driver.returncode == 0
    return Usage(time.perf_counter() - started, sum(cpu.values()), peak / 2**20, "")


def night_source(folder):
    if STEP == 1:
        return "nightly"
    cases = load_sweep("nightly").cases
    pq.write_table(cases.take(list(range(0, cases.num_rows, STEP))), folder / "part.parquet")
    return "part.parquet"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "one.csv").write_text("batch,m,n,k\n8,256,256,256\n")
    run_sweep(folder, "one.csv", "--lake", "warm")  # Compiles.
    return folder


@pytest.fixture(scope="module")
def night(folder):
    return run_sweep(folder, night_source(folder), "--name", "night", "--workers", 2)


def test_small_sweeps(folder):
    show("sweep of one case", run_sweep(folder, "one.csv", "--lake", "small"))
    show("sweep demo", run_sweep(folder, "demo", "--lake", "small"), target="60 s")
    show("sweep demo again", run_sweep(folder, "demo", "--lake", "small"))
    show("sweep nightly --dry-run", run_sweep(folder, "nightly", "--dry-run"))
    show("prune of demo", run_command("prune", "--name", "demo", "--lake", "small", cwd=folder))


def write_random_cases(path, count, seed):
    """Log-uniform batches of up to 256 and sizes of 16 to 8,192, of up to 100 GFLOP."""
    least, most = np.log([1, 16, 16, 16]), np.log([257, 8193, 8193, 8193])
    shapes = np.exp(np.random.default_rng(seed).uniform(least, most, (2 * count, 4))).astype(np.int64)
    np.savetxt(path, shapes[2 * shapes.prod(axis=1) <= 100e9][:count], "%d", ",", header="batch,m,n,k", comments="")


def test_random_cases(folder):
    write_random_cases(folder / "random.csv", 1500, seed=6151)
    ours = run_sweep(folder, "random.csv", "--lake", "random", "--workers", 2)
    show("sweep of 1,500 random cases on 2 workers", ours)
    if OTHER_PYTHON:
        run_sweep(folder, "one.csv", "--lake", "other", python=OTHER_PYTHON)  # Compiles.
        other = run_sweep(
            folder, "random.csv", "--lake", "other", "--out", "theirs", "--workers", 2, python=OTHER_PYTHON
        )
        show("the same with OTHER_PYTHON", other)
        show("  wall time over that", ours.wall_s / other.wall_s, "times")
        show("  CPU time over that", ours.cpu_s / other.cpu_s, "times")


def test_nightly(folder, night):
    lake = connect(folder / "lake", ["night"])
    [(events,)] = lake.sql("SELECT count(*) FROM events").fetchall()
    [(cases, large)] = lake.sql(
        "SELECT count(*), avg((2e-9 * greatest(batch_a, batch_b) * m * n * k > 10)::INT) "
        "FROM recommendations WHERE is_pick"
    ).fetchall()
    whole = STEP == 1
    show(f"sweep of {cases:,} nightly cases on 2 workers", night, target=("600 s, " if whole else "") + "2048 MB")
    show("events stored", events / 1e6, "M", "300" if whole else "")
    show("cases above 10 GFLOP", 100 * large, "%", "5")
    show("stored events a worker, start-up included", events / night.wall_s / 2e6, "M/s", "0.5")
    show("stored events a CPU second", events / night.cpu_s / 1e6, "M/s")
    size = sum(path.stat().st_size for path in folder.glob("lake/*/sweep=night/*.parquet"))
    show("disk, all tables", size / events, "bytes an event", "8")


def test_two_workers_against_one(folder, night):
    one = run_sweep(folder, night_source(folder), "--lake", "by-one", "--workers", 1)
    show("the same on 1 worker", one)
    show("two workers against one", one.wall_s / night.wall_s, "times", "1.8")


def test_summary_over_30_nights(folder, night):
    """Each night has a whole night's runs in as many files, and links stand in for the files of the other tables."""
    lake = folder / "month"
    runs = connect(folder / "lake", ["night"]).sql("FROM runs").to_arrow_table()
    runs = pa.concat_tables([runs] * STEP)
    [group] = prepare_sweep(SweepRequest("nightly"), lake).groups
    batches = len(cut_batches([estimate(list_candidates(group, DEFAULT_TOP), DEFAULT_MAX_EVENTS).costs], 2))
    size = -(-runs.num_rows // batches)
    empty = {
        name: TABLES[name].arrow.empty_table() for name in TABLES if layout.file_stems(folder / "lake", name, "night")
    }
    del empty["sweeps"]
    for batch in range(batches):
        commit_batch(lake, "n0", f"b{batch}", empty | {"runs": runs.slice(batch * size, size)})
    for number in range(1, NIGHTS):
        for path in list(lake.glob("*/sweep=n0/*.parquet")):
            link = layout.batch_file(lake, path.parents[1].name, f"n{number}", path.stem)
            link.parent.mkdir(exist_ok=True)
            link.hardlink_to(path)
    show(
        f"summary of {NIGHTS * runs.num_rows:,} runs in {NIGHTS * batches:,} files",
        run_command("sql", SUMMARY, "--lake", lake),
        target="1 s",
    )
