"""Long runs: a sample stands for the whole, whose full simulation or arithmetic gives the expected values."""

from itertools import islice

import numpy as np
import pyarrow.compute as pc
import pytest

from pipeline.bmm.plans import STREAM_K
from pipeline.hardware.machine import load_machine
from pipeline.sim.lower.lowering import lower
from pipeline.sim.lower.program_size import program_sizes
from pipeline.sim.lower.writer import even_turns, take_turn
from pipeline.sim.program import Cut
from pipeline.sim.simulate import simulate
from pipeline.sim.skipping import timing
from pipeline.sim.skipping.stored import FEW_EVENTS, store_long_run, stored_sample
from pipeline.sim.skipping.timing import time_long_run, time_whole_run
from tests.bmm.random_operators import OPERATORS
from tests.sim.kernels import kernel, round_machine
from tests.sim.long_runs import DEVICES, analysed, long_runs, random_kernels

LIMIT = 30_000


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(timing, "BUDGET", 200_000)


def work_totals(events):
    """By place in the nest: instructions, bytes and multiplications."""
    work = events.filter((pc.field("kind") == "work") & (pc.field("pipe") != "SCALAR"))
    weight, size, m, n, k = (
        work[name].fill_null(int(name == "weight")).to_numpy().astype(np.int64)
        for name in ("weight", "bytes", "m", "n", "k")
    )
    pcs = work["pc"].to_numpy()
    return {
        at: [int((weight * values)[pcs == at].sum()) for values in (1, size, m * n * k)] for at in set(pcs.tolist())
    }


@pytest.mark.parametrize("most", [4, 5, 16, 17])
def test_the_turns_that_are_written_stand_for_all(most):
    for count in range(1, 200):
        turns = [take_turn(turn, count, most) for turn in range(min(count, most))]
        assert sum(weight for _, weight in turns) == count
        assert (turns[0], turns[-1]) == ((0, 1), (count - 1, 1))


@pytest.mark.parametrize(("count", "most"), [(1500, 900), (10_000, 9999), (181_501, 24_801), (10**7, 5000)])
def test_even_turns_stand_for_as_many_each(count, most):
    turns = even_turns(count, most)
    assert most / 2 < turns <= most
    weights = [take_turn(turn, count, turns)[1] for turn in range(turns // 8, turns - 1)]
    assert np.std(weights) < 0.03 * np.mean(weights)


@pytest.mark.parametrize(
    "shape", [(10**6, 256, 256, 256), (1, 2**17, 2**17, 4096), (1, 1024, 2048, 2**30), (64, 4096, 4096, 2**22)]
)
def test_a_cube_bound_run_of_any_length_takes_the_time_of_its_multiplications(shape, small_budget):
    batch, m, n, k = shape
    one = kernel({"batch_a": batch, "batch_b": batch, "m": m, "n": n, "k": k}, (128, 128, 64), 32, l0c_stages=2)
    machine = round_machine(gm=2**20, l2=2**20, core=4096, write=4096)
    timed = time_long_run(*one, machine, LIMIT)
    assert timed.total_ticks == pytest.approx(batch * m * n * k / 16**3 / 32, rel=1e-3)
    assert timed.timed_share * program_sizes(*one)[0, 0] <= 1_000_000  # Each core gets a whole ring at a time.
    events = store_long_run(*one, machine, timed, LIMIT).events
    assert len(events) <= LIMIT
    assert sum(products for _, _, products in work_totals(events).values()) == batch * m * n * k


@pytest.mark.parametrize("operator", ["plain", *OPERATORS])
def test_weighted_events_add_up_to_those_of_the_whole_run(operator):
    machine, checked = load_machine(DEVICES[len(operator) % 2]), 0
    for one in islice(random_kernels(operator, machine, 20, 20_000, 200_000), 10):
        if sample := stored_sample(*one, FEW_EVENTS, LIMIT):
            assert len(lower(*one, cut=sample.cut).instructions) <= program_sizes(*one[:2], cut=sample.cut)[0, 0]
            whole = simulate(*one, True)
            stored = store_long_run(*one, time_whole_run(*one), LIMIT)
            assert work_totals(stored.events) == work_totals(whole.events)
            assert len(stored.events) <= LIMIT
            stretches = stored.stretches.group_by(["core", "subcore"]).aggregate([("whole_end_tick", "max")])
            assert set(stretches["whole_end_tick_max"].to_pylist()) == {whole.total_ticks}
            checked += 1
    assert checked >= 3


@pytest.mark.parametrize("rounds", [[0, 399], [0, 1, 25, 50, 75, 399], [0, 12, 13, 399]])
def test_a_sample_has_room_for_the_whole_reduction_of_a_tile_that_it_only_begins(rounds):
    """Each of the 16 tiles has 800 slices, or 25 rounds. Its first round sums all 64 rows."""
    case, plan = kernel({"m": 256, "n": 256, "k": 800 * 64}, (64, 64, 64), 32, branch=STREAM_K, single_core_k=64)
    cut = Cut(np.array(rounds), 4)
    begun = sum(number % 25 == 0 for number in rounds)
    written = len(lower(case, plan, load_machine(), cut=cut).instructions)
    assert 64 * 800 * begun < written <= program_sizes(case, plan, cut=cut)[0, 0]


@pytest.mark.parametrize("kind", ["deep", "quantised"])
def test_the_analysis_of_a_sample_is_that_of_the_whole_run(kind):
    [(_, *one)] = long_runs(1, 21, 250_000, 350_000, (kind,))
    whole = analysed(*one, {"events": simulate(*one, True).events})
    sampled = analysed(*one, store_long_run(*one, time_whole_run(*one), 200_000)._asdict())
    (expected,), (found,) = (tables["run_metrics"].to_pylist() for tables in (whole, sampled))
    assert [found[name] for name in ("total_ticks", "flops", "bound")] == [
        expected[name] for name in ("total_ticks", "flops", "bound")
    ]
    assert found["bubble_density"] == pytest.approx(expected["bubble_density"], abs=0.02)
    assert sampled["path_metrics"]["bytes"] == whole["path_metrics"]["bytes"]
    assert sampled["diagnoses"]["rule"][0] == whole["diagnoses"]["rule"][0]


def test_a_period_is_that_of_whole_tiles_where_k_is_shortened(small_budget):
    """With one L0C buffer, each tile of 4,096 steps of 256 ticks waits for the store before it."""
    one = *kernel({"m": 1024, "n": 1024, "k": 2**18}, (128, 128, 64), 2), round_machine(gm=2**20, l2=2**20, core=4096)
    tables = analysed(*one, store_long_run(*one, time_long_run(*one, LIMIT), LIMIT)._asdict())
    found = tables["periodicity"].to_pylist()[0]
    assert (found["pattern"], found["period_instructions"]) == ("periodic", 4096)
    assert found["period_ticks"] == pytest.approx(4096 * 256, rel=0.02)
