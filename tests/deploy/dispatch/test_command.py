import csv
import json
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.deploy.dispatch import learning
from pipeline.deploy.dispatch.sources import Request, read_workload
from tests.deploy.dispatch.examples import llm_cases
from tests.jobs.in_process import sweep_in_process

# Two tiles of a long K leave most cores idle under the stock plan.
LONG_K = [{"batch": 2, "m": 5, "n": 128, "k": k} for k in (2560, 3072, 3584)]


@pytest.fixture(autouse=True)
def short_learning(monkeypatch):
    sweep_in_process(monkeypatch)
    monkeypatch.setattr(learning, "ROUNDS", (8,))
    monkeypatch.setattr(learning, "NEARBY_SHAPES", 1000)


def write_cases(rows, name="cases.csv"):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(key for row in rows for key in row))
        writer.writeheader()
        writer.writerows(rows)
    return name


@pytest.mark.parametrize("deployable", [False, True])
def test_rules_gain_on_other_shapes(tmp_path, deployable):
    cases, path = llm_cases(700, seed=5), tmp_path / "rules.json"
    learnt = pipeline.dispatch(cases.slice(0, 500), max_rules=8, out=path, deployable=deployable)
    ruled = pipeline.recommend(cases.slice(500), rules=path)
    searched = pipeline.recommend(cases.slice(500), deployable=deployable)
    gain, whole = (np.log(table["speedup_vs_vendor"].to_numpy()).sum() for table in (ruled, searched))
    assert gain > 0.3 * whole and all(ruled["feasible"].to_pylist())
    assert not deployable or set(ruled["plan_note"].to_pylist()) == {""}
    assert learnt.kept["max_rules"].to_pylist() == [4, 8, 16, 32]
    assert len(learnt.rules) <= 8 + 1 and sum(learnt.rules["held_out"].to_pylist()) == 100
    assert sum(learnt.rules["share_pct"].to_pylist()) == pytest.approx(100)


def test_all_that_was_not_seen_keeps_the_stock_plan(npupipe):
    outcome = npupipe("dispatch", write_cases(LONG_K), "-o", "rules.json")
    assert outcome.code == 0 and "2560.." in outcome.out and "kept_pct" in outcome.out
    inside = LONG_K[0] | {"k": 3072}
    others = [{"k": 3585}, {"k": 2559}, {"m": 6}, {"dtype_a": "fp16", "dtype_b": "fp16"}, {"trans_b": True}]
    others += [{"deterministic_level": 2}, {"out_nd": False}, {"has_bias": True}, {"pitch_a": 4096}]
    others += [{"op_type": "GroupedMatmul"}, {"op_type": "TransposeBatchMatMul"}]
    result = pipeline.recommend(
        [inside | {"op_type": "BatchMatMulV3"}, *(inside | other for other in others)], rules="rules.json"
    )
    assert result["is_vendor"].to_pylist() == [False] + [True] * len(others)
    assert result["dispatch_rule"].null_count == len(others) and result["speedup_vs_vendor"][0].as_py() > 1.1


def test_held_out_figures_do_not_come_from_the_shape_itself():
    # Each shape is alone of its kind, so rules that were learnt without it cannot cover it.
    cases = [LONG_K[0], LONG_K[0] | {"trans_b": True}, LONG_K[0]]
    kept = pipeline.dispatch(cases).kept.to_pylist()[0]
    assert kept["speedup"] == 1 and kept["kept_pct"] == 0 and kept["kept_seen_pct"] > 50


def test_rules_are_held_against_the_fastest_plan_and_not_a_near_tie(tmp_path):
    cases = llm_cases(60, seed=3)
    work, _ = read_workload(
        write_cases(cases.to_pylist(), str(tmp_path / "cases.csv")), Request(None, None, {}, False, tmp_path)
    )
    found = pipeline.recommend(work.shapes.table, top=3).group_by("case_id", use_threads=False)
    times = found.aggregate([("t_total", "min"), ("t_total", "first")])
    assert (times["t_total_min"].to_numpy() < 0.999 * times["t_total_first"].to_numpy()).any()
    assert (np.sort(work.best_us) <= 1.0001 * np.sort(times["t_total_min"].to_numpy())).all()


def test_calls_say_which_shape_gets_the_rule():
    rivals = [LONG_K[1], {"batch": 32, "m": 283, "n": 5120, "k": 2048, "trans_b": True}]
    for heavy in (0, 1):
        cases = [case | {"Calls": "1,000,000" if at == heavy else "0"} for at, case in enumerate(rivals)]
        rules = pipeline.dispatch(cases, max_rules=1).rules
        alone = pipeline.dispatch([cases[heavy]], max_rules=1).rules
        assert rules["speedup_seen"][0].as_py() == pytest.approx(alone["speedup_seen"][0].as_py(), rel=0.05)


def test_a_stored_sweep_gives_its_own_times(npupipe):
    pipeline.sweep(write_cases(LONG_K), name="night")
    request = Request(None, None, {}, False, Path("lake"))
    picks = pipeline.connect().sql("FROM recommendations WHERE is_pick ORDER BY case_key").to_arrow_table()
    work, basis = read_workload("night", request)
    assert "simulation" in basis and work.stock_us == pytest.approx(picks["vendor_sim_us"].to_numpy())
    assert work.best_us == pytest.approx(picks["sim_us"].to_numpy())
    assert pipeline.dispatch("latest").rules["plan"][0].as_py() != "keep the stock plan"


def test_a_measurement_outranks_the_model(npupipe):
    plans = pipeline.recommend(LONG_K)
    columns = [name for name in plans.column_names if name.startswith("plan_") and name != "plan_case_id"]
    slow = [
        case | plan | {"time_us": 500} for case, plan in zip(LONG_K, plans.select(columns).to_pylist(), strict=True)
    ]
    timed = write_cases([*slow, *(case | {"time_us": 50} for case in LONG_K)], "timed.csv")
    assert npupipe("ingest", timed, "--device", "Ascend950PR_9589").code == 0
    pipeline.sweep(write_cases(LONG_K), name="night")
    work, basis = read_workload("night", Request(None, None, {}, False, Path("lake")))
    picks = pipeline.recommend(work.shapes.table)
    assert "measurements for 3 of" in basis and work.stock_us == pytest.approx(50)
    assert work.best_us == pytest.approx(50) and not any(picks["is_vendor"].to_pylist())


def test_bad_input(npupipe):
    cases = write_cases(LONG_K)
    assert npupipe("dispatch", cases, "-o", "rules.json").code == 0
    rules = json.loads(Path("rules.json").read_text())
    region = rules["rules"][0]["regions"][0]
    for name, change in (("type", {"kind": region["kind"] | {"dtype_a": "half"}}), ("ends", {"k": [9, 8]})):
        edited = rules["rules"][0] | {"regions": [region | change]}
        Path(f"{name}.json").write_text(json.dumps(rules | {"rules": [edited]}))
    rules["rules"][0]["template"]["narrowest"] = 0
    Path("edited.json").write_text(json.dumps(rules))
    sweep_file = Path(__file__).parents[3] / "examples" / "sweep.toml"
    for arguments, cause in (
        (["dispatch", cases, "-o", "rules.txt"], ".json, .csv"),
        (["dispatch", cases, "-o", cases], "would replace the input"),
        (["dispatch", "nothing.csv"], "no such file"),
        (["dispatch", write_cases([LONG_K[0] | {"calls": "many"}], "calls.csv")], "calls: 'many'"),
        (["dispatch", write_cases([LONG_K[0] | {"out_nd": False}], "odd.csv")], "no case is plain enough"),
        (["dispatch", sweep_file], "--device"),
        (["dispatch", sweep_file, "--device", "910B2"], "--set t_cmd_ns="),
        (["recommend", cases, "--rules", cases], "not the JSON"),
        (["recommend", cases, "--rules", "edited.json"], "narrowest is 0"),
        (["recommend", cases, "--rules", "rules.json", "--device", "910B2"], "the rules are for Ascend950PR_9589"),
        (["recommend", cases, "--rules", "type.json"], "the type 'half'"),
        (["recommend", cases, "--rules", "ends.json"], "k runs backwards"),
        (["recommend", cases, "--rules", "rules.json", "--params", "theory"], "give the --params (default)"),
        (["recommend", cases, "--rules", "rules.json", "--top", "2"], "neither --top"),
        (["recommend", cases, "--rules", "rules.json", "--deployable"], "not learnt with --deployable"),
    ):
        outcome = npupipe(*arguments)
        assert outcome.code == 2 and cause in outcome.err, (arguments, outcome.err)


def test_a_case_with_no_plan_spoils_nothing():
    result = pipeline.dispatch([*LONG_K, LONG_K[0] | {"dtype_a": "fp16", "dtype_b": "fp32"}])
    assert result.rules["speedup_seen"][0].as_py() > 1.1 and result.rules["speedup"][-1].as_py() >= 1
