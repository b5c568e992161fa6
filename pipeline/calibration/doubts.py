"""How far each unknown of a fit may be off, with all the others free.

An interval also allows for another limit that would explain the data as well, for errors that similar kernels share,
for each term of the formula being somewhat wrong (more where the fit is poor), and for repeats that disagree.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from pipeline.calibration.solver import Problem, Trust, softened

_STEP = 0.25  # Resolutions.
_LEAST_SLOPE = 0.01  # Standard deviations of a residual for each spread of an unknown.
_USUAL_MISFIT = 0.04  # Shared errors are stated for a model that describes its data better than this.
_CHORD_STEPS, _BISECTIONS = 3, 3
_OPEN = np.array([1.0, 2.0])  # The deviation and the reach, in spreads, on a side that the data does not bound.


class Doubt(NamedTuple):
    """Downwards, and upwards. They differ at a corner of a maximum, where an unknown is bounded but not measured."""

    deviations: tuple[float, float]
    reaches: tuple[float, float]  # To the ends of the 95% interval.
    bearing: np.ndarray  # The residuals that depend on the unknown, by number.


def doubts_at(problem: Problem, values: np.ndarray, trust: Trust) -> list[Doubt]:
    residuals, (assumed, _, _, spread), scales = problem.residuals(values), problem.limits, trust.scales
    sides = np.array([problem.slopes(values, residuals, problem.stepped(values, sign * _STEP)) for sign in (-1, 1)])
    if not problem.uses_prior:
        sides *= ~_jumps(problem, values, residuals, sides, scales)
    sloped = (np.abs(sides) > _LEAST_SLOPE * scales).any(axis=0)
    shared = problem.shared_errors(values) if problem.shared_errors else np.zeros((0, len(residuals)))
    if problem.uses_prior:
        shared *= np.hypot(1, trust.levels * np.sqrt(1 - trust.weights**2) / _USUAL_MISFIT)

    def on_both_sides(slopes: np.ndarray) -> np.ndarray:
        return np.array([deviations(problem, side, residuals, trust, shared) for side in slopes])

    found, of_chip = on_both_sides(sides), np.array([not u.method for u in problem.unknowns])
    loose = of_chip & (found[:, 1].max(axis=0) * spread > np.minimum(0.1 * values, 0.5 * spread) + problem.resolutions)
    rivals = _rival_slopes(problem, values, residuals, loose, sloped, scales)
    found = np.maximum(found, on_both_sides(sides + rivals))
    for side, index in np.argwhere(of_chip & (found[:, 0] < 1)).tolist():
        reach = (2 * side - 1) * found[side, 1, index] * spread[index]
        if _fits_as_well(problem, values, residuals, sides[side], trust, index, reach):
            found[side, :, index] = np.maximum(found[side, :, index], _OPEN)
    if problem.uses_prior:
        found[:, 1] = np.maximum(found[:, 1], problem.resolutions / spread)  # No total shows less.
    # A kernel that fits a warm L2 with room to spare has no slope, and yet depends on it.
    bearing = problem.matrix(sloped | (np.abs(problem.changes(values, residuals, assumed)) > scales)).tocsc()
    bearing.eliminate_zeros()
    rows = np.split(bearing.indices, bearing.indptr[1:-1])
    by_unknown = zip(*(found * spread).transpose(1, 2, 0).tolist(), rows, strict=True)
    return [Doubt(tuple(deviation), tuple(reach), own) for deviation, reach, own in by_unknown]


def _jumps(
    problem: Problem, values: np.ndarray, residuals: np.ndarray, sides: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Residuals whose slopes are no guide, as where cores fall in or out of step. They would feign knowledge."""
    far = np.array([problem.slopes(values, residuals, problem.stepped(values, sign * 4 * _STEP)) for sign in (-1, 1)])
    step = (problem.resolutions / problem.limits[3])[problem.columns]
    gap = np.abs(sides - far)
    return ((gap > 0.5 * np.abs(far)) & (gap * step > 0.1 * scales)).any(axis=(0, 1))


def _rival_slopes(
    problem: Problem, values: np.ndarray, residuals: np.ndarray, loose: np.ndarray, sloped: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """A limit that is loosely known may be the true cause of what another explains. Where it would begin to bind."""

    def changes_at(trial: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        changes = problem.changes(values, residuals, trial) * ~sloped
        return changes, problem.summed(np.abs(changes) > scales) > 0

    rivals, binding, short = np.zeros(problem.columns.shape), values, values
    for probe in problem.probes(values):
        changes, binds = changes_at(np.where(loose, probe, values))
        rivals, binding, loose = (
            rivals + changes * binds[problem.columns],
            np.where(binds, probe, binding),
            loose & ~binds,
        )
    # Only the residuals that it reaches first can be its doing.
    for _ in range(_BISECTIONS):
        changes, binds = changes_at(middle := (short + binding) / 2)
        rivals = np.where(binds[problem.columns], changes, rivals)
        binding, short = np.where(binds, middle, binding), np.where(binds, short, middle)
    steps = (binding - short) / problem.limits[3]
    return rivals / np.where(steps == 0, 1, steps)[problem.columns]


def _fits_as_well(
    problem: Problem, values: np.ndarray, residuals: np.ndarray, slopes: np.ndarray, trust: Trust, index: int,
    reach: float,
) -> bool:  # fmt: skip
    """Whether the others can make up for one unknown far outside its interval, as they can past a corner."""
    assumed, low, high, spread = problem.limits
    gains, ridge = trust.weights / trust.scales, np.eye(len(values))
    others = problem.matrix(slopes * gains * (problem.columns != index))
    own = (slopes * (problem.columns == index)).sum(axis=0)
    inverse = np.linalg.inv((others.T @ others).toarray() + ridge)

    def rise(left: np.ndarray) -> float:
        return trust.weights**2 @ (softened(left / trust.scales) ** 2 - softened(residuals / trust.scales) ** 2)

    # At the end of a wide interval the others may have met their own limits, so it is also tried half way.
    tried = (3, 1.5) if abs(reach) > 0.05 * values[index] else (3,)
    for target in (*np.clip(values[index] + reach * np.array(tried), low[index], high[index]), assumed[index]):
        if (reaches := (target - values[index]) / reach) <= 1:
            continue
        change = own * min(reaches, 3) * reach / spread[index] * gains
        expected = rise(residuals + (change - others @ (inverse @ (others.T @ change))) / gains)
        trial = np.where(ridge[index], target, values)
        for _ in range(_CHORD_STEPS + 1):
            left = problem.residuals(trial)
            if rise(left) < 0.15 * expected:
                return True
            trial = np.clip(trial - spread * (inverse @ (others.T @ ((left - residuals) * gains))), low, high)
    return False


def deviations(
    problem: Problem, slopes: np.ndarray, residuals: np.ndarray, trust: Trust, shared: np.ndarray
) -> np.ndarray:
    """Each unknown's standard deviation and the reach of its interval, in spreads."""
    noise, (scales, weights, levels), count = problem.noise, trust, len(residuals)
    jacobian = problem.matrix(slopes * weights / scales)
    information, prior = (jacobian.T @ jacobian).toarray(), np.eye(len(problem.unknowns)) * problem.prior_weight**2
    freedom = max(count - np.trace(np.linalg.solve(information + prior, information)), 0) + noise.weight
    # Huber's variance of a robust estimate.
    z = residuals / scales
    pull = z / np.hypot(1, z) / np.mean(np.hypot(1, z) ** -3)
    known = np.mean(1 - (levels / scales) ** 2)
    variance = max((np.sum(pull**2) + noise.weight) / freedom, (noise.least / levels.max()) ** 2, known)
    covariance = np.linalg.inv(information / variance + prior)
    # The misfit may gather in just the clusters that one unknown rests on.
    by_cluster = sparse.csr_array((weights * pull, (problem.clusters, np.arange(count)))) @ jacobian
    scatter = np.sum((covariance @ (by_cluster.T @ by_cluster)) * covariance, axis=1) / variance**2 * count / freedom
    shifts = (shared * weights / scales) @ jacobian @ covariance / variance
    found = np.sqrt(np.maximum(np.abs(np.diag(covariance)), scatter) + np.sum(shifts**2, axis=0))
    return np.array([found, stdtrit(freedom, 0.975) * found])
