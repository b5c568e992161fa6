"""How far each parameter may be from its value, and how far the model is from the chip."""

import math
from collections.abc import Container
from functools import cache
from typing import NamedTuple

from pipeline.hardware.devices import Device
from pipeline.hardware.parameters import DECLARED, METHOD_PARAMETERS, Parameters, is_rate, shipped_accuracy

TRIED_TOGETHER = 4
# These only put off a kernel's start, so trying them takes no new timing.
START_PARAMETERS = (
    "launch_us", "quantised_launch_us", "stage_launch_us", "grouped_launch_us", "core_start_ns", "ramp_up_ns",
)  # fmt: skip
# Of a normal error, four in five lie within this share of what nine in ten lie within.
_FOUR_IN_FIVE = 1.282 / 1.645
_UNMEASURED_ERROR = 0.5  # Twice the measured chips' error, for a chip that has met no timing.


class Doubt(NamedTuple):
    parameter: str
    value: float
    slow: float  # The end of its range at which kernels take longer.
    fast: float

    @property
    def ends(self) -> tuple[float, float]:
        """First the one that shows more. That is the slow one, at which a hidden limit appears, unless it is near."""
        is_near = 2 * abs(self.slow - self.value) < abs(self.fast - self.value)
        return (self.fast, self.slow) if is_near else (self.slow, self.fast)


def doubts_of(parameters: Parameters, given: Container[str]) -> list[Doubt]:
    """A fitted value's interval, or else the declared plausible range. What the user has `given` is taken as true.

    Those of START_PARAMETERS come first.
    """
    doubts = []
    for name, (value, _, _, low, high) in parameters.items():
        group = name.partition(".")[0]
        if name in given or group in METHOD_PARAMETERS:
            continue
        if low is None or high is None:
            declared = DECLARED[group]
            scale = value if declared.get("fit", {}).get("relative") else 1
            low, high = (scale * end for end in declared["plausible"]) if "plausible" in declared else (value, value)
        low, high = min(low, value), max(high, value)
        if low < high:
            doubts.append(Doubt(name, value, *((max(low, value / 10), high) if is_rate(group) else (high, low))))
    return sorted(doubts, key=lambda doubt: doubt.parameter not in START_PARAMETERS)


def start_doubts(doubts: list[Doubt]) -> int:
    return sum(doubt.parameter in START_PARAMETERS for doubt in doubts)


def trial_values(doubts: list[Doubt]) -> list[dict[str, float]]:
    """No change; each doubt at its two ends; then all but the start's in groups, at their first ends."""
    alone = [{doubt.parameter: end} for doubt in doubts for end in doubt.ends]
    firsts = range(start_doubts(doubts), len(doubts), TRIED_TOGETHER)
    groups = (doubts[first : first + TRIED_TOGETHER] for first in firsts)
    return [{}, *alone, *({doubt.parameter: doubt.ends[0] for doubt in group} for group in groups)]


@cache
def ratio_error(device: Device) -> float:
    """The logarithmic error that four in five modelled ratios of two plans stay within."""
    accuracy = shipped_accuracy(device)
    return _FOUR_IN_FIVE * math.log1p(accuracy.p90_speedup_error_pct / 100 if accuracy else _UNMEASURED_ERROR)
