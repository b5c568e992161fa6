import csv
import json
from types import SimpleNamespace

import pyarrow as pa
import pytest

from pipeline.analysis.derive import analyze_in_parts
from pipeline.jobs.sweep import run as sweep
from pipeline.jobs.sweep import setup as sweep_setup
from pipeline.jobs.sweep import task as sweep_task
from pipeline.lake.connection import connect
from pipeline.lake.store import BatchWriter
from pipeline.report.text.sweep_summary import results_folder
from tests.jobs.in_process import analyse_with, sweep_in_process

CASES = "case_id,batch,m,n,k,owner\nbig,4,512,512,512,ann\nthin,64,4,64,128,bo\nodd,3,77,130,200,cy\nfill,2,8,8,0,di\n"


@pytest.fixture
def run(npupipe, tmp_path, monkeypatch):
    """Leaves out the analysis, which is most of a small sweep's time. A test that needs it puts it back."""
    sweep_in_process(monkeypatch)
    analyse_with(monkeypatch)
    (tmp_path / "mine.csv").write_text(CASES)
    return lambda *options, source="mine.csv": npupipe("sweep", source, *options)


def rows(query):
    return connect("lake").execute(query).fetchall()


def read_csv(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def poison(monkeypatch, where, m):
    """Makes the simulator or the analysis raise for the case with this M."""
    real = getattr(sweep_task, where)

    def faulty(first, second, *rest, **options):
        if m in (first["m"] if where == "simulate" else second["run_plans"]["m"].to_pylist()):
            raise RuntimeError("planted")
        return real(first, second, *rest, **options)

    monkeypatch.setattr(sweep_task, where, faulty)


def test_the_pick_is_within_a_percent_of_the_fastest_and_the_tables_agree(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sweep_task, "analyze_in_parts", analyze_in_parts)
    monkeypatch.setattr(sweep_task, "ANALYSIS_EVENTS", 3000)  # So that the batch is written in pieces.
    outcome = run()
    assert outcome.code == 0
    assert "4x512x512x512" in outcome.out
    assert "results/mine" in outcome.err
    picks = read_csv(tmp_path / "results/mine/result_recommend.csv")
    assert [(row["case_id"], row["owner"]) for row in picks] == [
        ("big", "ann"),
        ("thin", "bo"),
        ("odd", "cy"),
        ("fill", "di"),
    ]
    fastest = dict(rows("SELECT case_id, min(total_us) FROM runs GROUP BY ALL"))
    assert {row["case_id"]: float(row["sim_us"]) for row in picks} == pytest.approx(fastest, rel=0.01)  # A near tie.
    assert rows(
        "SELECT DISTINCT count(*) FILTER (is_pick), count(*) FILTER (is_vendor) FROM recommendations GROUP BY case_key"
    ) == [(1, 1)]
    assert rows("SELECT list(plan_rank ORDER BY plan_rank) FROM runs WHERE case_id = 'big'")[0][0][:4] == [1, 2, 3, 4]
    stored = rows("SELECT run_id, event_count, total_ticks FROM runs WHERE events_stored ORDER BY 1")
    assert stored == rows("SELECT run_id, count(*), max(end_tick) - min(start_tick) FROM events GROUP BY 1 ORDER BY 1")
    assert [row[:1] for row in stored] == rows(
        "SELECT run_id FROM recommendations WHERE is_pick OR is_vendor ORDER BY 1"
    )
    assert rows("SELECT bool_and(busy_ticks + bubble_ticks = window_ticks) FROM core_metrics") == [(True,)]
    for table in ("run_metrics", "bubble_summary", "periodicity"):
        assert [(len(read_csv(tmp_path / f"results/mine/{table}.csv")),)] == rows(f"SELECT count(*) FROM {table}")


def test_the_same_inputs_change_nothing_and_others_never_reuse_or_replace_a_sweep_unasked(run, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "lake").rglob("*.parquet")}

    first, before = run(), files()
    second = run()
    assert (second.code, second.out, files()) == (0, first.out, before)
    moved = run("--set", "t_cmd_ns=500")
    assert "other device or parameters, so this one is 'mine-2'" in moved.err
    assert "4 of them already in the lake" in run("--set", "t_cmd_ns=500").err
    assert rows("SELECT count(*) = count(DISTINCT run_id), count(DISTINCT case_key) FROM runs") == [(True, 4)]
    assert run("--set", "t_cmd_ns=500", "--replace").code == 0
    assert files().items() >= before.items()  # It replaced mine-2, which is this command's sweep.
    for dry in ([], ["--dry-run"]):
        refused = run("--name", "mine", "--top", "1", *dry)
        assert (refused.code, "--replace" in refused.err) == (2, True)
    assert json.loads(run("--replace", "--dry-run", "--format", "json").out)[0]["cases_done"] == 0
    assert run("--name", "mine", "--top", "1", "--replace").code == 0
    assert rows("SELECT sweep, max(plan_rank) FROM runs GROUP BY 1 ORDER BY 1") == [("mine", 1), ("mine-2", 4)]


def test_a_run_above_the_event_limit_is_skipped_and_keeps_its_recommendation(run):
    run("--name", "all")
    [(limit,)] = rows("SELECT min(event_count) - 1 FROM runs WHERE case_id = 'big'")
    outcome = run("--name", "some", "--max-events", limit, "--format", "json")
    assert outcome.code == 0
    pick = json.loads(outcome.out)[0]
    assert (pick["status"], pick["rank"], pick["sim_us"], pick["t_total"] > 0) == ("skipped", 1, None, True)
    assert f"above the limit of {limit:,} events" in pick["error"]
    within = rows(f"SELECT run_id FROM runs WHERE sweep = 'all' AND event_count <= {limit} ORDER BY 1")
    assert within == rows("SELECT run_id FROM runs WHERE sweep = 'some' AND status = 'ok' ORDER BY 1") != []


@pytest.mark.parametrize("where", ["simulate", "analyze_in_parts"])
def test_a_poisonous_case_fails_alone_and_alone_is_tried_again(run, monkeypatch, where):
    with monkeypatch.context() as patch:
        poison(patch, where, 77)
        outcome = run()
    assert (outcome.code, "'odd': RuntimeError: planted" in outcome.err) == (1, True)
    assert rows("SELECT DISTINCT case_id FROM runs WHERE status != 'ok'") == [("odd",)]
    assert rows("SELECT count(*) FROM recommendations WHERE is_pick") == [(4,)]
    count = rows("SELECT count(*) FROM runs")
    outcome = run()
    assert (outcome.code, "1 of 4 cases to run" in outcome.err) == (0, True)
    assert rows("SELECT count(*) FROM runs WHERE status = 'ok'") == rows("SELECT count(*) FROM runs") == count


def test_a_rerun_keeps_the_finished_jobs_of_an_outside_simulator(run, tmp_path, monkeypatch):
    jobs = []

    def run_job(fields, *_):
        jobs.append(fields["rank"])
        row = (
            {"status": "failed", "error": "planted"}
            if jobs == [1, 2]
            else {"status": "ok", "total_us": 9.0 - len(jobs)}
        )
        return {"runs": pa.Table.from_pylist([row])}

    backend = SimpleNamespace(version="1", max_jobs=1, takes_plan=True, emits_kernels=False, run=run_job)
    monkeypatch.setattr(sweep_setup, "prepare_backend", lambda *_: backend)
    (tmp_path / "mine.csv").write_text("batch,m,n,k\n4,512,512,512\n")
    assert run("--backend", "npusim", "--top", 2).code == 1
    first = len(jobs)
    assert run("--backend", "npusim", "--top", 2).code == 0
    assert jobs[first:] == [2]
    assert rows("SELECT status, count(*) FROM runs GROUP BY ALL") == [("ok", first)]
    assert rows("SELECT rank FROM recommendations WHERE is_pick") == [(2,)]  # The last job was the fastest.


def test_a_full_disk_leaves_an_incomplete_sweep_that_resumes(run, monkeypatch):
    add = BatchWriter.add

    def add_until_full(writer, tables):
        if "recommendations" in tables:
            raise OSError(28, "No space left on device")
        add(writer, tables)

    with monkeypatch.context() as patch:
        patch.setattr(BatchWriter, "add", add_until_full)
        outcome = run()
    assert (outcome.code, "incomplete" in outcome.err, "No space" in outcome.err) == (2, True, True)
    assert rows("SELECT complete, (SELECT count(*) FROM events) FROM sweeps") == [(False, 0)]
    assert run().code == 0
    assert rows("SELECT complete FROM sweeps") == [(True,)]


def test_a_night_that_never_gets_its_cluster_is_incomplete_and_replaces_nothing(run, npupipe, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no scheduler")

    run("--name", "monday")
    monkeypatch.setattr(sweep, "open_cluster", unreachable)
    assert [run(*options).code for options in (["--name", "tuesday"], ["--name", "monday", "--replace"])] == [2, 2]
    assert rows("SELECT sweep, complete FROM sweeps ORDER BY 1") == [("monday", True), ("tuesday", False)]
    assert npupipe("compare").code == 1


def test_own_plans_run_beside_the_models(run, tmp_path):
    plans = "".join(f"c,1,1024,1024,1024,ASW_Basic,{tile},{tile},64\n" for tile in (32, 128, 1024))
    (tmp_path / "plans.csv").write_text("case_id,batch,m,n,k,plan_branch,plan_base_m,plan_base_n,plan_base_k\n" + plans)
    outcome = run(source="plans.csv")
    assert (outcome.code, "Your plans" in outcome.out) == (0, True)
    query = """SELECT plan_base_m, runs.status, events_stored, error LIKE '%infeasible%L0%'
        FROM recommendations JOIN runs USING (run_id) WHERE is_user_plan ORDER BY 1"""
    assert rows(query) == [(32, "ok", True, None), (128, "ok", True, None), (1024, "skipped", False, True)]
    assert rows(
        "SELECT count(*), max(sim_us) <= 1.01 * (SELECT min(total_us) FROM runs) FROM recommendations WHERE is_pick"
    ) == [(1, True)]


def test_own_plans_of_one_shape_are_compared_by_name_in_any_order(run, npupipe, tmp_path):
    lines = [f"tile{tile},256,256,256,ASW_Basic,{tile},{tile},64\n" for tile in (16, 128)]
    for order in (lines, lines[::-1]):
        (tmp_path / "mine.csv").write_text("case_id,m,n,k,branch,base_m,base_n,base_k\n" + "".join(order))
        assert run("--top", 0).code == 0
    assert npupipe("compare").out.startswith("mine -> mine-2: 2 cases: 2 unchanged.")


def test_a_result_file_swept_again_gives_the_same_runs(run):
    run()
    assert run("--name", "again", source="results/mine/result_recommend.csv").code == 0
    query = "SELECT run_id, sim_us FROM recommendations WHERE sweep = '{}' AND {} ORDER BY 1"
    assert rows(query.format("again", "is_user_plan")) == rows(query.format("mine", "is_pick"))


def test_cases_cross_with_devices_and_parameter_values(run, tmp_path):
    (tmp_path / "x.toml").write_text(
        'devices = ["Ascend950PR_9589", "Ascend910B4"]\n[set]\nt_cmd_ns = [0, 900]\n'
        '[[family]]\nname = "f"\nbatch = 64\nm = 64\nn = 64\nk = 4096\n'
    )
    assert run(source="x.toml").code == 0
    times = dict(rows("SELECT variant, sim_us FROM recommendations WHERE is_pick"))
    assert len(times) == 4
    for device in ("Ascend950PR_9589", "Ascend910B4"):
        assert times[f"{device} t_cmd_ns=900"] > times[f"{device} t_cmd_ns=0"]
    recorded = rows("SELECT variant, value FROM sweep_parameters WHERE parameter = 't_cmd_ns'")
    assert dict(recorded) == {variant: float(variant.partition("=")[2]) for variant in times}


def test_a_bundled_sweep_leaves_out_types_that_the_chip_lacks_and_a_users_file_is_refused(run, tmp_path):
    outcome = run("--device", "Ascend910B4", "--dry-run", source="demo")
    assert (outcome.code, "types that Ascend910B4 lacks" in outcome.err) == (0, True)
    (tmp_path / "mine.csv").write_text("m,n,k,dtype\n16,16,16,fp8\n")
    assert "Ascend910B4 has no fp8" in run("--device", "Ascend910B4").err


def test_a_dry_run_writes_nothing_and_does_not_underestimate(run, tmp_path):
    [forecast] = json.loads(run("--dry-run", "--format", "json").out)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.csv"]
    run()
    [(runs, events)] = rows("SELECT count(*), sum(event_count) FROM runs")
    assert (forecast["cases"], forecast["runs"]) == (4, runs)
    assert events <= forecast["simulated_events"] <= 2 * events


def test_the_results_folder_is_always_inside_results():
    assert [results_folder(None, name).parts for name in ("..", "/a b")] == [
        ("results", "%2E."),
        ("results", "%2Fa%20b"),
    ]


@pytest.mark.parametrize("name", ["=1+1", "../a'b<script>"])
def test_names_stay_text_in_paths_sql_and_csv(run, tmp_path, monkeypatch, name):
    monkeypatch.setattr(sweep_task, "analyze_in_parts", analyze_in_parts)
    (tmp_path / "mine.csv").write_text(f"case_id,family,m,n,k\n{name},{name},16,16,16\n")
    assert run("--name", name).code == 0
    assert rows("SELECT DISTINCT sweep, case_id, family FROM runs") == [(name, name, name)]
    [folder] = (tmp_path / "results").iterdir()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lake", "mine.csv", "results"]
    for path in folder.glob("*.csv"):
        for row in read_csv(path):
            assert {row["sweep"], row["case_id"], row["family"]} == {"'" + name if name[0] == "=" else name}


@pytest.mark.parametrize(
    "options",
    [
        "--device nope",
        "--set t_cmd=1",
        "--name latest",
        "--backend npusim",
        "--out mine.csv/x",
        "-o x.txt",
        "--workers 1 --scheduler x:1",
    ],
)
def test_bad_input_is_one_line_before_any_work(npupipe, tmp_path, options):
    (tmp_path / "mine.csv").write_text("m,n,k\n64,64,64\n")  # No column of the user's own, which would get a note.
    outcome = npupipe("sweep", "mine.csv", *options.split())
    assert (outcome.code, len(outcome.err.splitlines())) == (2, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.csv"]
