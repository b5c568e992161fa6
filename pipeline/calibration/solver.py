"""A bounded, robust least-squares fit that also says which of its unknowns the data determines."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import stdtrit

from pipeline.calibration.unknowns import Estimate, Unknown

# An unknown is determined if the data leaves at most this share of its prior spread,
MAX_SPREAD_LEFT = 0.6
# and its interval reaches no further than half its value, or this many times its resolution.
MAX_RESOLUTIONS = 10
LEAST_SHAPES = 3
NO_EVIDENCE = "nothing in the data depends on it"
_MAX_STEPS = 30
_NORMAL_MAD = 1.4826


@dataclass(frozen=True)
class Noise:
    """What is believed about the residuals' standard deviation before seeing them."""

    expected: float
    weight: float  # In observations.
    least: float
    unexplained: float  # Above this the model does not describe the data at all.


@dataclass(frozen=True)
class Problem:
    unknowns: Sequence[Unknown]
    residuals: Callable[[np.ndarray], np.ndarray]
    strata: np.ndarray  # Each has a noise level of its own.
    clusters: np.ndarray  # The model may be wrong in the same way throughout one of these.
    samples: np.ndarray  # What each residual rests on.
    noise: Noise
    evidence: str
    prior_weight: float = 1.0  # Near 0, the data alone has to tell the unknowns apart.
    shapes: np.ndarray | None = None  # A number that repeats of one kernel share.

    @cached_property
    def limits(self) -> tuple[np.ndarray, ...]:
        """Assumed values, lower and upper bounds, and spreads."""
        return tuple(np.array([(u.assumed, u.low, u.high, u.spread) for u in self.unknowns], float).T)


class Doubt(NamedTuple):
    deviation: float
    reach: float  # To the end of the 95% interval.
    bearing: np.ndarray  # The residuals that depend on the unknown.


def search(problem: Problem, starts: Iterable[np.ndarray]) -> np.ndarray:
    """The best of the optima near these starts. The model takes maxima, so there can be several."""
    everything = np.ones(len(problem.unknowns), bool)
    optima = [_refine(problem, start, everything, passes=2) for start in starts]
    scales = np.min([_scales(problem, problem.residuals(values)) for values in optima], axis=0)
    return min(optima, key=lambda values: float(np.sum(_penalties(problem, values, scales) ** 2)))


def estimates(problem: Problem, start: np.ndarray) -> list[Estimate]:
    """Refines `start`, returns what the data cannot determine to its assumed value, and fits the rest again."""
    values = _refine(problem, start, np.ones(len(start), bool))
    explained = _scales(problem, problem.residuals(values)) <= problem.noise.unexplained
    below, above = _doubts(problem, values, -1), _doubts(problem, values, 1)
    found = [
        _judged(problem, unknown, value, down, up, explained)
        for unknown, value, down, up in zip(problem.unknowns, values.tolist(), below, above, strict=True)
    ]
    free = np.array([estimate.determined for estimate in found])
    values = np.array([estimate.value for estimate in found])
    if free.any() and not free.all():
        values = _refine(problem, values, free)
    return [_moved(estimate, value) for estimate, value in zip(found, values.tolist(), strict=True)]


def _judged(
    problem: Problem, unknown: Unknown, value: float, down: Doubt, up: Doubt, explained: np.ndarray
) -> Estimate:
    def is_narrow(doubt: Doubt) -> bool:
        informed = doubt.deviation <= MAX_SPREAD_LEFT * unknown.spread
        return informed and doubt.reach <= max(value / 2, MAX_RESOLUTIONS * unknown.resolution)

    bearing, towards_assumed = down.bearing | up.bearing, up if unknown.assumed > value else down
    estimate = Estimate(unknown, value, None, None, int(problem.samples[bearing].sum()), problem.evidence, "")
    if not bearing.any():
        reason = NO_EVIDENCE
    elif not explained[bearing].any():
        reason = "the model does not describe these times (check their unit and the device)"
    elif problem.shapes is not None and len(np.unique(problem.shapes[bearing])) < LEAST_SHAPES:
        reason = f"fewer than {LEAST_SHAPES} shapes depend on it"
    elif is_narrow(down) and is_narrow(up):
        reach = max(down.reach, up.reach)
        return estimate._replace(low=value - reach, high=value + reach)
    elif is_narrow(towards_assumed) and abs(unknown.assumed - value) > towards_assumed.reach:
        # Going back to a value that the data rules out would be the worse claim.
        return estimate._replace(low=value - down.reach, high=value + up.reach, reason="bounded on one side only")
    else:
        reason = "the data cannot tell it from other parameters or from noise"
    return estimate._replace(value=unknown.assumed, reason=f"{reason}; it needs {unknown.settle}")


def _moved(estimate: Estimate, value: float) -> Estimate:
    """The interval moves with the value, and ends at the plausible range."""
    if estimate.low is None or estimate.high is None:
        return estimate
    unknown, shift = estimate.unknown, value - estimate.value
    near = unknown.resolution / 10
    # A cost of 0 and a share of 1 are natural ends, not limits of ours.
    at_limit = (unknown.low > 0 and value < unknown.low + near) or (unknown.high != 1 and value > unknown.high - near)
    return estimate._replace(
        value=value,
        low=max(estimate.low + shift, unknown.low),
        high=min(estimate.high + shift, unknown.high),
        reason="held at its plausible limit" if at_limit else estimate.reason,
    )


def _scales(problem: Problem, residuals: np.ndarray) -> np.ndarray:
    """Each residual's standard deviation: a robust one of its stratum, drawn towards the expected one."""
    scales, noise = np.empty(len(residuals)), problem.noise
    for stratum in np.unique(problem.strata):
        inside = problem.strata == stratum
        count = inside.sum()
        squares = count * (_NORMAL_MAD * np.median(np.abs(residuals[inside]))) ** 2
        freedom = max(count * (1 - len(problem.unknowns) / 2 / len(residuals)), 0)
        scales[inside] = np.sqrt((squares + noise.weight * noise.expected**2) / (freedom + noise.weight))
    return np.maximum(scales, noise.least)


def _penalties(problem: Problem, values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Their squares sum to a soft-L1 loss of the data and a quadratic one of the prior."""
    assumed, _, _, spread = problem.limits
    z = problem.residuals(values) / scales
    return np.concatenate([z * np.sqrt(2 / (1 + np.hypot(1, z))), (values - assumed) / spread * problem.prior_weight])


def _refine(problem: Problem, start: np.ndarray, free: np.ndarray, passes: int = 1) -> np.ndarray:
    """Each pass estimates the noise anew."""
    _, low, high, spread = problem.limits
    values = np.where(free, np.clip(start, low, high), start)

    def penalties(shifted: np.ndarray, scales: np.ndarray) -> np.ndarray:
        values[free] = (shifted - 1) * spread[free]
        return _penalties(problem, values, scales)

    for _ in range(passes):
        # Shifted from 0, so that the first trust region and the finite differences have a useful size.
        result = least_squares(
            penalties,
            values[free] / spread[free] + 1,
            bounds=(low[free] / spread[free] + 1, high[free] / spread[free] + 1),
            args=(_scales(problem, problem.residuals(values)),),
            diff_step=1e-5,
            ftol=1e-4,
            xtol=1e-7,
            max_nfev=_MAX_STEPS,
        )
        values[free] = np.clip((result.x - 1) * spread[free], low[free], high[free])
    return values


def _doubts(problem: Problem, values: np.ndarray, direction: int) -> list[Doubt]:
    """Each unknown's uncertainty with all others free, from slopes in one direction.

    The two directions differ at a corner of a maximum, where an unknown is bounded but not measured.
    """
    residuals, spread, noise = problem.residuals(values), problem.limits[3], problem.noise
    scales = _scales(problem, residuals)
    slopes = np.empty((len(values), len(residuals)))
    for index, unknown in enumerate(problem.unknowns):
        step = direction * unknown.resolution / 4
        step = step if unknown.low <= values[index] + step <= unknown.high else -step
        moved = values.copy()
        moved[index] += step
        slopes[index] = (problem.residuals(moved) - residuals) / scales / step * unknown.spread
    information, prior = slopes @ slopes.T, np.eye(len(values)) * problem.prior_weight**2
    freedom = max(len(residuals) - np.trace(np.linalg.solve(information + prior, information)), 0) + noise.weight
    # Huber's variance of a robust estimate, raised where whole clusters of residuals lean one way.
    z = residuals / scales
    pull, stiffness = z / np.hypot(1, z), np.mean(np.hypot(1, z) ** -3)
    variance = max((np.sum(pull**2) / stiffness**2 + noise.weight) / freedom, (noise.least / scales.max()) ** 2)
    leaning = np.sum(np.bincount(problem.clusters, pull) ** 2) / max(np.sum(pull**2), 1.0)
    covariance = np.linalg.inv(information / (variance * max(leaning, 1.0)) + prior)
    deviations = (np.sqrt(np.abs(np.diag(covariance))) * spread).tolist()
    quantile = float(stdtrit(freedom, 0.975))
    return [Doubt(sd, quantile * sd, np.abs(row) > 0.01) for sd, row in zip(deviations, slopes, strict=True)]
