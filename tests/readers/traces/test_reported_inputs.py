"""Small made-up inputs, each after a real file or a public bug report."""

from pathlib import Path

import pytest

INPUTS = Path(__file__).with_name("reported")


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("queue_full_record", 0, "a stall every 1,000 ticks"),
        (
            "point_waits",
            0,
            "D_MTE1_WAIT: 1,694 ticks in 7 bubbles before MMAD at pc 0x1018, waiting for MTE1 (by flag)",
        ),
        ("epoch_times", 0, "2,736 ticks"),
        ("control_character", 0, "2,736 ticks"),
        ("lost_sub_core", 2, "core0.veccore0 worked for at least 20.00 µs and has no trace"),
    ],
)
def test_the_diagnosis(npupipe, name, code, words):
    outcome = npupipe("diagnose", INPUTS / name, "--device", "910B2")
    assert outcome.code == code
    assert words in outcome.out + outcome.err


def test_the_default_record_is_read_whole(read):
    assert read(INPUTS / "queue_full_record")["events"]["kind"].to_pylist().count("work") == 40


def test_locks_of_one_tick_give_the_same_diagnosis(npupipe):
    point, spanning = (npupipe("diagnose", INPUTS / f"{form}_locks").out for form in ("point", "spanning"))
    assert "R_BUFFER_LOCK" in point
    assert point.replace("point_locks", "spanning_locks") == spanning


def test_the_clock_without_a_device(npupipe, read):
    assert read(INPUTS / "queued_loads_clock")["runs"]["clock_mhz"].to_pylist() == [1800]
    assert "are all 0; give --device" in npupipe("diagnose", INPUTS / "zero_times").err
