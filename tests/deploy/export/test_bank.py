import json

import pytest

from pipeline import InputError, export
from pipeline.bmm.sampling import random_cases

FILE = "Ascend910B2/unified_bank/Ascend910B2_24_AiCore_MatMulV3_runtime_kb.json"
PLAN = {"m": 1024, "n": 1024, "k": 4096, "base_m": 128, "base_n": 256, "base_k": 64, "k_l1": 256, "l1_stages": 2}


def bank(plans, folder):
    result = export(plans, to="bank", out=folder, device="910B2")
    return result.to_pylist(), [json.loads(line) for line in (folder / FILE).read_text().splitlines()]


def test_ids_are_those_that_the_vendors_loader_computes(tmp_path):
    _, lines = bank([{"m": 8192, "k": 5120, "n": 6272}, {"m": 1024, "k": 4096, "n": 1024}], tmp_path)
    assert [line["id"] for line in lines] == [1836242645, 443951064]


def test_a_plan_becomes_all_23_values(tmp_path):
    _, (line,) = bank([PLAN | {"m": 1000, "trans_b": True, "dtype_c": "fp32"}], tmp_path)
    assert line["knowledge"] == {
        "usedCoreNum": 24,
        "singleCoreM": 128,
        "singleCoreN": 256,
        "singleCoreK": 4096,
        "tilingEnable": 0,
        "baseM": 128,
        "baseN": 256,
        "baseK": 64,
        "stepKa": 4,
        "stepKb": 4,
        "stepM": 1,
        "stepN": 1,
        "depthA1": 8,
        "depthB1": 8,
        "dbL0A": 2,
        "dbL0B": 2,
        "dbL0C": 1,
        "iterateOrder": 0,
        "l2MTileBlock": 8,
        "l2NTileBlock": 4,
        "l2MTileCnt": 1,
        "l2NTileCnt": 1,
        "l2IterateOrder": 0,
    }
    key = {"m": 1008, "m_align_flag": False, "n_align_flag": True, "a_dtype": 1, "out_dtype": 0, "trans_b_flag": True}
    assert {name: line["info_dict"][name] for name in key} == key


def test_each_operand_keeps_its_own_stages(tmp_path):
    _, (line,) = bank([PLAN | {"l1_stages_b": 1}], tmp_path)
    assert (line["knowledge"]["depthA1"], line["knowledge"]["depthB1"]) == (8, 4)


def test_a_plan_that_changes_kernel_keeps_its_few_cores(tmp_path):
    (row,), (line,) = bank([PLAN | {"n": 16, "resident": "b_full", "used_core_num": 2}], tmp_path)
    assert "residency" in row["not_expressed"] and line["knowledge"]["usedCoreNum"] == 2


def test_of_plans_with_one_key_the_fastest_is_written(tmp_path):
    slow = PLAN | {"case_id": "slow", "dtype": "fp16", "base_m": 16, "base_n": 16}
    rows, (line,) = bank([slow, PLAN | {"case_id": "fast", "dtype": "bf16"}], tmp_path)
    assert line["knowledge"]["baseM"] == 128
    assert "case fast has the same key" in rows[0]["not_exported"]


@pytest.mark.parametrize(
    ("change", "device", "cause"),
    [
        ({"batch": 4}, "910B2", "no tiling of BatchMatMulV3"),
        ({"k": 4090}, "910B2", "would also match other K"),
        ({}, "950PR_9589", "only the 910B"),
    ],
)
def test_what_the_bank_cannot_hold_is_refused(tmp_path, change, device, cause):
    with pytest.raises(InputError, match=cause):
        export([PLAN | change], to="bank", out=tmp_path, device=device)


def test_every_line_keeps_the_limits_that_the_loader_does_not_check(tmp_path):
    sizes = random_cases(20, 3, ("bf16", "fp32"), max_size=20_000).select(["m", "n", "k", "dtype_a", "has_bias"])
    cases = [
        {"m": m, "n": n, "k": 16 * (k // 16 + 1), "dtype": dtype, "has_bias": has_bias}
        for m, n, k, dtype, has_bias in (row.values() for row in sizes.to_pylist())
    ]
    _, lines = bank(cases, tmp_path)
    assert len(lines) == len(cases)
    for line in lines:
        value, size, bias = line["knowledge"], 4 >> line["info_dict"]["a_dtype"], line["info_dict"]["bias_flag"]
        m, n, k = (value[f"base{side}"] for side in "MNK")
        assert m % 16 == n % 16 == k % 16 == 0 and 1 <= value["usedCoreNum"] <= 24
        assert (m * value["depthA1"] + n * value["depthB1"]) * k * size + 4 * n * bias <= 512 << 10
        assert max(m * value["dbL0A"], n * value["dbL0B"]) * k * size <= 64 << 10
        assert m * n * 4 * value["dbL0C"] <= 128 << 10 and n * bias <= 256
        assert value["depthA1"] / (value["stepM"] * value["stepKa"]) in (1, 2)
