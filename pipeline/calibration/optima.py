"""Finds the best of a fit's optima. The model takes maxima, so one limit can pass for another."""

from collections.abc import Iterable

import numpy as np

from pipeline.calibration.solver import Problem, misfit, misfits, refine, trust_in

_FIRST_STEPS, _KEPT, _LATER_STEPS = 4, 2, 12
_FREED_IN_TURN, _HOPS = 5, 4
_AT_REST = 0.3  # Of the least noise. Residuals this small leave nothing to explain.


def search(problem: Problem, starts: Iterable[np.ndarray]) -> np.ndarray:
    _, low, high, _ = problem.limits

    def best(candidates: Iterable[np.ndarray]) -> list[np.ndarray]:
        return sorted(candidates, key=lambda values: misfit(problem, values))

    def is_at_rest(values: np.ndarray) -> bool:
        return bool(np.sqrt(np.mean(problem.residuals(values) ** 2)) < _AT_REST * problem.noise.least)

    first = refine(problem, _by_fewest_changes(problem), low, high, _LATER_STEPS)
    if is_at_rest(first):
        return first
    starts = [*starts]
    starts += _with_slack_rates_halved(problem, starts[0]) if problem.uses_prior else []
    optima = best(refine(problem, start, low, high, _FIRST_STEPS) for start in starts)
    kept = best([*optima, *_crossed(problem, optima)])[:_KEPT]
    optima = best([first, *(refine(problem, start, low, high, _LATER_STEPS) for start in kept)])
    values = best([optima[0], *_crossed(problem, optima)])[0]
    for index in _most_moved(problem, values):
        if is_at_rest(values):
            break
        held = np.arange(len(values)) == index
        values = best([values, refine(problem, values, *problem.bounds(held), _FIRST_STEPS)])[0]
    return values


def _by_fewest_changes(problem: Problem) -> np.ndarray:
    """Frees the unknowns in the order of what each explains, so that none takes up an error that is another's."""
    assumed, low, high, _ = problem.limits
    values, free = assumed.copy(), np.array([u.name == "method_launch_us" for u in problem.unknowns])
    for _ in range(_FREED_IN_TURN):
        residuals = problem.residuals(values)
        scales = trust_in(problem, residuals).scales
        roots = 1 / scales / np.hypot(1, residuals / scales) ** 0.5
        slopes = problem.slopes(values, residuals, problem.stepped(values, 0.25)) * roots
        pull = problem.summed(slopes * residuals * roots)
        gains = pull**2 / (problem.summed(slopes**2) + 1) * np.where(pull > 0, values > low, values < high) * ~free
        free[max(problem.groups, key=lambda group: gains[group].sum())] = True
        values = refine(problem, values, *problem.bounds(~free), _FIRST_STEPS)
    return values


def _with_slack_rates_halved(problem: Problem, start: np.ndarray) -> list[np.ndarray]:
    """A bandwidth that limits few kernels has no slope that leads to a far lower one, and others take up its error."""
    assumed, low, _, _ = problem.limits
    is_rate = np.array([u.name.endswith("_gbps") for u in problem.unknowns])
    start = np.where(is_rate, assumed, start)
    residuals, halved = problem.residuals(start), np.where(is_rate, np.maximum(assumed / 2, low), start)
    near, far = (
        problem.summed(np.abs(problem.changes(start, residuals, target)) > problem.noise.least)
        for target in (start + 0.1 * (halved - start), halved)
    )
    return [np.where(np.arange(len(start)) == index, halved, start) for index in np.flatnonzero(far > near)]


def _crossed(problem: Problem, optima: list[np.ndarray]) -> list[np.ndarray]:
    """The best optimum, with each method's own figures from the one that suits that method."""
    if len({u.method for u in problem.unknowns} - {""}) < 2:
        return []
    own = np.array([bool(u.method) for u in problem.unknowns])
    trials = np.where(own, optima, optima[0])
    best = np.argmin([misfits(problem, trial) for trial in trials], axis=0)
    return [trials[best, np.arange(len(own))]]


def _most_moved(problem: Problem, values: np.ndarray) -> list[int]:
    """Figures of the chip that may stand in for another. Each is tried at its assumed value."""
    moves = np.abs(values - problem.limits[0]) / problem.resolutions * [not u.method for u in problem.unknowns]
    return [index for index in np.argsort(-moves)[:_HOPS].tolist() if moves[index] > 2]
