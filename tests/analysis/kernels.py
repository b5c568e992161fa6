"""Literal kernels for tests: a list of events, each built by one of these functions."""

from collections import defaultdict

import pyarrow as pa

from pipeline.analysis.derive import analyze_runs
from pipeline.events import EVENTS
from pipeline.lake.connection import new_connection

_OPS = {"CUBE": "MMAD", "VECTOR": "RV_VADD"}


def work(pipe, start, end, **columns):
    base = {"core": 0, "subcore": "AIC", "pipe": pipe, "op": _OPS.get(pipe, "MOV"), "kind": "work"}
    return base | {"start_tick": start, "end_tick": end} | columns


def wait(pipe, producer, start, end, **columns):
    return work(pipe, start, end, kind="wait", waits_for=producer, op="WAIT_FLAG") | columns


def mark(op, start, end, pipe="CACHE"):
    return work(pipe, start, end, kind="mark", op=op)


def on(subcore, *events, core=0):
    return [event | {"subcore": subcore, "core": core} for event in events]


def gap(length, *events, main="CUBE"):
    """The main pipe works for 1,000 ticks, idles from tick 1,000 for `length`, and works for 1,000 more."""
    kernel = [work(main, 0, 1000), *events, work(main, 1000 + length, 2000 + length)]
    return kernel if main == "CUBE" else on("AIV0", *kernel)


def analyse(kernels, thresholds=None, device=None, **tables):
    """For each kernel's name, its rows of each derived table. One call serves all, since a call has a fixed cost."""
    events = [event | {"run_id": name} for name, kernel in kernels.items() for event in kernel]
    runs = pa.Table.from_pylist([{"run_id": name, "device": device, "clock_mhz": 1000.0} for name in kernels])
    with new_connection(1) as connection:
        inputs = {"runs": runs, "events": pa.Table.from_pylist(events, EVENTS.arrow), **tables}
        derived = analyze_runs(connection, inputs, thresholds)
    results = {name: defaultdict(list) for name in kernels}
    for table, rows in derived.items():
        for row in rows.to_pylist():
            results[row["run_id"]][table].append(row)
    return results


def fields(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]
