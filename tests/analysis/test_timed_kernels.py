"""`compare` follows each of a case's own kernels."""

import json
from pathlib import Path

import pipeline
from tests.report.nights import run, write_night


def changes(npupipe):
    return json.loads(npupipe("compare", "old", "new", "--format", "json").out)


def test_a_slower_plan_does_not_hide_behind_a_faster_one(npupipe):
    for name, times in {"old": {64: 2.0, 128: 3.0}, "new": {64: 3.0, 128: 2.0}}.items():
        own = [run("a", us, is_pick=False, is_user_plan=True, plan_k_l1=k_l1) for k_l1, us in times.items()]
        write_night(Path("lake"), name, [run("a", 1.0), *own])
    assert [(row["plan"], row["old_us"], row["new_us"]) for row in changes(npupipe)] == [("yours", 2, 3)]


def test_timed_plans_are_matched_by_plan_in_any_order(npupipe):
    for name, rows in {"old": ["64,10", "128,20", ",30"], "new": [",30", "128,10", "64,20"]}.items():
        Path(f"{name}.csv").write_text("m,n,k,k_l1,measured_us\n" + "".join(f"64,64,512,{row}\n" for row in rows))
        pipeline.ingest(f"{name}.csv", device="910B2")
    assert [(row["change"], row["plan"], row["change_pct"]) for row in changes(npupipe)] == [
        ("slower", "k_l1=64", 100),
        ("faster", "k_l1=128", -50),
    ]
