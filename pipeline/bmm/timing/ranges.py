"""The range of a speed-up: what the doubt in each parameter does to it, and the model's own error."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import Case
from pipeline.bmm.layouts import start_ticks
from pipeline.bmm.nest import Nest, nest_of
from pipeline.bmm.plans import Plan
from pipeline.bmm.timing.terms import Timing
from pipeline.bmm.timing.total import TIMING, time_plan
from pipeline.hardware.doubts import TRIED_TOGETHER, ratio_error, start_doubts
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import MANY_RANGES, compiled_if, is_many, jitable
from pipeline.records import Records, zeros

_SLIGHT = 0.02  # A smaller shift is lost in the model's error, so it counts for both ends and is not looked into.


class Ranges(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    rests_on: pa.Array  # The parameter that widens the range most; null if none moves it.


def speedup_ranges(cases: Records, plans: Records, baselines: Records, machine: Machine) -> Ranges:
    """For the baseline's time over the plan's, row by row. Both must be feasible, and should differ.

    Each parameter goes to the ends of its range in turn. These shifts of the ratio's logarithm and the model's error
    are taken as independent, so their squares add up.
    """
    figures, widest = np.zeros((len(cases), 3)), np.full(len(cases), -1)
    chips, doubts = machine.doubtful_chips, len(machine.doubts)
    compiled_if(is_many(len(cases), MANY_RANGES), _shift_all)(
        chips, doubts, start_doubts(machine.doubts), cases, plans, baselines, zeros(1, TIMING),
        np.zeros(len(chips) - 1 - 2 * doubts), figures, widest,
    )  # fmt: skip
    centre, down, up = figures.T
    error = ratio_error(machine.device) ** 2
    names = pa.array([doubt.parameter for doubt in machine.doubts], pa.string()).take(pa.array(widest, mask=widest < 0))
    return Ranges(np.exp(centre - np.sqrt(down + error)), np.exp(centre + np.sqrt(up + error)), names)


class _Pair(NamedTuple):
    """The plan and its baseline."""

    plans: tuple[Plan, Plan]
    nests: tuple[Nest, Nest]


@jitable
def _after_start(chip: Chip, case: Case, pair: _Pair, timing: Timing) -> tuple[float, float]:
    time_plan(chip, case, pair.plans[0], pair.nests[0], timing)
    own = timing.total - timing.launch
    time_plan(chip, case, pair.plans[1], pair.nests[1], timing)
    return own, timing.total - timing.launch


@jitable
def _log_ratio(chip: Chip, case: Case, pair: _Pair, after_start: tuple[float, float]) -> float:
    own = start_ticks(chip, case, pair.plans[0].used_core_num) + after_start[0]
    other = start_ticks(chip, case, pair.plans[1].used_core_num) + after_start[1]
    return math.log(max(other, 1e-9) / max(own, 1e-9))


def _shift_all(
    chips: Records, doubts: int, of_start: int, cases: Records, plans: Records, baselines: Records, timings: Records,
    together: np.ndarray, figures: np.ndarray, widest: np.ndarray,
) -> None:  # fmt: skip
    """A row of `figures` gets the ratio's logarithm, and the sums of its squared shifts downwards and upwards.

    Most parameters hardly move a given ratio, so a group is taken apart only if it does, or moves it the most.
    """
    timing = timings[0]
    for row in range(len(cases)):
        case, plan, baseline = cases[row], plans[row], baselines[row]
        pair = _Pair((plan, baseline), (nest_of(case, plan), nest_of(case, baseline)))
        usual = _after_start(chips[0], case, pair, timing)
        centre = figures[row, 0] = _log_ratio(chips[0], case, pair, usual)
        largest = most = 1e-9
        for group in range(len(together)):
            chip = chips[1 + 2 * doubts + group]
            together[group] = abs(_log_ratio(chip, case, pair, _after_start(chip, case, pair, timing)) - centre)
            largest = max(largest, together[group])
        for doubt in range(doubts):
            group, place = divmod(doubt - of_start, TRIED_TOGETHER)
            if group >= 0 and together[group] < min(largest, _SLIGHT):
                if place == 0:
                    figures[row, 1] += together[group] ** 2
                    figures[row, 2] += together[group] ** 2
                continue
            down = up = 0.0
            for end in range(2):
                chip = chips[1 + 2 * doubt + end]
                times = usual if group < 0 else _after_start(chip, case, pair, timing)
                shift = _log_ratio(chip, case, pair, times) - centre
                down, up = max(down, -shift), max(up, shift)
                if end == 0 and abs(shift) < _SLIGHT:
                    down = up = abs(shift)
                    break
            figures[row, 1] += down * down
            figures[row, 2] += up * up
            largest = max(largest, down, up) if group < 0 else largest
            if down + up > most:
                most, widest[row] = down + up, doubt
