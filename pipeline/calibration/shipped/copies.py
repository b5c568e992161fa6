"""The vendor's tables of bare transfers. They show T_cmd, the cost of a row and the latency, which kernels hide."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.csv

from pipeline.bmm.timing.bandwidth import Demand, loads_ticks
from pipeline.bmm.timing.item_work import Loads
from pipeline.calibration.shipped.kernels import Source
from pipeline.hardware import costs
from pipeline.hardware.dtypes import DTYPES
from pipeline.hardware.machine import Machine, load_machine
from pipeline.hardware.rows import Access, Layout, access_of
from pipeline.jit import compiled
from pipeline.records import Records, record_dtype

# The tables name only the series. These SKUs have their core counts and clocks.
_SKUS = {
    "Ascend 950 Series": "Ascend950PR_9589",
    "Atlas A2/A3 Series": "Ascend910B1",
    "91095": "Ascend950PR_9589",
    "910b1": "Ascend910B1",
}
_FP16, _FP16_BYTES, _PASSES = DTYPES.index("fp16"), 2, 4
_LONGEST_LONE_KIB = 4  # Larger loads follow a curve with steps that the model does not have.
ONE_PASS, REREAD, LONE = Source("copies", "", 4), Source("copies", "", 1), Source("lone loads", "", 2)


class Copy:
    """Every core loads blocks of `rows` x `columns` fp16 values."""

    cores: int
    rows: int
    columns: int
    pitch: int
    into_ub: bool
    cold_commands: float  # Of one core.
    warm_commands: float
    readers: float  # Of one block: all cores, or one.
    rivals: float
    launched: bool  # The time includes the launch.
    queued: bool


@dataclass(frozen=True)
class TimedCopies:
    source: Source
    machine: Machine
    copies: Records
    measured_us: np.ndarray

    def modelled_us(self, values: Mapping[str, float]) -> np.ndarray:
        ticks = np.empty(len(self.copies))
        compiled(_time_copies)(self.machine.chips_with(values), self.copies, ticks)
        return ticks / self.machine.clock_mhz


def _time_copies(chips: Records, copies: Records, ticks: np.ndarray) -> None:
    chip = chips[0]
    for row in range(len(copies)):
        copy = copies[row]
        size, cores = float(copy.rows * copy.columns * _FP16_BYTES), float(copy.cores)
        access = access_of(chip, Layout(_FP16, True, False, copy.pitch), 1, copy.rows, copy.columns)
        if copy.into_ub:
            access = Access(1.0, access.fetched, access.l2_bytes, access.split_ticks)
        load = Loads(1.0, float(copy.rows), size, access)
        cold = loads_ticks(chip, load, cores, Demand(size * cores / copy.readers, copy.rivals, 0.0), True)
        warm = loads_ticks(chip, load, cores, Demand(0.0, copy.rivals, 0.0), True)
        ticks[row] = copy.cold_commands * cold + copy.warm_commands * warm
        ticks[row] += costs.launch_ticks(chip, _FP16, copy.cores) * copy.launched + chip.read_latency * (
            not copy.queued
        )


def read_copies(folder: Path) -> Iterator[TimedCopies]:
    found: dict[tuple[Source, str], list[tuple[tuple[float, ...], float]]] = {}
    for row in pyarrow.csv.read_csv(folder / "transfers/data_copy.csv").to_pylist():
        (height, pitch), (rows, columns) = (map(int, row[name].split("x")) for name in ("tensor", "tile"))
        text, cores = row["description"], row["cores"]
        readers = cores if text.startswith("all cores") else 1
        commands = height * pitch / (rows * columns) * readers / cores
        cold, warm = (_PASSES, 0) if text.startswith("whole") else (1, _PASSES - 1) if "slices" in text else (1, 0)
        copy = (cores, rows, columns, pitch, row["dest"] == "UB", cold * commands, warm * commands, readers)
        rivals, source = (cores - 1) * ("one order" in text), ONE_PASS if readers + cold + warm == 2 else REREAD
        timed = (*copy, rivals, row["mte2_us"] is None, True), row["mte2_us"] or row["task_us"]
        found.setdefault((source, _SKUS[row["chip"]]), []).append(timed)
    # A command of 1 KiB takes several times T_cmd in these curves, so their commands were not queued.
    for row in pyarrow.csv.read_csv(folder / "transfers/mskpp_curves.csv").to_pylist():
        if row["path"] == "GM_TO_L1" and row["chip"] in _SKUS and row["size_kib"] <= _LONGEST_LONE_KIB:
            length = int(row["size_kib"] * 1024 / _FP16_BYTES)
            microseconds = row["size_kib"] / row["bandwidth_gibps"] / 1024**2 * 1e6
            timed = (1, 1, length, length, False, 0, 1, 1, 0, False, False), microseconds
            found.setdefault((LONE, _SKUS[row["chip"]]), []).append(timed)
    for (source, sku), rows_found in found.items():
        copies, times = zip(*rows_found, strict=True)
        records = np.array(list(copies), record_dtype(Copy)).view(np.recarray)
        yield TimedCopies(source, load_machine(sku, "datasheet"), records, np.array(times))
