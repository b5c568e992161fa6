"""Says which unknowns of a fit the data determines, and how well."""

from collections.abc import Iterator

import numpy as np

from pipeline.calibration.doubts import Doubt, doubts_at
from pipeline.calibration.solver import Problem, Trust, misfit, misfits, refine, stratum_misfits, trust_in
from pipeline.calibration.unknowns import MAX_RESOLUTIONS, Estimate, Unknown
from pipeline.hardware.parameters import METHOD_PARAMETERS

MAX_SPREAD_LEFT = 0.6  # The most of its prior spread that the data may leave to a determined unknown.
LEAST_SHAPES = 3  # Two always lie on a line.
NO_EVIDENCE = "nothing in the data depends on it"
_INSEPARABLE = "the data cannot tell it from other parameters or from noise"
_ROUGH = "only roughly known, but not as assumed"
_STAND_IN = "only roughly known; the fit needs it, but it may stand in for another"
_CLEAR_MISFIT = 3.0  # A likelihood ratio of 20.
_TEST_STEPS = 6


def estimates(problem: Problem, start: np.ndarray) -> list[Estimate]:
    """Refines `start`, and returns what the data cannot determine to its assumed value.

    The rest is then fitted again, within the intervals that it has while everything is free.
    """
    _, low, high, _ = problem.limits
    values = refine(problem, start, low, high)
    trust = trust_in(problem, problem.residuals(values))
    doubts = doubts_at(problem, values, trust)
    found = [
        _judged(problem, unknown, value, doubt, trust.levels)
        for unknown, value, doubt in zip(problem.unknowns, values.tolist(), doubts, strict=True)
    ]
    joint, values = values, refine(problem, values, *_ends(found), trust=trust)
    if problem.uses_prior and _loss(problem, joint, values) > _CLEAR_MISFIT:
        for index in _needed(problem, found, joint, trust):
            unknown, (down, up) = problem.unknowns[index], doubts[index].reaches
            if unknown.method:
                gap = max(abs(joint[index] - unknown.assumed) - unknown.resolution, 0.0)
                down, up = (min(down, gap), up) if unknown.assumed < joint[index] else (down, min(up, gap))
            found[index] = _within(found[index], joint[index], down, up, _ROUGH if unknown.method else _STAND_IN)
        values = refine(problem, joint, *_ends(found), trust=trust)
    found = [_settled(estimate, value) for estimate, value in zip(found, values.tolist(), strict=True)]
    return [_with_ceiling(problem, values, index, estimate) for index, estimate in enumerate(found)]


def _needed(problem: Problem, found: list[Estimate], joint: np.ndarray, trust: Trust) -> Iterator[int]:
    """Holds one doubtful unknown after another at its assumed value, and yields those that the fit cannot spare.

    Slopes miss a cliff, such as an L2 state that is there or not. And of two that the data confuses, one has to move.
    """
    assumed, _, _, spread = problem.limits
    doubtful, values = np.array([estimate.reason.startswith(_INSEPARABLE) for estimate in found]), joint
    moves = np.abs(joint - assumed)
    is_cliff = np.array([unknown.is_cliff for unknown in problem.unknowns])
    held = doubtful & (moves <= problem.resolutions * ~is_cliff)

    def turn(group: np.ndarray) -> tuple[bool, float]:
        return not problem.unknowns[group[0]].method, (moves / spread)[group].max()

    for group in sorted(problem.groups, key=turn):
        tested = doubtful & ~held & np.isin(np.arange(len(joint)), group)
        if not tested.any():
            continue
        other = refine(problem, values, *problem.bounds(held | tested), _TEST_STEPS, trust)
        if tested.sum() > 1:
            needed = tested & (misfits(problem, other) - misfits(problem, values) > _CLEAR_MISFIT)
        else:
            needed = tested & (_loss(problem, values, other) > _CLEAR_MISFIT / 2)
        yield from np.flatnonzero(needed).tolist()
        held |= tested & ~needed
        values = values if needed.any() else other


def _loss(problem: Problem, best: np.ndarray, other: np.ndarray) -> float:
    """What `other` loses. A gain on some timings does not make up for a loss on those of another method."""
    by_stratum = stratum_misfits(problem, other, strained=False) - stratum_misfits(problem, best, strained=False)
    made_up = max(by_stratum.max() - by_stratum.sum(), 0.0)
    return misfit(problem, other, strained=False) - misfit(problem, best, strained=False) + made_up


def _judged(problem: Problem, unknown: Unknown, value: float, doubt: Doubt, levels: np.ndarray) -> Estimate:
    bearing, (down, up), least_shapes = doubt.bearing, doubt.reaches, problem.least_shapes(unknown.name)
    informed = [deviation <= MAX_SPREAD_LEFT * unknown.spread for deviation in doubt.deviations]
    towards_assumed = int(unknown.assumed > value)
    estimate = Estimate(unknown, unknown.assumed, None, None, int(problem.samples[bearing].sum()), problem.evidence, "")
    if not len(bearing):
        reason = NO_EVIDENCE
    elif levels[bearing].min() > problem.noise.unexplained * (2 if unknown.method else 1):
        reason = "the model does not describe these times (check their unit, the device and the operator)"
    elif len(np.unique(problem.shapes[bearing])) < least_shapes:
        reason = f"fewer than {least_shapes} sizes depend on it"
    elif all(informed) and unknown.is_near(value, max(down, up)):
        return _within(estimate, value, max(down, up), max(down, up), "")
    elif informed[towards_assumed] and abs(unknown.assumed - value) > doubt.reaches[towards_assumed]:
        # Going back to a value that the data rules out would be the worse claim.
        return _within(estimate, value, down, up, _ROUGH)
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


def _settled(estimate: Estimate, value: float) -> Estimate:
    unknown, near = estimate.unknown, estimate.unknown.resolution / 10
    # A cost of 0 and a share of 1 are natural ends, not limits of ours.
    at_limit = (unknown.low > 0 and value < unknown.low + near) or (unknown.high != 1 and value > unknown.high - near)
    reason = "held at its plausible limit" if at_limit and estimate.determined else estimate.reason
    return estimate._replace(value=value, reason=reason)


def _with_ceiling(problem: Problem, values: np.ndarray, index: int, estimate: Estimate) -> Estimate:
    """A threshold that is too small to show is still known, if one only a little larger would have shown clearly."""
    unknown = estimate.unknown
    is_small = unknown.assumed <= MAX_RESOLUTIONS * unknown.resolution
    if estimate.determined or problem.uses_prior or not is_small or (estimate.samples and unknown.assumed == 0):
        return estimate
    residuals, moved = problem.residuals(values), values.copy()
    moved[index] = unknown.low
    above = np.abs(problem.residuals(moved) - residuals) < 0.1 * problem.noise.expected
    moved[index] = values[index]
    for _ in range(MAX_RESOLUTIONS):
        moved[index] += unknown.resolution
        worse = above & (np.abs(problem.residuals(moved)) > np.abs(residuals) + 2 * problem.noise.expected)
        if worse.sum() >= LEAST_SHAPES:
            high, samples = float(moved[index]), int(problem.samples[worse].sum())
            return estimate._replace(low=unknown.low, high=high, samples=samples, reason="too small to show")
    return estimate
