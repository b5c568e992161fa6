"""When a long run skips rounds, and what it says of its total."""

import pytest

from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.search.best import stock_plans
from pipeline.hardware.machine import load_machine
from pipeline.sim.lower.program_size import grid_of, program_sizes
from pipeline.sim.simulate import simulate
from pipeline.sim.skipping import timing
from pipeline.sim.skipping.patterns import Pattern, patterns_of
from pipeline.sim.skipping.timing import time_long_run, time_whole_run
from tests.sim.kernels import kernel, round_machine
from tests.sim.long_runs import KINDS, long_runs

LIMIT = 30_000


def with_l2(machine, size):
    machine.chips["l2"] = size
    return machine


def test_patterns_hold_every_item_once():
    def items(patterns):
        assert all(not pattern.parts or items(pattern.parts) == pattern.items for pattern in patterns)
        return sum(pattern.copies * pattern.items for pattern in patterns)

    for _, case, plan, _ in long_runs(2 * len(KINDS), 23, 1e5, 1e9):
        grid = grid_of(case[0], plan[0])
        assert items(patterns_of(case[0], plan[0], grid)) == grid.items


def test_whole_periods_are_whole_cycles_where_one_fits():
    """After 3 rounds, 8 cores have had two periods of 12 items."""
    assert [Pattern(99, 12, 12).whole_periods(rounds, 8) for rounds in (1, 2, 3, 8)] == [0, 2, 3, 6]


def test_rounds_that_repeat_are_skipped_and_change_nothing():
    one = *kernel({"m": 2**15, "n": 2048, "k": 1024}, (128, 128, 64), 4), with_l2(round_machine(), 2**23)
    timed, whole = time_long_run(*one, LIMIT), simulate(*one, False)
    assert timed.timed_share < 0.5
    assert timed.total_ticks == pytest.approx(whole.total_ticks, rel=1e-3)
    assert timed.event_count == pytest.approx(whole.event_count, rel=0.01)
    assert timed.doubt < 1e-3


def test_a_jump_that_saves_little_is_not_made():
    """These rounds repeat every 41, which shows only near the end. A shorter jump puts the cores out of step."""
    shape = {"m": 52224, "n": 6144, "k": 27904, "trans_b": True}
    one = *kernel(shape, (384, 160, 32), 32, k_l1=240, l0c_stages=1, swizzle_w=4, fixpipe_unitflag=True), load_machine()
    assert time_long_run(*one, LIMIT).total_ticks == pytest.approx(time_whole_run(*one).total_ticks, rel=0.005)


@pytest.mark.parametrize("budget", [timing.BUDGET, 3_000_000])
def test_the_pace_after_a_broadcast_operands_first_matrix_is_seen(monkeypatch, budget):
    """These cores run in step until B changes, and a quarter faster from then on."""
    monkeypatch.setattr(timing, "BUDGET", budget)
    batches = {"batch_a": 2048, "batch_shape_a": "2x1024", "batch_b": 2, "batch_shape_b": "2x1"}
    case, machine = case_records(case_table([batches | {"m": 1024, "n": 256, "k": 8192}])), load_machine("910B2")
    one = case, stock_plans(case, machine), machine
    assert time_long_run(*one, LIMIT).total_ticks == pytest.approx(time_whole_run(*one).total_ticks, rel=0.02)


def test_sizes_far_above_the_case_take_no_room():
    case, plan = kernel({"batch_a": 4, "batch_b": 4, "m": 64, "n": 64, "k": 64}, (64, 64, 64), 1, b_l1=4, b_l0=4)
    huge = plan.copy()
    huge["b_l1"] = huge["b_l0"] = 2**31 - 1
    expected = simulate(case, plan, round_machine(), False).total_ticks
    assert simulate(case, huge, round_machine(), False).total_ticks == expected
    assert time_whole_run(case, huge, round_machine()).total_ticks == expected


def late_filling():
    """The output is 128 MiB. Its first half stays in L2, and GM takes the second at a byte a tick."""
    case, plan = kernel({"m": 2**19, "n": 128, "k": 16}, (32, 32, 16), 4)
    return case, plan, with_l2(round_machine(gm=1), 2**26)


def test_rounds_do_not_repeat_while_l2_is_filling():
    timed = time_long_run(*late_filling(), LIMIT)
    assert timed.total_ticks == pytest.approx(simulate(*late_filling(), False).total_ticks, rel=1e-3)
    assert timed.total_ticks > 2**26


def test_a_budget_that_ends_before_l2_is_full_leaves_a_doubt_that_covers_the_error(monkeypatch):
    monkeypatch.setattr(timing, "BUDGET", 100_000)
    timed, whole = time_long_run(*late_filling(), LIMIT), simulate(*late_filling(), False).total_ticks
    assert 1.5 * timed.total_ticks < whole < timed.total_ticks * (1 + timed.doubt)


def test_a_run_within_its_budget_is_exact_or_has_repeated():
    for _, *one in long_runs(8, 24, 250_000, 500_000):
        timed, whole = time_long_run(*one, LIMIT), simulate(*one, False)
        assert timed.total_ticks == pytest.approx(whole.total_ticks, rel=0 if timed.timed_share == 1 else 0.005)


def test_a_run_past_its_budget_skips_ahead_and_is_seldom_further_off_than_it_says(monkeypatch):
    """The doubt is no bound: a core may fall so far behind the others that it no longer shares their loads."""
    monkeypatch.setattr(timing, "BUDGET", 500_000)
    further = 0
    for _, *one in long_runs(8, 25, 1_200_000, 2_000_000):
        timed = time_long_run(*one, LIMIT)
        assert timed.timed_share < 1
        further += abs(simulate(*one, False).total_ticks / timed.total_ticks - 1) > timed.doubt + 0.005
    assert further <= 1


def test_groups_of_many_heights_are_bounded_too(monkeypatch):
    """Each height takes some rounds beyond the budget, but far from the 200 million instructions of the whole."""
    monkeypatch.setattr(timing, "BUDGET", 1_000_000)
    for _, *one in long_runs(2, 26, 2e8, 1e10, ("grouped",)):
        assert time_long_run(*one, LIMIT).timed_share * program_sizes(*one[:2])[0, 0] < 20_000_000
