import csv
import json
import shutil
from pathlib import Path

import pytest

from tests.jobs.in_process import sweep_in_process
from tests.report.nights import HOSTILE_NAMES, run, write_measurements, write_night

LAKE = Path("lake")


@pytest.fixture
def compare(npupipe):
    """The exit code, and the changed rows by case."""

    def changes(*arguments):
        outcome = npupipe("compare", "--format", "json", *arguments)
        assert outcome.code != 2, outcome.err
        return outcome.code, {row["case_id"]: row for row in json.loads(outcome.out)}

    return changes


def kinds(rows):
    return {case: row["change"] for case, row in rows.items()}


def test_equal_nights_pass_even_with_a_standing_failure(npupipe):
    runs = [run("a", 1.0), run("b", status="skipped", t_total=9.0), run("c", status="failed", error="boom")]
    for name in ("monday", "tuesday"):
        write_night(LAKE, name, runs)
    outcome = npupipe("compare", "previous", "latest")
    assert outcome.code == 0
    assert outcome.out.startswith("monday -> tuesday: 3 cases: 1 still failing, 2 unchanged.")
    assert "boom" in outcome.out and outcome.out.endswith("PASSED: no regression.\n")


def test_the_worst_regression_comes_first_with_its_bubble_and_its_plan(compare, npupipe):
    before = {"S_COLD_START": 5.0, "D_MTE2_WAIT": 1.0}
    after = {"S_COLD_START": 5.5, "D_MTE2_WAIT": 4.5}
    write_night(LAKE, "old", [run("mild", 100.0), run("planted", 10.0, before), run("better", 4.0), run("same", 1.0)])
    planted = run("planted", 14.0, after, plan_l1_stages=1)
    write_night(LAKE, "new", [run("same", 1.0), run("better", 3.0), run("mild", 110.0), planted])
    code, rows = compare()
    assert code == 3
    assert list(kinds(rows).items()) == [("planted", "slower"), ("mild", "slower"), ("better", "faster")]
    worst = rows["planted"]
    assert (worst["change_pct"], worst["bubble_subtype"], worst["root_pipe"]) == (40, "D_MTE2_WAIT", "MTE2")
    assert (worst["bubble_us"], worst["cause"], worst["plan_changes"]) == (3.5, "plan", "l1_stages 2 -> 1")
    assert worst["pick_changed"] and not rows["mild"]["pick_changed"]
    assert rows["mild"]["bubble_subtype"] is None  # It was not analysed.
    text = npupipe("compare").out
    assert text.index("plan: l1_stages 2 -> 1") < text.index("no recorded input changed") < text.index("Faster (1)")


def test_slower_work_is_not_blamed_on_a_bubble(compare):
    write_night(LAKE, "old", [run("a", 10.0, {"D_MTE2_WAIT": 2.0})])
    write_night(LAKE, "new", [run("a", 20.0, {"D_MTE2_WAIT": 3.0})])
    row = compare()[1]["a"]
    assert (row["bubble_subtype"], row["bubble_us"]) == ("CUBE_WORK", 9.0)


def test_only_inputs_that_bear_on_a_case_are_its_cause(compare):
    def night(us):
        return [run("half", us), run("eighth", us, dtype_a="fp8_e5m2", dtype_b="fp8_e5m2")]

    write_night(LAKE, "old", night(1.0), {"cube_factor.fp8": 2.0})
    write_night(LAKE, "new", night(2.0), {"cube_factor.fp8": 1.0, "t_cmd_ns": 25.0}, model_version="bbbb")
    rows = compare()[1]
    assert rows["half"]["input_changes"] == "t_cmd_ns 20 -> 25, model_version aaaa -> bbbb"
    assert rows["eighth"]["input_changes"] == "cube_factor.fp8 2 -> 1, t_cmd_ns 20 -> 25, model_version aaaa -> bbbb"
    assert rows["half"]["cause"] == "parameter, version"


def test_a_regression_is_over_one_percent_unless_a_threshold_says_otherwise(compare):
    write_night(LAKE, "old", [run("a", 1e9), run("b", 100.0), run("c", 100.0)])
    write_night(LAKE, "new", [run("a", 1e9 + 0.001), run("b", 100.9), run("c", 101.1)])
    assert (compare()[0], set(compare()[1])) == (3, {"c"})
    assert set(compare("--threshold", "0")[1]) == {"a", "b", "c"}
    assert compare("--threshold", "2") == (0, {})


def test_cases_match_by_key_not_by_name(compare):
    write_night(LAKE, "old", [run("before", 1.0, case_key="k")])
    write_night(LAKE, "new", [run("renamed", 1.0, case_key="k")])
    assert compare() == (0, {})


def test_a_changed_pick_of_equal_time_is_listed_and_passes(compare):
    write_night(LAKE, "old", [run("a", 1.0)])
    write_night(LAKE, "new", [run("a", 1.0, plan_branch="MergeBatch")])
    code, rows = compare()
    assert (code, rows["a"]["old_pick"], rows["a"]["new_pick"]) == (0, "IterBatch 16x32x64", "MergeBatch 16x32x64")


def test_a_users_plan_and_the_stock_plan_are_followed_too(compare):
    def night(own_us, stock_us, **own):
        yours = run("a", own_us, is_pick=False, is_user_plan=True, **own)
        return [run("a", 1.0), yours, run("a", stock_us, is_pick=False, is_vendor=True)]

    write_night(LAKE, "old", night(2.0, 4.0))
    write_night(LAKE, "new", night(3.0, 5.0))
    write_night(LAKE, "unfit", night(None, 4.0, status="skipped", feasible=False, error="infeasible: L1"))
    assert [(row["plan"], row["change_pct"]) for row in compare("old", "new")[1].values()] == [("yours", 50)]
    assert [(row["plan"], row["change_pct"]) for row in compare("old", "new", "--stock")[1].values()] == [("stock", 25)]
    code, rows = compare("old", "unfit")
    assert (code, rows["a"]["change"], rows["a"]["error"]) == (3, "failed", "infeasible: L1")


@pytest.mark.parametrize(
    ("tonight", "change", "code", "code_if_missing_allowed"),
    [
        ([], "missing", 1, 0),
        ([run("b", status="skipped", t_total=2.0)], "skipped", 1, 0),
        ([run("b", status="skipped", t_total=2.5)], "slower", 3, 3),
        ([run("b", status="failed", error="boom", plan_branch=None)], "failed", 3, 3),
        ([run("b", 2.0), run("b", status="failed", error="boom", is_pick=False)], "failed", 3, 3),
    ],
)
def test_a_case_that_was_lost_does_not_pass(compare, tonight, change, code, code_if_missing_allowed):
    write_night(LAKE, "old", [run("a", 1.0), run("b", 2.0)])
    write_night(LAKE, "new", [run("a", 1.0), *tonight])
    outcome, rows = compare()
    assert (outcome, kinds(rows)) == (code, {"b": change})
    assert compare("--allow-missing")[0] == code_if_missing_allowed


def test_new_and_fixed_cases_pass(compare):
    write_night(LAKE, "old", [run("a", status="failed", error="boom")])
    write_night(LAKE, "new", [run("a", 1.0), run("b", 1.0)])
    code, rows = compare()
    assert (code, kinds(rows)) == (0, {"a": "fixed", "b": "new"})


@pytest.mark.parametrize("names", [("whole", "partial"), ("partial", "whole"), ("partial", "partial")])
def test_an_incomplete_sweep_never_passes(npupipe, names):
    write_night(LAKE, "whole", [run("a", 1.0)])
    write_night(LAKE, "partial", [run("a", 1.0)], complete=False, case_count=5)
    outcome = npupipe("compare", *names, "--allow-missing", "--threshold", "50")
    assert outcome.code == 1
    assert "INCOMPLETE: 'partial' is still running or was stopped, with 1 of 5 cases." in outcome.out


def test_a_sweep_that_lost_its_files_never_passes(npupipe):
    for name in ("old", "new"):
        write_night(LAKE, name, [run("a", 1.0)])
    shutil.rmtree(LAKE / "runs" / "sweep=new")
    outcome = npupipe("compare", "--allow-missing")
    assert outcome.code == 1 and "'new' has lost files" in outcome.out


@pytest.mark.parametrize("table", ["runs", "sweeps"])
def test_a_file_that_was_cut_short_is_named(npupipe, table):
    for name in ("old", "new"):
        write_night(LAKE, name, [run("a", 1.0)])
    [path] = (LAKE / table / "sweep=new").iterdir()
    path.write_bytes(path.read_bytes()[:100])
    for command, code in ((["compare"], 2), (["report"], 2), (["sql", "FROM runs"], 1)):
        outcome = npupipe(*command)
        assert (outcome.code, str(path) in outcome.err, outcome.err.count("\n")) == (code, True, 1)


def test_measurements_have_a_noise_threshold(compare):
    def night(name, *times):
        rows = [{"case_id": f"m{m}", "m": m, "measured_us": us} for m, us in enumerate(times)]
        rows[2] |= {"spread_us": 8.0, "samples": 4}  # Three standard errors of the difference are 31.5 µs.
        write_measurements(LAKE, name, rows)

    night("old", 100.0, 100.0, 100.0)
    night("new", 104.0, 106.0, 130.0)
    code, rows = compare()
    assert (code, kinds(rows), rows["m1"]["basis"]) == (3, {"m1": "slower"}, "measured")
    assert compare("--noise", "7") == (0, {})
    assert kinds(compare("--noise", "3")[1]) == {"m1": "slower", "m0": "slower"}


def test_one_shape_timed_by_two_methods_is_not_mixed_up(compare):
    cold, warm = ({"case_id": name, "method": name, "measured_us": us} for name, us in (("cold", 9.0), ("warm", 5.0)))
    write_measurements(LAKE, "old", [cold, warm])
    write_measurements(LAKE, "new", [warm])
    assert kinds(compare()[1]) == {"cold": "missing"}


def test_ingested_runs_match_by_their_path_and_in_ticks_if_they_have_no_clock(compare):
    def ingest(day, stamp, ticks):
        runs = [
            run(None, case_key=None, origin=f"/data/{day}/{kernel}/OPPROF_{stamp}", total_ticks=count)
            for kernel, count in ticks.items()
        ]
        write_night(LAKE, day, runs, kind="ingest", origin=", ".join(row["origin"] for row in runs))

    ingest("monday", "20270104_ABC", {"add": 50, "gemm": 100, "moe": 200})
    ingest("tuesday", "20270105_XYZ", {"gemm": 100, "moe": 300})
    code, rows = compare()
    assert (code, kinds(rows)) == (3, {"moe/OPPROF_20270105_XYZ": "slower", "add/OPPROF_20270104_ABC": "missing"})
    assert [(row["basis"], row["change_pct"]) for row in rows.values()][:1] == [("ticks", 50)]


def test_a_trial_or_a_stopped_night_in_between_hides_no_regression(npupipe):
    write_night(LAKE, "monday", [run("a", 1.0), run("b", 1.0)], origin="nightly")
    write_night(LAKE, "tuesday", [run("a", 1.0)], origin="nightly", complete=False)
    write_night(LAKE, "trial", [run("a", 1.0)], origin="mine.csv")
    write_night(LAKE, "wednesday", [run("a", 1.0), run("b", 2.0)], origin="nightly")
    outcome = npupipe("compare", "previous", "latest")
    assert (outcome.code, outcome.err) == (3, "previous is 'monday', since 'trial' is from another source.\n")
    assert npupipe("compare", "previous", "tuesday").out.startswith("monday -> tuesday")


def test_two_nights_of_nothing_but_failures_do_not_pass(npupipe):
    for name in ("monday", "tuesday"):
        write_night(LAKE, name, [run("a", status="failed", error="no licence")])
    outcome = npupipe("compare")
    assert (outcome.code, outcome.out.splitlines()[-1]) == (1, "INCOMPLETE: every case failed.")


def test_an_ingest_is_not_taken_for_a_night(npupipe):
    write_night(LAKE, "monday", [run("a", 1.0)])
    write_night(LAKE, "tuesday", [run("a", 1.0)])
    write_measurements(LAKE, "timings", [{"measured_us": 1.0}])
    assert npupipe("compare").out.startswith("monday -> tuesday")
    assert npupipe("compare", "monday", "latest").out.startswith("monday -> tuesday")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["monday", "tusday"], "did you mean tuesday?"),
        (["monday", "tuesday"], "no case in common"),
        (["tuesday", "latest"], "are both 'tuesday'"),
        (["--threshold", "inf"], "a number of percent"),
    ],
)
def test_a_comparison_that_says_nothing_is_refused(npupipe, arguments, cause):
    write_night(LAKE, "monday", [run("a", 1.0)])
    write_night(LAKE, "tuesday", [run("b", 1.0)])
    outcome = npupipe("compare", *arguments)
    assert outcome.code == 2 and cause in outcome.err


def test_names_stay_text(npupipe, compare):
    write_night(LAKE, "a'b", [run(name, 1.0) for name in HOSTILE_NAMES])
    write_night(LAKE, "../<script>", [run(name, 2.0) for name in HOSTILE_NAMES])
    assert set(compare("a'b", "../<script>")[1]) == set(HOSTILE_NAMES)
    assert npupipe("compare", "-o", "changes.csv").code == 3
    cells = {row["case_id"] for row in csv.DictReader(Path("changes.csv").read_text(encoding="utf-8").splitlines())}
    assert len(cells) == len(HOSTILE_NAMES) and "'=1+1" in cells
    markdown = npupipe("compare", "--format", "markdown").out.replace("\\<", "").splitlines()
    assert all(line.startswith("    ") for line in markdown if "<" in line)


def test_a_plan_that_loses_its_second_buffer_is_found_in_real_sweeps(npupipe, compare, monkeypatch):
    sweep_in_process(monkeypatch)
    plan = "branch,base_m,base_n,base_k,k_l1,l1_stages"
    for name, stages in (("monday", 2), ("tuesday", 1)):
        Path("plans.csv").write_text(
            f"case_id,m,n,k,{plan}\nsteady,256,256,512,ASW_Basic,128,128,64,128,2\n"
            f"planted,256,256,2048,ASW_Basic,128,128,64,128,{stages}\n"
        )
        assert npupipe("sweep", "plans.csv", "--name", name, "--top", "1").code == 0
    code, rows = compare("previous", "latest")
    assert (code, kinds(rows)) == (3, {"planted": "slower"})
    cause = [rows["planted"][name] for name in ("plan", "plan_changes", "bubble_category", "root_pipe")]
    assert cause == ["yours", "l1_stages 2 -> 1", "DATA_STALL", "MTE2"]
    assert npupipe("report").code == 0
