"""Measures of modelled times against real ones, for the tests and the benchmark."""

import numpy as np
from scipy.optimize import least_squares

from pipeline.hardware.dtypes import DTYPE_BYTES, DTYPES, rated_as
from pipeline.hardware.machine import load_machine

FOLDS = 10


def default_us(part):
    machine = load_machine(part.machine.device.sku)
    return part.modelled_us({name: parameter.value for name, parameter in machine.parameters.items()})


def errors_pct(modelled, measured):
    return 100 * np.abs(modelled / measured - 1)


def has_odd_pitch(cases):
    pitch_a = np.where(cases.trans_a, cases.m, cases.k) * DTYPE_BYTES[cases.dtype_a]
    pitch_b = np.where(cases.trans_b, cases.k, cases.n) * DTYPE_BYTES[cases.dtype_b]
    return (pitch_a % 512 > 0) | (pitch_b % 512 > 0)


def ranking(modelled, measured, groups):
    """In percent: pairs over 5% apart that are in the right order (a tie is not), and the speed of our choice."""
    right = pairs = 0
    speeds = []
    for name in set(groups) - {""}:
        ours, real = modelled[groups == name], measured[groups == name]
        apart = real[:, None] > 1.05 * real
        right, pairs = right + (apart & (ours[:, None] > ours)).sum(), pairs + apart.sum()
        speeds.append(real.min() / real[ours == ours.min()].mean())
    return 100 * right / pairs, 100 * np.mean(speeds)


def roofline_terms(part):
    """For each kernel, its µs at the datasheet's cube rate and at its GM bandwidth."""
    cases, machine = part.cases, part.machine
    factors = np.array([machine[f"cube_factor.{rated_as(DTYPES[code])}"] for code in cases.dtype_a])
    batch, m, n, k = (cases[name].astype(float) for name in ("batch", "m", "n", "k"))
    inputs = (cases.batch_a * m * DTYPE_BYTES[cases.dtype_a] + cases.batch_b * n * DTYPE_BYTES[cases.dtype_b]) * k
    size = inputs + batch * m * n * DTYPE_BYTES[cases.dtype_c]
    return np.column_stack(
        [2 * batch * m * n * k / (machine["cube_tflops"] * factors * 1e6), size / machine["gm_bandwidth_gbps"] / 1e3]
    )


def held_out(predict, start, measured, shapes):
    """Each row's time from `predict(figures)`, with the figures that suit the rows of other shapes best."""
    numbers = np.unique(shapes, axis=0, return_inverse=True)[1]
    fold_of = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % FOLDS
    times = np.empty(len(measured))
    for fold in np.unique(fold_of):
        held = fold_of == fold
        fit = least_squares(
            lambda figures, seen=~held: (predict(figures) / measured - 1)[seen], start, loss="soft_l1", f_scale=0.03
        )
        times[held] = predict(fit.x)[held]
    return times


def roofline_us(terms, measured, shapes):
    """A launch cost, and the larger of two times that each have a factor."""
    return held_out(lambda figures: figures[0] + (terms * figures[1:]).max(axis=1), [3, 1.1, 1.1], measured, shapes)
