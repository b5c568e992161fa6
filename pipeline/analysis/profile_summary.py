"""What the advice on a profile comes to as a whole. Every time is calls times a kernel's median."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.readers.timings.coverage import LeftOut

SUMMARY_KEY = b"profile_summary"
_SAVINGS = ("saving_us", "saving_low_us", "saving_high_us")


def with_summary(result: pa.Table, unread: list[LeftOut]) -> pa.Table:
    """Puts it in the table's metadata, as JSON."""
    firsts = result.take(np.unique(result["case_row"].to_numpy(), return_index=True)[1])
    advised, refused = firsts.filter(firsts["feasible"]), firsts.filter(pc.invert(firsts["feasible"]))
    parts = unread + [LeftOut("no plan", _total(refused["calls"]), _time_us(refused))] * bool(len(refused))
    summary = {
        "matmul_us": _time_us(advised) + sum(part.time_us for part in parts),
        "advised_us": _time_us(advised),
        "advised_calls": _total(advised["calls"]),
        "left_out": [part._asdict() for part in sorted(parts, key=lambda part: -part.time_us)],
        **{name: _total(advised[name]) for name in _SAVINGS},
    }
    return result.replace_schema_metadata({SUMMARY_KEY: json.dumps(summary)})


def summary_of(result: pa.Table) -> dict[str, Any] | None:
    text = (result.schema.metadata or {}).get(SUMMARY_KEY)
    return json.loads(text) if text else None


def _time_us(kernels: pa.Table) -> float:
    return float(_total(pc.multiply(kernels["calls"], kernels["measured_us"])))


def _total(values: pa.ChunkedArray) -> Any:
    return pc.sum(values, min_count=0).as_py()
