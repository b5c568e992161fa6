"""The matmul time of a profile that no case stands for."""

import json
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.readers.timings.repeats import reduce_repeats

_KEY = b"left_out"


class LeftOut(NamedTuple):
    reason: str
    calls: int
    time_us: float  # Calls times the median of each distinct kernel, as for the cases.


def left_out(reasons: pa.Array, shapes: pa.Array, durations: pa.Array) -> list[LeftOut]:
    """Each array has an entry for each call."""
    if not len(reasons):
        return []
    keys = pa.table({"reason": reasons, "shapes": shapes})
    reduced = reduce_repeats(keys, np.zeros(len(keys)), {"measured_us": durations})
    kernels = pa.table(reduced.figures | {"reason": reasons.take(reduced.first_rows)})
    calls, times = Counter[str](), dict[str, float]()
    for kernel in kernels.to_pylist():
        calls[reason := kernel["reason"]] += kernel["calls"]
        times[reason] = times.get(reason, 0) + kernel["calls"] * (kernel["measured_us"] or 0)
    return [LeftOut(reason, calls[reason], times[reason]) for reason in calls]


def as_metadata(parts: list[LeftOut]) -> dict[bytes, bytes]:
    return {_KEY: json.dumps(parts).encode()}


def left_out_of(cases: pa.Table) -> list[LeftOut]:
    return [LeftOut(*part) for part in json.loads((cases.schema.metadata or {}).get(_KEY, b"[]"))]
