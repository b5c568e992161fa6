"""`diagnose` and `analyze`."""

import json
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest

from pipeline.analysis.derive import analyze_runs
from pipeline.analysis.settings import load_thresholds
from pipeline.errors import InputError
from pipeline.events import EVENTS
from pipeline.jobs import analyze, cluster
from pipeline.lake.connection import connect, new_connection
from pipeline.lake.store import commit_batch
from pipeline.lake.sweeps import begin_sweep
from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.launch import read_launch
from tests.analysis.kernels import work
from tests.jobs.in_process import sweep_in_process
from tests.readers.traces import writers


def lines_of(outcome):
    assert outcome.code == 0, outcome.err
    return {line[:9].strip(): line[9:] for line in reversed(outcome.out.splitlines())}


def test_the_real_matmul_trace_is_bound_by_mte2(shared_data, npupipe):
    lines = lines_of(npupipe("diagnose", shared_data / "traces/msprof_950_matmul"))
    assert lines["Verdict"].startswith("Bound by MTE2")
    assert "waiting for MTE1, which waits for MTE2" in lines["1."]


def test_the_real_matmul_trace_stalls_every_612_ticks_on_mte2(shared_data):
    tables = read_launch(find_inputs([shared_data / "traces/msprof_950_matmul"]).launches[0])
    derived = {name: table.to_pylist() for name, table in analyze_runs(new_connection(1), tables).items()}
    assert [row["instructions"] for row in derived["pipe_metrics"] if row["pipe"] == "CUBE"] == [27]
    assert [(row["blocked_by"], row["root_pipe"]) for row in derived["bubbles"][1:-1]] == [("MTE1", "MTE2")] * 26
    assert [(row["pattern"], row["period_ticks"]) for row in derived["periodicity"]] == [
        ("periodic", pytest.approx(612, rel=0.01))
    ]


def test_the_real_summary_had_one_core_and_no_buffering_fault(shared_data, npupipe):
    rows = json.loads(npupipe("diagnose", shared_data / "summaries/npusim_950_moe", "--format", "json").out)
    assert rows[0]["rule"] == "one_core_active"
    assert not [row for row in rows if row["subtype"] in ("D_NO_OVERLAP", "D_PARTIAL_OVERLAP")]


def test_a_gzipped_trace_in_microseconds_gets_a_short_report(npupipe, tmp_path):
    writers.write_npusim(tmp_path / "run", list(writers.cube_kernel()), suffix=".json.gz")
    outcome = npupipe("diagnose", "run")
    lines = lines_of(outcome)
    assert len(outcome.out.splitlines()) <= 13
    assert lines["1."].startswith("D_MTE2_WAIT: 4,200 ticks in 7 bubbles before MMAD")  # 7 stalls of 600 ticks.
    assert "every 700 ticks" in lines["Pattern"]
    assert "Double-buffer L1" in lines["Fix"]
    assert lines["Gain"].startswith("At most 67%")  # Of 5,940 ticks, half of the loads' 4,000 stay.


@pytest.mark.parametrize(
    ("share", "verdict"), [(0.9, "Bound by MTE2, which works 90%"), (0.45, "No one pipe bounds it")]
)
def test_a_summary_alone_gets_a_verdict(npupipe, tmp_path, share, verdict):
    pipes = {"AIC_MTE2": {"mean": share}, "AIC_CUBE": {"mean": 0.2}}
    summary = {"kernel_info": {"kernel_total_clocks": 1650}, "pipe_utilization": {"pipeline_util_summary": pipes}}
    writers.write_json(tmp_path / "summary.json", summary)
    lines = lines_of(npupipe("diagnose", "summary.json"))
    assert lines["Verdict"].startswith(verdict)
    assert lines["Finding"].startswith("Compute waits for MTE2")


def test_a_damaged_launch_does_not_hide_the_others(npupipe, tmp_path):
    mmad = {"ph": "X", "name": "MMAD", "pid": "core0.cubecore0", "tid": "CUBE", "ts": 1.5, "dur": 2.0}
    writers.write_json(tmp_path / "runs/good/trace.json", [mmad])
    (tmp_path / "runs/trace_core0.json").write_text('{"traceEvents": [{"name"')
    outcome = npupipe("diagnose", "runs", "--clock-mhz", "1800")
    assert (outcome.code, "3,600 ticks" in outcome.out, "truncated" in outcome.err) == (1, True, True)


@pytest.fixture
def lake(npupipe, monkeypatch):
    """A run with nine gaps of 40 ticks that has not been analysed, and a run that was only timed."""
    in_process = SimpleNamespace(map=lambda task, items, *_: ((item, cluster.attempt(task, item)) for item in items))
    monkeypatch.setattr(analyze, "open_cluster", contextmanager(lambda *_: (yield in_process)))
    events = [work("CUBE", at, at + 60, pc=16, run_id="abc1") for at in range(0, 1000, 100)]
    runs = [{"run_id": "abc1", "case_id": "a'b", "status": "ok"}, {"run_id": "def2", "case_id": "c", "status": "ok"}]
    tables = {"runs": pa.Table.from_pylist(runs), "events": pa.Table.from_pylist(events, EVENTS.arrow)}
    tables["source_lines"] = pa.Table.from_pylist([{"run_id": "abc1", "pc": 16, "file": "k\x1b.cpp", "line": 41}])
    begin_sweep(Path("lake"), "night", "ingest")
    commit_batch(Path("lake"), "night", "batch", tables)
    return Path("lake")


def test_analyze_replaces_the_derived_tables_and_diagnose_reads_them(npupipe, lake):
    query = "SELECT subtype, count(*) FROM bubbles GROUP BY ALL"
    assert npupipe("analyze").code == 0
    assert connect(lake).sql(query).fetchall() == [("UNATTRIBUTED", 9)]
    Path("wide.toml").write_text("\ufeff[bubbles]\nShort_Gap_Ticks = 40.0\n", encoding="utf-8")
    assert npupipe("analyze", "--name", "night", "--thresholds", "wide.toml").code == 0
    assert connect(lake).sql(query).fetchall() == [("N_ISSUE_GAP", 9)]
    for name in ("abc", "a'b"):
        assert r"360 ticks in 9 bubbles before MMAD [k\x1b.cpp:41]" in lines_of(npupipe("diagnose", name))["1."]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["diagnose", "def2"], "was only timed"),
        (["diagnose", "nothing"], "no run or case"),
        (["diagnose", "nothing", "--lake", "elsewhere"], "no such file or folder"),
        (["diagnose", "abc1", "--cores", "0"], "apply to a PATH"),
        (["analyze", "--name", "nigth"], "did you mean night"),
        (["analyze"], "were pruned"),
    ],
)
def test_bad_usage_gets_one_line(npupipe, lake, arguments, message):
    npupipe("prune", "--name", "night")
    outcome = npupipe(*arguments)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_gian = 0.1", "did you mean min_gain"),
        ('min_gain = "0.1); DROP TABLE runs"', "must be a number"),
        ("min_gain = nan", "must be a number"),
        ("min_repeats = 2.5", "must be a whole number"),
    ],
)
def test_a_bad_threshold_is_refused(tmp_path, text, message):
    (tmp_path / "limits.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_thresholds(tmp_path / "limits.toml")


def test_a_long_launch_is_not_blamed_on_scalar_work_in_the_loop(npupipe, monkeypatch):
    sweep_in_process(monkeypatch)
    Path("cases.csv").write_text("case_id,op_type,batch,m,n,k,group_sizes\nfew,GroupedMatmul,16,8,256,512,zipf 1.2\n")
    assert npupipe("sweep", "cases.csv", "--set", "grouped_launch_us=8").code == 0
    outcome = npupipe("diagnose", "few")
    lines = lines_of(outcome)
    assert lines["Verdict"].startswith("Bound by its start-up") and lines["Finding"].startswith("Start-up and drain")
    assert "Precompute offsets" not in outcome.out
