"""What `recommend` and `evaluate` make of the columns and rows that users bring."""

import json
from pathlib import Path

import pyarrow as pa

from pipeline.report.text.stated_plans import with_not_followed

PROFILE = Path(__file__).parents[3] / "examples" / "op_summary.csv"


def result(npupipe, command, text):
    Path("in.csv").write_text(text, encoding="utf-8")
    outcome = npupipe(command, "in.csv", "--format", "json")
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def test_a_users_column_named_like_a_result_survives(npupipe):
    (row,) = result(npupipe, "recommend", "m,n,k,rank,t_total,input_rank\n64,64,64,7,3.3,x\n")
    assert (row["rank"], row["input_input_rank"], row["input_rank"], row["input_t_total"]) == (1, "7", "x", "3.3")


def test_a_result_read_back_keeps_no_stale_figure(npupipe):
    Path("p.csv").write_text("m,n,k,base_m,owner\n64,64,64,16,me\n")
    npupipe("evaluate", "p.csv", "-o", "scored.csv")
    (row,) = result(npupipe, "recommend", Path("scored.csv").read_text(encoding="utf-8"))
    assert row["owner"] == "me"
    assert not [name for name in row if name.startswith(("best_", "input_", "slowdown", "not_followed"))]


def test_a_profiles_result_read_back_keeps_its_remarks_and_not_its_savings(npupipe):
    first = npupipe("recommend", str(PROFILE), "--device", "910B2").out
    npupipe("recommend", str(PROFILE), "--device", "910B2", "-o", "r.csv")
    again = npupipe("recommend", "r.csv").out
    assert again.count("transposes assumed") == first.count("transposes assumed") < len(first.splitlines()) - 2
    assert "saving_us" in first and "saving_us" not in again


def test_npu_without_its_prefix_names_the_chip_unless_it_is_a_card_number(npupipe):
    (chip,) = result(npupipe, "evaluate", "m,n,k,base_m,npu\n64,64,64,16,Ascend910B2\n")
    (card,) = result(npupipe, "evaluate", "m,n,k,base_m,npu\n64,64,64,16,3\n")
    assert (chip["plan_npu"], card["plan_npu"], card["npu"]) == ("Ascend910B2", "Ascend950PR_9589", "3")


def test_a_row_with_no_plan_is_not_scored_as_the_users(npupipe):
    assert [row["m"] for row in result(npupipe, "evaluate", "m,n,k,base_m\n32,64,64,\n64,64,64,16\n")] == [64]
    assert "states no plan" in npupipe("evaluate", "in.csv").err


def test_a_stated_value_that_the_scored_plan_lacks_is_named():
    stated = pa.table({"plan_m_cnt": [2, 4, 0, None], "plan_tail_strategy": ["A1a", "A1a", "A0", None]})
    scored = pa.table(
        {
            "plan_m_cnt": [4] * 4,
            "plan_tail_strategy": ["A0", "A1b", "A0", "A0"],
            "plan_tail_block_cnt": [16] * 4,
            "feasible": [True] * 4,
        }
    )
    assert with_not_followed(stated, scored)["not_followed"].to_pylist() == [
        "m_cnt 2 was scored as 4; tail_strategy A1a was scored as A0",
        *[""] * 3,
    ]


def test_a_sweeps_simulated_time_is_not_passed_off_as_the_new_plans(npupipe):
    (row,) = result(npupipe, "recommend", "m,n,k,is_vendor,speedup_vs_vendor,sim_us\n64,64,64,true,1,3.5\n")
    assert row["input_sim_us"] == "3.5" and "sim_us" not in row


def test_soc_version_names_the_chip(npupipe):
    (row,) = result(npupipe, "recommend", "m,n,k,SoC Version\n64,64,64,Ascend910B2\n")
    assert row["plan_npu"] == "Ascend910B2"
