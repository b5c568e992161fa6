"""The speed of `experiment` and `export`."""

import numpy as np
import pytest

from tests.benchmarks.harness import run_command, show
from tests.benchmarks.test_sweep import write_random_cases


@pytest.mark.parametrize(("cases", "budget"), [(10, 10), (100, 50), (1500, 500)])
def test_experiment(tmp_path, cases, budget):
    write_random_cases(tmp_path / "cases.csv", cases, seed=5)
    usage = run_command("experiment", "cases.csv", "--budget", budget, "-o", "runs", cwd=tmp_path)
    assert len((tmp_path / "runs/plans.csv").read_text(encoding="utf-8").splitlines()) == 1 + budget
    show(f"experiment, {budget} runs for {cases:,} cases", usage)


@pytest.mark.parametrize("target", ["tiling", "catlass", "bank", "kernel"])
@pytest.mark.parametrize("size", ["small", "large"])
def test_export(tmp_path, target, size):
    count = 10 if size == "small" else 200 if target == "kernel" else 5000
    write_random_cases(tmp_path / "cases.csv", count, seed=6)
    if target == "bank":  # It takes only single matrices with aligned sizes.
        shapes = 256 * np.random.default_rng(6).integers(1, 33, (count, 3))
        np.savetxt(tmp_path / "cases.csv", shapes, "%d", ",", header="m,n,k", comments="")
    device = ("--device", "Ascend910B4") if target == "bank" else ()
    # A case that the target cannot run is reported, with exit code 1.
    usage = run_command("export", "cases.csv", "--to", target, "-o", "out", *device, cwd=tmp_path, codes=(0, 1))
    assert (tmp_path / f"out/exported_{target}.csv").exists()
    show(f"export of {count:,} cases to {target}", usage)
