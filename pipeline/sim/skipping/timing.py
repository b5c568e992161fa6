"""Times a run of any length: exactly, but for rounds that repeat, and for what is past a budget of instructions."""

from typing import NamedTuple

import numpy as np

from pipeline.bmm.cases import is_partly_broadcast
from pipeline.bmm.plans import SPECIAL, STREAMED
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.machine import Machine
from pipeline.sim.engine.state import count_events, tick
from pipeline.sim.engine.stream import SMALLEST_RING, RingTooSmallError, Stream
from pipeline.sim.lower.program_size import grid_of, program_sizes
from pipeline.sim.lower.writer import even_turns
from pipeline.sim.program import WHOLE, Cut
from pipeline.sim.skipping.patterns import patterns_of
from pipeline.sim.skipping.sampling import FEWEST_TURNS, l2_share_for_k, largest
from pipeline.sim.skipping.watch import FEWEST_ROUNDS, Watch

BUDGET = 100_000_000  # Instructions, which take a few seconds.
_CAREFUL_SHARE = 0.1  # Of the budget, for the start of a run that is past it.
_ITEM_COST = 8  # In instructions. Each item's end is kept, and short items are mostly transfers, which are slow.
_LONGEST_HELD_ROUND = 500_000  # Where L1 holds both operands, the rings must hold several rounds,
_SMALL_RUN = 8_000_000  # or the whole program.


class Timing(NamedTuple):
    total_ticks: int
    event_count: int
    timed_share: float  # Of the instructions.
    finishes: np.ndarray  # When each core that computes has done so for the last time.
    doubt: float  # By what share of the total the rounds that were left out may differ from those before them.


def time_long_run(case: np.ndarray, plan: np.ndarray, machine: Machine, max_events: int) -> Timing:
    """`case` and `plan` are arrays of one record. A run that may be within `max_events` is timed whole."""
    if program_sizes(case, plan)[0, 0] <= max_events:
        return time_whole_run(case, plan, machine)
    turns = _most_turns(case, plan, BUDGET)
    timing = _timed(case, plan, machine, turns, BUDGET)
    if turns < WHOLE.turns:  # No window shows what shorter loops change, but loops of another length do.
        other_turns = turns // 4 if turns >= 4 * FEWEST_TURNS else 2 * turns
        rough = _timed(case, plan, machine, other_turns, BUDGET // 4)
        return timing._replace(doubt=timing.doubt + abs(rough.total_ticks / timing.total_ticks - 1))
    return timing


def time_whole_run(case: np.ndarray, plan: np.ndarray, machine: Machine) -> Timing:
    return _timed(case, plan, machine, WHOLE.turns, None)


def _most_turns(case: np.ndarray, plan: np.ndarray, budget: int) -> int:
    """An item's loops are shortened only if the budget would else not cover a few rounds of each pattern."""

    def size(rounds: int, turns: int) -> int:
        cut = Cut(np.arange(rounds if rounds < all_rounds else 0), turns)
        return int(program_sizes(case, plan, cut=cut)[0, 0])

    all_rounds = int(grid_of(case[0], plan[0]).full_items // plan[0].used_core_num)
    whole, rounds = size(all_rounds, WHOLE.turns), 2 * FEWEST_ROUNDS * max(int(case[0].runs), 1)
    turns = WHOLE.turns
    if whole > budget:
        turns = largest(FEWEST_TURNS, turns, lambda turns: size(rounds, turns), budget)
    if whole > _SMALL_RUN and plan[0].branch != SPECIAL and STREAMED not in (plan[0].hold_a, plan[0].hold_b):
        turns = largest(FEWEST_TURNS, turns, lambda turns: size(1, turns), 2 * _LONGEST_HELD_ROUND)
    return turns if size(all_rounds, turns) < whole else WHOLE.turns


def _timed(case: np.ndarray, plan: np.ndarray, machine: Machine, turns: int, budget: int | None) -> Timing:
    """With no budget, nothing is skipped."""
    grid, cores = grid_of(case[0], plan[0]), int(plan[0].used_core_num)
    if turns < WHOLE.turns:  # With even weights and a smaller L2, a shorter K loop is a model to scale.
        turns = max(even_turns(int(ceil_div(grid.slice_k, plan[0].k_l1)), turns), FEWEST_TURNS)
    whole, size = (int(program_sizes(case, plan, cut=cut)[0, 0]) for cut in (WHOLE, WHOLE._replace(turns=turns)))
    rounds, ring = grid.items / cores, SMALLEST_RING
    round_size = size / rounds + _ITEM_COST * cores
    # Rounds show nothing of the sum of K slices after the last one, or of a broadcast's later matrices.
    may_repeat = grid.slices == 1 and not is_partly_broadcast(case[0])
    careful_rounds = _CAREFUL_SHARE * budget / round_size if budget and rounds * round_size > budget else rounds
    while True:
        stream = Stream(case, plan, machine, turns, ring, l2_share_for_k(case[0], plan[0], turns))
        watch = Watch(stream, round_size, may_repeat, careful_rounds)
        try:
            if budget:
                watch.cover(patterns_of(case[0], plan[0], grid), 0, budget / round_size)
            while not stream.has_ended:
                stream.advance()
        except RingTooSmallError:
            ring = 2 * stream.ring
            del stream, watch  # Before the larger rings are made.
        else:
            return _extrapolated(watch, 1 - watch.jumps.skipped / rounds, size / whole, grid.slices > 1)


def _extrapolated(watch: Watch, round_share: float, turn_share: float, is_reduced: bool) -> Timing:
    state, (skipped, doubt) = watch.stream.state, watch.jumps.totals()
    ends = watch.stream.round_ends.max(axis=0)
    finishes = (ends + skipped)[ends > 0]
    total = float(state.totals["ended"][0])
    if (share := float(round_share * turn_share)) < 1:
        total = finishes.max() + (total - watch.stream.last_computed) / (round_share if is_reduced else 1)
        if watch.is_unsettled:  # All that is left out may have to be written back.
            doubt += state.totals["written_bytes"][0] * (1 / share - 1) / state.chips[0]["gm_rate"]
    return Timing(tick(total), round(count_events(state) / share), share, finishes, float(doubt / total))
