from itertools import groupby

import pytest

import pipeline
from pipeline.bmm.sampling import random_cases
from tests.jobs.in_process import sweep_in_process

CASES = random_cases(20, 41, max_size=256, max_batch=128)


@pytest.mark.parametrize(("params", "deployable"), [("default", False), ("default", True), ("theory", False)])
def test_the_pick_is_the_easiest_to_ship_of_the_near_ties(params, deployable, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep_in_process(monkeypatch)
    pipeline.sweep(CASES, params=params, deployable=deployable)
    with pipeline.connect() as lake:
        rows = lake.sql("FROM recommendations ORDER BY case_key").to_arrow_table().to_pylist()
    assert any(row["plan_note"] for row in rows) != deployable
    for _, plans in groupby(rows, lambda row: row["case_key"]):
        plans = list(plans)
        limit = (1 if params == "theory" else 1.01) * min(plan["sim_us"] for plan in plans)
        tied = [plan for plan in plans if plan["sim_us"] <= limit]
        (pick,) = (plan for plan in tied if plan["is_pick"])
        assert pick["is_vendor"] == any(plan["is_vendor"] for plan in tied)
        assert params == "theory" or bool(pick["plan_note"]) == all(plan["plan_note"] for plan in tied)
        assert pick["sim_speedup_low"] <= pick["sim_speedup_vs_vendor"] <= pick["sim_speedup_high"]
