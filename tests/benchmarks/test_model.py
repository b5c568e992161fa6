"""Speed of the search, and its quality on more cases than the tests can afford."""

import numpy as np
import pyarrow as pa
import pytest

import pipeline
from pipeline.bmm.cases import case_records
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.search.best import best_plans
from pipeline.bmm.tables.results import recommend
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import load_machine
from pipeline.report.output import write_table
from tests.benchmarks.exhaustive import least_ticks
from tests.benchmarks.harness import best_seconds, run_command, show
from tests.bmm.invariants import assert_sound
from tests.bmm.recount import broken_limits

SEED = 20270102
MACHINE = load_machine()


@pytest.fixture(scope="module", autouse=True)
def compiled():
    recommend(random_cases(100, SEED), MACHINE)


def test_search_speed():
    cases = case_records(random_cases(100_000, SEED, MACHINE.input_dtypes))
    show("search, stock plan included", best_seconds(lambda: best_plans(cases, MACHINE)) * 10, "µs a case")


@pytest.mark.parametrize("count", [100, 10_000, 100_000])
def test_recommend_and_evaluate(tmp_path, count):
    write_table(random_cases(count, SEED, MACHINE.input_dtypes), tmp_path / "cases.csv")
    show(f"recommend, {count} cases", run_command("recommend", "cases.csv", "-o", "r.csv", cwd=tmp_path))
    run_command("evaluate", "r.csv", "-o", "e.csv", cwd=tmp_path)  # Compiles, the first time.
    show(f"evaluate, {count} plans", run_command("evaluate", "r.csv", "-o", "e.csv", cwd=tmp_path))
    show(f"Python recommend, {count} cases", best_seconds(lambda: pipeline.recommend(tmp_path / "cases.csv"), 1), "s")


def test_start_up(tmp_path, monkeypatch):
    for arguments, target in (
        (["--help"], "0.3 s"),
        (["devices"], ""),
        (["recommend", "--shape", "9,70,300,999"], "1 s"),
    ):
        show(" ".join(arguments), min(run_command(*arguments) for _ in range(3)), target=target)
    warm = run_command("sweep", "demo", "--lake", "warm", cwd=tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "empty"))
    cold = run_command("sweep", "demo", "--lake", "cold", cwd=tmp_path)
    show("first sweep after an install, beyond a later one", cold.wall_s - warm.wall_s, "s")


def test_100_000_random_cases_are_sound():
    for sku in ("950PR_9589", "950PR_957b", "950DT_9591", "910B2", "310B1"):
        machine = load_machine(sku)
        usual = random_cases(15_000, SEED, machine.input_dtypes)
        huge = random_cases(5_000, SEED, machine.input_dtypes, max_size=50_000, max_batch=2000)
        assert_sound(recommend(pa.concat_tables([usual, huge]), machine), machine)
    show("sound recommendations", 100_000, "cases")


@pytest.mark.parametrize("sku", ["950PR_9589", "910B2"])
def test_a_recount_finds_no_broken_limit(sku):
    machine = load_machine(sku)
    usual = random_cases(80_000, SEED + 1, machine.input_dtypes)
    huge = random_cases(20_000, SEED + 2, machine.input_dtypes, max_size=100_000, max_batch=5000)
    result = recommend(pa.concat_tables([usual, huge]), machine, with_stock=True)
    broken = broken_limits(result, machine.device)
    show(f"{sku}: broken limits in {len(result):,} picks and stock plans", sum(map(len, broken.values())), target="0")
    assert broken == {} and all(result["feasible"].to_pylist())


def test_picks_are_near_an_exhaustive_search():
    cases = case_records(random_cases(200, SEED, MACHINE.input_dtypes))
    picked = time_plans(cases, best_plans(cases, MACHINE).plans[:, 0].copy(), MACHINE).total
    least, _, tried = zip(*(least_ticks(cases[row : row + 1], MACHINE) for row in range(len(cases))), strict=True)
    excess = 100 * (np.maximum(picked / least, 1) - 1)
    detail = f"% on average, {excess.max():.1f}% at worst, {np.mean(tried):,.0f} plans a case"
    show("pick above an exhaustive search", excess.mean(), detail, "1%")
    assert excess.mean() <= 1
