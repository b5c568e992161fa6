"""The worked figures of the analytic model that `theory` reproduces."""

import pyarrow as pa
import pytest

from pipeline.bmm.cases import case_table
from pipeline.bmm.plans import BRANCHES
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.tables.results import evaluate, recommend
from pipeline.hardware.dtypes import DTYPE_BYTES, DTYPES
from pipeline.hardware.machine import load_machine

THEORY = load_machine(params="theory")


def case(batch, m, n, k, dtype="bf16"):
    return case_table(
        [{"batch_a": batch, "batch_b": batch, "m": m, "n": n, "k": k, "dtype_a": dtype, "dtype_b": dtype}]
    )


def best(*shape, dtype="bf16", branch=None):
    return recommend(case(*shape, dtype), THEORY, branch=branch).to_pylist()[0]


@pytest.mark.parametrize(("dtype", "t_mmad"), [("bf16", 9.93), ("fp32", 19.86)])
def test_k_of_one_runs_on_the_vector_cores(dtype, t_mmad):
    row = best(64, 8192, 512, 1, dtype=dtype)
    assert row["plan_branch"] == "Special"
    assert row["t_mmad"] == pytest.approx(t_mmad, abs=0.005)


@pytest.mark.parametrize("shape", [(8, 4096, 4096, 4096), (1, 8192, 8192, 8192)])
def test_cube_time_doubles_in_fp32_and_halves_in_fp8(shape):
    batch, m, n, k = shape
    for dtype, factor in (("bf16", 1), ("fp32", 2), ("fp8", 0.5)):
        assert best(*shape, dtype=dtype)["t_mmad"] == pytest.approx(factor * 2 * batch * m * n * k / 486e6, rel=2e-3)


@pytest.mark.parametrize(
    ("shape", "winner", "loser"),
    [
        *(((128, m, 128, 512), "MergeBatch", "IterBatch") for m in range(1, 9)),
        ((128, 16, 128, 512), "IterBatch", "MergeBatch"),
        ((2048, 16, 64, 128), "MergeBatch", "IterBatch"),
        ((2048, 32, 32, 256), "IterBatch", "MergeBatch"),
    ],
)
def test_merging_wins_only_while_blocks_are_small(shape, winner, loser):
    assert best(*shape, branch=winner)["t_total"] < best(*shape, branch=loser)["t_total"]
    assert best(*shape)["plan_branch"] == winner


@pytest.mark.parametrize("m", [1, 8])
def test_merging_four_batches_saves_061_us_of_transfer(m):
    plan = {"plan_branch": ["MergeBatch"], "plan_merge_b0": [4], "plan_k_l1": [240]}
    merged = evaluate(pa.table(case(128, m, 128, 512).to_pydict() | plan), THEORY).to_pylist()[0]
    assert best(128, m, 128, 512, branch="IterBatch")["t_mte2"] - merged["t_mte2"] == pytest.approx(0.61, abs=0.005)


def test_mixed_inputs_run_at_the_slower_rate():
    mixed = case_table([{"m": 8192, "n": 8192, "k": 8192, "dtype_b": other} for other in ("int8", "fp8", "fp32")])
    times = recommend(mixed, THEORY)["t_mmad"].to_pylist()
    assert times == pytest.approx([factor * 2 * 8192**3 / 486e6 for factor in (1, 1, 2)], rel=2e-3)


def test_balance_point():
    assert best(1, 64, 64, 64)["balance_point"] == pytest.approx(486e12 / (1.6e12 / 2))


def test_ten_thousand_random_cases():
    result = recommend(random_cases(10_000, 1, THEORY.input_dtypes, any_pair=True), THEORY).to_pydict()
    assert set(result["plan_branch"]) == set(BRANCHES)
    assert all(result["feasible"])
    assert all(time > 0 for time in result["t_total"])  # Which a NaN is not.
    sizes = dict(zip(DTYPES, DTYPE_BYTES, strict=True))
    for batch_a, batch_b, m, n, k, dtype_a, dtype_b, read in zip(
        *(result[name] for name in ("batch_a", "batch_b", "m", "n", "k", "dtype_a", "dtype_b", "gm_read_bytes")),
        strict=True,
    ):
        assert read >= (batch_a * m * sizes[dtype_a] + batch_b * n * sizes[dtype_b]) * k * (1 - 1e-12)
