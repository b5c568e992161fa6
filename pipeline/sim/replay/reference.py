"""Checks a program's result against the product computed directly, in float64."""

import itertools

import numpy as np

from pipeline.bmm.groups import rows_of
from pipeline.hardware.machine import Machine
from pipeline.sim.program import Program
from pipeline.sim.replay.hazards import ReplayError
from pipeline.sim.replay.number_formats import random_values, rounded
from pipeline.sim.replay.run import replay
from pipeline.sim.replay.scaling import random_scales

# On inputs of mean 0, an fp32 sum in any order is off by about 2^-24 x |row of A| x |column of B|.
TOLERANCE = 32 * 2.0**-24
_ELEMENTS_AT_ONCE = 1 << 22
_LONGEST_SIDE = 1024


def check_program(program: Program, machine: Machine, seed: int = 0) -> float:
    """Replays it on random inputs, and raises ReplayError at the first fault.

    Returns the largest difference from the reference once both are in the output type, over the largest output.
    """
    case, random = program.cases[0], np.random.default_rng(seed)
    a = random_values(random, (case.batch_a, case.m, case.k), case.dtype_a)
    b = random_values(random, (case.batch_b, case.n, case.k), case.dtype_b)
    bias = random_values(random, (case.batch if case.bias_batched else 1, case.n, int(case.has_bias)), case.dtype_c)
    scales = random_scales(case, random)
    output = replay(program, machine, a, b, bias, scales)
    b *= scales.weights
    heights = np.array([rows_of(case, batch) for batch in range(case.batch)] if case.runs else [case.m])
    # A low group's further rows do not exist, and stay 0.
    by_row = scales.rows * (np.arange(case.m) < heights[:, np.newaxis])[:, :, np.newaxis]

    output_axes = np.maximum(case.axes_a, case.axes_b)
    of_a, of_b = (
        np.broadcast_to(np.arange(axes.prod()).reshape(axes), output_axes).ravel()
        for axes in (case.axes_a, case.axes_b)
    )
    biases = np.broadcast_to(bias.sum(axis=2)[:, np.newaxis, :], output.shape)
    difference = largest = 0.0
    for part in _parts(case.batch, case.m, case.n, case.k):
        batches, rows, columns = part
        left, right = a[of_a[batches], rows].astype(np.float64), b[of_b[batches], columns].astype(np.float64)
        factors = by_row[batches, rows] * scales.columns[columns]
        expected = (left @ right.mT + biases[part]) * factors
        scale = np.linalg.norm(left, axis=2, keepdims=True) * np.linalg.norm(right, axis=2, keepdims=True).mT
        # The test is on the sums themselves, since a narrow output type could hide a wrong one.
        wrong = ~(np.abs(output[part] - expected) <= TOLERANCE * (scale + np.abs(biases[part])) * factors)
        if wrong.any():
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            index = [int(axis.start + offset) for axis, offset in zip(part, at, strict=True)]
            raise ReplayError(f"output {index} is {output[part][at]:.7g}, and should be {expected[at]:.7g}")
        expected = rounded(expected, case.dtype_c)
        difference = max(difference, np.abs(rounded(output[part], case.dtype_c) - expected).max())
        largest = max(largest, np.abs(expected).max())
    return float(difference / largest) if largest else 0.0


def _parts(batch: int, m: int, n: int, k: int) -> list[tuple[slice, ...]]:
    """Cuts the output so that the float64 copies stay small."""
    side = max(1, min(_LONGEST_SIDE, _ELEMENTS_AT_ONCE // max(k, 1)))
    rows, columns = min(m, side), min(n, side)
    batches = max(1, _ELEMENTS_AT_ONCE // ((rows + columns) * k + 4 * rows * columns))
    cuts = ((batch, batches), (m, rows), (n, columns))
    return list(itertools.product(*([slice(at, at + step) for at in range(0, end, step)] for end, step in cuts)))
