"""A finding promises no more than physics allows, and blames only what the kernel waits for."""

import json

import pytest

from tests.analysis.kernels import analyse, fields, on, wait, work


def prefetching(first_load):
    """MTE1 (240) and CUBE (80) take turns eight times, while MTE2 fetches something that nothing waits for."""
    events = [work("MTE2", 0, first_load), work("MTE2", first_load, first_load + 2480)]
    events.append(wait("MTE1", "MTE2", 0, first_load))
    for step in range(8):
        start = first_load + 320 * step
        events += [work("MTE1", start, start + 240), work("CUBE", start + 240, start + 320)]
        events += [
            wait("CUBE", "MTE1", start if step else 0, start + 240),
            wait("MTE1", "CUBE", start + 240, start + 320),
        ]
    return events


KERNELS = {
    "short first load": prefetching(100),
    "long first load": prefetching(600),
    "scalar only": [work("SCALAR", 0, 500)],
    "no multiply": [work("MTE2", 0, 2000), work("MTE1", 100, 900), work("FIXP", 2000, 2100)],
    "loads only": on("AIV0", work("MTE2", 0, 2000)),
    "copy": on("AIV0", work("MTE2", 0, 1000), work("MTE3", 1000, 2000)),
}


@pytest.fixture(scope="module")
def results():
    return analyse(KERNELS)


@pytest.mark.parametrize("name", ["short first load", "long first load"])
def test_a_busy_pipe_that_the_loop_never_waits_for_is_not_blamed_for_its_stalls(results, name):
    first, *others = results[name]["diagnoses"]
    assert first["rule"] == "l0_single_buffer"
    # MTE1 still has to work 8 x 240 ticks, less a restart of 30 after each of the cube's 8 bubbles.
    total = results[name]["run_metrics"][0]["total_ticks"]
    assert first["gain_ticks"] == total - 8 * (240 - 30)
    assert all("within the loop for 0%" in row["evidence"] for row in others if row["rule"] == "mte2_bound")


def test_a_pipe_that_nothing_waits_for_is_not_the_bound(results):
    assert results["short first load"]["run_metrics"][0]["bound"] == "MTE1"


@pytest.mark.parametrize("name", ["scalar only", "no multiply", "loads only"])
def test_a_trace_with_no_compute_gets_no_tuning_advice(results, name):
    assert fields(results[name]["diagnoses"], "rule", "gain_share") == [("no_compute", None)]


def test_a_copy_kernel_is_still_diagnosed(results):
    assert results["copy"]["diagnoses"][0]["rule"] == "copies_take_turns"


def test_a_kernel_at_its_roofline_says_so_on_the_chip_that_is_asked_for(npupipe, tmp_path):
    rows = [f"moe,8,128,4096,7168,0,{sku}" for sku in ("950PR_9589", "950DT_9582")]
    rows.append("decode,256,8,4096,128,1,950PR_9589")
    (tmp_path / "cases.csv").write_text("\n".join(["case_id,batch,m,n,k,trans_b,device", *rows]))
    options = ("--params", "datasheet", "--set", "gm_bandwidth_gbps=1000", "--workers", "1")
    assert npupipe("sweep", "cases.csv", "--top", "1", *options).code == 0
    query = "SELECT * FROM runs JOIN diagnoses USING (sweep, run_id) ORDER BY rank"
    findings = json.loads(npupipe("sql", query, "--format", "json").out)
    operand_bytes = {"moe": 8 * 7168 * (128 + 4096) * 2, "decode": 256 * 128 * (8 + 4096) * 2}
    for row in findings:
        floor_us = operand_bytes[row["case_id"]] / 1000e3
        assert (row["gain_share"] or 0) * row["total_us"] <= row["total_us"] - floor_us + 0.01, row
        assert "window" not in row["advice"]
    text = npupipe("diagnose", "decode").out
    assert "The kernel is at its limit" in text
    assert " on Ascend950PR_9589" in text
    assert " on Ascend950DT_9582" in npupipe("diagnose", "moe", "--device", "950dt_9582").out
    refused = npupipe("diagnose", "decode", "--device", "950DT_9582")
    assert (refused.code, "Ascend950PR_9589" in refused.err) == (2, True)
