"""Reads msprof's *_instr_exe.csv files, which show the clock that its traces do not state."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.errors import InputError
from pipeline.hardware.devices import Device
from pipeline.readers.traces.clock import known_clocks

_COLUMNS = ("instr", "pipe", "call_count", "cycles", "running_time(us)")
_MSPROF_CLOCKS = {"Ascend910B4": 1650}  # Where msprof converts ticks at another clock than the device's.
_HALF_A_DIGIT_US = 0.00501  # The table's times have two decimals.


class _Row(NamedTuple):
    """An instruction's executions: the sum of their cycles, and the union of their time."""

    calls: float
    cycles: float
    time_us: float

    @property
    def highest_mhz(self) -> float:
        return self.cycles / (self.time_us - _HALF_A_DIGIT_US)

    @property
    def lowest_mhz(self) -> float:
        """True only if the executions do not overlap, as queued loads do."""
        return self.cycles / (self.time_us + _HALF_A_DIGIT_US)


@dataclass
class InstructionTables:
    """What msprof's *_instr_exe.csv files add to its traces."""

    rows: dict[Path, list[_Row]] = field(default_factory=dict)  # Of each table that could be read.
    pipes: dict[str, str] = field(default_factory=dict)  # By mnemonic.

    @cached_property
    def _timed(self) -> list[_Row]:
        return [row for rows in self.rows.values() for row in rows if row.cycles > 0 and row.time_us > _HALF_A_DIGIT_US]

    @cached_property
    def _shown_mhz(self) -> float | None:
        """The one real clock that fits the rows that do not overlap."""
        if not self._timed:
            return None
        least_overlapped = min(self._timed, key=lambda row: row.highest_mhz)
        highest = least_overlapped.highest_mhz
        certain = max((row.lowest_mhz for row in self._timed if row.calls == 1), default=0)
        lowest = max(least_overlapped.lowest_mhz, certain if certain <= highest else 0)
        fitting = [clock for clock in known_clocks() if lowest <= clock <= highest]
        if not fitting and certain <= highest < certain * 1.01:
            return round((lowest + highest) / 2)
        return fitting[0] if len(fitting) == 1 else None

    def clock_mhz(self, device: Device | None) -> float | None:
        """The tables' own, or else the one that msprof gives the device."""
        return self._shown_mhz or (_MSPROF_CLOCKS.get(device.sku, device.clock_mhz) if device else None)

    @property
    def why_no_clock(self) -> str:
        if not self.rows:
            return "no readable *_instr_exe.csv of msprof is beside the trace"
        if not self._timed:
            return "the times in its *_instr_exe.csv are all 0"
        return "the instructions in its *_instr_exe.csv overlap or are too short to show it"

    def worked_us(self, path: Path, clock_mhz: float | None) -> float:
        """A lower bound on the time of the table's sub-core. Where times are 0, one execution's cycles still tell."""
        times = (row.time_us or row.cycles / max(row.calls, 1) / (clock_mhz or inf) for row in self.rows.get(path, ()))
        return max(times, default=0)


def read_instruction_tables(paths: Iterable[Path]) -> InstructionTables:
    """A table that cannot be read only leaves the clock unknown, which is reported where it matters."""
    tables = InstructionTables()
    for path in paths:
        from pipeline.readers.sheets.table_file import read_sheet  # A trace needs none of the table readers.

        with suppress(InputError):
            sheet = read_sheet(path, _COLUMNS)
            instr, pipe, *figures = (sheet.find(name) or "" for name in _COLUMNS)
            if len(sheet) and instr and pipe and all(figures):
                rows = np.column_stack([sheet.floats(name, "us").to_numpy(zero_copy_only=False) for name in figures])
                tables.rows[path] = list(map(_Row._make, rows[np.isfinite(rows).all(axis=1)].tolist()))
                tables.pipes |= zip(sheet.text(instr).to_pylist(), sheet.text(pipe).to_pylist(), strict=True)
    return tables
