from itertools import product

import numpy as np
import pyarrow as pa
import pytest

import pipeline
from pipeline.report.output import write_table
from tests.calibration.planted import fits_of


def test_timed_plans_are_fitted_as_stated_and_other_kernels_are_not(tmp_path, caplog):
    rows = [
        {"m": m, "n": 4096, "k": k, "base_m": tile, "base_n": tile, "k_l1": 128, "l1_stages": stages}
        for m, k, tile, stages in product((32, 256, 2048), (512, 2048, 8192), (32, 128), (1, 2))
    ]
    planted = pipeline.evaluate(rows, params="datasheet", overrides={"gm_bandwidth_gbps": 1200})["t_total"].to_numpy()
    times = planted * (1 + 0.005 * np.random.default_rng(0).standard_normal(len(rows)))
    rows = [row | {"measured_us": time, "kernel": None} for row, time in zip(rows, times, strict=True)]
    rows += [{"m": 32 * size, "n": 4096, "k": 512, "measured_us": 900.0, "kernel": "mine"} for size in range(1, 60)]
    rows += [{"m": 2048, "n": 4096, "k": 512, "base_m": 1024, "base_n": 1024, "measured_us": 50.0}]
    write_table(pa.Table.from_pylist([row | {"device": "Ascend950PR_9589"} for row in rows]), tmp_path / "plans.csv")
    fits = fits_of(tmp_path / "lake", tmp_path / "plans.csv")
    assert fits["gm_bandwidth_gbps"]["value"] == pytest.approx(1200, rel=0.05)
    assert "Left out 1 timed plans that break a limit" in caplog.text
