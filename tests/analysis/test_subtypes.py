"""Each label of a bubble: a kernel that gets it, and a near miss that gets another."""

import pytest

from pipeline.analysis.settings import subtype_names
from tests.analysis.kernels import analyse, gap, mark, on, wait, work


def vector_gap(length, *events):
    return gap(length, *events, main="VECTOR")


def drained_by(op, length):
    return on("AIV0", work("VECTOR", 0, 1000, op=op), work("VECTOR", 1000 + length, 2000))


LONGER_CORE = on("AIC", work("CUBE", 0, 3000), core=1)

# Subtype: (kernel, near miss, what the near miss gets). The bubble in question is core 0's first.
CASES = {
    "N_ISSUE_GAP": (gap(30), gap(31), "UNATTRIBUTED"),
    "S_DRAIN": (drained_by("RV_VNCHWCONV_B16", 20), drained_by("RV_VADD", 20), "N_ISSUE_GAP"),
    "S_BARRIER": (
        gap(200, wait("ALL", "ALL", 1000, 1200, op="BARRIER")),
        gap(200, wait("ALL", "ALL", 700, 900, op="BAR")),
        "UNATTRIBUTED",
    ),
    "S_COLD_START": (
        [work("MTE2", 0, 900), work("CUBE", 900, 1000)],
        [work("CUBE", 0, 1), work("MTE2", 0, 900), work("CUBE", 900, 1000)],
        "D_MTE2_IMPLICIT",
    ),
    "S_TAIL_DRAIN": (
        [work("CUBE", 0, 100), work("FIXP", 100, 900)],
        [work("CUBE", 0, 100), work("FIXP", 100, 900), work("CUBE", 900, 901)],
        "CV_HANDOFF",
    ),
    "S_ICACHE_MISS": (
        gap(200, mark("ICACHE_MISS", 1010, 1010)),
        gap(200, mark("ICACHE_MISS", 990, 990)),
        "UNATTRIBUTED",
    ),
    "S_FLOWCTRL": (gap(200, work("FLOWCTRL", 1000, 1061)), gap(200, work("FLOWCTRL", 1000, 1059)), "UNATTRIBUTED"),
    "D_MTE2_WAIT": (
        gap(600, wait("CUBE", "MTE2", 1000, 1600), work("MTE2", 900, 1600)),
        gap(600, work("MTE2", 900, 1600)),
        "D_MTE2_IMPLICIT",
    ),
    "D_MTE2_IMPLICIT": (gap(600, work("MTE2", 1000, 1301)), gap(600, work("MTE2", 1000, 1299)), "UNATTRIBUTED"),
    "D_MTE1_WAIT": (
        gap(600, wait("CUBE", "MTE1", 1000, 1600), work("MTE1", 1200, 1600), work("MTE2", 900, 1200)),
        gap(
            600,
            wait("CUBE", "MTE1", 1000, 1600),
            work("MTE1", 1400, 1600),
            work("MTE2", 900, 1400),
            wait("MTE1", "MTE2", 0, 1400),
        ),
        "D_MTE2_WAIT",
    ),
    "D_MTE1_IMPLICIT": (
        gap(100, work("MTE1", 1000, 1095), work("MTE2", 0, 2000)),
        gap(100, work("MTE1", 1000, 1060), work("MTE2", 0, 2000)),  # Ended too early to have released it.
        "D_MTE2_IMPLICIT",
    ),
    "D_MTE3_WAIT": (
        vector_gap(600, wait("VECTOR", "MTE3", 1000, 1600), work("MTE3", 1000, 1600), work("MTE2", 0, 2000)),
        vector_gap(600, wait("VECTOR", "MTE2", 1000, 1600), work("MTE3", 1000, 1600), work("MTE2", 0, 1600)),
        "D_MTE2_WAIT",
    ),
    "D_MTE3_IMPLICIT": (
        vector_gap(200, work("MTE3", 1000, 1061)),
        vector_gap(200, work("MTE3", 1000, 1059)),
        "UNATTRIBUTED",
    ),
    "SC_LDST_BLOCK": (
        gap(200, work("SCALARLDST", 1000, 1200)),
        gap(200, work("SCALAR", 1000, 1200)),
        "SC_COMPUTE_BLOCK",
    ),
    "SC_COMPUTE_BLOCK": (
        gap(200, work("SCALAR", 0, 2000)),
        gap(200, work("SCALAR", 0, 2000), work("MTE2", 0, 2000)),  # Scalar work runs ahead of a transfer.
        "D_MTE2_IMPLICIT",
    ),
    "R_BUFFER_LOCK": (
        gap(200, wait("CUBE", None, 1000, 1200, op="GET_BUF"), work("MTE1", 1000, 1200)),
        gap(200, wait("CUBE", None, 1000, 1200), work("MTE1", 1000, 1200)),
        "D_MTE1_IMPLICIT",
    ),
    "R_QUEUE_FULL": (
        gap(200, mark("QUEUE_FULL", 1000, 1200, "MTE3")),
        gap(200, mark("QUEUE_FULL", 700, 1000, "MTE3")),
        "UNATTRIBUTED",
    ),
    "X_TAIL_CORE": (
        [work("CUBE", 0, 1000), *LONGER_CORE],
        [work("CUBE", 0, 1000), work("FIXP", 1000, 3000), *LONGER_CORE],
        "S_TAIL_DRAIN",
    ),
    "X_SYNC_BARRIER": (
        gap(900, wait("SCALAR", "ALL", 1000, 1900, op="WAIT_FLAG_DEV")),
        gap(900, wait("SCALAR", "ALL", 1000, 1900, op="BAR")),
        "S_BARRIER",
    ),
    "CV_CUBE_WAIT": (
        [*vector_gap(900), work("CUBE", 0, 2900)],
        [*vector_gap(900), *on("AIC", work("CUBE", 0, 2900), core=1)],  # Another core's cube.
        "UNATTRIBUTED",
    ),
    "CV_VECTOR_WAIT": (
        [*gap(200, wait("CUBE", "VECTOR", 1000, 1200, waits_for_subcore="AIV1")), *on("AIV1", work("VECTOR", 0, 2200))],
        [*gap(200), *on("AIV1", work("VECTOR", 0, 2200))],  # Too short for coincidence to count.
        "UNATTRIBUTED",
    ),
    "CV_HANDOFF": (
        gap(600, wait("CUBE", "FIXP", 1000, 1600), work("FIXP", 1000, 1600), work("MTE2", 0, 2000)),
        gap(600, wait("CUBE", "MTE2", 1000, 1600), work("FIXP", 1000, 1600), work("MTE2", 0, 1600)),
        "D_MTE2_WAIT",
    ),
    "UNATTRIBUTED": (gap(5000), gap(5000, work("MTE2", 1000, 6000)), "D_MTE2_IMPLICIT"),
}


@pytest.fixture(scope="module")
def labels():
    kernels = {f"{name} {side}": case[side] for name, case in CASES.items() for side in (0, 1)}
    return {name: tables["bubbles"][0]["subtype"] for name, tables in analyse(kernels).items()}


def test_every_subtype_has_a_case():
    assert sorted(CASES) == sorted(subtype_names())


@pytest.mark.parametrize("subtype", CASES)
def test_subtype_and_its_near_miss(labels, subtype):
    assert (labels[f"{subtype} 0"], labels[f"{subtype} 1"]) == (subtype, CASES[subtype][2])
