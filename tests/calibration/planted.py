"""Traces and timings made from known parameters, for the tests and the benchmarks."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv

from pipeline.bmm.cases import case_table
from pipeline.bmm.tables.results import stock_results
from pipeline.calibration.calibrate import calibrate
from pipeline.calibration.datasets import find_datasets
from pipeline.hardware.devices import DEFAULT_DEVICE, load_device
from pipeline.hardware.machine import load_machine
from pipeline.lake.store import commit_batch, write_sweep_tables
from pipeline.lake.sweeps import begin_sweep, finish_sweep
from pipeline.readers.discovery import find_inputs
from pipeline.readers.timings.measurements import read_measurements
from pipeline.readers.traces.launch import read_launch

DATASHEET = load_machine(params="datasheet")
GHZ, PEAK_TFLOPS = 1.65, 432.5376
TRACED = {
    "t_cmd_ns": 50,
    "core_bandwidth_gbps": 140,
    "row_cost_ns": 4,
    "read_latency_ns": 400,
    "cube_tflops": 400,
    "cube_factor.fp8": 1.7,
    "cube_factor.fp4": 3.2,
}
TIMED = {"cube_tflops": 400, "cube_factor.fp8": 1.7, "gm_bandwidth_gbps": 1350}
LOADS = [(1024, 1), (4096, 2), (16384, 8), (65536, 16), (2048, 64), (8192, 128), (16384, 256)]  # Bytes and rows.


def noise(random, count, spread=0.03, outliers=0.02):
    factors = 1 + spread * random.standard_normal(count)
    return factors * np.where(random.random(count) < outliers, random.uniform(2, 10, count), 1)


def write_trace(path, truth=TRACED, loads=LOADS, seed=0, repeats=20, queued=True, **disturbance):
    """One core of an npusim trace. Instructions come in bursts of four, by arithmetic that is written out here."""
    random = np.random.default_rng(seed)
    transfers = [
        (
            GHZ * (truth["t_cmd_ns"] + max(rows * truth["row_cost_ns"], size / truth["core_bandwidth_gbps"])),
            {"processed_bytes": size, "burst_number": rows},
        )
        for size, rows in loads
    ]
    products = [
        (
            side * side * 128 / 4096 * PEAK_TFLOPS / truth["cube_tflops"] / truth.get(f"cube_factor.{dtype}", 1),
            {"matrix_dim_m": side, "matrix_dim_n": side, "matrix_dim_k": 128, "matrix_a_dtype": dtype},
        )
        for dtype in ("bf16", "fp8", "fp4")
        for side in (128, 256)
    ]
    events = []
    for pid, (pipe, op, latency, kinds) in enumerate(
        [
            ("MTE2", "MOV_OUT_TO_L1_MULTI_ND2NZ", GHZ * truth["read_latency_ns"], transfers),
            ("CUBE", "MMAD", 24, products),
        ]
    ):
        events.append({"name": "process_name", "pid": pid, "tid": 0, "ph": "M", "args": {"name": f"AIC_{pipe}"}})
        end, factors = 0.0, iter(noise(random, 4 * repeats * len(kinds), **disturbance))
        for cost, arguments in kinds * repeats:
            issued = end + 100
            for _ in range(4):
                start = issued if queued else end
                end = (max(issued + latency, end) if queued else end) + cost * next(factors)
                times = {"ts": round(start) / 1650, "dur": (round(end) - round(start)) / 1650}
                events.append(
                    {"name": op, "pid": pid, "tid": 0, "ph": "X", **times, "args": {"pc": "0x10", **arguments}}
                )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}))
    return path


def random_shapes(count, seed, dtypes=("bf16", "fp8")):
    random = np.random.default_rng(seed)
    sizes = np.exp2(random.uniform((0, 6, 6), (14, 14, 14), (count, 3))).astype(int).tolist()
    return [
        {"m": m, "n": n // 64 * 64, "k": k // 64 * 64, "dtype_a": dtype, "dtype_b": dtype}
        for (m, n, k), dtype in zip(sizes, list(dtypes) * count, strict=False)
    ]


def write_timings(path, shapes, truth=TIMED, seed=0, source="silicon", scale=1, **disturbance):
    cases = case_table(shapes)
    times = stock_results(cases, DATASHEET.with_values(truth))["vendor_t_total"].to_numpy()
    columns = {name: cases[name] for name in ("m", "n", "k", "dtype_a", "dtype_b")}
    columns["measured_us"] = scale * times * noise(np.random.default_rng(seed), len(times), **disturbance)
    labels = {"device": [DEFAULT_DEVICE] * len(times), "source": [source] * len(times)}
    pyarrow.csv.write_csv(pa.table(columns | labels), path)
    return path


def add(lake, path, name="data", device=DEFAULT_DEVICE):
    """What `ingest` stores, without its analysis."""
    begin_sweep(lake, name, "ingest")
    if path.suffix == ".csv":
        write_sweep_tables(lake, name, read_measurements(path, None), path.stem)
    else:
        [launch] = find_inputs([path]).launches
        commit_batch(lake, name, "trace", read_launch(launch, device and load_device(device)))
    finish_sweep(lake, name)


def fits_of(lake, *paths, folds=0):
    """calibration_fits by parameter, or by parameter and method, under the datasheet's assumptions."""
    for path in paths:
        add(lake, path)
    [dataset] = find_datasets(lake, [], None, None, None)
    return by_name(calibrate(lake, dataset, DATASHEET, folds).tables["calibration_fits"].to_pylist())


def by_name(rows):
    return {(row["parameter"], row["method"]) if row["method"] else row["parameter"]: row for row in rows}
