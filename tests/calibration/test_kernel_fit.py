import pytest

from pipeline.calibration.unknowns import Estimate, Unknown
from tests.calibration.planted import TIMED, fits_of, random_shapes, write_timings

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
