"""Sweeps as users write them, on a chip with several parameters changed at once."""

import json
import math
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.csv

import pipeline
from pipeline.bmm.cases import CASES, case_records
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.tables import results
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.calibration.calibrate import calibrate
from pipeline.calibration.datasets import find_datasets
from pipeline.calibration.unknowns import Estimate, fittable, group_of, unknown
from pipeline.hardware.machine import load_machine
from pipeline.hardware.parameters import METHOD_PARAMETERS
from pipeline.sim.simulate import simulate
from tests.bmm.random_plans import random_plans
from tests.calibration.planted import add
from tests.jobs.in_process import analyse_with, sweep_in_process

DEFAULT = load_machine()
_AXES = {
    "batch": [1, 1, 2, 4, 8, 16, 32, 64, 128],
    "m": [1, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048],
    "n": [64, 128, 256, 512, 768, 1024, 2048, 4096],
    "k": [64, 128, 256, 512, 1024, 1536, 2048, 4096, 7168],
}
_PLANTED = [n for n in fittable(DEFAULT) if "." not in n and group_of(n) not in METHOD_PARAMETERS and DEFAULT[n] > 0]


def without_analysis(monkeypatch):
    """The fit reads no metric or bubble, and they take most of a sweep's time."""
    sweep_in_process(monkeypatch)
    analyse_with(monkeypatch)


def random_grid(random, most_shapes=100, most_work=2**34):
    while True:
        grid = {
            axis: sorted(set(random.choice(sizes, random.integers(1, 5)).tolist())) for axis, sizes in _AXES.items()
        }
        batch, m, n, k = map(max, grid.values())
        if 8 <= math.prod(map(len, grid.values())) <= most_shapes and batch * max(m, 64) * n * k <= most_work:
            return grid | {"trans_b": bool(random.integers(2)), "dtype": str(random.choice(["bf16", "fp16", "fp8"]))}


def random_truth(random):
    truth = {"t_cmd_ns": float(random.uniform(0, 70))}
    for name in random.choice(_PLANTED, 4, replace=False).tolist():
        limits = unknown(DEFAULT, name)
        truth.setdefault(name, float(np.clip(DEFAULT[name] * random.uniform(0.7, 1.3), limits.low, 0.98 * limits.high)))
    return truth


def run_sweep(folder, grid, truth):
    folder.mkdir(parents=True)
    lines = ["top = 2", "[[family]]", 'name = "grid"', *(f"{axis} = {json.dumps(v)}" for axis, v in grid.items())]
    (folder / "night.toml").write_text("\n".join(lines))
    pipeline.sweep(str(folder / "night.toml"), overrides=truth, lake=folder / "lake", out=folder / "out")
    return folder / "lake"


def estimates_of(lake) -> list[Estimate]:
    [dataset] = find_datasets(lake, [], None, None, None)
    return [e for e in calibrate(lake, dataset, DEFAULT, folds=0).estimates if e.determined and not e.unknown.method]


class Score:
    """By parameter, for each sweep that fitted it: whether the interval holds the truth, and if that is refuted."""

    def __init__(self):
        self.held, self.refuted, self.sweeps_refuting = defaultdict(list), defaultdict(int), 0

    def add(self, estimates, truth):
        chip, wrong = DEFAULT.with_values(truth), False
        for estimate in estimates:
            name = estimate.unknown.name
            self.held[name].append(estimate.low <= chip[name] <= estimate.high)
            self.refuted[name] += estimate.verdict_on(chip[name]) == "refuted"
            wrong |= estimate.verdict_on(chip[name]) == "refuted"
        self.sweeps_refuting += wrong


def write_simulated_times(path, table, truth, random, noise=0.02):
    """The rows of a result table, with the simulator's time for each plan on the planted chip."""
    chip, cases = DEFAULT.with_values(truth), case_records(table)
    plans = plan_records(table, cases, chip)
    ticks = [simulate(cases[i : i + 1], plans[i : i + 1], chip, False).total_ticks for i in range(len(cases))]
    times = np.array(ticks) / chip.clock_mhz * (1 + noise * random.standard_normal(len(cases)))
    kept = [name for name in table.column_names if name in CASES.arrow.names or name.startswith("plan_")]
    table = table.select(kept).append_column("measured_us", pa.array(times))
    for name, word in (("device", chip.device.sku), ("source", "silicon"), ("method", "timed")):
        table = table.append_column(name, pa.repeat(word, len(table)))
    pyarrow.csv.write_csv(table, path)
    return path


def t_cmd_from(folder, table, t_cmd, seed):
    """The interval that a table's plans give, with 2% noise on the simulator's times."""
    folder.mkdir()
    add(
        folder / "lake",
        write_simulated_times(folder / "t.csv", table, {"t_cmd_ns": t_cmd}, np.random.default_rng(seed)),
    )
    return next(((e.low, e.high) for e in estimates_of(folder / "lake") if e.unknown.name == "t_cmd_ns"), None)


def random_runs(count, seed):
    table = random_cases(count, seed, max_size=1024, max_batch=256)
    cases, stock = results.prepare(table, DEFAULT)
    plans, rows = random_plans(cases, DEFAULT, 1, seed)[:, 0], np.arange(count)
    return results.describe(table, cases, stock, results.Choices(rows, plans, 0 * rows), DEFAULT)
