"""Chooses the rounds of a long kernel, and the turns of its inner loops, whose events stand for all the others."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import Plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.machine import Machine
from pipeline.sim.lower.items import Grid
from pipeline.sim.lower.program_size import grid_of, program_sizes
from pipeline.sim.program import WHOLE, Cut
from pipeline.sim.skipping.patterns import matrices_of

FEWEST_TURNS = 4
_FEWEST_ROUNDS = 8  # Inner loops are shortened rather than keep fewer,
_LONG_ROUND = 250_000  # or rounds of more instructions than this, which pass through L2 several times.
_FIRST_WARM_UP, _LATER_WARM_UP = 1 / 2, 1 / 6  # Of a phase's rounds. Cores start in step, and fall out of it slowly.
_MOST_EXTRA = 2_000_000  # Instructions beyond those asked for, where many phases each need a round.
_LEAST_ROOM = 2**21  # Bytes of L2 for the output, which hold several of the largest stores.
_LEAST_L2 = 1 / 16  # This still holds the K chunks that cores share.


class Phase(NamedTuple):
    """Items that are alike but for a pattern that repeats. A phase may come again in each matrix."""

    first: int
    length: int
    copies: int
    period: int


class Window(NamedTuple):
    """Rounds that are measured, after some that warm L2 up."""

    warm_up: int
    first: int
    end: int
    skipped: float  # The rounds that they also stand for.


class Sample(NamedTuple):
    cut: Cut
    windows: list[Window]
    l2_share: float = 1.0  # L2 shrinks with the data that passes through it, so that it still fills and forgets.


def largest(low: int, high: int, size: Callable[[int], int], most: int) -> int:
    """The largest value from `low` to `high` whose size is at most `most`, or else `low`."""
    return low + max(0, bisect_right(range(low, high + 1), most, key=size) - 1)


def choose_sample(cases: np.ndarray, plans: np.ndarray, machine: Machine, instructions: int) -> Sample:
    """One of about this many instructions. `cases` and `plans` are arrays of one record."""
    case, plan = cases[0], plans[0]
    grid, cores = grid_of(case, plan), int(plan.used_core_num)
    rounds = int(grid.full_items) // cores
    down = ceil_div(min(plan.single_core_m, grid.m), plan.base_m)
    across = ceil_div(min(plan.single_core_n, case.n), plan.base_n)

    def size(kept: int, turns: int) -> int:
        return int(program_sizes(cases, plans, cut=Cut(np.arange(kept), turns))[0, 0])

    fewest = min(rounds, max(_FEWEST_ROUNDS, instructions // _LONG_ROUND))
    turns = largest(FEWEST_TURNS, WHOLE.turns, lambda turns: size(fewest, turns), instructions)
    wanted = largest(min(rounds, 2), min(rounds, instructions), lambda kept: size(kept, turns), instructions)
    if wanted == rounds and turns == WHOLE.turns:
        return Sample(WHOLE, [])
    share = wanted / rounds if rounds else 1.0
    l2_share = _l2_share_for_output(case, plan, machine, share * min(turns / down, 1) * min(turns / across, 1))
    if wanted == rounds:
        return with_turns(case, plan, Sample(WHOLE, [], l2_share), turns)
    windows = [_window(phase, cores, rounds, share, l2_share == 1) for phase in _phases(case, plan, grid, share)]
    kept = np.unique(np.concatenate([[0, rounds - 1], *(np.arange(one.warm_up, one.end) for one in windows)]))
    # Phases do not begin with rounds, so what each skips is only nearly right until it is scaled.
    scale = (rounds - len(kept)) / sum(window.skipped for window in windows)
    windows = [window._replace(skipped=window.skipped * scale) for window in windows]
    turns = largest(FEWEST_TURNS, turns, lambda turns: size(len(kept), turns), instructions + _MOST_EXTRA)
    return with_turns(case, plan, Sample(Cut(kept, turns), windows, l2_share), turns)


def l2_share_for_k(case: Case, plan: Plan, turns: int) -> float:
    """A shorter K loop has less data, and lets cores part by less."""
    return float(np.clip(turns * plan.k_l1 / max(1, min(plan.single_core_k, case.k)), _LEAST_L2, 1))


def with_turns(case: Case, plan: Plan, sample: Sample, turns: int) -> Sample:
    l2_share = min(sample.l2_share, l2_share_for_k(case, plan, turns))
    return Sample(Cut(sample.cut.rounds, turns), sample.windows, l2_share)


def _l2_share_for_output(case: Case, plan: Plan, machine: Machine, share: float) -> float:
    """Where only the output fills L2, stores slow down late. The sample must get there at the same point."""
    l2 = float(machine.chips[0].l2)
    cached = 0.0 if plan.bypass_a else case.batch_a * case.m * case.k * DTYPE_BYTES[case.dtype_a]
    cached += 0.0 if plan.bypass_b else case.batch_b * case.n * case.k * DTYPE_BYTES[case.dtype_b]
    output = case.rows * case.n * DTYPE_BYTES[case.dtype_c]
    if not output * share * _FIRST_WARM_UP < l2 - cached < output:
        return 1.0
    return min(float(cached + max((l2 - cached) * share, _LEAST_ROOM)) / l2, 1.0)


def _phases(case: Case, plan: Plan, grid: Grid, share: float) -> Iterator[Phase]:
    for first, count, rows, items, band, last_band in matrices_of(case, plan, grid):
        if share * count >= 1.5:
            yield Phase(first, count * items, 1, items)
        elif items == last_band or (last_band == band and rows % plan.single_core_m == 0):
            yield Phase(first, count * items, 1, band)
        else:
            yield Phase(first, items - last_band, count, band)
            yield Phase(first + items - last_band, last_band, count, last_band)


def _window(phase: Phase, cores: int, rounds: int, share: float, warms_up: bool) -> Window:
    """It opens the phase, and measures a whole number of periods if one fits."""
    start = min(ceil_div(phase.first, cores), rounds - 2)
    room = min((phase.first + phase.length) // cores, rounds - 1) - start
    all_rounds = phase.length * phase.copies / cores
    length = max(2 if start == 0 else 1, min(room, math.ceil(all_rounds * share)))
    measured = length - int(length * _LATER_WARM_UP if start else length * _FIRST_WARM_UP if warms_up else 1)
    # After these rounds, every core is again where it was in the pattern. Odd bands run backwards.
    full_cycle = 2 * phase.period // math.gcd(2 * phase.period, cores)
    for period in (full_cycle, 2 * phase.period / cores, phase.period / cores):
        if period <= measured:
            measured = max(1, round(measured // period * period))
            break
    skipped = max(all_rounds - length, 1e-9)
    return Window(start, start + length - measured, start + length, skipped)
