import csv
import gzip

import numpy as np
import pytest

from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.plans import MERGE_BATCH, SPECIAL, STREAM_K
from pipeline.bmm.stock.problem import STRATEGIES
from pipeline.bmm.stock.routing import stock_choices
from pipeline.hardware.machine import load_machine
from pipeline.readers.cases.read import read_cases


def choice(sku, batch, m, n, k, **more):
    cases = case_records(case_table([{"batch_a": batch, "batch_b": batch, "m": m, "n": n, "k": k} | more]))
    chosen = stock_choices(cases, load_machine(sku))
    return STRATEGIES[chosen.strategies[0]], chosen.plans[0]


@pytest.mark.parametrize("sku", ["910B2", "910B4-1", "310B1"])
def test_nothing_is_picked_that_the_operator_lacks(sku):
    random = np.random.default_rng(5)
    sizes = np.exp2(random.uniform(0, (12, 10, 10, 15), (2000, 4))).astype(int).tolist()
    flags = (random.random((2000, 2)) < 0.4).tolist()
    cases = case_records(
        case_table(
            [
                {"batch_a": batch, "batch_b": batch, "m": m, "n": n, "k": k, "trans_a": trans_a, "trans_b": trans_b}
                for (batch, m, n, k), (trans_a, trans_b) in zip(sizes, flags, strict=True)
            ]
        )
    )
    plans = stock_choices(cases, load_machine(sku)).plans
    assert not (plans.branch == MERGE_BATCH).any()
    assert not ((plans.branch == STREAM_K) & (cases.batch > 1)).any()
    assert not (plans.bypass_a | plans.bypass_b | (plans.tail_m_main > 0) | (plans.tail_k_cnt > 1)).any()
    assert (plans.l1_stages[plans.branch != SPECIAL] <= 2).all()


@pytest.mark.parametrize(
    ("shape", "more", "strategy", "tile"),
    [
        # Half of L0B holds 256 x 64 values. A stage takes 192 KiB, and at most 768 B of K.
        ((1, 4096, 4096, 4096), {}, "asw_basic", (128, 256, 64, 256)),
        ((1, 4096, 4096, 4096), {"trans_a": True, "trans_b": True}, "asw_basic", (256, 128, 64, 256)),
        ((1, 128, 128, 16384), {}, "stream_k", (128, 128, 128, 384)),
        ((4, 128, 128, 16384), {}, "asw_basic", (32, 128, 128, 384)),
        ((2048, 32, 32, 256), {}, "iter_batch", (32, 32, 256, 256)),
    ],
)
def test_choices_worked_out_from_the_rules(shape, more, strategy, tile):
    chosen, plan = choice("910B3", *shape, **more)
    assert (chosen, (plan.base_m, plan.base_n, plan.base_k, plan.k_l1)) == (strategy, tile)


def test_decode_shapes_use_the_cores_that_profiles_show(shared_data):
    with (shared_data / "device_times" / "910b4_in_model.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if int(row["m"]) <= 128 and row["dtype"] == "bf16"]
    used = [choice("910B4-1", 1, *(int(row[side]) for side in "mnk"), trans_b=True)[1].used_core_num for row in rows]
    assert np.median(np.abs(np.array(used) - [int(row["real_cores"]) for row in rows])) == 0


def test_operands_stay_in_l1_where_the_batched_operator_keeps_them(shared_data):
    path = shared_data / "cases" / "stock_tiling_910b.csv.gz"
    with gzip.open(path, "rt") as file:
        rows = list(csv.DictReader(file))
    part = [
        index
        for index, row in enumerate(rows)
        if (row["exp_operator"], row["device"]) == ("BatchMatMulV3", "Ascend910B2")
    ]
    chosen = stock_choices(case_records(read_cases(path))[part], load_machine("910B2"), through_api=False)
    ours = [STRATEGIES[code].endswith("full_load") for code in chosen.strategies]
    assert np.mean(np.equal(ours, ["full_load" in rows[index]["exp_strategy"] for index in part])) > 0.99


@pytest.mark.parametrize(
    ("n", "k", "b_nz", "fewer"),
    [
        (1024, 4096, False, True),  # Timed at 17 µs, where 32 rows take 10.
        (2048, 16384, False, False),  # Timed at 62 µs, where 32 rows take 72.
        (1024, 4096, True, False),  # Those timings are of an ND weight.
    ],
)
def test_few_rows_leave_cores_idle_only_where_timings_show_it(n, k, b_nz, fewer):
    few, more = (choice("910B2", 1, m, n, k, trans_b=True, b_nz=b_nz)[1].used_core_num for m in (4, 16))
    assert (few < more) == fewer


def test_few_rows_with_a_short_k_fill_the_cores_as_a_profile_shows():
    assert choice("910B2", 1, 4, 3072, 256, trans_b=True)[1].used_core_num == 24
