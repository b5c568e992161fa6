"""Reduces repeated timings of a case to one figure, and says why each other row was set aside."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.readers.sheets.equal_rows import equal_rows

USED, WARM_UP, NO_DURATION, ABSURD = "used", "warm_up", "no_duration", "absurd_duration"

_LEAST_US = 0.1
_MOST_FLOPS_PER_US = 1e10  # 10 PFLOPS: several times any of these chips.
_MOST_US, _LEAST_FLOPS_PER_US = 1e6, 1e3  # A second, plus the work at 1 GFLOPS.
_WARM_UP_RATIO = 1.1
_OUTLIER_RATIO = 10


class Reduced(NamedTuple):
    first_rows: np.ndarray  # Of each group.
    figures: dict[str, pa.Array]  # For each group; null where no timing could be used.
    reasons: np.ndarray  # For each row: USED, or why not.


def reduce_repeats(keys: pa.Table, flops: np.ndarray, timings: dict[str, pa.Array]) -> Reduced:
    """Groups rows by `keys`, in order of appearance, and takes the median of each timing, measured_us above all."""
    first_rows, group = equal_rows(keys)
    count = len(first_rows)
    durations = timings["measured_us"].to_numpy(zero_copy_only=False)
    reasons = _implausible(flops, durations)

    def medians(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return _medians(values, group, rows, count)

    # The first call pays for a cold instruction cache and cold pages.
    later = reasons == USED
    later[first_rows] = False
    slow_start = durations[first_rows] > _WARM_UP_RATIO * medians(durations, later)
    reasons[first_rows[slow_start & (reasons[first_rows] == USED)]] = WARM_UP

    used = reasons == USED
    # A stall only ever adds time, so of two halves that disagree the quicker one is right.
    typical = _medians(durations, group, used, count, lower=True)[group]
    stray = (durations > typical * _OUTLIER_RATIO) | (durations < typical / _OUTLIER_RATIO)
    reasons[used & stray] = ABSURD

    used = reasons == USED
    figures = {name: medians(values.to_numpy(zero_copy_only=False), used) for name, values in timings.items()}
    figures["spread_us"] = medians(np.abs(durations - figures["measured_us"][group]), used)
    figures["calls"] = np.bincount(group, minlength=count)
    figures["samples"] = np.bincount(group[used], minlength=count)
    return Reduced(first_rows, {name: pa.array(values, from_pandas=True) for name, values in figures.items()}, reasons)


def _implausible(flops: np.ndarray, durations: np.ndarray) -> np.ndarray:
    too_fast = durations < np.maximum(_LEAST_US, flops / _MOST_FLOPS_PER_US)
    too_slow = durations > _MOST_US + flops / _LEAST_FLOPS_PER_US
    reasons = np.full(len(durations), USED, object)
    reasons[too_fast | too_slow] = ABSURD
    reasons[np.isnan(durations)] = NO_DURATION
    return reasons


def _medians(values: np.ndarray, group: np.ndarray, rows: np.ndarray, count: int, lower: bool = False) -> np.ndarray:
    """For each group, over the chosen rows that have a value; NaN where none has."""
    rows = rows & np.isfinite(values)
    ordered = values[rows][np.lexsort((values[rows], group[rows]))]
    sizes = np.bincount(group[rows], minlength=count)
    starts, some = np.cumsum(sizes) - sizes, sizes > 0
    medians = np.full(count, np.nan)
    medians[some] = (ordered[(starts + (sizes - 1) // 2)[some]] + ordered[(starts + (sizes - lower) // 2)[some]]) / 2
    return medians
