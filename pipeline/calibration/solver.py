"""A bounded, robust least-squares fit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from pipeline.calibration.unknowns import Unknown

_MAX_STEPS = 30
_HEATS = ((6, 3), (15, 1))  # Steps that each start gets, and the best of them that go on.
_NORMAL_MAD = 1.4826


@dataclass(frozen=True)
class Noise:
    """What is believed about the residuals' standard deviation before seeing them."""

    expected: float
    weight: float  # In observations.
    least: float
    unexplained: float  # Above this the data says nothing about the chip, and above twice this nothing at all.

    def strain(self, level: np.ndarray) -> np.ndarray:
        """Above 1 for a stratum that the model describes badly, whose errors must not be cured at the others' cost."""
        return np.hypot(1, 3 * level / self.unexplained)


@dataclass(frozen=True)
class Problem:
    unknowns: Sequence[Unknown]
    residuals: Callable[[np.ndarray], np.ndarray]
    strata: np.ndarray  # Each has a noise level of its own.
    clusters: np.ndarray  # The model may be wrong in the same way throughout one of these.
    samples: np.ndarray  # What each residual rests on.
    shapes: np.ndarray  # A number that residuals of one size share.
    least_shapes: Callable[[str], int]  # That must depend on an unknown of this name.
    noise: Noise
    evidence: str
    uses_prior: bool  # Otherwise the data alone has to tell the unknowns apart.

    @property
    def prior_weight(self) -> float:
        return 1.0 if self.uses_prior else 1e-3

    @cached_property
    def limits(self) -> tuple[np.ndarray, ...]:
        """Assumed values, lower and upper bounds, and spreads."""
        return tuple(np.array([(u.assumed, u.low, u.high, u.spread) for u in self.unknowns], float).T)


class Trust(NamedTuple):
    """How far each residual counts."""

    scales: np.ndarray  # Its standard deviation.
    weights: np.ndarray  # Below 1 where it repeats the error of others.


def search(problem: Problem, starts: Iterable[np.ndarray]) -> np.ndarray:
    """The best of the optima near these starts. The model takes maxima, so there can be several."""
    optima, (_, low, high, _) = list(starts), problem.limits
    for steps, kept in _HEATS:
        optima = [refine(problem, start, low, high, steps) for start in optima]
        optima = sorted(optima, key=lambda values: misfit(problem, values))[:kept]
    return optima[0]


def trust_in(problem: Problem, values: np.ndarray) -> Trust:
    """A stratum's scale is a robust one, drawn towards the expected one. Its weight falls as its clusters lean."""
    residuals, noise = problem.residuals(values), problem.noise
    scales, weights = np.empty((2, len(residuals)))
    for stratum in np.unique(problem.strata):
        inside = problem.strata == stratum
        count = inside.sum()
        squares = count * (_NORMAL_MAD * np.median(np.abs(residuals[inside]))) ** 2
        freedom = count * max(1 - len(problem.unknowns) / 2 / len(residuals), 2 / 3)
        scale = max(np.sqrt((squares + noise.weight * noise.expected**2) / (freedom + noise.weight)), noise.least)
        pull = residuals[inside] / np.hypot(scale, residuals[inside])
        leaning = np.sum(np.bincount(problem.clusters[inside], pull) ** 2) / max(np.sum(pull**2), 1.0)
        scales[inside], weights[inside] = scale, max(leaning, 1.0) ** -0.5
    return Trust(scales, weights)


def _softened(z: np.ndarray) -> np.ndarray:
    """Its square is the soft-L1 loss, which grows only linearly for an outlier."""
    return z * np.sqrt(2 / (1 + np.hypot(1, z)))


def _departures(problem: Problem, values: np.ndarray) -> np.ndarray:
    """From the assumptions, of which some are far off."""
    assumed, _, _, spread = problem.limits
    return 2 * _softened((values - assumed) / spread * problem.prior_weight / 2)


def misfit(problem: Problem, values: np.ndarray) -> float:
    """The negative log-posterior under Laplace noise, whose level in each stratum is what these values leave."""
    counts = np.bincount(problem.strata)
    errors = np.bincount(problem.strata, np.abs(problem.residuals(values))) / np.maximum(counts, 1)
    # Residuals of one cluster are no independent votes between two accounts of the data.
    votes = np.minimum(counts, [2 * len(np.unique(problem.clusters[problem.strata == s])) for s in range(len(counts))])
    surprise = np.sum(_departures(problem, values) ** 2) / 2
    return float(votes @ np.log(errors / problem.noise.strain(errors) + problem.noise.least) + surprise)


def refine(
    problem: Problem, start: np.ndarray, low: np.ndarray, high: np.ndarray, steps: int = _MAX_STEPS,
    trust: Trust | None = None,
) -> np.ndarray:  # fmt: skip
    """An unknown whose bounds meet is fixed there. Without `trust`, the residuals at the start set it."""
    spread = problem.limits[3]
    values, free = np.clip(start, low, high), high - low > 1e-9 * spread
    if not free.any():
        return values
    scales, weights = trust or trust_in(problem, values)
    weights = weights / problem.noise.strain(scales)
    weights /= weights.max()  # A poor start leans everywhere, and must not hand the fit to the prior.

    def penalties(shifted: np.ndarray) -> np.ndarray:
        values[free] = (shifted - 1) * spread[free]
        return np.concatenate([weights * _softened(problem.residuals(values) / scales), _departures(problem, values)])

    # Shifted from 0, so that the first trust region and the finite differences have a useful size.
    first, *bounds = (limit[free] / spread[free] + 1 for limit in (values, low, high))
    result = least_squares(penalties, first, bounds=bounds, diff_step=1e-5, ftol=1e-4, xtol=1e-7, max_nfev=steps)
    values[free] = np.clip((result.x - 1) * spread[free], low[free], high[free])
    return values
