"""A sweep with runs past the event limit, and the commands that read it."""

import json

import pytest

from pipeline import connect
from pipeline.jobs.sweep import task
from pipeline.sim.skipping.timing import time_long_run
from tests.jobs.in_process import sweep_in_process

CASES = "case_id,batch,m,n,k\nlong,1,4000,4096,4096\nshort,4,256,256,512\n"


def rows(query):
    return connect("lake").execute(query).fetchall()


@pytest.fixture
def sweep(npupipe, tmp_path, monkeypatch):
    sweep_in_process(monkeypatch)

    def run(name, *options, cases=CASES):
        (tmp_path / "cases.csv").write_text(cases)
        outcome = npupipe("sweep", "cases.csv", "--name", name, "--top", "1", *options)
        assert outcome.code == 0
        return outcome

    return run


def test_a_run_that_skips_ahead_has_the_figures_of_the_whole_run(sweep, npupipe, tmp_path):
    sweep("whole")
    assert "skipped ahead" in sweep("sample", "--max-events", 40_000).err
    marked = rows("SELECT DISTINCT sweep, case_id, timed_share, timed_doubt FROM runs WHERE skips_ahead")
    assert marked == [("sample", "long", 1, 0)]

    def same_in_both(query):
        whole, sample = (
            rows(f"SELECT * EXCLUDE (sweep) FROM ({query}) WHERE sweep = '{name}' ORDER BY ALL")
            for name in ("whole", "sample")
        )
        assert whole == sample != []

    same_in_both("SELECT sweep, run_id, status, total_ticks, event_count FROM runs")
    same_in_both("SELECT sweep, run_id, total_ticks, flops FROM run_metrics")
    same_in_both("SELECT sweep, run_id, pipe, sum(bytes * weight) FROM events GROUP BY ALL")
    for table in ("events", "bubbles", "core_metrics", "bubble_summary", "periodicity", "diagnoses"):
        same_in_both(f"FROM {table} SEMI JOIN (FROM runs WHERE case_id = 'short') USING (sweep, run_id)")
    assert rows("""
        SELECT DISTINCT busy_ticks + bubble_ticks = total_ticks, abs(idle - bubble_ticks) < 0.01
        FROM core_metrics JOIN runs USING (sweep, run_id)
        JOIN (
            SELECT sweep, run_id, core, subcore, sum((end_tick - start_tick) * weight) AS idle FROM bubbles GROUP BY ALL
        ) USING (sweep, run_id, core, subcore)
    """) == [(True, True)]
    assert rows("""
        SELECT DISTINCT stored = sample_events AND stored <= 40000
        FROM (SELECT sweep, run_id, count(*) AS stored FROM events GROUP BY ALL) JOIN runs USING (sweep, run_id)
        WHERE skips_ahead
    """) == [(True,)]

    assert "skips ahead" in npupipe("diagnose", "long").out
    assert "skips ahead" in npupipe("trace", "long", "--cores", "0", "-o", "t.json").err
    assert any(
        event["args"].get("weight", 0) > 1 for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    )
    assert npupipe("compare", "whole", "sample").code == 0


def test_the_summary_counts_the_runs_whose_total_is_in_doubt(sweep, monkeypatch):
    def summary(name, doubt):
        monkeypatch.setattr(task, "time_long_run", lambda *given: time_long_run(*given)._replace(doubt=doubt))
        return sweep(name, "--max-events", 40_000, cases="m,n,k\n4000,4096,4096\n").err

    assert "timed_doubt" not in summary("steady", 0.04)
    doubtful = summary("doubtful", 0.06)
    [(runs,)] = rows("SELECT count(*) FROM runs WHERE sweep = 'doubtful'")
    assert f"; {runs} did not repeat, and may be off by 5% or more (timed_doubt)" in " ".join(doubtful.split())


def test_a_run_past_the_longest_time_is_skipped_with_the_reason(sweep):
    sweep("huge", cases="m,n,k\n1000000,1000000,1000000\n")
    [(status, error)] = rows("SELECT status, min(error) FROM runs GROUP BY ALL")
    assert status == "skipped"
    assert "minutes on the chip, above the limit of 11" in error
