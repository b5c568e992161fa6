"""Seeded long runs of every kind: prefill and training shapes, under the model's plans and the stock one."""

from functools import partial

import numpy as np
import pyarrow as pa

from pipeline.analysis.derive import analyze_runs
from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.search.best import best_plans, stock_plans
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import load_machine
from pipeline.lake.connection import new_connection
from pipeline.sim.lower.program_size import program_sizes
from tests.bmm.random_operators import operator_cases
from tests.bmm.random_plans import random_plans

KINDS = ("prefill", "ragged", "batched", "tiny", "deep", "grouped", "quantised", "vector", "broadcast")
DEVICES = ("Ascend950PR_9589", "Ascend910B2")
_DRAWN = 16  # Cases at a time.
_TYPES = [("int8", "int8", "fp32", "per_token"), ("int8", "int8", "fp16", ""), ("bf16", "int8", "bf16", "")]


def _case(kind, random):
    def size(low, high, unit=1):
        return max(1, int(np.exp(random.uniform(np.log(low), np.log(high)))) // unit) * unit

    unit = 256 if kind == "prefill" else int(random.choice([1, 16, 16, 128]))
    batch, m, n, k = 1, size(2e3, 2e5, unit), size(1e3, 5e4, unit), size(512, 3e4, unit)
    if kind in ("batched", "broadcast"):
        batch, m, n, k = size(4, 2e4), *(size(64, 8192, unit) for _ in "mnk")
    elif kind == "tiny":
        batch, m, n, k = size(1e4, 3e7), *(size(1, 128) for _ in "mnk")
    elif kind == "deep":
        m, n, k = size(16, 4096, unit), size(16, 4096, unit), size(3e4, 3e7, unit)
    elif kind == "grouped":
        batch, m, n, k = size(4, 256), size(2e3, 1e6), size(1e3, 2e4, 128), size(1e3, 2e4, 128)
    elif kind == "vector":
        batch, m, n, k = size(1e2, 1e6), size(64, 8192), size(64, 8192), int(random.random() < 0.8)
    row = {"batch_a": batch, "batch_b": batch, "m": m, "n": n, "k": k, "has_bias": bool(random.random() < 0.2)}
    row |= {"trans_b": bool(random.random() < 0.5), "trans_a": bool(kind == "deep" and random.random() < 0.5)}
    if kind == "grouped":
        row |= {"op_type": "GroupedMatmul", "batch_a": 1, "group_sizes": str(random.choice(["uniform", "zipf 1.2"]))}
    if kind == "broadcast":
        outer, (shared, other) = size(2, 64), random.permutation(["a", "b"])
        inner = max(batch // outer, 2)
        for side, axes in ((other, (outer, inner)), (shared, (outer, 1) if random.random() < 0.7 else (1, inner))):
            row |= {f"batch_{side}": axes[0] * axes[1], f"batch_shape_{side}": f"{axes[0]}x{axes[1]}"}
    if kind == "quantised":
        row |= zip(("dtype_a", "dtype_b", "dtype_c", "scale_kind"), _TYPES[random.integers(len(_TYPES))], strict=True)
    return row


def long_runs(count, seed, fewest, most, kinds=KINDS):
    """(kind, case, plan, machine) for programs of `fewest` to `most` instructions."""
    random, machines = np.random.default_rng(seed), [load_machine(device) for device in DEVICES]
    for index in range(count):
        kind, machine = kinds[index % len(kinds)], machines[random.integers(len(machines))]
        while True:
            cases = case_records(case_table([_case(kind, random) for _ in range(_DRAWN)]))
            ranked, found = best_plans(cases, machine, 4)
            plans, ranks = stock_plans(cases, machine), random.integers(found + 1)
            plans[ranks < found] = ranked[ranks < found, ranks[ranks < found]]
            feasible = np.flatnonzero(time_plans(cases, plans, machine).violations == 0)
            sizes = program_sizes(cases[feasible], plans[feasible])[:, 0]
            if len(rows := feasible[(fewest <= sizes) & (sizes <= most)][:1]):
                yield kind, cases[rows], plans[rows], machine
                break


def random_kernels(operator, machine, seed, fewest, most):
    """(case, plan, machine) under random plans. The operator is "plain" or one of OPERATORS."""
    draw = (
        partial(random_cases, 200, seed)
        if operator == "plain"
        else partial(operator_cases, operator, 200, seed, machine)
    )
    cases = case_records(draw(max_size=8192))
    plans = random_plans(cases, machine, 1, seed)[:, 0].copy()
    sizes = program_sizes(cases, plans)[:, 0]
    for row in np.flatnonzero((fewest < sizes) & (sizes < most)):
        yield cases[row : row + 1], plans[row : row + 1], machine


def analysed(case, plan, machine, tables):
    """The derived tables of one run, as a sweep makes them."""
    run = {"run_id": "a", "source": "embedded", "device": machine.device.sku, "clock_mhz": machine.clock_mhz}
    tables = {name: table.append_column("run_id", pa.repeat("a", len(table))) for name, table in tables.items()}
    with new_connection(1) as connection:
        return analyze_runs(connection, tables | {"runs": pa.Table.from_pylist([run])}, devices=[machine.device])
