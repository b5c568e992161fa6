import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest

import pipeline
from pipeline.calibration.timer import Timer
from pipeline.calibration.unknowns import Estimate, Unknown
from tests.calibration.planted import PEAK_TFLOPS, TIMED, add, fits_of, random_shapes, write_timings

SHAPES = random_shapes(200, seed=1)


def fitted(fits):
    return {name for name, fit in fits.items() if fit["status"] == "fitted"}


def test_noisy_timings_give_back_the_chip_and_each_method(tmp_path):
    methods = {"method_launch_us.bf16": 25, "l2_dirty_share.bf16": 0.8, "method_launch_us.fp8": 5}
    fits = fits_of(tmp_path / "lake", write_timings(tmp_path / "bench.csv", SHAPES, TIMED | methods))
    assert {name: fits[name]["value"] for name in TIMED} == pytest.approx(TIMED, rel=0.05)
    assert fits["method_launch_us", "bench:bf16"]["value"] == pytest.approx(25, abs=0.5)
    assert fits["method_launch_us", "bench:fp8"]["value"] == pytest.approx(5, abs=0.5)
    assert fits["l2_dirty_share", "bench:bf16"]["value"] == pytest.approx(0.8, abs=0.1)
    assert fits["l2_dirty_share", "bench:fp8"]["value"] == pytest.approx(0, abs=0.1)
    assert fits["cube_factor.int8"]["status"] == fits["launch_us"]["status"] == "undetermined"


def test_a_warm_l2_is_the_methods_and_not_a_faster_chip(tmp_path):
    path = write_timings(tmp_path / "loop.csv", SHAPES[::2], {"l2_warm_share.bf16": 0.5}, spread=0.01)
    fits = fits_of(tmp_path / "lake", path)
    warm = fits["l2_warm_share", "loop:bf16"]
    assert 0 < warm["low"] <= 0.5 <= warm["high"]  # Few of these shapes are near L2's size, so it is only rough.
    assert warm["verdict"] == "refuted"
    assert fits["gm_bandwidth_gbps"]["value"] == pytest.approx(1600, rel=0.05)


@pytest.mark.parametrize("shapes", [[{"m": 4096, "n": 4096, "k": 4096}] * 50, SHAPES[:2]], ids=["repeats", "two"])
def test_too_few_shapes_determine_nothing(tmp_path, shapes):
    assert fitted(fits_of(tmp_path / "lake", write_timings(tmp_path / "bench.csv", shapes))) == set()


def test_large_cubes_say_nothing_about_memory_or_the_launch(tmp_path):
    shapes = [{"m": 8192 + 2048 * step, "n": 16384, "k": 16384} for step in range(12)]
    fits = fits_of(tmp_path / "lake", write_timings(tmp_path / "bench.csv", shapes, outliers=0))
    assert fitted(fits) <= {"cube_tflops"}


def test_times_in_the_wrong_unit_say_nothing_about_the_chip(tmp_path):
    fits = fits_of(tmp_path / "lake", write_timings(tmp_path / "bench.csv", SHAPES[::4], scale=1000))
    assert fitted(fits) == set()
    assert "check their unit" in fits["gm_bandwidth_gbps"]["reason"]


def test_a_bandwidth_stops_at_its_plausible_limit(tmp_path):
    path = write_timings(tmp_path / "bench.csv", SHAPES[::2], {"gm_bandwidth_gbps": 2400})
    fit = fits_of(tmp_path / "lake", path)["gm_bandwidth_gbps"]
    assert (fit["value"], fit["reason"]) == (pytest.approx(1.2 * 1600, rel=0.002), "held at its plausible limit")


def test_shapes_that_barely_differ_count_as_one(tmp_path):
    shapes = [{"m": 2048, "n": 2048, "k": 2048 + step} for step in range(20)]
    path = write_timings(tmp_path / "bench.csv", shapes, {"method_launch_us.bf16": 26}, spread=0.005, outliers=0)
    assert fitted(fits_of(tmp_path / "lake", path)) == set()


@pytest.mark.parametrize(("high", "verdict"), [(0.05, "confirmed"), (0.43, "untested")])
def test_only_a_narrow_interval_confirms(high, verdict):
    share = Unknown("shared_miss_share", "", 0.0, low=0, high=1, spread=0.4, resolution=0.02, settle="")
    assert Estimate(share, 0.02, 0.0, high, 7, "kernels", "").verdict_on(0.0) == verdict


def test_repeats_that_disagree_widen_the_intervals(tmp_path):
    path = write_timings(tmp_path / "bench.csv", SHAPES[::4], spread=0.002, outliers=0)
    steady = fits_of(tmp_path / "steady", path)["gm_bandwidth_gbps"]
    table = pyarrow.csv.read_csv(path)
    slower = table.set_column(
        table.column_names.index("measured_us"), "measured_us", pc.multiply(table["measured_us"], 1.09)
    )
    pyarrow.csv.write_csv(pa.concat_tables([table, slower]), path)
    torn = fits_of(tmp_path / "torn", path)["gm_bandwidth_gbps"]
    assert torn["low"] < 1350 / 1.09 < 1350 < torn["high"]  # Either half may be the right one.
    assert 1350 / 1.09 < steady["low"] < 1350 < steady["high"]


def test_a_pipe_time_shows_a_rate_that_no_total_does(tmp_path):
    shapes = [{"m": 64, "n": 8192, "k": 2048 * step} for step in range(1, 9)]  # The loads hide the cube.
    path = write_timings(tmp_path / "bench.csv", shapes, {"cube_tflops": 380}, spread=0.01, outliers=0)
    assert "cube_tflops" not in fitted(fits_of(tmp_path / "totals", path))
    mac_us = [2 * shape["m"] * shape["n"] * shape["k"] / 380e6 for shape in shapes]
    pyarrow.csv.write_csv(pyarrow.csv.read_csv(path).append_column("mac_us", [mac_us]), path)
    fit = fits_of(tmp_path / "pipes", path)["cube_tflops"]
    assert (fit["value"], fit["verdict"]) == (pytest.approx(380, rel=0.02), "refuted")


def test_without_bf16_a_slow_cube_does_not_refute_a_types_factor(tmp_path):
    path = write_timings(tmp_path / "bench.csv", random_shapes(60, 4, ["fp8"]), {"cube_tflops": 350})
    fit = fits_of(tmp_path / "lake", path)["cube_factor.fp8"]
    assert fit["value"] == pytest.approx(2 * 350 / PEAK_TFLOPS, rel=0.03)
    assert (fit["low"] < 2 < fit["high"], fit["reason"]) == (True, "only its product with cube_tflops is measured")


def test_many_methods_take_no_more_trials_than_a_few(tmp_path, monkeypatch):
    calls, timings = [], Timer.timings
    monkeypatch.setattr(Timer, "timings", lambda *given: calls.append(1) or timings(*given))
    counts = []
    for methods in (2, 12):
        truths = [TIMED | {"method_launch_us.bf16": 2 + number} for number in range(methods)]
        paths = [write_timings(tmp_path / f"{n}.csv", SHAPES[::6], truth, n) for n, truth in enumerate(truths)]
        fits = fits_of(tmp_path / f"lake{methods}", *paths)
        counts.append(len(calls) - sum(counts))
    assert [fits["method_launch_us", f"{n}:bf16"]["value"] for n in range(12)] == pytest.approx(range(2, 14), abs=0.7)
    assert counts[1] < 2 * counts[0]


def test_operands_that_need_little_of_l2_show_that_it_is_warm(tmp_path):
    sizes = [(m, side) for m in (16, 64, 128, 256) for side in (512, 1024, 2048)]
    rows = pa.Table.from_pylist([{"m": m, "n": n, "k": n, "method": "warm", "device": "910B2"} for m, n in sizes])
    times = pc.add(pipeline.recommend(rows)["expected_us"], 2)
    pyarrow.csv.write_csv(rows.append_column("measured_us", times), tmp_path / "loop.csv")
    add(tmp_path / "lake", tmp_path / "loop.csv")
    result = pipeline.calibrate(lake=tmp_path / "lake", folds=0, out=tmp_path / "fit")
    assert max(result.errors["fitted_pct"].to_pylist()) < 2
