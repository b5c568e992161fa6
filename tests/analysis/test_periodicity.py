import random

import pytest

from tests.analysis.kernels import analyse, fields, on, work

SEEDS = range(40)


def loop(stalls, step=100, lead_in=0, tail=0):
    """One MMAD after each stall."""
    events, tick = [work("SCALAR", 0, 1)], lead_in
    for stall in stalls:
        events.append(work("CUBE", tick + stall, tick + stall + step))
        tick += stall + step
    return [*events, work("FIXP", tick - 1, tick + tail)]


def jittered(seed):
    """Returns the period and the kernel: a stall every few steps, with each repeat's length off by 3% (one sigma)."""
    generator = random.Random(seed)
    steps, stall = generator.randint(1, 6), generator.randint(200, 3000)
    period = 100 * steps + stall
    lengths = [round(stall + period * generator.gauss(0, 0.03)) for _ in range(120)]
    return period, loop([0] + [each for length in lengths for each in [0] * (steps - 1) + [length]])


def scattered(seed):
    generator = random.Random(seed)
    share = generator.uniform(0.1, 1)
    return loop([0] + [generator.randint(50, 2000) if generator.random() < share else 0 for _ in range(200)])


def vector_loop(ops):
    """One instruction every five ticks."""
    return on("AIV0", *(work("VECTOR", 5 * at, 5 * at + 5, op=op) for at, op in enumerate(ops)))


KERNELS = {
    "every step": loop([0] + [500] * 20),
    "every fourth step": loop([0, 0, 0, 300] * 10),
    "nested": loop([0, *([0, 0, 0, 300] * 3 + [0, 0, 0, 1500]) * 6]),
    "tile stall between the others": loop([0, *([0, 300, 0, 0] * 4)[:-1], 900] * 6),
    "alternating": loop([0] + [200, 900] * 12),
    "three levels": loop([0] + [200, 900, 200, 2000] * 12),
    "five stalls": loop([0] + [500] * 5),
    "four stalls": loop([0] + [500] * 4),
    "no stalls": loop([0] * 1000, lead_in=500),
    "no stalls, long lead-in": loop([0] * 10, lead_in=500),
    "one stall": loop([0] * 10 + [700] + [0] * 9),
    "three steps": loop([0] * 3),
    "vector loop": vector_loop(["LD", "LD", "ADD", "ST"] * 500),
    "no loop": vector_loop(random.Random(1).choices(["LD", "MUL", "ADD", "ST"], k=500)),
    "long lead-in": loop([0, 500, 900], lead_in=700),
    "short lead-in": loop([0, 500, 900], lead_in=500),
    "long tail": loop([0, 500, 900], tail=700),
    "periodic after a lead-in": loop([0] + [500] * 20, lead_in=6000),
}


@pytest.fixture(scope="module")
def rows():
    kernels = KERNELS | {f"jitter {seed}": jittered(seed)[1] for seed in SEEDS}
    kernels |= {f"random {seed}": scattered(seed) for seed in SEEDS}
    return {name: tables["periodicity"][0] for name, tables in analyse(kernels).items()}


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("every step", ("periodic", 600, 1, None)),
        ("every fourth step", ("periodic", 700, 4, None)),
        ("nested", ("periodic", 700, 4, 4000)),
        ("tile stall between the others", ("periodic", 700, 4, 3800)),
        ("alternating", ("periodic", 1300, 2, None)),
        ("three levels", ("periodic", 3700, 4, None)),
        ("five stalls", ("periodic", 600, 1, None)),
        ("four stalls", ("too_few_repeats", None, None, None)),
        ("no stalls", ("stall_free", 100, 1, None)),
        ("no stalls, long lead-in", ("cold_start_dominant", 100, 1, None)),
        ("one stall", ("too_few_repeats", 100, 1, None)),
        ("three steps", ("too_few_repeats", None, None, None)),
        ("vector loop", ("stall_free", 20, 4, None)),
        ("no loop", ("too_few_repeats", None, None, None)),
        ("long lead-in", ("cold_start_dominant", None, None, None)),
        ("short lead-in", ("too_few_repeats", None, None, None)),
        ("long tail", ("tail_dominant", None, None, None)),
        ("periodic after a lead-in", ("periodic", 600, 1, None)),
    ],
)
def test_pattern(rows, kernel, expected):
    assert fields([rows[kernel]], "pattern", "period_ticks", "period_instructions", "outer_period_ticks") == [expected]


def test_an_exact_loop_has_no_spread(rows):
    assert fields([rows["every step"]], "repeats", "phase_spread") == [(19, 0)]
    assert fields([rows["no stalls"], rows["vector loop"]], "repeats", "phase_spread") == [(1000, 0), (500, 0)]


def test_planted_periods_are_found_within_one_percent_under_jitter(rows):
    for seed in SEEDS:
        row = rows[f"jitter {seed}"]
        assert (row["pattern"], row["period_ticks"]) == ("periodic", pytest.approx(jittered(seed)[0], rel=0.01))
        assert row["phase_spread"] == pytest.approx(0.03, abs=0.01)


def test_random_stalls_are_sporadic(rows):
    assert {rows[f"random {seed}"]["pattern"] for seed in SEEDS} == {"sporadic"}
