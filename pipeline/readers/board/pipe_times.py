"""The time that each pipe of a kernel worked on the chip, as a run with the figures of a vendor's summary."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.events import EVENTS
from pipeline.lake.tables.ingested import INGEST_ACCOUNTING, SOURCE_LINES, VENDOR_SUMMARIES
from pipeline.lake.tables.runs import RUNS
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.traces.options import ReadOptions

# A summary's name for each pipe, and the profilers' names for its time. Chips with one kind of core have no prefix.
PIPE_COLUMNS = {
    "AIC_CUBE": ("aic_cube_time(us)", "aic_mac_time(us)", "mac_time(us)"),
    "AIC_MTE1": ("aic_mte1_time(us)", "mte1_time(us)"),
    "AIC_MTE2": ("aic_mte2_time(us)", "mte2_time(us)"),
    "AIC_FIXP": ("aic_fixpipe_time(us)", "fixpipe_time(us)"),
    "AIC_SCALAR": ("aic_scalar_time(us)", "scalar_time(us)"),
    "AIV0_SIMD": ("aiv_vec_time(us)", "vec_time(us)"),
    "AIV0_MTE2": ("aiv_mte2_time(us)",),
    "AIV0_MTE3": ("aiv_mte3_time(us)", "mte3_time(us)"),
    "AIV0_SCALAR": ("aiv_scalar_time(us)",),
}
IDLE_SHARE = 0.01  # Of the busiest pipe's time. A core with nothing to do still sets and clears its flags.


class BoardKernel(NamedTuple):
    duration_us: float
    pipe_us: dict[str, float]  # By the names of PIPE_COLUMNS: the mean over the cores that work. NaN is unknown.
    clock_mhz: float | None
    # Cube cores or vector cores, whichever have the busiest pipe. Those that are launched may get no work.
    launched: int | None
    working: int | None
    imbalance: float | None = None  # The longest working core over the shortest.
    name: str | None = None
    least_read_us: float | None = None  # One read of each operand, at GM's peak rate.


def numbers(sheet: Sheet, *names: str) -> np.ndarray:
    """NaN where the column or the figure is missing."""
    column = sheet.find(*names)
    if column is None:
        return np.full(len(sheet), np.nan)
    values = sheet.floats(column, "us").to_numpy(zero_copy_only=False)
    sheet.require(~(values < 0) & ~np.isinf(values), column, lambda row: f"{values[row]:g} is not a time or a count")
    return values


def queued_pipes(side: str) -> list[str]:
    """Those of the side AIC or AIV, but its scalar unit, which is busy on an idle core too."""
    return [pipe for pipe in PIPE_COLUMNS if pipe.startswith(side) and not pipe.endswith("SCALAR")]


def board_tables(kernels: Iterable[tuple[dict[str, Any], BoardKernel]], options: ReadOptions) -> dict[str, pa.Table]:
    """The tables that a launch has, from each kernel with the columns of `runs` that identify it."""
    runs, figures = [], []
    for identity, kernel in kernels:
        clock_mhz = options.clock_mhz or kernel.clock_mhz or options.stated_clock_mhz
        ticks = round(kernel.duration_us * clock_mhz) if clock_mhz else None
        run: dict[str, Any] = {"source": "silicon", "device": options.device and options.device.sku, "status": "ok"}
        run |= {"clock_mhz": clock_mhz, "total_ticks": ticks, "total_us": kernel.duration_us}
        runs.append(identity | run | {"event_count": 0, "events_stored": False})
        figures += [
            {"run_id": identity["run_id"], "key": key, "text" if isinstance(figure, str) else "value": figure}
            for key, figure in (_summary(kernel) | {"kernel_info.kernel_total_clocks": ticks}).items()
            if figure is not None
        ]
    return {schema.name: schema.arrow.empty_table() for schema in (EVENTS, INGEST_ACCOUNTING, SOURCE_LINES)} | {
        RUNS.name: pa.Table.from_pylist(runs, RUNS.arrow),
        VENDOR_SUMMARIES.name: pa.Table.from_pylist(figures, VENDOR_SUMMARIES.arrow),
    }


def _summary(kernel: BoardKernel) -> dict[str, float | str | None]:
    known = {pipe: time for pipe, time in kernel.pipe_us.items() if not np.isnan(time)}
    work = {side: max(known.get(pipe, 0) for pipe in queued_pipes(side)) for side in ("AIC", "AIV")}
    # Each group of counters comes from another replay of the kernel, so a pipe's time may exceed the whole.
    figures: dict[str, float | str | None] = {
        f"pipe_utilization.pipeline_util_summary.{pipe}.mean": min(1, time / kernel.duration_us)
        for pipe, time in known.items()
        if work[pipe[:3]] >= IDLE_SHARE * max(work.values())
    }
    per_ai_core = 2 if work["AIV"] > work["AIC"] else 1
    return figures | {
        "kernel_info.name": kernel.name,
        "kernel_info.ai_core_active": kernel.working and -(-kernel.working // per_ai_core),
        "kernel_info.launched_cores": kernel.launched,
        "kernel_info.working_cores": kernel.working,
        "kernel_info.least_read_us": kernel.least_read_us,
        "top_level_diagnosis.imbalance_ratio": kernel.imbalance,
    }
