import csv
import gzip
import json

import pytest

from pipeline import InputError, export
from pipeline.bmm.cases import CASES
from pipeline.readers.cases.read import read_cases

SQUARE = {"m": 2048, "n": 2176, "k": 1024, "base_m": 128, "base_n": 128, "base_k": 64, "k_l1": 128, "l1_stages": 2}
FIELDS = {
    "m": "m", "used_core_num": "usedCoreNum", "base_m": "baseM", "base_n": "baseN", "base_k": "baseK", "m_l1": "mL1",
    "n_l1": "nL1", "k_l1": "kL1", "single_core_k": "skSingleCoreK", "m_tail_cnt": "mTailCnt", "n_tail_cnt": "nTailCnt",
    "l1_buffer_num": "l1BufferNum", "l0c_db": "l0cDB", "ub_db": "ubDB",
}  # fmt: skip


def entries(result, folder):
    """For each row of the result, its entry or None."""
    paths = set(result["export_file"].to_pylist()) - {None}
    lines = {path: (folder / path).read_text(encoding="utf-8").splitlines() for path in paths}
    places = zip(result["export_file"].to_pylist(), result["export_entry"].to_pylist(), strict=True)
    return [path and json.loads(lines[path][int(entry.split()[1]) - 1]) for path, entry in places]


def as_expected_columns(entry):
    fields = entry["fields"]
    ours = {name: entry[name] for name in ("operator", "tiling_key", "block_dim", "workspace_bytes")}
    ours |= {name: fields.get(field) for name, field in FIELDS.items()}
    ours["batch_l1"] = fields.get("iterBatchL1", fields.get("batchAL1"))
    ours["batch_l0"] = fields.get("iterBatchL0", fields.get("batchL0"))
    return ours | {"bypass_a": fields["l2CacheDisable"] & 1, "bypass_b": fields["l2CacheDisable"] >> 1}


def test_stock_plans_give_back_the_vendors_fields(shared_data, tmp_path):
    path = shared_data / "cases" / "stock_tiling_950.csv.gz"
    cases = read_cases(path).select([*CASES.arrow.names, "device"])
    with gzip.open(path, "rt") as file:
        rows = list(csv.DictReader(file))
    wrong, total = [], 0
    for through_api in ("true", "false"):
        part = [i for i, row in enumerate(rows) if row["through_api"] == through_api and row["exp_base_k"]]
        folder = tmp_path / through_api
        result = export(cases.take(part), to="tiling", out=folder, stock=True, tiling_only=through_api == "false")
        for row, entry in zip((rows[index] for index in part), entries(result, folder), strict=True):
            ours = as_expected_columns(entry) if entry else {"operator": "refused"}
            differences = {name: value for name, value in ours.items() if row[f"exp_{name}"] not in ("", str(value))}
            wrong += [(row["case_id"], differences)] * bool(differences)
        total += len(part)
    assert len(wrong) <= 0.01 * total, wrong[:10]


def test_a_plan_becomes_the_fields_of_its_kernel(tmp_path):
    plan = SQUARE | {"trans_b": True, "dtype": "hf32", "base_k": 32, "tail_m_cnt": 2, "l2_policy_in": "non_allocate_b"}
    result = export([plan], to="tiling", out=tmp_path)
    (entry,) = entries(result, tmp_path)
    assert (entry["operator"], entry["tiling_key"], entry["block_dim"]) == ("MatMulV3", 2 + (1 << 6), 32)
    expected = {"mL1": 128, "kL1": 128, "baseK": 32, "mTailCnt": 2, "mTailMain": 0, "l2CacheDisable": 2, "mmadParam": 1}
    assert {name: entry["fields"][name] for name in expected} == expected
    assert (result["not_expressed"][0].as_py(), result["t_total"]) == ("", result["requested_t_total"])


def test_what_has_no_field_is_named_and_the_time_is_that_of_the_rest(tmp_path):
    result = export([SQUARE | {"l1_stages": 1, "swizzle_w": 8}, SQUARE], to="tiling", out=tmp_path)
    changed, plain = result.to_pylist()
    assert changed["not_expressed"] == "another number of L1 or UB stages, another window height"
    assert changed["t_total"] == plain["t_total"] < changed["requested_t_total"]
    assert entries(result, tmp_path)[0]["fields"] == entries(result, tmp_path)[1]["fields"]


@pytest.mark.parametrize(
    ("case", "device", "cause"),
    [
        (SQUARE, "910B2", "is for the 950"),
        (SQUARE | {"dtype": "fp8"}, None, "do not take this operator, these types"),
        (SQUARE | {"base_m": 1024}, None, "L0C needs 524,288 B"),
        ({"m": 8, "n": 8, "k": 0}, None, "no tiling to choose"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(tmp_path, case, device, cause):
    with pytest.raises(InputError, match=cause):
        export([case], to="tiling", out=tmp_path / "out", device=device)
    assert not (tmp_path / "out").exists()
