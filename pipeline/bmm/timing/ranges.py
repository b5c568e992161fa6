"""The range of a speed-up: what the doubt in each parameter does to it, and the model's own error."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import Case
from pipeline.bmm.nest import Nest, nest_of
from pipeline.bmm.plans import Plan
from pipeline.bmm.timing.terms import Timing
from pipeline.bmm.timing.total import TIMING, time_plan
from pipeline.hardware.doubts import TRIED_TOGETHER, ratio_error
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
    doubts, together = len(machine.doubts), np.zeros(math.ceil(len(machine.doubts) / TRIED_TOGETHER))
    compiled_if(is_many(len(cases), MANY_RANGES), _shift_all)(
        machine.doubtful_chips, doubts, cases, plans, baselines, zeros(1, TIMING), together, figures, widest
    )
    centre, down, up = figures.T
    error = ratio_error(machine.device) ** 2
    names = pa.array([doubt.parameter for doubt in machine.doubts], pa.string()).take(pa.array(widest, mask=widest < 0))
    return Ranges(np.exp(centre - np.sqrt(down + error)), np.exp(centre + np.sqrt(up + error)), names)


@jitable
def _log_ratio(chip: Chip, case: Case, plans: tuple[Plan, Plan], nests: tuple[Nest, Nest], timing: Timing) -> float:
    time_plan(chip, case, plans[0], nests[0], timing)
    own = max(timing.total, 1e-9)
    time_plan(chip, case, plans[1], nests[1], timing)
    return math.log(max(timing.total, 1e-9) / own)


def _shift_all(
    chips: Records, doubts: int, cases: Records, plans: Records, baselines: Records, timings: Records,
    together: np.ndarray, figures: np.ndarray, widest: np.ndarray,
) -> None:  # fmt: skip
    """A row of `figures` gets the ratio's logarithm, and the sums of its squared shifts downwards and upwards.

    Most parameters hardly move a given ratio, so a group is taken apart only if it does, or moves it the most.
    """
    timing = timings[0]
    for row in range(len(cases)):
        case, pair = cases[row], (plans[row], baselines[row])
        nests = nest_of(case, pair[0]), nest_of(case, pair[1])
        centre = figures[row, 0] = _log_ratio(chips[0], case, pair, nests, timing)
        largest = most = 1e-9
        for group in range(len(together)):
            together[group] = abs(_log_ratio(chips[1 + 2 * doubts + group], case, pair, nests, timing) - centre)
            largest = max(largest, together[group])
        for group in range(len(together)):
            if together[group] < min(largest, _SLIGHT):
                figures[row, 1] += together[group] ** 2
                figures[row, 2] += together[group] ** 2
                continue
            for doubt in range(group * TRIED_TOGETHER, min((group + 1) * TRIED_TOGETHER, doubts)):
                first = _log_ratio(chips[1 + 2 * doubt], case, pair, nests, timing) - centre
                second = -first
                if abs(first) >= _SLIGHT:
                    second = _log_ratio(chips[2 + 2 * doubt], case, pair, nests, timing) - centre
                down, up = max(-first, -second, 0.0), max(first, second, 0.0)
                figures[row, 1] += down * down
                figures[row, 2] += up * up
                if down + up > most:
                    most, widest[row] = down + up, doubt
