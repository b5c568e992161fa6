"""Runs to choose from: many shapes under many plans, most of them poor, since a poor plan shows one cost clearly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import CASES, case_records, case_table
from pipeline.bmm.search.best import best_plans
from pipeline.bmm.stock.routing import stock_choices
from pipeline.bmm.tables.user_plans import stated_plans
from pipeline.bmm.timing.total import time_plans
from pipeline.calibration.kernels import PIPE_COLUMNS, Kernels
from pipeline.deploy.kernel.nearest import nearest_plans
from pipeline.deploy.kernel.refusals import NoKernel, require_checked, require_plain_bmm
from pipeline.deploy.run_folder import require_stock_call
from pipeline.hardware.dtypes import DTYPE_BYTES, DTYPES, default_output
from pipeline.hardware.machine import Machine
from pipeline.records import Records

# The host checks each run's numbers, and a kernel is written out instruction by instruction.
_MOST_BYTES, _MOST_PRODUCTS, _MOST_INSTRUCTIONS = 2**29, 2**36, 60_000


class Runs(NamedTuple):
    table: pa.Table  # The case columns.
    cases: Records
    plans: Records
    is_stock: np.ndarray  # The stock operator runs, and the plan is what we take it to choose.

    def take(self, rows: np.ndarray) -> "Runs":
        return Runs(self.table.take(rows), self.cases[rows], self.plans[rows], self.is_stock[rows])

    def as_kernels(self, machine: Machine, noise: np.ndarray | float = 0.0) -> tuple[Kernels, np.ndarray]:
        """As if they had been timed, under the script's method names; and which run each of them is."""
        kinds = np.where(self.is_stock, "stock_operator:", "emitted_kernel:")
        methods = np.char.add(kinds, np.array(DTYPES)[self.cases.dtype_a])
        order, blank = np.argsort(methods, kind="stable"), pa.nulls(len(methods), pa.float64())
        times = time_plans(self.cases, self.plans, machine).total / machine.clock_mhz * np.exp(noise)
        columns = {"method": methods, "measured_us": times, "traced": np.zeros(len(methods), bool)}
        table = pa.table(columns | dict.fromkeys((*PIPE_COLUMNS, "spread_us"), blank))
        return Kernels(table.take(order), self.cases[order], self.plans[order]), order

    def refusal(self, row: int, machine: Machine) -> str:
        """Why it cannot run, as far as can be told without writing the kernel."""
        try:
            if self.is_stock[row]:
                require_stock_call(self.cases[row : row + 1])
            else:
                require_checked(self.cases[row], self.plans[row], machine)
                require_plain_bmm(self.cases[row : row + 1])
        except NoKernel as refusal:
            return str(refusal)
        return ""


def joined(*parts: Runs) -> Runs:
    tables, cases, plans, is_stock = zip(*parts, strict=True)
    table = pa.concat_tables([table.select(CASES.arrow.names) for table in tables], promote_options="permissive")
    all_cases, all_plans = (np.concatenate(records).view(np.recarray) for records in (cases, plans))
    return Runs(table, all_cases, all_plans, np.concatenate(is_stock))


def random_runs(count: int, dtypes: Sequence[str], stock_only: bool, machine: Machine, seed: int = 0) -> Runs:
    """Fewer than `count`, since only those that fit are kept. Half or more are of the first type."""
    random = np.random.default_rng(seed)
    table = _random_cases(count, dtypes, stock_only, random)
    cases = case_records(table)
    if stock_only:
        stock = stock_choices(cases, machine, True)
        # A stand-in's time says little about the chip, unless nothing else is known of its operator.
        plans, wanted = stock.plans, ~stock.stand_in | (stock.stand_in.mean() > 0.9)
    else:
        plans, good = stated_plans(_with_random_plans(table, machine, random), cases, machine)[0], count // 8
        plans[:good] = best_plans(cases[:good], machine).plans[:, 0]  # Only a good plan keeps the cube busy.
        plans, wanted = nearest_plans(cases, plans), np.ones(count, bool)
    timings, (m, n, k) = time_plans(cases, plans, machine), (cases[name].astype(float) for name in "mnk")
    wanted &= (timings.violations == 0) & (timings.total > 0) & (cases.batch * m * n * k <= _MOST_PRODUCTS)
    wanted &= cases.batch * (m * k + k * n + m * n) * DTYPE_BYTES[cases.dtype_a] <= _MOST_BYTES
    wanted &= stock_only | (timings.instructions * plans.used_core_num <= _MOST_INSTRUCTIONS)
    rows = np.flatnonzero(wanted)
    keys = np.column_stack([m, n, k, cases.batch, cases.trans_b, cases.dtype_a, timings.total])[rows]
    rows = rows[np.sort(np.unique(keys, axis=0, return_index=True)[1])]
    return Runs(table, cases, plans, np.full(count, stock_only)).take(rows)


def _random_cases(count: int, dtypes: Sequence[str], stock_only: bool, random: np.random.Generator) -> pa.Table:
    def powers(least: int, most: int) -> np.ndarray:
        return 2 ** random.integers(least, most + 1, count)

    def mostly(usual: object, other: np.ndarray, share: float) -> np.ndarray:
        return np.where(random.random(count) < share, np.array(usual), other)

    batch, m, n = mostly(1, powers(3, 12), 0.5), mostly(powers(4, 12), powers(0, 4), 0.6), powers(4, 13)
    k = powers(4, 14) + mostly(0, random.choice([-1, 64], count), 0.85)  # Rows that lie across lines, or sectors.
    m, n = (np.where(batch > 1, np.minimum(size, powers(4, 8)), size) for size in (m, n))
    types, trans_b = mostly(dtypes[0], random.choice(dtypes, count), 0.5), random.random(count) < 0.7
    rows = []
    for size, *sides, dtype, transposed in zip(
        *(one.tolist() for one in (batch, m, n, k, types, trans_b)), strict=True
    ):
        output = "int32" if dtype == "int8" and not stock_only else default_output(dtype)
        row = {"batch_a": size, "batch_b": size, "dtype_a": dtype, "dtype_b": dtype, "dtype_c": output}
        row["case_id"] = f"{'x'.join(map(str, (size, *sides)))}_{dtype}{'_tb' * transposed}"
        rows.append(row | dict(zip("mnk", sides, strict=True)) | {"trans_b": transposed})
    return case_table(rows)


def _with_random_plans(table: pa.Table, machine: Machine, random: np.random.Generator) -> pa.Table:
    count, cores = len(table), machine.device.cube_core_count
    base_k = 2 ** random.integers(5, 9, count)
    fields = {
        "branch": pa.repeat("ASW_Basic", count),
        "used_core_num": random.choice([1, 1, 4, cores // 2, cores, cores, cores], count),
        "base_m": 2 ** random.integers(4, 9, count),
        "base_n": 2 ** random.integers(4, 9, count),
        "base_k": base_k,
        "k_l1": base_k * 2 ** random.integers(0, 4, count),
        "l1_stages": random.choice([1, 2, 4, 4], count),
    }
    return pa.table({name: table[name] for name in table.column_names} | {f"plan_{n}": v for n, v in fields.items()})
