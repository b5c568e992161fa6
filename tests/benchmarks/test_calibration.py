"""Accuracy on real measurements, the coverage of the intervals, and the speed of `calibrate`."""

import csv
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import pipeline
from pipeline.bmm.tables.results import stock_results
from pipeline.hardware.machine import load_machine
from pipeline.lake import layout
from pipeline.lake.store import commit_batch, read_batch
from pipeline.lake.sweeps import begin_sweep, finish_sweep
from pipeline.readers.cases.read import read_cases
from pipeline.readers.timings.measurements import read_measurements
from tests.benchmarks.harness import run_command, show
from tests.calibration import ordinary, planted

REACH_PCT = {
    "950pr_vendor_sim": {"bf16": 4.5},
    "950dt_vendor_sim": {"bf16": 5.0},
    "950pr_silicon_wallclock": {"bf16": 5.0, "fp4": 2.5},
    "910b_silicon": {"bf16": 12, "int8": None},
}


@pytest.mark.parametrize("name", REACH_PCT)
def test_cross_validated_error(name, shared_data, tmp_path):
    """The defaults were fitted on these rows, so every fold starts from the datasheet."""
    planted.add(tmp_path / "lake", shared_data / f"measurements/{name}.csv")
    run_command("calibrate", "--params", "datasheet", "--folds", 10, cwd=tmp_path)
    with (tmp_path / "results/data/calibration_errors.csv").open(encoding="utf-8-sig") as file:
        errors = {row["name"]: row for row in csv.DictReader(file) if row["grouping"] == "dtype"}
    for dtype, reach in REACH_PCT[name].items():
        fitted, held_out, p90 = (float(errors[dtype][f"{kind}_pct"]) for kind in ("fitted", "held_out", "held_out_p90"))
        rest = f"% cross-validated, nine in ten below {p90:.1f}%, {fitted:.2f}% on the fitted rows"
        show(f"calibration {name} {dtype}", held_out, rest, reach and f"{reach}%")
        assert held_out < (reach or 100)


@pytest.mark.parametrize("name", REACH_PCT)
def test_error_of_the_defaults(name, shared_data):
    table = read_measurements(shared_data / f"measurements/{name}.csv", None)["measurements"]
    for dtype in REACH_PCT[name]:
        rows = table.filter(pc.field("dtype_a") == dtype)
        modelled = stock_results(rows, load_machine(rows["device"][0].as_py()))["vendor_t_total"].to_numpy()
        launches = np.arange(0, 50, 0.05)
        errors = 100 * np.abs((modelled + launches[:, None]) / rows["measured_us"].to_numpy() - 1).mean(axis=1)
        rest = f"% as shipped, {errors.min():.1f}% with {launches[errors.argmin()]:.1f} µs added"
        show(f"default parameters on {name} {dtype}", errors[0], rest)
        assert errors.min() < errors[0]  # They hold no method's launch cost.


@pytest.mark.parametrize("t_cmd", [0, 20, 50])
def test_the_calibration_sweep_gives_back_what_was_planted(t_cmd, tmp_path):
    truth = {"t_cmd_ns": t_cmd, "cube_factor.fp8": 1.7, "cube_factor.fp32": 0.25, "vector_factor.fp4": 5}
    run_command("sweep", "calibration", *(f"--set={name}={value}" for name, value in truth.items()), cwd=tmp_path)
    fits = planted.by_name(json.loads(run_command("calibrate", "--format", "json", cwd=tmp_path).out))
    worst = max(100 * abs(fits[name]["value"] / value - 1) for name, value in truth.items() if "factor" in name)
    show(
        f"calibration sweep, T_cmd {t_cmd} ns",
        fits["t_cmd_ns"]["value"],
        f"ns, factors within {worst:.3f}%",
        "1 ns, 2%",
    )
    assert worst < 2
    assert fits["t_cmd_ns"]["value"] == pytest.approx(t_cmd, abs=1)


def trace_trial(folder, seed):
    return planted.write_trace(folder / "trace_core0.json", seed=seed), planted.TRACED


def timing_trial(folder, seed):
    truth = planted.TIMED | {"method_launch_us.bf16": 20, "method_launch_us.fp8": 20}
    return planted.write_timings(folder / "bench.csv", planted.random_shapes(200, seed), truth, seed), planted.TIMED


@pytest.mark.parametrize(("trial", "count"), [(trace_trial, 120), (timing_trial, 30)])
def test_intervals_hold_the_truth(trial, count, tmp_path):
    held, errors, wanted = [], [], 0
    for seed in range(count):
        path, truth = trial(tmp_path, seed)
        fits = planted.fits_of(tmp_path / "lake", path)
        shutil.rmtree(tmp_path / "lake")
        wanted += len(truth)
        truth = {name: value for name, value in truth.items() if fits[name]["status"] == "fitted"}
        held += [fits[name]["low"] <= value <= fits[name]["high"] for name, value in truth.items()]
        errors += [100 * abs(fits[name]["value"] / value - 1) for name, value in truth.items()]
    rest = (
        f"% of {len(held)} intervals hold the truth, {wanted - len(held)} undetermined; "
        f"errors: median {np.median(errors):.2f}%, worst {max(errors):.2f}%"
    )
    show(f"calibration {trial.__name__}, 3% noise and 2% outliers", 100 * np.mean(held), rest, "about 95%; 5%")
    assert np.mean(held) > 0.9


def test_ordinary_sweeps(tmp_path, monkeypatch):
    ordinary.without_analysis(monkeypatch)
    score = ordinary.Score()
    for seed in range(2000, 2100):
        random = np.random.default_rng(seed)
        grid, truth = ordinary.random_grid(random), ordinary.random_truth(random)
        score.add(ordinary.estimates_of(ordinary.run_sweep(tmp_path / "sweep", grid, truth)), truth)
        shutil.rmtree(tmp_path / "sweep")
    for name, held in score.held.items():
        show(f"ordinary sweeps, {name}", 100 * np.mean(held), f"% of {len(held)} intervals hold the truth", "90%")
    show("ordinary sweeps that refute any true value", score.sweeps_refuting, "of 100", "5")
    assert [name for name, held in score.held.items() if np.mean(held) < 0.9] == []
    assert score.sweeps_refuting <= 5
    assert len(score.held["t_cmd_ns"]) >= 50


@pytest.mark.parametrize("count", [3, 30, 120])
def test_speed_on_methods(count, tmp_path):
    for number in range(count):
        shapes, truth = planted.random_shapes(60, number, ["bf16"]), planted.TIMED | {"method_launch_us.bf16": number}
        planted.add(tmp_path / "lake", planted.write_timings(tmp_path / f"{number}.csv", shapes, truth, number))
    show(f"calibrate {count} methods", run_command("calibrate", cwd=tmp_path), target="20 s for 30")


@pytest.mark.parametrize("count", [100, 1000, 10_000])
def test_speed_on_measurements(count, tmp_path):
    path = planted.write_timings(tmp_path / "bench.csv", planted.random_shapes(count, seed=0))
    planted.add(tmp_path / "lake", path)
    show(f"calibrate {count:,} measurements", run_command("calibrate", cwd=tmp_path), target="30 s for 10,000")


def test_speed_on_events(tmp_path):
    """Copies of the calibration sweep under new run ids, which is much quicker than simulating them."""
    lake = tmp_path / "lake"
    run_command("sweep", "calibration", "--set", "t_cmd_ns=50", cwd=tmp_path)
    show("calibrate the calibration sweep", run_command("calibrate", cwd=tmp_path))
    batches = [
        {name: read_batch(lake, "calibration", batch, name) for name in ("runs", "events", "run_plans", "pipe_metrics")}
        for batch in layout.committed_batches(lake, "calibration")
    ]
    begin_sweep(lake, "large", "sweep")
    copies = -(-50_000_000 // sum(len(tables["events"]) for tables in batches))
    for copy in range(copies):
        for number, tables in enumerate(batches):
            commit_batch(lake, "large", f"{copy}x{number}", {name: renamed(t, copy) for name, t in tables.items()})
    finish_sweep(lake, "large")
    events = sum(pq.read_metadata(path).num_rows for path in layout.sweep_folder(lake, "events", "large").iterdir())
    usage = run_command("calibrate", "--format", "json", cwd=tmp_path)
    show(f"calibrate {events:,} events", usage, target="30 s")
    assert planted.by_name(json.loads(usage.out))["t_cmd_ns"]["value"] == pytest.approx(50, abs=1)


def renamed(table, copy):
    ids = table["run_id"].combine_chunks()
    ids = ids if pa.types.is_dictionary(ids.type) else ids.dictionary_encode()
    names = pa.array([f"{name}-{copy}" for name in ids.dictionary.to_pylist()], pa.string())
    return table.set_column(
        table.column_names.index("run_id"), "run_id", pa.DictionaryArray.from_arrays(ids.indices, names)
    )


def test_designed_runs_against_random_plans(tmp_path):
    pipeline.experiment(budget=50, out=tmp_path / "runs")
    designed, held, widths = read_cases(tmp_path / "runs/plans.csv"), [], []
    for seed in range(2000, 2020):
        t_cmd = np.random.default_rng(seed).uniform(5, 60)
        low, high = ordinary.t_cmd_from(tmp_path / f"designed{seed}", designed, t_cmd, seed)
        other = ordinary.t_cmd_from(tmp_path / f"random{seed}", ordinary.random_runs(50, seed), t_cmd, seed)
        held.append(low <= t_cmd <= high)
        widths.append((high - low, other[1] - other[0] if other else np.inf))
    (ours, theirs), widest = np.median(widths, axis=0) / 2, max(widths)[0] / 2
    rest = f"ns each way, at most {widest:.1f}; random plans {theirs:.1f}; {sum(held)} of 20 hold the truth"
    show("T_cmd from 50 designed runs, 2% noise", ours, rest, "4 ns, and half of random")
    assert (widest <= 4, ours <= theirs / 2, sum(held) >= 17) == (True, True, True)


def test_timed_tilings_lower_the_error_on_groups_left_out(shared_data, tmp_path):
    """A group is a shape, and a fold never sees its own shapes. The defaults have seen them all."""
    paths, lake = sorted((shared_data / "tilings").glob("*.csv")), tmp_path / "lake"
    pipeline.ingest(paths, lake=lake, workers=1)
    [(used,)] = pipeline.connect(lake).sql("SELECT sum(calls) FROM measurements WHERE has_plan").fetchall()
    assert used == sum(len(path.read_text().splitlines()) - 1 for path in paths)
    rows = pipeline.calibrate(lake=lake, out=tmp_path, params="datasheet", folds=10).residuals.to_pylist()
    rows = [row for row in rows if row["held_out_us"]]
    for device in (*sorted({row["device"] for row in rows}), "all chips"):
        own = [row for row in rows if device in (row["device"], "all chips")]
        before, after = (
            100 * np.mean([abs(row[name] / row["measured_us"] - 1) for row in own])
            for name in ("before_us", "held_out_us")
        )
        show(
            f"timed tilings on {device}, groups left out", after, f"% on {len(own)} plans, {before:.1f}% before the fit"
        )
    assert after < before
