import csv
import io
import shutil
from contextlib import contextmanager

import pytest

from pipeline.jobs import cluster
from pipeline.jobs.ingest import run as ingest
from pipeline.lake.connection import connect
from tests.readers.traces import writers
from tests.readers.traces.writers import cube_kernel

KERNEL = list(cube_kernel())


class InProcess:
    def map(self, function, items, *_):
        return [(item, cluster.attempt(function, item)) for item in items]


@pytest.fixture
def no_cluster(monkeypatch):
    @contextmanager
    def open_cluster(*_):
        yield InProcess()

    monkeypatch.setattr(ingest, "open_cluster", open_cluster)
    monkeypatch.setattr(cluster, "start_early", lambda *_: None)


def query(text):
    return [tuple(row.values()) for row in connect("lake").sql(text).to_arrow_table().to_pylist()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_real_files_on_a_real_cluster(npupipe, shared_data):
    outcome = npupipe("ingest", shared_data / "traces", shared_data / "summaries", "--format", "csv")
    assert outcome.code == 0
    runs = {row["origin"].rpartition("/")[2]: row for row in csv.DictReader(io.StringIO(outcome.out))}
    assert [row["status"] for row in runs.values()] == ["ok"] * 4
    assert "set aside 6 of its events: sub-core not named" in outcome.err
    assert "does not name its clock" in outcome.err
    matmul = f"run_id = '{runs['msprof_950_matmul']['run_id']}'"
    assert query(f"SELECT count(*) FROM events WHERE op = 'MMAD' AND {matmul}") == [(27,)]
    assert query(f"SELECT count(*) FROM bubbles WHERE root_pipe = 'MTE2' AND {matmul}")[0][0] >= 26
    assert query(f"SELECT pattern, period_ticks FROM periodicity WHERE {matmul}") == [
        ("periodic", pytest.approx(612, rel=0.01))
    ]
    assert query("SELECT bool_and(busy_ticks + bubble_ticks = window_ticks) FROM core_metrics") == [(True,)]
    assert query("SELECT value FROM vendor_summaries WHERE key = 'kernel_info.kernel_total_clocks'") == [(7055,)]


def test_a_bad_file_fails_alone_and_a_second_ingest_changes_nothing(npupipe, no_cluster, tmp_path):
    writers.write_npusim(tmp_path / "in" / "good", KERNEL)
    writers.write_record(tmp_path / "in" / "warm_up", [])
    bad = writers.write_npusim(tmp_path / "in" / "bad", KERNEL)
    bad.write_bytes(bad.read_bytes()[:-100])
    inputs = contents(tmp_path / "in")
    outcome = npupipe("ingest", "in")
    assert outcome.code == 1
    assert f"failed: {bad}: truncated" in outcome.err
    assert query("SELECT sweep, status FROM runs ORDER BY origin") == [
        ("in", "failed"),
        ("in", "ok"),
        ("in", "skipped"),
    ]
    lake = contents(tmp_path / "lake")
    assert npupipe("ingest", "in").code == 1
    assert contents(tmp_path / "lake") == lake
    assert contents(tmp_path / "in") == inputs

    writers.write_npusim(tmp_path / "in" / "bad", KERNEL)
    assert npupipe("ingest", "in").code == 0
    assert query("SELECT status FROM runs ORDER BY origin") == [("ok",), ("ok",), ("skipped",)]
    assert query("SELECT count(*) FROM events") == [(2 * len(KERNEL),)]


def test_a_changed_input_replaces_its_run_only_when_asked(npupipe, no_cluster, tmp_path):
    trace = writers.write_npusim(tmp_path / "in" / "a", KERNEL)
    writers.write_npusim(tmp_path / "in" / "b", KERNEL)
    npupipe("ingest", "in")
    assert "already holds" in npupipe("ingest", trace, "--name", "in").err  # The same events under another origin.
    writers.write_npusim(tmp_path / "in" / "a", cube_kernel(2))
    refused = npupipe("ingest", "in")
    assert (refused.code, "--replace" in refused.err) == (2, True)
    assert npupipe("ingest", "in/a", "--name", "in", "--replace").code == 0
    mmads = "SELECT count(*) FROM events JOIN runs USING (run_id) WHERE op = 'MMAD' GROUP BY origin ORDER BY origin"
    assert query(mmads) == [(2,), (8,)]
    assert query("SELECT count(*) FROM core_metrics") == query("SELECT count(*) FROM runs") == [(2,)]


def test_workers_share_the_traces_of_one_large_launch(npupipe, no_cluster, tmp_path, monkeypatch):
    for core in range(3):
        writers.write_npusim(tmp_path / "in", KERNEL, core)
    npupipe("ingest", "in", "--name", "whole", "--cores", "0,2")
    monkeypatch.setattr(ingest, "SHARED_BYTES", 100)
    assert npupipe("ingest", "in", "--name", "shared", "--cores", "0,2", "--workers", 2).code == 0
    for table in ("runs", "events", "bubbles", "ingest_accounting", "source_lines"):
        whole, shared = (
            query(f"SELECT * EXCLUDE sweep FROM {table} WHERE sweep = '{name}' ORDER BY ALL")
            for name in ("whole", "shared")
        )
        assert whole == shared != []
    assert query("SELECT DISTINCT core FROM events ORDER BY ALL") == [(0,), (2,)]


def test_a_launch_that_breaks_its_task_fails_alone(npupipe, no_cluster, tmp_path, monkeypatch):
    from pipeline.jobs.ingest import task as ingest_task

    def assemble(launch, *rest, original=ingest_task.assemble):
        if "poison" in launch.origin.parts:
            raise MemoryError("planted")
        return original(launch, *rest)

    monkeypatch.setattr(ingest_task, "assemble", assemble)
    for name in ("good", "poison"):
        writers.write_npusim(tmp_path / "in" / name, KERNEL)
    assert npupipe("ingest", "in").code == 1
    assert query("SELECT status, error FROM runs ORDER BY origin") == [("ok", None), ("failed", "MemoryError: planted")]


def test_cases_meet_their_runs(npupipe, no_cluster, tmp_path):
    for name in ("stock", "mine", "unknown"):
        writers.write_npusim(tmp_path / "in" / name, KERNEL, launch="0001_matmul")
    writers.write_npusim(tmp_path / "in" / "mine", KERNEL, launch="0000_fill")
    cases = "Folder,case_id,m,n,k,base_m,base_n\nin\\stock,first,256,256,512,,\n{},second,256,256,512,64,32\n"
    (tmp_path / "cases.csv").write_text(cases.format("mine"))
    assert "both fill and matmul" in npupipe("ingest", "in", "--cases", "cases.csv", "--device", "950PR_9589").err
    (tmp_path / "cases.csv").write_text(cases.format("mine/*matmul*"))
    assert "does not name its chip" in npupipe("ingest", "in", "--cases", "cases.csv").err
    outcome = npupipe("ingest", "in", "--cases", "cases.csv", "--device", "950PR_9589")
    assert (outcome.code, "no case for 2 of the launches" in outcome.err) == (0, True)
    joined = "FROM runs JOIN run_plans USING (run_id, case_id, case_key) ORDER BY case_id"
    assert query(f"SELECT case_id, is_vendor, k, t_total > 0 {joined}") == [
        ("first", True, 512, True),
        ("second", False, 512, True),
    ]
    assert query("SELECT plan_base_m, plan_base_n FROM run_plans WHERE case_id = 'second'") == [(64, 32)]


def test_measurements_need_no_cluster(npupipe, tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "open_cluster", None)
    monkeypatch.setattr(cluster, "start_early", None)
    (tmp_path / "timed.csv").write_text("m,n,k,measured_us\n64,64,64,5\n128,64,64,7\n")
    assert npupipe("ingest", "timed.csv").code == 2
    assert not (tmp_path / "lake").exists()
    assert npupipe("ingest", "timed.csv", "--device", "910B3").code == 0
    lake = contents(tmp_path / "lake")
    assert npupipe("ingest", "timed.csv", "--device", "910B3").code == 0
    assert contents(tmp_path / "lake") == lake
    assert npupipe("ingest", "timed.csv", "--device", "910B2").code == 2
    assert npupipe("ingest", "timed.csv", "--device", "910B2", "--replace").code == 0
    assert query("SELECT sweep, device, sum(measured_us) FROM measurements GROUP BY ALL") == [
        ("timed", "Ascend910B2", 12)
    ]


def test_a_bad_table_in_a_folder_leaves_the_others(npupipe, no_cluster, shared_data, tmp_path):
    shutil.copytree(shared_data / "profiles", tmp_path / "profiles")
    outcome = npupipe("ingest", "profiles", "--device", "910B2")
    assert (outcome.code, "kernel_details_no_shapes.csv" in outcome.err) == (1, True)
    assert "op_summary_910c.csv.gz: the profile shows 20 cube cores" in outcome.err
    assert query("SELECT count(*) FROM measurements") == [(9 + 7,)]


@pytest.mark.parametrize(
    "arguments", [("--cores", "a"), ("--device", "none"), ("--elf", "absent"), ("--elf-base", "0")]
)
def test_bad_options_stop_before_any_work(arguments, npupipe, no_cluster, tmp_path):
    writers.write_npusim(tmp_path / "in", KERNEL)
    outcome = npupipe("ingest", "in", *arguments)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert not (tmp_path / "lake").exists()
