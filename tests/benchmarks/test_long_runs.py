"""Runs that skip ahead, against their full simulation; and sweeps of large shapes."""

import os
from collections import Counter

import numpy as np
import pytest

from pipeline.jobs.sweep.setup import DEFAULT_MAX_EVENTS
from pipeline.lake.connection import connect
from pipeline.sim.simulate import simulate
from pipeline.sim.skipping.stored import store_long_run
from pipeline.sim.skipping.timing import BUDGET, time_long_run, time_whole_run
from tests.benchmarks.harness import show
from tests.benchmarks.test_sweep import folder, run_sweep  # noqa: F401
from tests.sim.long_runs import DEVICES, analysed, long_runs

RUNS = int(os.environ.get("LONG_RUNS", 200))
SEED = 7841  # The code was developed on other seeds.
SMALL_LIMIT = 300_000  # The analysis of a whole run is slow, so findings are compared on shorter ones.
FIVE_SHAPES = [(1, 20480, 14336, 16384), (1, 65536, 32768, 16384), (32, 8192, 8192, 8192)]
FIVE_SHAPES += [(1, 50000, 28672, 8192), (512, 4096, 4096, 1024)]


@pytest.mark.parametrize(
    ("runs", "fewest", "most"), [(RUNS, 2 * DEFAULT_MAX_EVENTS, 40_000_000), (RUNS // 12, 1.5 * BUDGET, 5 * BUDGET)]
)
def test_totals(runs, fewest, most):
    rows = []
    for _, *one in long_runs(runs, SEED, fewest, most):
        timed = time_long_run(*one, DEFAULT_MAX_EVENTS)
        whole = timed if timed.timed_share == 1 else time_whole_run(*one)
        rows.append((100 * abs(timed.total_ticks / whole.total_ticks - 1), 100 * timed.doubt, timed.timed_share))
    errors, doubts, shares = np.array(rows).T
    name = f"{runs} runs of {fewest:,.0f} to {most:,.0f} instructions, of which {np.sum(shares < 1)} skip rounds"
    show(f"{name}: totals within 0.5%", 100 * np.mean(errors <= 0.5), "%", "100")
    show("  worst error", errors.max(), "%")
    show("  most by which an error exceeds its timed_doubt", (errors - doubts).max(), "points")


def test_findings():
    same, gaps, differing = [], [], Counter()
    for _, *one in long_runs(RUNS, SEED, SMALL_LIMIT, 4 * SMALL_LIMIT):
        stored = store_long_run(*one, time_long_run(*one, SMALL_LIMIT), SMALL_LIMIT)
        both = analysed(*one, {"events": simulate(*one, True).events}), analysed(*one, stored._asdict())
        rules = tuple(tables["diagnoses"]["rule"][0].as_py() for tables in both)
        whole, sample = (tables["run_metrics"].to_pylist()[0] for tables in both)
        assert sample["flops"] == whole["flops"]
        same.append(rules[0] == rules[1])
        differing[rules] += not same[-1]
        gaps.append(100 * abs(sample["bubble_density"] - whole["bubble_density"]))
    show(f"{RUNS} runs with the same first finding; others are {dict(+differing)}", 100 * np.mean(same), "%", "95")
    show("error of bubble_density, median", np.median(gaps), "points")
    show("  95th percentile", np.percentile(gaps, 95), "points")


@pytest.mark.parametrize("device", DEVICES)
def test_five_shapes_of_9_to_70_tflop(folder, device):  # noqa: F811
    np.savetxt(folder / "five.csv", FIVE_SHAPES, "%d", ",", header="batch,m,n,k", comments="")
    usage = run_sweep(folder, "five.csv", "--lake", f"five{device}", "--device", device, "--workers", 2)
    show(f"sweep of five shapes of 9 to 70 TFLOP on the {device}", usage)


@pytest.mark.parametrize("device", DEVICES)
def test_no_catlass_shape_is_skipped(folder, shared_data, device):  # noqa: F811
    source = shared_data / "cases" / "catlass_matmul.csv"
    usage = run_sweep(folder, source, "--lake", device, "--device", device, "--workers", 2)
    show(f"sweep of the 100 catlass shapes on the {device}", usage, target="2048 MB")
    assert connect(folder / device).sql("SELECT DISTINCT status FROM runs").fetchall() == [("ok",)]
