import csv
import io
from pathlib import Path

import pytest

from pipeline import evaluate

TILING = Path("out/Ascend950PR_9589/tiling.jsonl")


@pytest.fixture
def export(npupipe):
    Path("cases.csv").write_text("case_id,batch,m,n,k\nqk,256,4,4096,64\nlinear,1,512,512,512\n")
    return lambda *more, source="cases.csv": npupipe("export", source, "--to", "tiling", "-o", "out", *more)


def test_a_case_with_no_plan_gets_one_that_is_no_slower_than_stock(export):
    outcome = export("--format", "csv")
    rows = list(csv.DictReader(io.StringIO(outcome.out)))
    assert (outcome.code, len(TILING.read_text().splitlines())) == (0, 2)
    assert all(float(row["speedup_vs_vendor"]) >= 1 and row["plan_note"] == "" for row in rows)
    assert evaluate("out/exported_tiling.csv")["t_total"].to_pylist() == [float(row["t_total"]) for row in rows]


def test_rows_that_cannot_be_exported_are_named_and_the_others_written(export):
    Path("mixed.csv").write_text("m,n,k,device\n64,64,64,950PR_9589\n64,64,64,910B2\n")
    outcome = export(source="mixed.csv")
    assert (outcome.code, TILING.exists()) == (1, True)
    assert "is for the 950" in outcome.out and "Exported 1 of 2" in outcome.err


def test_only_its_own_unchanged_files_are_replaced(export):
    assert (export().code, export("--stock").code) == (0, 0)
    TILING.write_text("edited by hand")
    summary = Path("out/exported_tiling.csv").read_bytes()
    refused = export()
    assert (refused.code, "was not written by export" in refused.err) == (2, True)
    assert (TILING.read_text(), Path("out/exported_tiling.csv").read_bytes()) == ("edited by hand", summary)


def test_the_input_is_never_replaced(export):
    export()
    refused = export(source="out/exported_tiling.csv")
    assert (refused.code, "would replace the input" in refused.err) == (2, True)


def test_a_chips_name_stays_inside_the_folder(export, npupipe):
    Path("chip.toml").write_text('like = "910B2"\nsku = "../mine"')
    assert npupipe("export", "cases.csv", "--to", "bank", "-o", "out", "--device", "chip.toml").code == 1
    assert [path.name for path in Path("out").glob("*/unified_bank/*")] == [
        "Ascend910B2_24_AiCore_MatMulV3_runtime_kb.json"
    ]
