"""Fits one architecture to all its timings at once, and finds how far the result can be trusted."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from pipeline.calibration.kernels import for_dtypes
from pipeline.calibration.shipped.copies import TimedCopies, read_copies
from pipeline.calibration.shipped.kernels import TimedKernels, read_kernels
from pipeline.calibration.unknowns import unknown
from pipeline.hardware.machine import load_machine
from pipeline.hardware.parameters import DEVICE_RATES, METHOD_PARAMETERS

FOLDS, RESAMPLES, RESTARTS = 10, 30, 8
_STEPS, _SLOPE_STEP = 25, 0.1  # The second is in resolutions; the formula has corners, which a wide step sees past.


class Architecture(NamedTuple):
    sku: str  # Rates are fitted for this one, and scaled to the others by their datasheets.
    noise: float  # A larger relative error counts only linearly.
    starts: Mapping[str, float]  # What is fitted, with its assumed value, or NaN for the datasheet's.
    own: Mapping[str, Mapping[str, float]]  # The same for what one SKU or one timing method has of its own.
    spreads: Mapping[str, float]  # Where an assumed value of `starts` is surer than the parameter's declaration says.


class Fit:
    """Values are arrays in the order of `keys`. Rows are those of `parts`, one after another."""

    def __init__(self, architecture: Architecture, folder: Path) -> None:
        self.architecture, self.machine = architecture, load_machine(architecture.sku, "datasheet")
        found: list[TimedKernels | TimedCopies] = [*read_kernels(folder), *read_copies(folder)]
        self.parts = [part for part in found if part.machine.device.npu_arch == self.machine.device.npu_arch]
        starts = {"": architecture.starts, **architecture.own}
        self.keys = [(scope, name) for scope, names in starts.items() for name in names]
        self.unknowns = [unknown(self.machine, name + ".bf16" * (name in METHOD_PARAMETERS)) for _, name in self.keys]
        assumed, self._low, self._high, self._spread, self._resolution = np.array([u[2:7] for u in self.unknowns]).T
        for name, spread in architecture.spreads.items():
            self._spread[self.keys.index(("", name))] = spread
        given = np.array([starts[scope][name] for scope, name in self.keys])
        self._assumed = np.where(np.isnan(given), assumed, given)

        self.measured_us = np.concatenate([part.measured_us for part in self.parts])
        self.weights = self.by_row([part.source.weight for part in self.parts])
        self.tilings_of = np.concatenate([_tilings(part) for part in self.parts])
        self.shapes = np.unique(np.concatenate([_shapes(part) for part in self.parts]), axis=0, return_inverse=True)[1]

    def by_row(self, of_parts: Sequence[object]) -> np.ndarray:
        return np.repeat(np.array(of_parts), [len(part.measured_us) for part in self.parts])

    def modelled_us(self, values: np.ndarray) -> np.ndarray:
        times = []
        for part in self.parts:
            scopes, machine = ("", part.machine.device.sku, part.source.method), part.machine
            own = {
                name: value * machine[name] / self.machine[name] if name in DEVICE_RATES else value
                for (scope, name), value in zip(self.keys, values.tolist(), strict=True)
                if scope in scopes
            }
            times.append(part.modelled_us(for_dtypes(own, machine.rated_dtypes)))
        return np.concatenate(times)

    def best(self, weights: np.ndarray | None = None, restarts: int = RESTARTS) -> np.ndarray:
        """The formula takes maxima, so the search starts again around its optimum and keeps what is better."""
        weights, random = self.weights if weights is None else weights, np.random.default_rng(0)
        loss, values = self._refine(self._assumed, weights, self._assumed)
        for _ in range(restarts):
            nearby = values * np.exp(0.15 * random.standard_normal(len(values)))
            loss, values = min((loss, values), self._refine(nearby, weights, self._assumed), key=lambda found: found[0])
        return values

    def held_out_us(self, seed: int = 0) -> np.ndarray:
        """Each row's time under a fit, from the start, that saw no kernel of its shape.

        Bare transfers stay in every fit, since one or two of them are all the evidence for some parameters.
        """
        fold_of = np.random.default_rng(seed).permutation(self.shapes.max() + 1)[self.shapes] % FOLDS
        is_kernel = self.by_row([isinstance(part, TimedKernels) for part in self.parts])
        times = np.empty(len(fold_of))
        for fold in range(FOLDS):
            held = fold_of == fold
            times[held] = self.modelled_us(self.best(self.weights * ~(held & is_kernel), restarts=1))[held]
        return times

    def intervals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """95% intervals, from fits to shapes with random weights and to assumptions drawn from their spread."""
        random, samples = np.random.default_rng(0), []
        for _ in range(RESAMPLES):
            weights = self.weights * random.exponential(size=self.shapes.max() + 1)[self.shapes]
            assumed = self._assumed + self._spread * random.standard_normal(len(values))
            samples.append(self._refine(values, weights, assumed)[1])
        reach = np.maximum(2.04 * np.sqrt(np.mean((np.array(samples) - values) ** 2, axis=0)), self._resolution)
        return np.maximum(values - reach, self._low), np.minimum(values + reach, self._high)

    def _refine(self, start: np.ndarray, weights: np.ndarray, assumed: np.ndarray) -> tuple[float, np.ndarray]:
        """The least loss near `start`. Tilings of one shape count once more by their differences, which pick a plan."""
        stated = (self.tilings_of != "") & (weights > 0)
        _, group, sizes = np.unique(self.tilings_of[stated], return_inverse=True, return_counts=True)
        roots = np.sqrt(np.concatenate([weights, weights[stated]]))

        def penalties(values: np.ndarray) -> np.ndarray:
            ratios = self.modelled_us(values) / self.measured_us
            logs = np.log(ratios[stated])
            errors = np.concatenate([ratios - 1, logs - (np.bincount(group, logs) / sizes)[group]])
            errors /= self.architecture.noise
            softened = errors * np.sqrt(2 / (1 + np.hypot(1, errors)))
            return np.concatenate([roots * softened, (values - assumed) / self._spread])

        def slopes(values: np.ndarray) -> np.ndarray:
            here, steps = penalties(values), _SLOPE_STEP * self._resolution
            return np.column_stack([penalties(values + step) - here for step in np.diag(steps)]) / steps

        bounds, margin = (self._low, self._high), self._resolution / 100
        first = np.clip(start, self._low + margin, self._high - margin)
        result = least_squares(penalties, first, slopes, bounds, x_scale=self._resolution, ftol=3e-4, max_nfev=_STEPS)
        return result.cost, result.x


def _tilings(part: TimedKernels | TimedCopies) -> np.ndarray:
    return part.tilings_of if isinstance(part, TimedKernels) else np.full(len(part.measured_us), "")


def _shapes(part: TimedKernels | TimedCopies) -> np.ndarray:
    if isinstance(part, TimedKernels):
        return np.column_stack([part.cases[name] for name in ("batch", "m", "n", "k")])
    return np.column_stack([-part.copies[name] for name in ("cores", "rows", "columns", "pitch")])
