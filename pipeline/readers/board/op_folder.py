"""Reads the folder that `msprof op` leaves for one launch on a chip. It has a row for each sub-core, and no shapes."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.readers.board.pipe_times import (
    IDLE_SHARE,
    PIPE_COLUMNS,
    BoardKernel,
    board_tables,
    numbers,
    queued_pipes,
)
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.traces.options import ReadOptions

BACKEND = "msprof_op"

_BASICS, _PIPES = "opbasicinfo", "pipeutilization"
_TABLE = re.compile(
    rf"({_BASICS}|{_PIPES}|arithmeticutilization|resourceconflictratio|l2cache|memory(?:l0|ub)?)(?:_\d+)?\.csv(?:\.gz)?"
)
_DURATION = "Task Duration(us)"
_CORE_TIMES = {"AIC": "aic_time(us)", "AIV": "aiv_time(us)"}


def op_tables(path: Path) -> list[Path]:
    """If this file is a table of `msprof op`, those beside it that are read."""
    return (
        [item for item in sorted(path.parent.iterdir()) if _metric(item) in (_BASICS, _PIPES)] if _metric(path) else []
    )


def read_op_folder(paths: Sequence[Path], origin: Path, options: ReadOptions, run_id: str) -> dict[str, pa.Table]:
    from pipeline.readers.sheets.table_file import read_sheet  # A trace needs none of the table readers.

    files = {_metric(path): path for path in paths}
    if len(files) < len(paths):
        raise InputError(f"{origin}: holds the tables of several launches; keep each launch in a folder of its own")
    kernel = _from_subcores(read_sheet(files[_PIPES], _CORE_TIMES.values())) if _PIPES in files else None
    if _BASICS in files:
        basics = read_sheet(files[_BASICS], ("Op Name", _DURATION))
        durations = numbers(basics, _DURATION)
        if len(basics) != 1 or not durations[0] > 0:
            raise InputError(f"{basics.origin}: it needs one row, with a {_DURATION} above 0")
        stated = (numbers(basics, name)[0] for name in ("Current Freq", "Rated Freq"))
        clock_mhz = (kernel and kernel.clock_mhz) or next((float(clock) for clock in stated if clock > 0), None)
        name = basics.text(column)[0].as_py() if (column := basics.find("Op Name")) else None
        kernel = kernel or BoardKernel(0, {}, None, None, None)
        kernel = kernel._replace(duration_us=float(durations[0]), clock_mhz=clock_mhz, name=name)
    assert kernel
    return board_tables([({"run_id": run_id, "origin": str(origin), "backend": BACKEND}, kernel)], options)


def _metric(path: Path) -> str | None:
    match = _TABLE.fullmatch(path.name.lower())
    return match[1] if match else None


def _from_subcores(sheet: Sheet) -> BoardKernel:
    """The kernel's duration is that of its longest sub-core."""
    spans = {side: numbers(sheet, name) for side, name in _CORE_TIMES.items()}
    times = {pipe: numbers(sheet, *names) for pipe, names in PIPE_COLUMNS.items()}
    span = np.fmax(*spans.values())
    if not (span > 0).any():
        raise InputError(f"{sheet.origin}: no row has a time under {' or '.join(_CORE_TIMES.values())}")
    work = {side: np.nan_to_num([times[pipe] for pipe in queued_pipes(side)]).max(axis=0) for side in spans}
    leading = max(spans, key=lambda side: (work[side].max(), np.nansum(spans[side])))
    works = {side: (spans[side] > 0) & (work[side] >= IDLE_SHARE * work[leading].max()) for side in spans}
    if not works[leading].any():
        raise InputError(f"{sheet.origin}: its pipe times have no {_CORE_TIMES[leading]} beside them")
    cycles = np.fmax(numbers(sheet, "aic_total_cycles"), numbers(sheet, "aiv_total_cycles"))[np.nanargmax(span)]
    working = spans[leading][works[leading]]
    return BoardKernel(
        duration_us=float(np.nanmax(span)),
        pipe_us={pipe: float(time[works[pipe[:3]]].mean()) for pipe, time in times.items() if works[pipe[:3]].any()},
        clock_mhz=round(cycles / np.nanmax(span)) if cycles > 0 else None,
        launched=int(np.count_nonzero(spans[leading] >= 0)),
        working=len(working),
        imbalance=float(working.max() / working.min()),
    )
