"""The published kernel timings that the defaults are fitted to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.bmm.cases import case_records
from pipeline.bmm.search.best import stock_plans
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.bmm.timing.total import TIMING, time_all, time_plans
from pipeline.hardware.machine import Machine, load_machine
from pipeline.jit import compiled
from pipeline.readers.cases.read import read_cases
from pipeline.records import Records


class Source(NamedTuple):
    """Rows of some files. All but those with a `method` are device times from a cold start."""

    title: str
    files: str
    weight: float  # Of a row. Device times count most, and a long file does not drown the others.
    method: str = ""  # Names the launch cost and the L2 state that are fitted beside the chip.
    only: str = ""  # Takes the rows with this in their `method` column.
    plain: bool = True  # Takes the rows of plain and batched matmul, or else all the others.


SOURCES = (
    Source("device times", "device_times/950pr_device.csv", 3),
    Source("inside models", "device_times/*_in_model.csv", 1.5),
    Source("plain matmul", "device_times/cannbench.csv", 1),
    Source("batched", "device_times/910b_batched.csv", 1, only="msprof_op"),
    Source("batched", "device_times/910b_batched.csv", 1, "warm loop", only="msprof_loop_warm"),
    Source("stated tilings", "tilings/*.csv", 1),
    Source("wall clock", "measurements/950pr_silicon_wallclock.csv", 1, "wall clock"),
    Source("vendor's simulator", "measurements/*_vendor_sim.csv", 1, "simulator"),
    Source("device events", "measurements/910b_silicon.csv", 0.12, "device events"),
    # These weigh enough to set their operators' own parameters, and too little to move the chip's.
    Source("int8 inside models", "device_times/*_in_model.csv", 0.15, plain=False),
    Source("int8 and grouped", "device_times/cannbench.csv", 0.15, plain=False),
)
PLAIN = pc.field("dtype").isin(("fp16", "bf16", "fp32")) & (pc.field("op_type") != "GroupedMatmul")


@dataclass(frozen=True)
class TimedKernels:
    """One source's rows for one SKU."""

    source: Source
    machine: Machine
    cases: Records
    plans: Records
    measured_us: np.ndarray
    tilings_of: np.ndarray  # Rows with one name here are tilings of one shape; empty for the stock operator.

    def modelled_us(self, values: Mapping[str, float]) -> np.ndarray:
        timings = np.zeros(len(self.cases), TIMING)
        compiled(time_all)(self.machine.chips_with(values), np.asarray(self.cases), np.asarray(self.plans), timings)
        return timings["total"] / self.machine.clock_mhz


def read_kernels(folder: Path, sources: Sequence[Source] = SOURCES) -> Iterator[TimedKernels]:
    for source in sources:
        wanted = PLAIN if source.plain else ~PLAIN
        for path in sorted(folder.glob(source.files)):
            cells, table = pyarrow.csv.read_csv(path), read_cases(path)
            cells = cells.append_column("row", pa.array(range(len(cells))))
            if "op_type" not in cells.column_names:
                cells = cells.append_column("op_type", pa.repeat("", len(cells)))
            cells = cells.filter(wanted & (pc.field("method") == source.only) if source.only else wanted)
            for sku in cells["device"].unique().to_pylist():
                own = cells.filter(pc.field("device") == sku)
                yield _timed(source, load_machine(sku, "datasheet"), own, table.take(own["row"]))


def _timed(source: Source, machine: Machine, cells: pa.Table, table: pa.Table) -> TimedKernels:
    cases, stated = case_records(table), "group" in cells.column_names
    if "resident" in cells.column_names:
        # These files have one count of L1 stages. Where B is held, it is B's, and the kernel gives A two.
        table = table.append_column("plan_l1_stages_a", pc.if_else(pc.equal(cells["resident"], "b"), 2, 0))
    plans = plan_records(table, cases, machine) if stated else stock_plans(cases, machine)
    if not time_plans(cases, plans, machine).total.all():
        raise ValueError(f"a plan among the {source.title} ran on {machine.device.sku}, and the check refuses it")
    groups = np.array(cells["group"].to_pylist() if stated else [""] * len(cases))
    return TimedKernels(source, machine, cases, plans, cells["measured_us"].to_numpy(), groups)
