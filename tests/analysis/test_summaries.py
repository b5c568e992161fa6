"""Diagnosis from a summary alone, and how events, plans and devices sharpen it."""

import random

import pyarrow as pa
import pytest

from pipeline.lake.tables.ingested import VENDOR_SUMMARIES
from pipeline.lake.tables.recommendations import RUN_PLANS
from tests.analysis.kernels import analyse, fields, on, wait, work


def summary(cores=32, overlaps=(), other=(), **utilisations):
    figures = {"kernel_info.kernel_total_clocks": 1000, "kernel_info.ai_core_active": cores} | dict(other)
    figures |= {f"pipe_utilization.pipeline_util_summary.{pipe}.mean": value for pipe, value in utilisations.items()}
    return figures | {f"pipeline_overlap.{pair}": value for pair, value in dict(overlaps).items()}


def serial_l0(k):
    """MTE1 and CUBE take turns. One L0B buffer holds 256 x k fp16 values, and L0B has 64 KiB."""
    steps = [
        (work("MTE1", at, at + 100), work("CUBE", at + 100, at + 200, m=16, n=256, k=k, dtype="fp16"))
        for at in range(0, 4000, 200)
    ]
    return [event for step in steps for event in step]


def uneven_rounds(rounds):
    """In each round of 1,010 ticks core 0 works for 400 and core 1 for 1,000, and then they meet."""
    events = []
    for core, busy in enumerate((400, 1000)):
        for at in range(0, 1010 * rounds, 1010):
            barrier = wait("FLOWCTRL", None, at + busy, at + 1009, op="WAIT_FLAG_DEV")
            events += on("AIC", work("CUBE", at, at + busy), barrier, work("SCALAR", at + 1009, at + 1010), core=core)
    return events


def loading(cores):
    """Each core loads at half of its path's peak. Twenty of them take all that GM gives."""
    rates = {"total_gbps": 98, "bandwidth_utilization": 0.5}
    other = {f"bandwidth.AIC_MTE2_OUT_TO_L1.{name}": value for name, value in rates.items()}
    return summary(cores, other=other, AIC_CUBE=0.1, AIC_MTE2=0.95)


SERIAL_LOADS = {"overlaps": {"AIC_MTE2_vs_AIC_CUBE": 0.02}, "AIC_CUBE": 0.4, "AIC_MTE2": 0.55}
LOW_RATIO = {"scalar_instructions.AIC.load_store_ratio": 0.1}
# At the tests' 1 GHz the run lasts 1 µs, so each core moves 40 GiB/s x 1 µs = 42,950 bytes in 10 loads.
SMALL_LOADS = {"bandwidth.AIC_MTE2_OUT_TO_L1.total_gbps": 40, "bandwidth.AIC_MTE2_OUT_TO_L1.transaction_count": 320}
SPILLS = {"scalar_instructions.AIV0.load_store_ratio": 0.45}
SUMS = {"pattern_signals.rv_vadd": 40, "pattern_signals.rv_vcadd": 10, "rvecex_per_vf": 9}
ROUND_TRIP = {f"bandwidth.{path}.total_gbps": rate for path, rate in
              (("AIC_FIXPIPE_L0C_TO_OUT", 20), ("AIV0_MTE2_OUT_TO_UB", 10), ("AIV1_MTE2_OUT_TO_UB", 10))}  # fmt: skip
SUMMARIES = {
    "serial": summary(**SERIAL_LOADS),
    "serial on one core": summary(cores=1, **SERIAL_LOADS),
    "cube only": summary(
        overlaps={"AIC_CUBE_vs_AIV0_VEC": None, "AIC_MTE2_vs_AIC_CUBE": 0.5}, AIC_CUBE=0.9, AIC_MTE2=0.5
    ),
    "hidden compute": summary(overlaps={"AIC_MTE2_vs_AIC_CUBE": 0.04}, AIC_CUBE=0.04, AIC_MTE2=1.0),
    "small loads": summary(overlaps={"AIC_MTE2_vs_AIC_CUBE": 0.1}, other=SMALL_LOADS, AIC_CUBE=0.1, AIC_MTE2=1.0),
    "back-pressure": summary(overlaps={"AIC_SCALAR_vs_AIC_CUBE": 0.1}, other=LOW_RATIO, AIC_CUBE=0.45, AIC_SCALAR=0.6),
    "imbalance": summary(other={"top_level_diagnosis.imbalance_ratio": 2.5}, **SERIAL_LOADS),
    "linear sum": summary(other={f"simd_vf_metrics.{key}": value for key, value in SUMS.items()}, AIV0_SIMD=0.6),
    "round trip": summary(other=ROUND_TRIP, AIC_CUBE=0.6, AIC_FIXP=0.2),
    "few cores": summary(cores=4, AIC_CUBE=0.9),
    "poor overlap": summary(overlaps={"AIC_MTE2_vs_AIC_CUBE": 0.25}, AIC_CUBE=0.55, AIC_MTE2=0.65),
    "vector side spills": summary(other=SPILLS, AIC_CUBE=0.2, AIC_MTE2=0.3, AIV0_SIMD=0.1, AIV0_SCALAR=0.9),
    "vector side waits": summary(other=SPILLS, AIC_CUBE=0.85, AIV0_SIMD=0.1, AIV0_SCALAR=0.9),
    "vector side copies": summary(AIC_CUBE=0.05, AIV0_MTE2=0.9),
    "slow loads": loading(4),
    "GM at its limit": loading(20),
    "middling": summary(AIC_CUBE=0.6),
    "with events": summary(**SERIAL_LOADS),
}
KERNELS = {name: [] for name in SUMMARIES} | {
    "with events": serial_l0(64),
    "copy only": on("AIV0", work("MTE2", 0, 900, bytes=65536), work("MTE3", 900, 1000, bytes=65536)),
    "serial copies": on("AIV0", work("MTE2", 0, 600), work("MTE3", 600, 1000)),
    "final barrier": uneven_rounds(1),
    "barrier in the loop": uneven_rounds(10),
    "full L0": serial_l0(128),
    "full L0 by its plan": serial_l0(64),
}


@pytest.fixture(scope="module")
def found():
    rows = [
        {"run_id": name, "key": key, "value": value}
        for name, figures in SUMMARIES.items()
        for key, value in figures.items()
    ]
    plan = {"run_id": "full L0 by its plan", "plan_l0_stages": 1, "l0a_bytes": 4096.0, "l0b_bytes": 65536.0}
    tables = {
        "vendor_summaries": pa.Table.from_pylist(rows, VENDOR_SUMMARIES.arrow),
        "run_plans": pa.Table.from_pylist([plan], RUN_PLANS.arrow),
    }
    return {name: result["diagnoses"] for name, result in analyse(KERNELS, device="Ascend950PR_9589", **tables).items()}


@pytest.mark.parametrize(
    ("run", "rules"),
    [
        ("serial", ["l1_single_buffer"]),
        ("serial on one core", ["one_core_active", "mte2_bound"]),
        ("cube only", ["cube_bound"]),
        ("hidden compute", ["mte2_bound"]),
        ("small loads", ["small_loads", "mte2_bound"]),
        ("back-pressure", ["scalar_back_pressure"]),
        ("poor overlap", ["l1_single_buffer"]),
        ("vector side spills", ["register_spill"]),
        ("vector side waits", ["cube_bound"]),
        ("vector side copies", ["mte2_bound"]),
        ("serial copies", ["copies_take_turns", "one_core_traced"]),
        ("final barrier", ["uneven_cores"]),
        ("barrier in the loop", ["uneven_cores"]),
        ("imbalance", ["severe_imbalance", "l1_single_buffer"]),
        ("linear sum", ["linear_sum", "vector_bound"]),
        ("round trip", ["round_trip_through_gm"]),
        ("few cores", ["few_cores", "cube_bound"]),
        ("slow loads", ["mte2_bound", "few_cores", "slow_loads"]),
        ("GM at its limit", ["mte2_bound"]),
        ("middling", ["no_single_cause"]),
        ("copy only", ["mte2_bound", "copies_take_turns", "one_core_traced"]),
        ("with events", ["l0_single_buffer", "one_core_traced"]),
    ],
)
def test_findings(found, run, rules):
    assert [row["rule"] for row in found[run]] == rules


def test_the_size_of_a_load_is_worked_out_from_the_rates(found):
    assert "4,295 bytes" in found["small loads"][0]["evidence"]


def test_the_gain_is_the_time_in_the_stalls_and_the_restarts_after_them(found):
    assert fields(found["with events"][:1], "gain_ticks") == [(19 * 100 + 20 * 30,)]


@pytest.mark.parametrize(("run", "rounds"), [("final barrier", 1), ("barrier in the loop", 10)])
def test_balance_gains_half_the_difference_between_two_cores_that_meet_at_barriers(found, run, rounds):
    assert found[run][0]["gain_ticks"] == pytest.approx(rounds * (300 + 30), rel=0.02)  # With a restart a round.


def test_mmad_shapes_or_the_plan_tell_whether_a_second_buffer_fits(found):
    assert found["with events"][0]["advice"] == "Double-buffer L0A and L0B."
    assert "does not fit" in found["full L0"][0]["advice"]
    assert "does not fit" in found["full L0 by its plan"][0]["advice"]


def test_absurd_figures_in_a_summary_give_no_crash_and_no_gain_above_the_run():
    generator, keys = random.Random(3), sorted({key for figures in SUMMARIES.values() for key in figures})
    keys += ["cache.icache_refill_ticks", "kernel_info.frequency_ghz", "", "pipe_utilization"]
    values = [None, 0, -1, 0.5, 1, 1e-300, 9e14, 1e300, float("nan"), float("inf")]
    rows = [{"run_id": str(run), "key": key, "value": generator.choice(values)} for run in range(300) for key in keys]
    results = analyse(
        {str(run): [] for run in range(300)}, vendor_summaries=pa.Table.from_pylist(rows, VENDOR_SUMMARIES.arrow)
    )
    gains = [row["gain_share"] for result in results.values() for row in result["diagnoses"]]
    assert gains
    assert all(gain is None or 0 < gain <= 1 for gain in gains)
