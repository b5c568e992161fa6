"""How far each parameter may be from its value, and how far the model is from the chip."""

import math
from collections.abc import Container
from functools import cache
from typing import NamedTuple

from pipeline.hardware.devices import Device
from pipeline.hardware.parameters import DECLARED, METHOD_PARAMETERS, Parameters, is_rate, shipped_accuracy

# Of a normal error, four in five lie within this share of what nine in ten lie within.
_FOUR_IN_FIVE = 1.282 / 1.645
_UNMEASURED_ERROR = 0.5  # Twice the measured chips' error, for a chip that has met no timing.


class Doubt(NamedTuple):
    parameter: str
    slow: float  # The end of its range at which kernels take longer.
    fast: float


def doubts_of(parameters: Parameters, given: Container[str]) -> list[Doubt]:
    """A fitted value's interval, or else the declared plausible range. What the user has `given` is taken as true."""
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
            doubts.append(Doubt(name, max(low, value / 10), high) if is_rate(group) else Doubt(name, high, low))
    return doubts


@cache
def ratio_error(device: Device) -> float:
    """The logarithmic error that four in five modelled ratios of two plans stay within."""
    accuracy = shipped_accuracy(device)
    return _FOUR_IN_FIVE * math.log1p(accuracy.p90_speedup_error_pct / 100 if accuracy else _UNMEASURED_ERROR)
