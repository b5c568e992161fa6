import csv

import pytest

CASES = """case_id,batch,m,n,k,bias,plan_branch,plan_merge_b0,plan_l2_policy_in,measured_us
merged,128,4,128,512,0,MergeBatch,2,non_allocate,50
planless,128,4,128,512,0,,,,60
biased,128,4,128,512,1,IterBatch,,,70
"""


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def exported(npupipe, tmp_path):
    (tmp_path / "cases.csv").write_text(CASES)
    assert npupipe("export", "cases.csv", "--to", "kernel", "-o", "run", "--device", "Ascend910B3").code == 1
    return tmp_path / "run"


def test_the_folder_holds_the_plans_that_the_kernels_follow_and_the_stock_operator(exported):
    merged, planless, biased = rows(exported / "exported_kernel.csv")
    assert merged["not_expressed"] == "bypassing L2, one load for all batches of B"
    assert (biased["exported"], biased["not_exported"]) == ("false", "a bias is unchecked")
    assert "def kernel(" in (exported / planless["export_file"]).read_text()
    first, second, stock = rows(exported / "Ascend910B3" / "plans.csv")
    assert (first["run"], second["run"], stock["plan_branch"]) == (merged["export_entry"], planless["export_entry"], "")
    assert (first["plan_l2_policy_in"], first["plan_loads_apart"]) == ("allocate", "b")


def test_with_times_added_the_folder_is_ingested(exported, npupipe):
    plans = exported / "Ascend910B3" / "plans.csv"
    lines = zip(plans.read_text().splitlines(), ("measured_us", 21, 22, 23), strict=True)
    plans.write_text("".join(f"{line},{time}\n" for line, time in lines))
    assert npupipe("ingest", "run").code == 0
    query = "SELECT measured_us, has_plan, plan_loads_apart = 'b' FROM measurements ORDER BY 1"
    timed = npupipe("sql", query, "--format", "csv").out.splitlines()[1:]
    assert (len(timed), timed[0], timed[2]) == (3, "21,true,true", "23,false,")
