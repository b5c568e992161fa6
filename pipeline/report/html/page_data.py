"""Everything that the HTML report shows, read from the lake."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.analysis.comparison import (
    COMPARED_TABLES,
    TIMING_STEPS,
    TIMING_TABLES,
    Comparison,
    compare_sweeps,
    shortfall,
)
from pipeline.bmm.cases import CASES
from pipeline.bmm.tables.plan_columns import PLAN_COLUMNS
from pipeline.lake.connection import connect
from pipeline.lake.damage import despite_other_sweeps, find_damage, warn
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.steps import Steps
from pipeline.lake.sweeps import SweepRow, list_sweeps, resolve_name

TREND_SWEEPS = 30
TIMELINES = 6
TIMELINE_STRETCHES = 3000
_REGRESSED_TIMELINES = 2
PLAN_FILE_COLUMNS = (*CASES.columns, *(column for column in PLAN_COLUMNS if column.name != "plan_case_id"))
_OWN_TABLES = ("cases", "plans", "ingested_runs", "shown_runs", "bubble_shares", "problems", "measured", "worst_runs")


@dataclass(frozen=True)
class PageData:
    sweep: SweepRow
    shortfall: str | None
    comparison: Comparison | None  # With the last complete sweep that shares cases with it.
    calibration: str | None  # The sweep that the fits are from.
    sources: list[str]
    tables: dict[str, pa.Table]  # By the name of their file in sql/report/.


@despite_other_sweeps
def read_page_data(lake: Path, name: str, baseline: str | None = None) -> PageData:
    name = resolve_name(lake, name)
    rows = list_sweeps(lake)
    place = [row["sweep"] for row in rows].index(name)
    sweep = rows[place]
    trend = _trend(lake, sweep, _undamaged(lake, _forerunners(sweep, rows[:place])))
    comparison = compare_sweeps(lake, baseline, name) if baseline else _since_last(lake, name, trend)
    slower = comparison.cases.filter(pc.field("change") == "slower")["new_run_id"].to_pylist() if comparison else []
    with connect(lake, [name]) as connection:
        constants = {"plan_file_columns": ", ".join(column.name for column in PLAN_FILE_COLUMNS)}
        steps = Steps(connection, constants, sweep=name, regressed=slower[:_REGRESSED_TIMELINES], timelines=TIMELINES)
        steps.build("compare/run_paths")
        tables = {table: steps.rows(f"report/{table}") for table in _OWN_TABLES}
        steps.values |= {"drawn": tables["worst_runs"]["run_id"].to_pylist(), "stretches": TIMELINE_STRETCHES}
        tables["timelines"] = steps.rows("report/timelines")
        lacking = shortfall(steps, sweep)
        sources = steps.rows("report/sources")["source"].to_pylist()
    with connect(lake, tables=("sweeps", "calibration_fits", "calibration_residuals")) as connection:
        steps = Steps(connection, sweep=name, devices=sweep["device"] or "")
        calibration = next(iter(steps.rows("report/calibration")["sweep"].to_pylist()), None)
        tables |= {table: steps.rows(f"report/{table}") for table in ("fits", "residuals")}
    del tables["shown_runs"]
    return PageData(sweep, lacking, comparison, calibration, sources, tables | {"trend": trend})


def _forerunners(sweep: SweepRow, earlier: list[SweepRow]) -> list[str]:
    """Earlier nights of the same sweep file; failing those, any earlier sweeps of its kind and device."""
    alike = [row for row in earlier if (row["kind"], row["device"]) == (sweep["kind"], sweep["device"])]
    nights = [row for row in alike if row["origin"] == sweep["origin"]] or alike
    return [row["sweep"] for row in nights[1 - TREND_SWEEPS :]]


def _undamaged(lake: Path, names: list[str]) -> list[str]:
    snapshot = Snapshot(lake.absolute())
    damages = {name: find_damage(snapshot, name, ("sweeps", *COMPARED_TABLES)) for name in names}
    for found in damages.values():
        warn(found)
    return [name for name in names if not damages[name]]


def _trend(lake: Path, sweep: SweepRow, earlier: list[str]) -> pa.Table:
    with connect(lake, [*earlier, sweep["sweep"]], TIMING_TABLES) as connection:
        steps = Steps(connection, sweep=sweep["sweep"], stock=False)
        steps.build(*(["report/timings"] if sweep["kind"] == "sweep" else TIMING_STEPS))
        return steps.rows("report/trend")


def _since_last(lake: Path, name: str, trend: pa.Table) -> Comparison | None:
    earlier = [row["sweep"] for row in trend.to_pylist() if row["complete"] and row["sweep"] != name]
    return compare_sweeps(lake, earlier[-1], name) if earlier else None
