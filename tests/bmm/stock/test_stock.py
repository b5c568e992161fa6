import csv
import gzip

import numpy as np
import pytest

from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.stock.problem import STRATEGIES
from pipeline.bmm.stock.routing import stock_choices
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


@pytest.mark.parametrize(
    ("shape", "more", "strategy", "plan"),
    [
        ((1, 262144, 3, 2), {"trans_b": True}, "bl1_full_load", {"l1_stages": 4}),
        # Its output goes through UB, which rules out only a resident A.
        ((1, 131072, 323, 128), {"trans_b": True}, "bl1_full_load", {"base_m": 96, "base_n": 336}),
        ((1, 128, 128256, 1024), {"trans_b": True, "has_bias": True}, "al1_full_load", {"single_core_m": 128}),
        ((1, 598, 48, 64), {"trans_b": True}, "asw_basic", {"base_m": 48, "base_n": 32}),
        ((1, 128, 11008, 2048), {}, "asw_basic", {"l1_stages": 2}),
        ((1, 4184, 1197, 256), {"trans_a": True}, "asw_basic", {"k_l1": 128}),
        ((1, 1536, 1536, 8192), {"has_bias": True}, "mixed_stream_k", {"k_l1": 3 * 64}),
        ((256, 2, 1024, 16), {"has_bias": True}, "iter_batch_library", {"base_n": 256}),
    ],
)
def test_choices_of_the_vendors_compiled_tiling(shape, more, strategy, plan):
    row = stock(*shape, **more)
    assert row["vendor_strategy"] == strategy
    assert {name: row[f"plan_{name}"] for name in plan} == plan


def test_a_broadcast_operand_bypasses_l2_though_every_batch_reads_it():
    row = stock(1728, 483, 52, 512, load_machine("950PR_9579"), batch_a=1, trans_b=True)
    assert row["plan_l2_policy_in"] in ("non_allocate", "non_allocate_a")


def test_strategy_and_tile_agree_with_the_vendors_tiling_code(shared_data):
    path = shared_data / "cases" / "stock_tiling_950.csv.gz"
    cases = case_records(read_cases(path))
    with gzip.open(path, "rt") as file:
        rows = list(csv.DictReader(file))
    agree = 0
    for device, through_api in {(row["device"], row["through_api"]) for row in rows}:
        part = np.flatnonzero([(row["device"], row["through_api"]) == (device, through_api) for row in rows])
        chosen = stock_choices(cases[part], load_machine(device), through_api == "true")
        expected = [rows[index] for index in part]
        same = np.array(STRATEGIES)[chosen.strategies] == [row["exp_strategy"] for row in expected]
        lengths = (
            np.array([int(row["exp_m"] or 0) for row in expected]),
            cases.n[part],
            np.minimum(cases.k[part], chosen.plans.single_core_k),
        )
        for side, length in zip("mnk", lengths, strict=True):
            theirs = np.array([int(row[f"exp_base_{side}"] or 0) for row in expected])
            same &= (theirs == 0) | (np.minimum(theirs, length) == np.minimum(chosen.plans[f"base_{side}"], length))
        agree += same.sum()
    assert agree >= 0.999 * len(rows)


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
