"""What a run's time says about each parameter, and the intervals that a fit of some runs would give."""

from typing import NamedTuple

import numpy as np

from pipeline.calibration import intervals
from pipeline.calibration.design.candidates import Runs
from pipeline.calibration.kernel_fit import problem_of, unknowns_of
from pipeline.calibration.unknowns import Estimate, Unknown
from pipeline.hardware.machine import Machine
from pipeline.hardware.parameters import load_parameters

NOISE, _NOISE_US = 0.02, 0.1  # Of a timing on a chip.
_DRAWS, _REHEARSALS = 12, 5


class Sensitivities(NamedTuple):
    unknowns: list[Unknown]
    deviations: np.ndarray  # Of each unknown, before the experiment.
    # Of the logarithm of each run's time, for a deviation of each unknown, and then for each error of the formula.
    slopes: np.ndarray
    noise: np.ndarray  # Of each run, with what its slopes miss where the parameters are a little off.
    swings: np.ndarray  # How far the logarithm of each run's time moves as each unknown moves by `plausible`.
    plausible: np.ndarray  # A fit allows for far more than should make a call close.


def own_interval(machine: Machine, name: str) -> tuple[float, float] | None:
    """From an earlier calibration. The defaults' intervals are from other people's chips, and do not count."""
    parameter, default = machine.parameters[name], load_parameters(machine.device, "default").get(name)
    if parameter.low is None or parameter.high is None or (default and default.origin == parameter.origin):
        return None
    return parameter.low, parameter.high


def sensitivities_of(runs: Runs, machine: Machine) -> Sensitivities:
    kernels, order = runs.as_kernels(machine)
    unknowns = unknowns_of(kernels, machine)
    problem = problem_of(kernels, machine, unknowns)
    assumed, low, high, spread = problem.limits
    of_chip = [not u.method for u in unknowns]
    known = [None if u.method else own_interval(machine, u.name) for u in unknowns]
    deviations = np.minimum(spread, [(ends[1] - ends[0]) / 4 if ends else np.inf for ends in known])
    deviations = np.maximum(deviations, problem.resolutions / 10)
    at_rest = problem.residuals(assumed)
    slopes = problem.matrix(problem.slopes(assumed, at_rest, problem.stepped(assumed, 0.5))).toarray()
    # A run near a corner of the model tells of another parameter as soon as one is a little off.
    near = np.minimum(deviations, assumed / 2) / 3 * of_chip
    trials = np.clip(assumed + near * np.random.default_rng(0).standard_normal((_DRAWS, len(near))), low, high)
    missed = [problem.residuals(trial) - at_rest - slopes @ ((trial - assumed) / spread) for trial in trials]
    noise = np.sqrt(NOISE**2 + (_NOISE_US / kernels.measured_us) ** 2 + np.mean(np.square(missed), axis=0))
    assert problem.shared_errors
    slopes, back = np.hstack([slopes * deviations / spread, problem.shared_errors(assumed).T]), np.argsort(order)
    plausible = np.minimum(deviations, np.maximum(assumed / 4, 8 * problem.resolutions))
    up, down = (np.clip(assumed + sign * plausible * of_chip, low, high) for sign in (1, -1))
    swings = problem.matrix(problem.changes(assumed, at_rest, up) - problem.changes(assumed, at_rest, down))
    return Sensitivities(unknowns, deviations, slopes[back], noise[back], swings.toarray()[back] / 2, plausible)


def rehearsed(runs: Runs, machine: Machine) -> list[Estimate]:
    """What `calibrate` says of the model's own times with noise: for each figure of the chip, its median interval."""
    found = []
    for seed in range(_REHEARSALS):
        kernels, _ = runs.as_kernels(machine, np.random.default_rng(seed).normal(0, NOISE, len(runs.cases)))
        problem = problem_of(kernels, machine, unknowns_of(kernels, machine))
        found.append([e for e in intervals.estimates(problem, problem.limits[0]) if not e.unknown.method])
    return [sorted(trials, key=lambda e: e.reach)[_REHEARSALS // 2] for trials in zip(*found, strict=True)]
