"""A program that is lowered in pieces, or run again, has the times of one that is lowered whole and run once."""

from itertools import islice

import numpy as np
import pytest

from pipeline.bmm.plans import PER_ITEM, STREAM_K
from pipeline.hardware.machine import load_machine
from pipeline.sim.engine import state
from pipeline.sim.engine.clock import execute, runner
from pipeline.sim.engine.stream import RingTooSmallError, Stream
from pipeline.sim.lower.lowering import lower
from pipeline.sim.program import WHOLE, Cut
from tests.bmm.random_operators import OPERATORS
from tests.sim.kernels import kernel, round_machine
from tests.sim.long_runs import DEVICES, long_runs, random_kernels


def finished(stream):
    while not stream.has_ended:
        stream.advance()
    return stream.state


def in_smallest_ring(one, turns=WHOLE.turns, ring=1):
    stream = Stream(*one, turns, ring)
    try:
        return finished(stream)
    except RingTooSmallError:
        return in_smallest_ring(one, turns, 2 * stream.ring)


def outcome(ended):
    totals = ended.totals[["ended", "flops", "gm_read_bytes", "written_bytes"]].tolist()
    return totals, ended.lanes["ended"].tolist(), state.count_events(ended)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("operator", ["plain", *OPERATORS])
def test_random_plans_end_at_the_same_time_to_the_last_bit(operator, device):
    kernels = list(islice(random_kernels(operator, load_machine(device), 22, 3_000, 40_000), 6))
    assert kernels
    for one, turns in zip(kernels, [5, *[WHOLE.turns] * 5], strict=False):
        whole = execute(lower(*one, cut=WHOLE._replace(turns=turns)), one[2], False)
        assert outcome(in_smallest_ring(one, turns)) == outcome(whole)


def test_so_do_vector_items_and_a_reduction_of_many_rounds():
    sliced = kernel({"m": 512, "n": 512, "k": 24 * 64}, (64, 64, 64), 8, branch=STREAM_K, single_core_k=64)
    for one in [(*sliced, load_machine()), *(run[1:] for run in long_runs(4, 22, 2e4, 1e5, ("vector",)))]:
        assert outcome(in_smallest_ring(one)) == outcome(execute(lower(*one), one[2], False))


def test_a_jump_leaves_out_the_rounds_that_a_cut_does():
    one = *kernel({"m": 64 * 40, "n": 64 * 40, "k": 512}, (64, 64, 64), 4), load_machine()
    stream = Stream(*one, WHOLE.turns, 256)
    stream.advance()
    stream.jump(50, 390)
    cut = Cut(np.r_[:50, 390:400], WHOLE.turns)
    assert outcome(finished(stream)) == outcome(execute(lower(*one, cut=cut), one[2], False))


def test_a_ring_that_does_not_reach_the_next_load_is_refused():
    """An item has 256 tiles of four instructions, and the next one's operands are loaded meanwhile."""
    held = {"single_core_m": 256, "single_core_n": 256, "hold_a": PER_ITEM, "hold_b": PER_ITEM}
    with pytest.raises(RingTooSmallError):
        finished(
            Stream(*kernel({"m": 2048, "n": 256, "k": 16}, (16, 16, 16), **held), load_machine(), WHOLE.turns, 256)
        )


def test_more_stores_than_l2_has_records_for_are_still_written_back(monkeypatch):
    """GM takes a byte a tick. It gets the 2 MiB of output that L2 cannot keep, and the operands."""
    monkeypatch.setattr(state, "MOST_BLOCKS", 100)
    machine = round_machine(gm=1)
    machine.chips["l2"] = 2**21
    one = *kernel({"m": 2**17, "n": 16, "k": 16}, (16, 16, 16), bypass_a=True), machine
    assert finished(Stream(*one, WHOLE.turns, 256)).totals["ended"][0] == pytest.approx(2**21 + 2**22, rel=0.01)


def test_a_state_that_is_reset_runs_as_a_new_one_on_another_chip():
    machine = load_machine()
    slower = machine.with_values({"t_cmd_ns": 90, "gm_bandwidth_gbps": 700})
    for case, plan, _ in islice(random_kernels("plain", machine, 31, 100, 20_000), 20):
        program = lower(case, plan, machine)
        used = execute(program, machine, True)._replace(chips=np.asarray(slower.chips))
        state.resetter(program, used)()
        runner(program, used)()
        new = execute(program, slower, True)
        assert (used.totals["ended"], used.lanes.tobytes()) == (new.totals["ended"], new.lanes.tobytes())
