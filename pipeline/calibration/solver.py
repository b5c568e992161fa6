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
    noise: Noise
    evidence: str
    prior_weight: float = 1.0  # Near 0, the data alone has to tell the unknowns apart.
    shapes: np.ndarray | None = None  # A number that repeats of one kernel share.

    @cached_property
    def limits(self) -> tuple[np.ndarray, ...]:
        """Assumed values, lower and upper bounds, and spreads."""
        return tuple(np.array([(u.assumed, u.low, u.high, u.spread) for u in self.unknowns], float).T)


class Trust(NamedTuple):
    """How far each residual counts."""

    scales: np.ndarray  # Its standard deviation.
    weights: np.ndarray  # Below 1 where it repeats the error of others.


class Doubt(NamedTuple):
    deviation: float
    reach: float  # To the end of the 95% interval.
    bearing: np.ndarray  # The residuals that depend on the unknown.


def search(problem: Problem, starts: Iterable[np.ndarray]) -> np.ndarray:
    """The best of the optima near these starts. The model takes maxima, so there can be several."""
    optima, (_, low, high, _) = list(starts), problem.limits
    for steps, kept in _HEATS:
        optima = [_refine(problem, start, low, high, steps) for start in optima]
        optima = sorted(optima, key=lambda values: _misfit(problem, values))[:kept]
    return optima[0]


def estimates(problem: Problem, start: np.ndarray) -> list[Estimate]:
    """Refines `start`, and returns what the data cannot determine to its assumed value.

    The rest is then fitted again, within the intervals that it has while everything is free.
    """
    _, low, high, _ = problem.limits
    values = _refine(problem, start, low, high)
    trust = _trust(problem, values)
    below, above = (_doubts(problem, values, trust, direction) for direction in (-1, 1))
    found = [
        _judged(problem, unknown, value, down, up, trust.scales)
        for unknown, value, down, up in zip(problem.unknowns, values.tolist(), below, above, strict=True)
    ]
    ends = np.array([(e.low, e.high) if e.determined else (e.value, e.value) for e in found], float)
    values = _refine(problem, values, ends[:, 0], ends[:, 1], trust=trust)
    found = [_settled(estimate, value) for estimate, value in zip(found, values.tolist(), strict=True)]
    return [_with_ceiling(problem, values, index, estimate) for index, estimate in enumerate(found)]


def _judged(problem: Problem, unknown: Unknown, value: float, down: Doubt, up: Doubt, scales: np.ndarray) -> Estimate:
    def is_informed(doubt: Doubt) -> bool:
        return doubt.deviation <= MAX_SPREAD_LEFT * unknown.spread

    def within(below: float, above: float, caveat: str = "") -> Estimate:
        low, high = max(value - below, unknown.low), min(value + above, unknown.high)
        return Estimate(unknown, value, low, high, samples, problem.evidence, caveat)

    bearing, towards_assumed = down.bearing | up.bearing, up if unknown.assumed > value else down
    samples, reach = int(problem.samples[bearing].sum()), max(down.reach, up.reach)
    if not bearing.any():
        reason = NO_EVIDENCE
    elif scales[bearing].min() > problem.noise.unexplained * (2 if unknown.method else 1):
        reason = "the model does not describe these times (check their unit, the device and the operator)"
    elif problem.shapes is not None and len(np.unique(problem.shapes[bearing])) < LEAST_SHAPES:
        reason = f"fewer than {LEAST_SHAPES} shapes depend on it"
    elif is_informed(down) and is_informed(up) and reach <= max(value / 2, MAX_RESOLUTIONS * unknown.resolution):
        return within(reach, reach)
    elif is_informed(towards_assumed) and abs(unknown.assumed - value) > towards_assumed.reach:
        # Going back to a value that the data rules out would be the worse claim.
        return within(down.reach, up.reach, "only roughly known, but not as assumed")
    else:
        reason = "the data cannot tell it from other parameters or from noise"
    reason = f"{reason}; it needs {unknown.settle}"
    return Estimate(unknown, unknown.assumed, None, None, samples, problem.evidence, reason)


def _settled(estimate: Estimate, value: float) -> Estimate:
    unknown, near = estimate.unknown, estimate.unknown.resolution / 10
    # A cost of 0 and a share of 1 are natural ends, not limits of ours.
    at_limit = (unknown.low > 0 and value < unknown.low + near) or (unknown.high != 1 and value > unknown.high - near)
    reason = "held at its plausible limit" if at_limit and estimate.determined else estimate.reason
    return estimate._replace(value=value, reason=reason)


def _with_ceiling(problem: Problem, values: np.ndarray, index: int, estimate: Estimate) -> Estimate:
    """A threshold that is too small to show is still known, if one only a little larger would have shown clearly."""
    unknown = estimate.unknown
    if estimate.samples or problem.shapes is not None or unknown.assumed > MAX_RESOLUTIONS * unknown.resolution:
        return estimate
    residuals, moved = problem.residuals(values), values.copy()
    for _ in range(MAX_RESOLUTIONS):
        moved[index] += unknown.resolution
        worse = np.abs(problem.residuals(moved)) > np.abs(residuals) + 2 * problem.noise.expected
        if worse.sum() >= LEAST_SHAPES:
            high, samples = float(moved[index]), int(problem.samples[worse].sum())
            return estimate._replace(low=unknown.low, high=high, samples=samples, reason="too small to show")
    return estimate


def _trust(problem: Problem, values: np.ndarray) -> Trust:
    """A stratum's scale is a robust one, drawn towards the expected one. Its weight falls as its clusters lean."""
    residuals, noise = problem.residuals(values), problem.noise
    scales, weights = np.empty((2, len(residuals)))
    for stratum in np.unique(problem.strata):
        inside = problem.strata == stratum
        count = inside.sum()
        squares = count * (_NORMAL_MAD * np.median(np.abs(residuals[inside]))) ** 2
        freedom = max(count * (1 - len(problem.unknowns) / 2 / len(residuals)), 0)
        scale = max(np.sqrt((squares + noise.weight * noise.expected**2) / (freedom + noise.weight)), noise.least)
        pull = residuals[inside] / np.hypot(scale, residuals[inside])
        leaning = np.sum(np.bincount(problem.clusters[inside], pull) ** 2) / max(np.sum(pull**2), 1.0)
        scales[inside], weights[inside] = scale, max(leaning, 1.0) ** -0.5
    return Trust(scales, weights)


def _misfit(problem: Problem, values: np.ndarray) -> float:
    """The negative log-posterior under Laplace noise, whose level in each stratum is what these values leave."""
    assumed, _, _, spread = problem.limits
    counts = np.bincount(problem.strata)
    errors = np.bincount(problem.strata, np.abs(problem.residuals(values))) / np.maximum(counts, 1)
    # Residuals of one cluster are no independent votes between two accounts of the data.
    votes = np.minimum(counts, [2 * len(np.unique(problem.clusters[problem.strata == s])) for s in range(len(counts))])
    surprise = np.sum(((values - assumed) / spread * problem.prior_weight) ** 2) / 2
    return float(votes @ np.log(errors / problem.noise.strain(errors) + problem.noise.least) + surprise)


def _refine(
    problem: Problem, start: np.ndarray, low: np.ndarray, high: np.ndarray, steps: int = _MAX_STEPS,
    trust: Trust | None = None,
) -> np.ndarray:  # fmt: skip
    """An unknown whose bounds meet is fixed there. Without `trust`, the residuals at the start set it."""
    assumed, _, _, spread = problem.limits
    values, free = np.clip(start, low, high), high - low > 1e-9 * spread
    if not free.any():
        return values
    scales, weights = trust or _trust(problem, values)
    weights = weights / problem.noise.strain(scales)
    weights /= weights.max()  # A poor start leans everywhere, and must not hand the fit to the prior.

    def penalties(shifted: np.ndarray) -> np.ndarray:
        """Their squares sum to a soft-L1 loss of the data and a quadratic one of the prior."""
        values[free] = (shifted - 1) * spread[free]
        z = problem.residuals(values) / scales
        softened = weights * z * np.sqrt(2 / (1 + np.hypot(1, z)))
        return np.concatenate([softened, (values - assumed) / spread * problem.prior_weight])

    # Shifted from 0, so that the first trust region and the finite differences have a useful size.
    first, *bounds = (limit[free] / spread[free] + 1 for limit in (values, low, high))
    result = least_squares(penalties, first, bounds=bounds, diff_step=1e-5, ftol=1e-4, xtol=1e-7, max_nfev=steps)
    values[free] = np.clip((result.x - 1) * spread[free], low[free], high[free])
    return values


def _doubts(problem: Problem, values: np.ndarray, trust: Trust, direction: int) -> list[Doubt]:
    """Each unknown's uncertainty with all others free, from slopes in one direction.

    The two directions differ at a corner of a maximum, where an unknown is bounded but not measured.
    """
    residuals, spread, noise = problem.residuals(values), problem.limits[3], problem.noise
    scales, weights = trust
    slopes = np.empty((len(values), len(residuals)))
    for index, unknown in enumerate(problem.unknowns):
        step = direction * unknown.resolution / 4
        step = step if unknown.low <= values[index] + step <= unknown.high else -step
        moved = values.copy()
        moved[index] += step
        slopes[index] = (problem.residuals(moved) - residuals) * weights / scales / step * unknown.spread
    information, prior = slopes @ slopes.T, np.eye(len(values)) * problem.prior_weight**2
    freedom = max(len(residuals) - np.trace(np.linalg.solve(information + prior, information)), 0) + noise.weight
    # Huber's variance of a robust estimate.
    z = residuals / scales
    pull, stiffness = z / np.hypot(1, z), np.mean(np.hypot(1, z) ** -3)
    variance = max((np.sum(pull**2) / stiffness**2 + noise.weight) / freedom, (noise.least / scales.max()) ** 2)
    covariance = np.linalg.inv(information / variance + prior)
    deviations = (np.sqrt(np.abs(np.diag(covariance))) * spread).tolist()
    quantile = float(stdtrit(freedom, 0.975))
    return [Doubt(sd, quantile * sd, np.abs(row) > 0.01 * weights) for sd, row in zip(deviations, slopes, strict=True)]
