"""A 95% interval holds the planted truth about 19 times in 20."""

import numpy as np

from pipeline.calibration import intervals, solver
from pipeline.calibration.unknowns import Unknown
from tests.calibration import planted


def test_the_intervals_of_a_straight_line():
    x, truth, held = np.linspace(-1, 1, 40), np.array([3.0, 2.0]), []
    unknowns = [Unknown(name, "", 1.0, low=0, high=10, spread=5, resolution=0.01, settle="") for name in "ab"]
    for seed in range(150):
        y = truth[0] + truth[1] * x + np.random.default_rng(seed).normal(0, 0.03, len(x))
        problem = solver.Problem(
            unknowns,
            residuals=lambda values, y=y: values[0] + values[1] * x - y,
            strata=np.zeros(len(x), int),
            clusters=np.arange(len(x)),
            samples=np.ones(len(x), int),
            shapes=np.arange(len(x)),
            least_shapes=lambda _: intervals.LEAST_SHAPES,
            noise=solver.Noise(expected=0.03, weight=2, least=0.002, unexplained=0.25),
            evidence="kernels",
            uses_prior=True,
        )
        found = intervals.estimates(problem, truth)
        held += [estimate.low <= value <= estimate.high for estimate, value in zip(found, truth, strict=True)]
    assert 0.91 <= np.mean(held) <= 0.99  # Three standard errors of 300 draws, each way.


def test_the_intervals_fitted_on_noisy_traces(tmp_path):
    held = []
    for seed in range(8):
        trace = planted.write_trace(tmp_path / f"{seed}/trace_core0.json", seed=seed, repeats=5)
        fits = planted.fits_of(tmp_path / f"lake{seed}", trace)
        held += [fits[name]["low"] <= value <= fits[name]["high"] for name, value in planted.TRACED.items()]
    assert np.mean(held) >= 0.86  # Three standard errors of 56 draws.
