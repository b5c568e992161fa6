"""Intervals and causes, with the mistakes that other analysers make."""

import random

import pytest

from pipeline.analysis import cores
from pipeline.errors import AuditError
from tests.analysis.kernels import analyse, fields, gap, on, wait, work

CHAIN = [work("MTE2", 900, 1500), work("MTE1", 1500, 1600)]
CHAIN_FLAGS = [wait("MTE1", "MTE2", 900, 1500), wait("CUBE", "MTE1", 1000, 1600)]
TWENTY_STEPS = [work("CUBE", 1100 * step, 1100 * step + 100) for step in range(20)]
TWENTY_WAITS = [wait("CUBE", "MTE2", 1100 * step + 100, 1100 * step + 1100) for step in range(19)]

KERNELS = {
    "nested": [work("CUBE", 0, 100), work("CUBE", 10, 20), work("CUBE", 30, 40)],
    "touching and repeated": [work("CUBE", 0, 50), work("CUBE", 0, 50), work("CUBE", 50, 100)],
    "no main work": [work("MTE2", 0, 100)],
    "late start": [work("MTE2", 5000, 5100), work("CUBE", 5100, 5200), work("FIXP", 5200, 5250)],
    "one tick": [work("CUBE", 0, 100), work("CUBE", 500, 501), work("CUBE", 900, 1000)],
    "waits on the main pipe": TWENTY_STEPS + TWENTY_WAITS,
    "doubled lanes": gap(600, work("MTE2", 1000, 1240), work("MTE2", 1000, 1240)),
    "another pipe's wait": gap(600, wait("MTE3", "MTE2", 1000, 1600)),
    "chain by flags": gap(600, *CHAIN, *CHAIN_FLAGS, work("FIXP", 0, 2000), work("SCALAR", 0, 2000)),
    "chain by timing": gap(600, *CHAIN, work("FIXP", 0, 2000), work("SCALAR", 0, 2000)),
    "chain reversed": gap(600, *CHAIN, *CHAIN_FLAGS, work("FIXP", 0, 2000), work("SCALAR", 0, 2000))[::-1],
    "queued loads": gap(600, work("MTE2", 0, 1500), work("MTE2", 10, 2500), work("MTE1", 1505, 1595)),
    "rounded": gap(100, work("MTE1", 1000, 1101), work("MTE2", 0, 2000)),
    "coincidence": gap(100, work("MTE1", 1000, 1097), work("MTE2", 0, 1099), work("FIXP", 0, 1101)),
    "coverage": gap(600, work("MTE2", 0, 2000)),
    "short wait": gap(20, wait("CUBE", "MTE1", 1000, 1020), work("MTE1", 990, 1020)),
    "early wait": gap(600, wait("CUBE", "MTE1", 200, 1600), work("MTE1", 1000, 1600)),
    "queued wait": gap(600, wait("CUBE", "MTE1", 0, 1599), wait("CUBE", "FIXP", 5, 1600), work("MTE1", 0, 1599)),
    "wait then scalar": gap(600, wait("CUBE", "MTE1", 1000, 1050), work("MTE1", 0, 1050), work("SCALAR", 1050, 1600)),
    "unmatched wait": [work("CUBE", 0, 100), wait("CUBE", "MTE1", 100, 900)],
    "vector wait on PUSHQ": gap(600, wait("PUSHQ", "MTE2", 1000, 1580), work("MTE2", 0, 1580), main="VECTOR"),
    "across sub-cores": [
        *gap(900, wait("MTE2", "FIXP", 0, 1800, waits_for_subcore="AIC"), work("MTE2", 1800, 1900),
             wait("VECTOR", "MTE2", 1000, 1900), main="VECTOR"),
        work("MTE2", 0, 1700), wait("CUBE", "MTE2", 0, 1700), work("CUBE", 1700, 1750), work("FIXP", 1750, 1800),
    ],
    "three sub-cores": [work("CUBE", 0, 100), *on("AIV0", work("VECTOR", 0, 60)), *on("AIV1", work("VECTOR", 60, 100))],
    "named instruction": [work("CUBE", 0, 100, pc=0x10), work("CUBE", 900, 1000, pc=0x20, op="MMAD_MX")],
}  # fmt: skip


@pytest.fixture(scope="module")
def results():
    return analyse(KERNELS)


@pytest.mark.parametrize(
    ("kernel", "spans"),
    [
        ("nested", []),
        ("touching and repeated", []),
        ("no main work", [(0, 100)]),
        ("late start", [(5000, 5100), (5200, 5250)]),
        ("one tick", [(100, 500), (501, 900)]),
        ("unmatched wait", [(100, 900)]),
        ("three sub-cores", [(60, 100), (0, 60)]),
    ],
)
def test_bubbles_are_the_gaps_of_the_merged_main_pipe(results, kernel, spans):
    assert fields(results[kernel]["bubbles"], "start_tick", "end_tick") == spans


def test_waits_are_idle_and_the_first_and_last_keep_their_cause(results):
    assert fields(results["waits on the main pipe"]["bubbles"], "subtype") == [("D_MTE2_WAIT",)] * 19
    assert fields(results["waits on the main pipe"]["core_metrics"], "busy_ticks", "bubble_ticks") == [(2000, 19_000)]


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ("chain by flags", ("MTE1", "MTE2", "flag")),
        ("chain by timing", ("MTE1", "MTE2", "timing")),
        ("chain reversed", ("MTE1", "MTE2", "flag")),
        ("queued loads", ("MTE1", "MTE2", "timing")),
        ("rounded", ("MTE1", "MTE1", "timing")),
        ("coincidence", ("MTE1", "MTE1", "timing")),
        ("coverage", ("MTE2", "MTE2", "coverage")),
        ("doubled lanes", (None, None, "none")),
        ("another pipe's wait", (None, None, "none")),
        ("short wait", ("MTE1", "MTE1", "flag")),
        ("early wait", ("MTE1", "MTE1", "flag")),
        ("queued wait", ("MTE1", "MTE1", "flag")),
        ("wait then scalar", ("SCALAR", "SCALAR", "timing")),
        ("vector wait on PUSHQ", ("MTE2", "MTE2", "flag")),
    ],
)
def test_cause(results, kernel, cause):
    assert fields(results[kernel]["bubbles"], "blocked_by", "root_pipe", "evidence") == [cause]


def test_the_chain_goes_on_in_the_other_subcore(results):
    (bubble,) = (row for row in results["across sub-cores"]["bubbles"] if row["subcore"] == "AIV0")
    assert fields([bubble], "subtype", "blocked_by", "root_subcore", "root_pipe") == [
        ("CV_CUBE_WAIT", "MTE2", "AIC", "MTE2")
    ]


def test_a_bubble_names_the_instruction_that_it_held_up(results):
    assert fields(results["named instruction"]["bubbles"], "pc", "op") == [(0x20, "MMAD_MX")]


def test_the_summary_groups_by_subtype_and_root(results):
    rows = fields(results["late start"]["bubble_summary"], "subtype", "root_pipe", "bubbles", "bubble_ticks", "share")
    assert rows == [("S_COLD_START", "MTE2", 1, 100, 0.4), ("S_TAIL_DRAIN", "FIXP", 1, 50, 0.2)]


def random_kernel(generator):
    events = []
    for _ in range(generator.randint(1, 60)):
        start, pipe = generator.randrange(400), generator.choice(["CUBE", "VECTOR", "MTE1", "MTE2", "SCALAR", "FIXP"])
        span = (start, start + generator.choice([0, 1, 5, 40]))
        producer = generator.choice(["MTE1", "MTE2", "CUBE", "ALL", None])
        event = work(pipe, *span) if generator.random() < 0.7 else wait(pipe, producer, *span)
        events += on(generator.choice(["AIC", "AIV0"]), event, core=generator.randrange(3))
    return events


def ticks_of(rows):
    return {tick for row in rows for tick in range(row["start_tick"], row["end_tick"])}


def test_random_kernels_match_a_count_of_single_ticks_however_they_are_sliced(monkeypatch):
    generator = random.Random(7)
    kernels = {str(number): random_kernel(generator) for number in range(60)}
    whole = analyse(kernels)
    monkeypatch.setattr(cores, "SLICE_EVENTS", 700)
    assert analyse(kernels) == whole
    for name, kernel in kernels.items():
        window = set(range(min(e["start_tick"] for e in kernel), max(e["end_tick"] for e in kernel)))

        def own(rows, place):
            return [row for row in rows if (row["core"], row["subcore"]) == (place["core"], place["subcore"])]

        def busy(place, pipe, kernel=kernel):
            return ticks_of(e for e in own(kernel, place) if e["pipe"] == pipe and e["kind"] == "work")

        for row in whole[name]["core_metrics"]:
            assert ticks_of(own(whole[name]["bubbles"], row)) == window - busy(row, row["main_pipe"])
            assert row["busy_ticks"] + row["bubble_ticks"] == row["window_ticks"] == len(window)
        for row in whole[name]["pipe_metrics"]:
            pipe, main = busy(row, row["pipe"]), busy(row, "CUBE" if row["subcore"] == "AIC" else "VECTOR")
            assert (row["busy_ticks"], row["overlap_ticks"]) == (len(pipe), len(pipe & main))


@pytest.mark.parametrize(
    ("kernel", "problem"),
    [
        ([work("CUBE", 0, 50), work("MTE2", 40, 30)], "ends before it starts"),
        ([work("CUBE", 0, 2**40)], "the limit is"),
    ],
)
def test_an_audit_refuses_impossible_times(kernel, problem):
    with pytest.raises(AuditError, match=f"run bad: .*{problem}"):
        analyse({"bad": kernel})
