"""Times kernels by the formula under the thousands of parameter values that a fit or a design tries."""

from collections.abc import Sequence

import numpy as np

from pipeline.bmm.timing.total import BOTTLENECKS, TIMING, time_all
from pipeline.calibration.kernels import Kernels, for_dtypes
from pipeline.calibration.unknowns import Unknown
from pipeline.hardware.machine import Machine
from pipeline.hardware.parameters import METHOD_PARAMETERS
from pipeline.jit import bound

# How far each term of the formula may be off for all plans of a branch at once, as one standard deviation.
_TERM_ERRORS = {"lead_in": 0.1, "stall": 0.3, "drain": 0.1}
_STEADY_ERRORS = np.array([0.003 if name == "MMAD" else 0.015 for name in BOTTLENECKS])


class Timer:
    def __init__(self, kernels: Kernels, machine: Machine, unknowns: Sequence[Unknown]) -> None:
        self._machine, self._branches = machine, kernels.plans.branch
        self._timings, self._chips = np.zeros(len(kernels), TIMING), np.repeat(machine.chips, len(kernels.methods))
        chips, cases, plans = map(np.asarray, (self._chips, kernels.cases, kernels.plans))
        self._calls = [
            bound(time_all, chips[number : number + 1], cases[rows], plans[rows], self._timings[rows])
            for number, rows in enumerate(kernels.methods.values())
        ]
        self._chips, numbers = chips, {method: number for number, method in enumerate(kernels.methods)}
        self._shared = {u.name: index for index, u in enumerate(unknowns) if not u.method}
        self._own = {
            name: np.array(pairs).T
            for name in METHOD_PARAMETERS
            if (pairs := [(numbers[u.method], index) for index, u in enumerate(unknowns) if u.name == name])
        }

    def timings(self, values: np.ndarray) -> np.ndarray:
        """The next call overwrites them."""
        machine, chips = self._machine, self._chips
        shared = dict(zip(self._shared, values[list(self._shared.values())].tolist(), strict=True))
        chips[:] = machine.chips_with(for_dtypes(shared, machine.rated_dtypes))
        for name, (methods, indices) in self._own.items():
            own = values[indices, None]
            if name == "method_launch_us":
                chips["launch"][methods] += (own - chips[name][methods]) * machine.clock_mhz
            chips[name][methods] = own
        for call in self._calls:
            call()
        return self._timings

    def shared_errors(self, values: np.ndarray) -> np.ndarray:
        """A row for each way in which the formula may be wrong, with its share of each kernel's time."""
        timings = self.timings(values)
        bottlenecks = timings["bottleneck"]
        errors = [
            error * timings[term] * (self._branches == branch)
            for term, error in _TERM_ERRORS.items()
            for branch in np.unique(self._branches)
        ]
        errors += [_STEADY_ERRORS[one] * timings["steady"] * (bottlenecks == one) for one in np.unique(bottlenecks)]
        return np.array(errors) / np.maximum(timings["total"], 1.0)
