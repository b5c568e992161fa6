"""Says which unknowns of a fit the data determines, and how well."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from pipeline.calibration.solver import Problem, Trust, misfit, refine, trust_in
from pipeline.calibration.unknowns import MAX_RESOLUTIONS, Estimate, Unknown
from pipeline.hardware.parameters import METHOD_PARAMETERS

MAX_SPREAD_LEFT = 0.6  # The most of its prior spread that the data may leave to a determined unknown.
LEAST_SHAPES = 3  # Two always lie on a line.
NO_EVIDENCE = "nothing in the data depends on it"
_INSEPARABLE = "the data cannot tell it from other parameters or from noise"
_ROUGH = "only roughly known, but not as assumed"
_CLEAR_MISFIT = 3.0  # A likelihood ratio of 20.
_TEST_STEPS = 6


class Doubt(NamedTuple):
    deviation: float
    reach: float  # To the end of the 95% interval.
    bearing: np.ndarray  # The residuals that depend on the unknown.


def estimates(problem: Problem, start: np.ndarray) -> list[Estimate]:
    """Refines `start`, and returns what the data cannot determine to its assumed value.

    The rest is then fitted again, within the intervals that it has while everything is free.
    """
    _, low, high, _ = problem.limits
    values = refine(problem, start, low, high)
    trust = trust_in(problem, values)
    below, above = (_doubts(problem, values, trust, direction) for direction in (-1, 1))
    found = [
        _judged(problem, unknown, value, down, up, trust.scales)
        for unknown, value, down, up in zip(problem.unknowns, values.tolist(), below, above, strict=True)
    ]
    joint, values = values, refine(problem, values, *_ends(found), trust=trust)
    if problem.uses_prior and _rules_out(problem, values, joint):
        # Slopes miss a cliff, such as an L2 state that is there or not, so each doubtful one is put to the test.
        for index, unknown in enumerate(problem.unknowns):
            if found[index].reason.startswith(_INSEPARABLE):
                held = [np.where(np.arange(len(joint)) == index, unknown.assumed, limit) for limit in (low, high)]
                if _rules_out(problem, refine(problem, joint, held[0], held[1], _TEST_STEPS, trust), joint):
                    down, up = below[index].reach, above[index].reach
                    gap = max(abs(joint[index] - unknown.assumed) - unknown.resolution, 0.0)
                    down, up = (min(down, gap), up) if unknown.assumed < joint[index] else (down, min(up, gap))
                    found[index] = _within(found[index], joint[index], down, up, _ROUGH)
        values = refine(problem, joint, *_ends(found), trust=trust)
    found = [_settled(estimate, value) for estimate, value in zip(found, values.tolist(), strict=True)]
    return [_with_ceiling(problem, values, index, estimate) for index, estimate in enumerate(found)]


def _judged(problem: Problem, unknown: Unknown, value: float, down: Doubt, up: Doubt, scales: np.ndarray) -> Estimate:
    def is_informed(doubt: Doubt) -> bool:
        return doubt.deviation <= MAX_SPREAD_LEFT * unknown.spread

    bearing, towards_assumed = down.bearing | up.bearing, up if unknown.assumed > value else down
    estimate = Estimate(unknown, unknown.assumed, None, None, int(problem.samples[bearing].sum()), problem.evidence, "")
    reach, least_shapes = max(down.reach, up.reach), problem.least_shapes(unknown.name)
    if not bearing.any():
        reason = NO_EVIDENCE
    elif scales[bearing].min() > problem.noise.unexplained * (2 if unknown.method else 1):
        reason = "the model does not describe these times (check their unit, the device and the operator)"
    elif len(np.unique(problem.shapes[bearing])) < least_shapes:
        reason = f"fewer than {least_shapes} sizes depend on it"
    elif is_informed(down) and is_informed(up) and unknown.is_near(value, reach):
        return _within(estimate, value, reach, reach, "")
    elif is_informed(towards_assumed) and abs(unknown.assumed - value) > towards_assumed.reach:
        # Going back to a value that the data rules out would be the worse claim.
        return _within(estimate, value, down.reach, up.reach, _ROUGH)
    else:
        reason = _INSEPARABLE
    return estimate._replace(reason=f"{reason}; it needs {unknown.settle}")


def _within(estimate: Estimate, value: float, below: float, above: float, caveat: str) -> Estimate:
    low, high = max(value - below, estimate.unknown.low), min(value + above, estimate.unknown.high)
    return estimate._replace(value=float(value), low=float(low), high=float(high), reason=caveat)


def _ends(found: list[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    def is_free(estimate: Estimate) -> bool:
        # A state that can only slow a kernel, or only speed it, would bias the bandwidths by fitting noise.
        absent = estimate.unknown.name in METHOD_PARAMETERS[1:] and estimate.low == estimate.unknown.assumed == 0
        return estimate.determined and not absent

    ends = np.array([(e.low, e.high) if is_free(e) else (e.unknown.assumed,) * 2 for e in found], float)
    return ends[:, 0], ends[:, 1]


def _rules_out(problem: Problem, values: np.ndarray, best: np.ndarray) -> bool:
    return misfit(problem, values) - misfit(problem, best) > _CLEAR_MISFIT


def _settled(estimate: Estimate, value: float) -> Estimate:
    unknown, near = estimate.unknown, estimate.unknown.resolution / 10
    # A cost of 0 and a share of 1 are natural ends, not limits of ours.
    at_limit = (unknown.low > 0 and value < unknown.low + near) or (unknown.high != 1 and value > unknown.high - near)
    reason = "held at its plausible limit" if at_limit and estimate.determined else estimate.reason
    return estimate._replace(value=value, reason=reason)


def _with_ceiling(problem: Problem, values: np.ndarray, index: int, estimate: Estimate) -> Estimate:
    """A threshold that is too small to show is still known, if one only a little larger would have shown clearly."""
    unknown = estimate.unknown
    if estimate.samples or problem.uses_prior or unknown.assumed > MAX_RESOLUTIONS * unknown.resolution:
        return estimate
    residuals, moved = problem.residuals(values), values.copy()
    for _ in range(MAX_RESOLUTIONS):
        moved[index] += unknown.resolution
        worse = np.abs(problem.residuals(moved)) > np.abs(residuals) + 2 * problem.noise.expected
        if worse.sum() >= LEAST_SHAPES:
            high, samples = float(moved[index]), int(problem.samples[worse].sum())
            return estimate._replace(low=unknown.low, high=high, samples=samples, reason="too small to show")
    return estimate


def _doubts(problem: Problem, values: np.ndarray, trust: Trust, direction: int) -> list[Doubt]:
    """Each unknown's uncertainty with all others free, from slopes in one direction.

    The two directions differ at a corner of a maximum, where an unknown is bounded but not measured.
    """
    residuals, spread, noise = problem.residuals(values), problem.limits[3], problem.noise
    scales, weights = trust
    slopes = np.empty((len(values), len(residuals)))
    bearing = np.empty(slopes.shape, bool)
    for index, unknown in enumerate(problem.unknowns):
        step = direction * unknown.resolution / 4
        step = step if unknown.low <= values[index] + step <= unknown.high else -step
        moved = values.copy()
        moved[index] += step
        slopes[index] = (problem.residuals(moved) - residuals) * weights / scales / step * unknown.spread
        # A kernel that fits a warm L2 with room to spare has no slope, and yet depends on it.
        moved[index] = unknown.assumed
        changed = np.abs(problem.residuals(moved) - residuals) > scales
        bearing[index] = changed | (np.abs(slopes[index]) > 0.01 * weights)
    information, prior = slopes @ slopes.T, np.eye(len(values)) * problem.prior_weight**2
    freedom = max(len(residuals) - np.trace(np.linalg.solve(information + prior, information)), 0) + noise.weight
    # Huber's variance of a robust estimate.
    z = residuals / scales
    pull, stiffness = z / np.hypot(1, z), np.mean(np.hypot(1, z) ** -3)
    variance = max((np.sum(pull**2) / stiffness**2 + noise.weight) / freedom, (noise.least / scales.max()) ** 2)
    covariance = np.linalg.inv(information / variance + prior)
    deviations = (np.sqrt(np.abs(np.diag(covariance))) * spread).tolist()
    quantile = float(stdtrit(freedom, 0.975))
    return [Doubt(sd, quantile * sd, rows) for sd, rows in zip(deviations, bearing, strict=True)]
