"""`verify` and `trace`, as a user runs them."""

import gzip
import itertools
import json
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pytest

from pipeline.lake.store import commit_batch, writing
from pipeline.lake.sweeps import begin_sweep
from pipeline.sim.replay import verification
from pipeline.sim.replay.hazards import ReplayError
from pipeline.sim.simulate import simulate
from tests.sim.kernels import DATASHEET, kernel


def verdicts(outcome):
    return [(row["case_id"], row["status"], row["reason"]) for row in json.loads(outcome.out)]


def test_verify_checks_the_recommended_plans_and_the_stock_one(npupipe):
    outcome = npupipe("verify", "--shape", "3,20,40,70", "--bias", "--top", 2, "--stock", "--format", "json")
    rows = json.loads(outcome.out)
    assert outcome.code == 0
    assert {row["status"] for row in rows} == {"passed"}
    assert [row["rank"] for row in rows[:2]] == [1, 2]
    assert sum(row["is_vendor"] for row in rows) == 1


def test_verify_takes_own_plans_and_plain_cases_in_one_file(npupipe):
    Path("plans.csv").write_text(
        "case_id,m,n,k,base_m,base_n,l0c_stages,status\n"
        "mine,40,40,40,16,32,,todo\n"
        "plain,40,40,40,,,,todo\n"
        "too_wide,512,512,16,512,512,1,todo\n"
        "huge,16384,16384,16,,,,todo\n"
    )
    outcome = npupipe("verify", "plans.csv", "--format", "json")
    assert verdicts(outcome) == [
        ("mine", "passed", ""),
        ("plain", "passed", ""),
        ("too_wide", "failed", "L0C needs 1,048,576 B of 262,144"),
        ("huge", "skipped", "A, B and the output have 268,959,744 elements; the limit is 134,217,728"),
    ]
    assert [json.loads(outcome.out)[0][f"plan_base_{side}"] for side in "mn"] == [16, 32]
    assert outcome.code == 1
    assert "2 passed, 1 failed, 1 skipped" in outcome.err


def test_verify_reports_a_fault_of_the_replay(npupipe, monkeypatch):
    def faulty(*_):
        raise ReplayError("output [0, 0, 0] is never written")

    monkeypatch.setattr(verification, "check_program", faulty)
    outcome = npupipe("verify", "--shape", "1,8,8,8", "--format", "json")
    assert (outcome.code, verdicts(outcome)[0][1:]) == (1, ("failed", "output [0, 0, 0] is never written"))


@pytest.mark.parametrize(
    ("row", "cause"),
    [("100000,100000,100000,,,", "elements; the limit is"), ("2048,2048,2048,16,16,16", "instructions; the limit is")],
)
def test_verify_does_not_succeed_with_nothing_verified(npupipe, row, cause):
    Path("big.csv").write_text(f"m,n,k,base_m,base_n,base_k\n{row}\n")
    outcome = npupipe("verify", "big.csv")
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err


def store(sweep, runs, **tables):
    defaults = {"case_id": "", "status": "ok", "backend": "msprof", "clock_mhz": 2000.0, "events_stored": True}
    rows = [defaults | {"total_us": 1.0, "error": ""} | run for run in runs]
    with writing(Path("lake"), sweep) as staging:
        begin_sweep(Path("lake"), sweep, "ingest")
        commit_batch(Path("lake"), sweep, "batch", {"runs": pa.Table.from_pylist(rows), **tables}, staging)


def events(run_id, *spans, **columns):
    shared = {"run_id": run_id, "core": 0, "subcore": "AIC", "pipe": "MTE2", "op": "MOV", "kind": "work"} | columns
    return pa.Table.from_pylist([shared | {"start_tick": start, "end_tick": end} for start, end in spans])


def slices(text):
    """The slices of each thread, by the names of its process and itself."""
    trace = json.loads(text)["traceEvents"]
    names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in trace if e["name"] in ("process_name", "thread_name")}
    threads = defaultdict(list)
    for event in trace:
        if event["ph"] == "X":
            threads[names[event["pid"], None], names[event["pid"], event["tid"]]].append(event)
    return threads


def test_trace_puts_overlaps_on_lanes_and_bubbles_on_a_track(npupipe):
    bubble = {"run_id": "abc1", "core": 0, "subcore": "AIC", "start_tick": 0, "end_tick": 100}
    store(
        "night",
        [{"run_id": "abc1"}],
        events=events("abc1", (0, 100), (10, 200), (20, 300), (100, 400), op='a"<b>\\', pc=0xAB, bytes=64),
        bubbles=pa.Table.from_pylist([bubble | {"subtype": "D_MTE2_WAIT", "root_pipe": "MTE2"}]),
        source_lines=pa.Table.from_pylist([{"run_id": "abc1", "pc": 0xAB, "file": "k.cpp", "line": 7}]),
    )
    Path("trace.json").write_text("msprof's")
    assert (npupipe("trace", "abc").code, Path("trace.json").read_text()) == (0, "msprof's")
    threads = slices(Path("npupipe_abc1.json").read_text())
    assert {name: [(e["ts"], e["dur"]) for e in found] for (_, name), found in threads.items()} == {
        "Bubbles": [(0, 0.05)],
        "MTE2": [(0, 0.05), (0.05, 0.15)],
        "MTE2 +1": [(0.005, 0.095)],
        "MTE2 +2": [(0.01, 0.14)],
    }
    load, stall = threads["core 0 AIC", "MTE2"][0], threads["core 0 AIC", "Bubbles"][0]
    assert load["name"] == 'a"<b>\\'
    assert load["args"] == {"start_tick": 0, "end_tick": 100, "bytes": 64, "pc": "0xab", "source": "k.cpp:7"}
    assert (stall["name"], stall["args"]["root_pipe"]) == ("D_MTE2_WAIT", "MTE2")


def test_trace_of_a_simulated_run_has_every_event_and_no_overlap(npupipe):
    run = simulate(*kernel({"m": 256, "n": 128, "k": 512}, (64, 64, 64), cores=4, k_l1=256), DATASHEET, True)
    table = run.events.append_column("run_id", pa.repeat("abc1", run.event_count))
    store("night", [{"run_id": "abc1", "backend": "embedded", "clock_mhz": 1650.0}], events=table)
    assert npupipe("trace", "abc1", "-o", "all.json.gz").code == 0
    threads = slices(gzip.decompress(Path("all.json.gz").read_bytes()))
    assert sum(map(len, threads.values())) == run.event_count
    for found in threads.values():
        assert all(round(a["ts"] + a["dur"], 3) <= b["ts"] for a, b in itertools.pairwise(found))
    assert {e["args"]["source"] for e in threads["core 3 AIC", "CUBE"]} == {"K step: multiply"}
    assert npupipe("trace", "abc1", "--cores", "1-2").code == 0
    assert {process for process, _ in slices(Path("npupipe_abc1.json").read_text())} == {"core 1 AIC", "core 2 AIC"}


def test_trace_takes_the_newest_copy_of_a_run_or_the_fastest_run_of_a_case(npupipe):
    runs = [{"run_id": "abc1", "case_id": "qk", "total_us": 2.0}, {"run_id": "abc2", "case_id": "qk"}]
    for sweep in ("old", "new"):
        store(sweep, runs, events=pa.concat_tables([events("abc1", (0, 2)), events("abc2", (0, 1))]))
    for arguments, expected in ((["qk"], ("new", "abc2")), (["abc1", "--name", "old"], ("old", "abc1"))):
        assert npupipe("trace", *arguments).code == 0
        trace = Path(f"npupipe_{expected[1]}.json").read_text()
        assert (json.loads(trace)["otherData"]["sweep"], json.loads(trace)["otherData"]["run_id"]) == expected
        assert len(slices(trace)["core 0 AIC", "MTE2"]) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["abc"], "3 run ids start with 'abc'"),
        (["a'b"], "has no run or case"),
        (["abc2"], "has no events: a sweep keeps only"),
        (["abc3"], "its status is skipped (too large)"),
        (["abc1", "--cores", "5"], "no events on these cores"),
        (["abc1", "-o", "trace.csv"], "ends in .json or .json.gz"),
    ],
)
def test_trace_says_why_not_and_leaves_an_older_file_alone(npupipe, arguments, cause):
    unstored = {"events_stored": False, "backend": "embedded"}
    skipped = unstored | {"run_id": "abc3", "status": "skipped", "error": "too large"}
    store("night", [{"run_id": "abc1"}, unstored | {"run_id": "abc2"}, skipped], events=events("abc1", (0, 1)))
    Path("trace.json").write_text("older")
    outcome = npupipe("trace", "-o", "trace.json", *arguments)
    assert (outcome.code, Path("trace.json").read_text()) == (2, "older")
    assert cause in outcome.err
