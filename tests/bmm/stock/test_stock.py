import csv

import pytest

from pipeline.bmm.cases import case_table
from pipeline.bmm.tables.results import recommend, stock_results
from pipeline.hardware.machine import load_machine
from pipeline.readers.cases.read import read_cases

MACHINE = load_machine()


def stock(batch, m, n, k, machine=MACHINE, **more):
    table = case_table([{"batch_a": batch, "batch_b": batch, "m": m, "n": n, "k": k} | more])
    return stock_results(table, machine).to_pylist()[0]


def tile(m, n, k):
    return {"base_m": m, "base_n": n, "base_k": k}


@pytest.mark.parametrize(
    ("shape", "strategy", "plan"),
    [
        ((128, 1, 128, 512), "merge_batch", {"merge_b0": 4, "base_k": 32, "k_l1": 32}),
        ((128, 16, 128, 512), "merge_batch", {"merge_b0": 4, "base_k": 32, "k_l1": 32}),
        ((2048, 32, 32, 256), "merge_batch", {"merge_b0": 5, "base_k": 64, "k_l1": 256}),
        ((2048, 16, 64, 128), "merge_batch", {"merge_b0": 4, "base_k": 64, "k_l1": 128}),
        ((64, 8192, 512, 1), "mul_operator", {"branch": "Special"}),
        ((256, 128, 128, 128), "iter_batch", {"b_l1": 4, "b_l0": 1, **tile(128, 128, 128)}),
        ((4, 128, 128, 16384), "stream_k", {"single_core_k": 2048, "k_l1": 256, **tile(128, 128, 128)}),
        ((8, 1024, 1024, 1024), "asw_basic", {"k_l1": 256, "l1_stages": 2, **tile(256, 256, 64)}),
        ((16, 64, 64, 64), "asw_basic", {"k_l1": 64, "l1_stages": 4, **tile(32, 64, 64)}),
        ((4, 64, 64, 0), "k_zero", {"branch": "Special"}),
        # 36 tiles leave 4 for 32 cores, so each is cut into 8 slices.
        ((1, 1536, 1536, 8192), "mixed_stream_k", {"tail_k_cnt": 8, **tile(256, 256, 64)}),
    ],
)
def test_choices_worked_out_from_the_rules(shape, strategy, plan):
    row = stock(*shape)
    assert row["vendor_strategy"] == strategy
    assert {name: row[f"plan_{name}"] for name in plan} == plan
    assert not row["vendor_stand_in"]


def test_an_unbatched_b_is_folded_and_a_general_broadcast_falls_back():
    assert stock(8, 100, 512, 512, batch_b=1)["vendor_branch"] == "ToMatmul"
    row = stock(6, 300, 300, 300, batch_a=2, batch_b=3, batch_shape_a="2x1", batch_shape_b="1x3")
    assert (row["vendor_strategy"], row["vendor_base_m"], row["vendor_base_k"]) == ("asw_fallback", 256, 64)


def test_unknown_rules_are_marked():
    assert stock(8, 512, 512, 512, dtype_a="fp8", dtype_b="fp8")["vendor_stand_in"]
    assert stock(8, 512, 512, 512, load_machine("910B2"))["vendor_stand_in"]


def test_tiling_matches_the_operators_unit_tests(shared_data):
    path = shared_data / "cases" / "vendor_tiling_expected.csv"
    ours = {row["case_id"]: row for row in recommend(read_cases(path), MACHINE, through_api=False).to_pylist()}
    with path.open() as file:
        stated = [row for row in csv.DictReader(file) if row["exp_strategy"]]
    contiguous = [row for row in stated if row["a_noncontiguous"] == row["b_noncontiguous"] == "0"]
    assert len(contiguous) == 15
    for expected in contiguous:
        row = ours[expected["case_id"]]
        names = [name for name in ("strategy", "base_m", "base_n", "base_k") if expected[f"exp_{name}"]]
        assert [str(row[f"vendor_{name}"]) for name in names] == [expected[f"exp_{name}"] for name in names], row
