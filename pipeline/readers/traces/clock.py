"""Finds the clock of a trace, which no trace file states."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

import numpy as np

from pipeline.hardware.devices import bundled_devices
from pipeline.readers.traces.limits import MAX_SIDE_FILE_BYTES

NPUSIM_MHZ = 1650
_UNSCALED_DIVISOR = 1000  # npusim's --no-ticks-to-ns.
_EARLIEST_LAST_TICK = 500  # A simulated core takes longer than this to start.
_OTHER_MSPROF_CLOCKS = (1060,)  # The 310P, which is not among our devices.
_HALF_A_DIGIT_US = 0.00501  # The table's times have two decimals.


@dataclass
class InstructionTables:
    """What msprof's *_instr_exe.csv files add to its traces."""

    lowest_mhz: float = 0
    highest_mhz: float = inf
    pipes: dict[str, str] = field(default_factory=dict)  # By mnemonic.

    def clock_mhz(self, device_mhz: float | None) -> float | None:
        """The one real clock that fits every row's cycles and time; otherwise the device's."""
        fitting = [clock for clock in _known_clocks() if self.lowest_mhz <= clock <= self.highest_mhz]
        if len(fitting) == 1:
            return fitting[0]
        if not fitting and self.lowest_mhz <= self.highest_mhz < self.lowest_mhz * 1.01:
            return round((self.lowest_mhz + self.highest_mhz) / 2)
        return device_mhz


def read_instruction_tables(paths: Iterable[Path]) -> InstructionTables:
    """A table that cannot be read only leaves the clock unknown, which is reported where it matters."""
    tables = InstructionTables()
    for path in paths:
        try:
            with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                for row in csv.DictReader(file.readlines(MAX_SIDE_FILE_BYTES)):
                    cycles, time = float(row["cycles"]), float(row["running_time(us)"])
                    tables.pipes[row["instr"]] = row["pipe"]
                    if time > _HALF_A_DIGIT_US:
                        tables.lowest_mhz = max(tables.lowest_mhz, cycles / (time + _HALF_A_DIGIT_US))
                        tables.highest_mhz = min(tables.highest_mhz, cycles / (time - _HALF_A_DIGIT_US))
        except (OSError, csv.Error, KeyError, TypeError, ValueError):
            continue
    return tables


def are_ticks(times: np.ndarray, durations: np.ndarray) -> bool:
    """Old cannsim wrote ticks, under process names that npusim has too. Microseconds are never all whole."""
    return bool(times.max(initial=0) >= _EARLIEST_LAST_TICK and not (times % 1).any() and not (durations % 1).any())


def npusim_scale(times_us: np.ndarray) -> tuple[float, float]:
    """What npusim divided its ticks by, found as the factor that makes them whole again; and its clock."""
    sample = times_us[:: len(times_us) // 1000 + 1]
    for divisor in (NPUSIM_MHZ, _UNSCALED_DIVISOR, *_known_clocks()):
        if np.allclose(sample * divisor, np.rint(sample * divisor), rtol=1e-12, atol=1e-6):
            return divisor, NPUSIM_MHZ if divisor == _UNSCALED_DIVISOR else divisor
    return NPUSIM_MHZ, NPUSIM_MHZ


def _known_clocks() -> list[int]:
    return sorted(
        {device.clock_mhz for device in bundled_devices().values() if device.clock_mhz} | {*_OTHER_MSPROF_CLOCKS}
    )
