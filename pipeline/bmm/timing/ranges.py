"""The range of a speed-up: what the doubt in each parameter does to it, and the model's own error."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.bmm.nest import nest_of
from pipeline.bmm.timing.total import TIMING, time_plan
from pipeline.hardware.doubts import ratio_error
from pipeline.hardware.machine import Machine
from pipeline.jit import MANY_RANGES, compiled_if
from pipeline.records import Records, zeros

# If a parameter's first end changes both times by less than this, the other is not timed, and counts as its mirror.
_SLIGHT = 0.03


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
    compiled_if(len(cases) > MANY_RANGES, _shift_all)(
        machine.doubtful_chips, cases, plans, baselines, zeros(1, TIMING), figures, widest
    )
    ratio, down, up = figures.T
    error = ratio_error(machine.device) ** 2
    names = pa.array([doubt.parameter for doubt in machine.doubts], pa.string()).take(pa.array(widest, mask=widest < 0))
    return Ranges(ratio / np.exp(np.sqrt(down + error)), ratio * np.exp(np.sqrt(up + error)), names)


def _shift_all(
    chips: Records, cases: Records, plans: Records, baselines: Records, timings: Records, figures: np.ndarray,
    widest: np.ndarray,
) -> None:  # fmt: skip
    """A row of `figures` gets the ratio, and the sums of its squared shifts downwards and upwards."""
    timing, doubts = timings[0], len(chips) // 2
    for row in range(len(cases)):
        case, plan, baseline = cases[row], plans[row], baselines[row]
        nest, baseline_nest = nest_of(case, plan), nest_of(case, baseline)
        own = theirs = 1.0
        most = 1e-9
        for doubt in range(-1, doubts):
            down = up = 0.0
            for end in range(2):
                chip = chips[max(1 + 2 * doubt + end, 0)]
                time_plan(chip, case, plan, nest, timing)
                own_change = max(timing.total, 1e-9) / own
                time_plan(chip, case, baseline, baseline_nest, timing)
                their_change = max(timing.total, 1e-9) / theirs
                if doubt < 0:
                    own, theirs = own_change, their_change
                    break
                shift = np.log(their_change / own_change)
                down, up = max(down, -shift), max(up, shift)
                if end == 0 and abs(own_change - 1) < _SLIGHT > abs(their_change - 1):
                    down = up = abs(shift)
                    break
            figures[row, 1] += down * down
            figures[row, 2] += up * up
            if down + up > most:
                most, widest[row] = down + up, doubt
        figures[row, 0] = theirs / own
