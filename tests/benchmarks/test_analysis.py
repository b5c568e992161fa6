"""How often the top finding names a planted fault, and the speed of the analysis and of `diagnose`."""

import itertools
import json
import statistics
from collections import Counter

import pytest

from tests.analysis.faults import FAULTS, bound_over_gain, findings_of, is_right, planted_runs
from tests.benchmarks.harness import run_command, run_python, show
from tests.readers.traces import writers

SCORED_SEED = 3141  # The rules were developed on other seeds.
RUNS_A_FAULT = 64

# One simulated run of a square matmul, or many small ones, analysed on one thread in a process of its own.
ANALYSIS = """
import sys, threading, time
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.search.best import best_plans
from pipeline.hardware.machine import load_machine
from pipeline.analysis.derive import analyze_runs
from pipeline.lake.connection import new_connection
from tests.sim.kernels import event_bound
from pipeline.sim.simulate import simulate
from tests.analysis.faults import with_run_id

wanted, run_count, with_flags = map(int, sys.argv[1:])
machine = load_machine()
cases = case_records(case_table([{"m": 2048, "n": 2048, "k": 512}]))
plans = best_plans(cases, machine, 1)[0][:, 0].copy()
plans["l0_stages"] = 1  # A bubble before every MMAD, which is the most work for the analysis.
for _ in range(2):
    cases["k"] = cases["k"] * wanted / run_count // simulate(cases, plans, machine, False).event_count
    plans["single_core_k"] = cases["k"]
events, ids = simulate(cases, plans, machine, True).events, [str(number) for number in range(run_count)]
events = events if with_flags else events.filter(pc.not_equal(events["kind"], "wait"))
tables = {"runs": pa.table({"run_id": ids}), "events": pa.concat_tables(with_run_id(events, name) for name in ids)}
sizes = [psutil.Process().memory_info().rss]

def watch_memory():
    while not time.sleep(0.05):
        sizes.append(psutil.Process().memory_info().rss)

threading.Thread(target=watch_memory, daemon=True).start()
started = time.process_time()
analyze_runs(new_connection(1, "1GB"), tables)
print(tables["events"].num_rows, time.process_time() - started, (max(sizes) - sizes[0]) / 2**20)
"""


def test_planted_faults():
    right, runs, ratios = Counter(), Counter(), []
    planted = planted_runs(RUNS_A_FAULT, SCORED_SEED)
    while batch := list(itertools.islice(planted, 80)):
        runs.update(run.fault for run in batch)
        for with_flags in (True, False):
            pairs = list(zip(batch, findings_of([run.events for run in batch], with_flags), strict=True))
            right.update((run.fault, with_flags) for run, rows in pairs if is_right(run.fault, rows))
            ratios += filter(None, (bound_over_gain(run, rows) for run, rows in pairs if run.fault))
    show("stated bound over real gain, least", min(ratios), "times", "1")
    show("stated bound over real gain, median", statistics.median(ratios), "times", "1.5")
    for with_flags, target in ((True, 0.95), (False, 0.9)):
        label = "with flags" if with_flags else "without flags"
        for fault in (*FAULTS, None):
            show(f"{fault or 'healthy, no alarm'}, {label}", right[fault, with_flags], f"of {runs[fault]}")
        share = sum(right[fault, with_flags] for fault in FAULTS) / sum(runs[fault] for fault in FAULTS)
        show(f"faults named, {label}", 100 * share, "%", f"{target:.0%}")
        assert share >= target
        assert right[None, with_flags] >= 0.99 * runs[None]  # A pick within 1% of the best may have uneven cores.
    assert min(ratios) >= 1
    assert statistics.median(ratios) <= 1.5


@pytest.mark.parametrize(
    ("events", "runs", "with_flags"),
    [(20_000, 1, 1), (2_000_000, 100, 1), (2_000_000, 1, 1), (20_000_000, 1, 1), (3_000_000, 1, 0)],
)
def test_analysis_speed(events, runs, with_flags, request):
    usage = run_python("-c", ANALYSIS, events, runs, with_flags, cwd=request.config.rootpath)
    count, seconds, megabytes = map(float, usage.out.split())
    name = f"analysis of {count:,.0f} events in {runs} runs{'' if with_flags else ', without flags'}"
    show(name, count / seconds / 1e6, f"M events/s ({seconds:.2f} s CPU, {megabytes:.0f} MB beside the events)", "1")


@pytest.mark.parametrize("events", [800, 80_000, 800_000])
def test_diagnose_speed(events, tmp_path):
    writers.write_npusim(tmp_path, list(writers.cube_kernel(events // 9)))
    (trace,) = tmp_path.rglob("*.json")
    usage = run_command("diagnose", tmp_path, "--format", "json")
    assert json.loads(usage.out)[0]["rule"] == "l1_single_buffer"
    show(f"diagnose on {events:,} instructions", usage)
    show("  json.load of that trace", run_python("-c", "import json, sys; json.load(open(sys.argv[1]))", trace))
