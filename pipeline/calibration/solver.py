"""A bounded, robust least-squares fit, whose work grows in step with the number of timing methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from pipeline.calibration.unknowns import Unknown

_MAX_STEPS = 30
_NORMAL_MAD = 1.4826
_SMALL_STEP = 0.01  # Resolutions, for a slope.
_DAMPINGS = (1e-4, 1e-2, 0.1, 1.0, 10.0, 100.0)
_LEAST_PROGRESS = 0.02  # In squared standard deviations.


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
    methods: np.ndarray | None = None  # Of each residual, where some unknowns belong to a method.
    errors: np.ndarray | float = 0.0  # What is known to be added to each residual's noise.
    offsets: np.ndarray | float = 0.0  # How far each residual's whole stratum may be off, however large it is.
    # A row for each error that many residuals may share, at one standard deviation. No number of them averages it out.
    shared_errors: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def prior_weight(self) -> float:
        return 1.0 if self.uses_prior else 1e-3

    @cached_property
    def limits(self) -> tuple[np.ndarray, ...]:
        """Assumed values, lower and upper bounds, and spreads."""
        return tuple(np.array([(u.assumed, u.low, u.high, u.spread) for u in self.unknowns], float).T)

    @cached_property
    def resolutions(self) -> np.ndarray:
        return np.array([u.resolution for u in self.unknowns], float)

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """The unknowns of one name. No residual depends on two of them, so one trial moves them all."""
        names = np.array([u.name for u in self.unknowns])
        return [np.flatnonzero(names == name) for name in dict.fromkeys(names.tolist())]

    @cached_property
    def columns(self) -> np.ndarray:
        """For each group and residual, the unknown that it may depend on. With none, the group's first stands in."""
        columns = np.empty((len(self.groups), len(self.strata)), np.int64)
        methods, codes = np.unique([""] * len(self.strata) if self.methods is None else self.methods, False, True)
        for row, group in zip(columns, self.groups, strict=True):
            owned = {self.unknowns[index].method: index for index in group}
            row[:] = np.array([owned.get(method, group[0]) for method in methods.tolist()])[codes]
        return columns

    def bounds(self, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those that keep some unknowns at their assumed values."""
        assumed, low, high, _ = self.limits
        return np.where(held, assumed, low), np.where(held, assumed, high)

    def changes(self, values: np.ndarray, residuals: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each group, how the residuals change as it alone moves to `targets`."""
        changes = np.zeros(self.columns.shape)
        for row, group in zip(changes, self.groups, strict=True):
            moved = values.copy()
            moved[group] = targets[group]
            if (moved != values).any():
                row[:] = self.residuals(moved) - residuals
        return changes

    def slopes(self, values: np.ndarray, residuals: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The same for each spread that it moves."""
        steps = (targets - values) / self.limits[3]
        return self.changes(values, residuals, targets) / np.where(steps == 0, 1, steps)[self.columns]

    def stepped(self, values: np.ndarray, resolutions: float) -> np.ndarray:
        """Each value moved this far, or the other way where it would leave its range."""
        step, (_, low, high, _) = resolutions * self.resolutions, self.limits
        return np.where((low <= values + step) & (values + step <= high), values + step, values - step)

    def probes(self, values: np.ndarray) -> list[np.ndarray]:
        """Values ever further off, at which a limit that binds nowhere may begin to."""
        _, low, high, spread = self.limits
        up, down = np.maximum(values, spread), np.minimum(values, 3 * spread)
        moves = (0.1 * up, -0.15 * down, 0.4 * up, -0.25 * down, -0.4 * down, up)
        return [np.clip(values + move, low, high) for move in moves]

    def summed(self, by_group: np.ndarray) -> np.ndarray:
        """For each unknown, the sum over its residuals."""
        return np.bincount(self.columns.ravel(), by_group.ravel(), len(self.unknowns))

    def matrix(self, by_group: np.ndarray) -> sparse.csr_array:
        """A row for each residual and a column for each unknown."""
        starts = np.arange(0, by_group.size + 1, len(by_group))
        shape = (len(self.strata), len(self.unknowns))
        return sparse.csr_array((by_group.T.ravel(), self.columns.T.ravel(), starts), shape)


class Trust(NamedTuple):
    """How far each residual counts."""

    scales: np.ndarray  # Its standard deviation.
    weights: np.ndarray  # Below 1 where it repeats the error of others.
    levels: np.ndarray  # The part of its scale that its stratum's residuals show.


def trust_in(problem: Problem, residuals: np.ndarray) -> Trust:
    """A stratum's scale is a robust one, drawn towards the expected one. Its weight falls as its clusters lean."""
    noise, strata, has_offset = problem.noise, problem.strata, np.greater(problem.offsets, 0)
    counts = np.bincount(strata)
    if has_offset.any():
        residuals = residuals - has_offset * _medians(residuals, strata)[strata]
    freedom = counts * max(1 - len(problem.unknowns) / 2 / len(residuals), 2 / 3)
    squares = counts * (_NORMAL_MAD * _medians(np.abs(residuals), strata)) ** 2
    squares = np.where(has_offset, 0, noise.weight * noise.expected**2) + squares[strata]
    levels = np.maximum(np.sqrt(squares / (freedom + noise.weight)[strata]), noise.least)
    scales = np.sqrt(levels**2 + np.square(problem.errors) + np.square(problem.offsets))
    pull = residuals / np.hypot(scales, residuals)
    together = np.bincount(strata, pull * np.bincount(problem.clusters, pull)[problem.clusters])
    leaning = (together / np.maximum(np.bincount(strata, pull**2), 1.0))[strata]
    # Counters that scatter about the model may as well all be off by that much.
    as_one = np.bincount(strata, scales**-2)[strata] * (np.square(problem.offsets) + levels**2)
    return Trust(scales, np.maximum(np.where(has_offset, as_one, leaning), 1) ** -0.5, levels)


def _medians(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    counts = np.bincount(strata)
    ordered, starts = values[np.lexsort((values, strata))], np.cumsum(counts) - counts
    return (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2


def softened(z: np.ndarray) -> np.ndarray:
    """Its square is the soft-L1 loss, which grows only linearly for an outlier."""
    return z * np.sqrt(2 / (1 + np.hypot(1, z)))


def _departures(problem: Problem, values: np.ndarray) -> np.ndarray:
    """From the assumptions, of which some are far off; in two spreads."""
    assumed, _, _, spread = problem.limits
    return (values - assumed) / spread * problem.prior_weight / 2


def stratum_misfits(problem: Problem, values: np.ndarray, strained: bool = True) -> np.ndarray:
    residuals, strata, has_offset = problem.residuals(values), problem.strata, np.greater(problem.offsets, 0)
    counts = np.bincount(strata)
    errors = np.bincount(strata, np.abs(residuals) + problem.errors) / np.maximum(counts, 1)
    # Residuals of one cluster are no independent votes between two accounts of the data.
    votes = np.minimum(counts, 2 * np.bincount(strata, 1 / np.bincount(problem.clusters)[problem.clusters]))
    found = votes * np.log(errors / problem.noise.strain(errors * strained) + problem.noise.least)
    if has_offset.any():
        scales, weights, _ = trust_in(problem, residuals)
        squares = np.bincount(strata, (weights * softened(residuals / scales)) ** 2)
        found[strata[has_offset]] = squares[strata[has_offset]]
    return found


def misfit(problem: Problem, values: np.ndarray, strained: bool = True) -> float:
    """The negative log-posterior under Laplace noise, whose level in each stratum is what these values leave."""
    surprise = 2 * np.sum(softened(_departures(problem, values)) ** 2)
    return float(stratum_misfits(problem, values, strained).sum() + surprise)


def misfits(problem: Problem, values: np.ndarray) -> np.ndarray:
    """For each unknown, the part of the misfit that its method bears."""
    shares = stratum_misfits(problem, values)[problem.strata] / np.bincount(problem.strata)[problem.strata]
    methods = np.unique([u.method for u in problem.unknowns], return_inverse=True)[1]
    surprise = np.bincount(methods, 2 * softened(_departures(problem, values)) ** 2)[methods]
    return problem.summed(np.broadcast_to(shares, problem.columns.shape)) + surprise


def refine(
    problem: Problem, start: np.ndarray, low: np.ndarray, high: np.ndarray, steps: int = _MAX_STEPS,
    trust: Trust | None = None,
) -> np.ndarray:  # fmt: skip
    """Levenberg-Marquardt on reweighted squares. SciPy's would take a dense SVD or iterate, and grow as methods cubed.

    An unknown whose bounds meet is fixed there. Without `trust`, the residuals at the start set it.
    """
    spread = problem.limits[3]
    values, free = np.clip(start, low, high), high - low > 1e-9 * spread
    residuals = problem.residuals(values)
    scales, weights, levels = trust or trust_in(problem, residuals)
    weights = weights / problem.noise.strain(levels)
    # A poor start leans everywhere, and must not hand the fit to the prior.
    weights = np.where(problem.offsets, weights, weights / np.where(problem.offsets, 0, weights).max())

    def tried(trial: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        trial = np.clip(trial, low, high)
        left = problem.residuals(trial)
        surprise = 4 * np.sum(softened(_departures(problem, trial)) ** 2)
        return np.sum((weights * softened(left / scales)) ** 2) + surprise, trial, left

    cost, damping, has_probed = tried(values)[0], 1, False
    for _ in range(steps if free.any() else 0):
        slopes = problem.slopes(values, residuals, np.where(free, problem.stepped(values, _SMALL_STEP), values))
        # Each residual's weight in the square that has the robust loss's slope here.
        roots, departures = weights / scales / np.hypot(1, residuals / scales) ** 0.5, _departures(problem, values)
        prior = problem.prior_weight / np.hypot(1, departures)
        gradient = problem.summed(slopes * roots**2 * residuals) + 2 * prior * departures
        moving = free & np.where(gradient > 0, values > low, values < high)
        jacobian = problem.matrix(slopes * roots * moving[problem.columns])
        curvature, before = jacobian.T @ jacobian, cost
        diagonal = curvature.diagonal()
        for damping in range(max(damping - 1, 0), len(_DAMPINGS)):  # noqa: B020
            ridge = sparse.diags_array(prior * problem.prior_weight + _DAMPINGS[damping] * (diagonal + 1))
            trial = tried(values - spread * spsolve(curvature + ridge, gradient * moving))
            if trial[0] < cost:
                cost, values, residuals = trial
                break
        if before - cost > _LEAST_PROGRESS + 1e-5 * cost:
            continue
        if has_probed or steps < _MAX_STEPS:
            break
        # No slope leads to a limit that binds nowhere yet.
        has_probed, before, damping, slack = True, cost, 1, free & (problem.summed(np.abs(slopes)) == 0)
        for index in np.flatnonzero(slack & [not u.method for u in problem.unknowns]):
            alone = np.arange(len(values)) == index
            trials = [tried(np.where(alone, probe, values)) for probe in problem.probes(values)]
            cost, values, residuals = min([(cost, values, residuals), *trials], key=lambda trial: trial[0])
        if cost == before:
            break
    return values
