"""The HTML report: one file that holds its data, its scripts and plotly.js, and may load nothing else."""

import base64
import hashlib
import statistics
from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import msgspec
import pyarrow as pa
from plotly.offline import get_plotlyjs

from pipeline import __version__
from pipeline.analysis.comparison import CHANGE_LABELS, Comparison
from pipeline.analysis.settings import subtypes
from pipeline.atomic_file import replacing
from pipeline.errors import InputError
from pipeline.hardware.dtypes import DTYPES
from pipeline.report.data_formats import is_number
from pipeline.report.html.page_data import PLAN_FILE_COLUMNS, PageData, read_page_data
from pipeline.report.text.comparison import with_summaries

_ASSETS = files("pipeline.report.html") / "assets"
_SCRIPTS = ("common", "address", "filter", "saving", "table", "columns", "charts", "main", "rules")
_WORTHWHILE_SPEEDUP = 1.05
_CHANGE_COLUMNS = (
    *("change", "case_id", "variant", "plan", "basis", "old_us", "new_us", "change_pct", "bubble", "bubble_us"),
    *("cause", "input_changes", "plan_changes", "old_pick", "new_pick", "error", "new_run_id"),
)
_WORK_MEANINGS = {
    "CUBE_WORK": "The cube's own work, not a bubble",
    "VECTOR_WORK": "The vector unit's own work, not a bubble",
}
_CODE_COLUMNS = {
    "bubble_shares": "subtype",
    "timelines": "subtype",
    "cases": "top_bubble",
    "ingested_runs": "top_bubble",
}


class Tile(NamedTuple):
    label: str
    value: str
    note: str
    tone: str = ""  # good or bad


def write_report(lake: Path, name: str, baseline: str | None, path: Path, regions: pa.Table | None = None) -> PageData:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"-o {path}: give the name of a file that ends in .html")
    data = read_page_data(lake, name, baseline)
    if regions:
        data.tables["regions"] = regions
    page = _render(data)
    with replacing(path) as temporary:
        temporary.write_bytes(page.encode())
    return data


def _render(data: PageData) -> str:
    tables = dict(data.tables)
    if data.comparison:
        tables["changes"] = with_summaries(data.comparison.changed).select(_CHANGE_COLUMNS)
    meanings = _bubble_meanings(data)
    payload = {
        "plans": _packed(tables.pop("plans")),
        "tables": {name: _packed(table) for name, table in tables.items()},
        "planFields": [
            (column.name, column.meaning, is_number(column.type))
            for column in PLAN_FILE_COLUMNS
            if column.name not in (*tables["cases"].column_names, "plan_note")
        ],
        "sweep": data.sweep["sweep"],
        "dtypes": DTYPES,
        "changeLabels": CHANGE_LABELS,
        "bubbleMeanings": meanings,
    }
    scripts = [get_plotlyjs(), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(_asset("report.html")).render(
        data=data,
        sweep=data.sweep,
        has={name: len(table) for name, table in tables.items()},
        tiles=_tiles(data),
        bubble_meanings=meanings,
        residual_note=_residual_note(tables["residuals"]),
        version=__version__,
        style=_asset("report.css"),
        payload=msgspec.json.encode(payload).decode().replace("<", "\\u003c"),  # No name can end the element.
        scripts=scripts,
        script_hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
    )


def _bubble_meanings(data: PageData) -> dict[str, str]:
    """Of the codes that the page shows."""
    columns = [data.tables[name][column] for name, column in _CODE_COLUMNS.items()]
    if data.comparison:
        columns.append(data.comparison.cases["bubble_subtype"])
    shown = {code for column in columns for code in column.unique().to_pylist()}
    meanings = {entry["name"]: entry["meaning"] for entry in subtypes()} | _WORK_MEANINGS
    return {code: meaning for code, meaning in meanings.items() if code in shown}


def _residual_note(residuals: pa.Table) -> str:
    seen = residuals["basis"].to_pylist().count("not held out")
    if not seen:
        return "After the fit, it is cross-validated."
    kernels = "these kernels" if seen == len(residuals) else f"{seen:,} of them"
    return f"No fold held out {kernels}, so expect a larger error on new shapes."


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _packed(table: pa.Table) -> dict[str, Any]:
    """Column by column, with each distinct text once, floats to seven digits, and a constant as one value."""
    columns: dict[str, Any] = {}
    for name, column in zip(table.column_names, table.combine_chunks().columns, strict=True):
        if len(column.unique()) == 1:
            column = column.slice(0, 1)
        if column.type == pa.string():
            coded = column.combine_chunks().dictionary_encode()
            columns[name] = {"texts": coded.dictionary.to_pylist(), "values": coded.indices.to_pylist()}
        elif pa.types.is_floating(column.type):
            columns[name] = {"values": [value and float(f"{value:.7g}") for value in column.to_pylist()]}
        else:
            columns[name] = {"values": column.to_pylist()}
    return {"length": len(table), "columns": columns}


def _tiles(data: PageData) -> list[Tile]:
    tables, tiles = data.tables, []
    if data.sweep["kind"] == "sweep":
        tiles += _case_tiles(data)
    else:
        counted = (("Runs", "ingested_runs", "read from simulator output"), ("Measurements", "measured", "timed cases"))
        tiles += [Tile(label, f"{len(tables[name]):,}", note) for label, name, note in counted if len(tables[name])]
    if data.calibration == data.sweep["sweep"] and data.sweep["kind"] != "sweep":
        fitted = tables["fits"]["status"].to_pylist().count("fitted")
        tiles.append(Tile("Fitted parameters", f"{fitted:,}", f"{len(tables['fits']) - fitted:,} undetermined"))
    if data.comparison:
        tiles.append(_regression_tile(data.comparison))
    problems = Counter(tables["problems"]["status"].to_pylist())
    tone = "bad" if problems["failed"] else ""
    return [
        *tiles,
        Tile("Failed", f"{problems['failed']:,}", f"and {problems['skipped']:,} skipped in part or whole", tone),
    ]


def _regression_tile(comparison: Comparison) -> Tile:
    counts = comparison.counts
    tone = {"REGRESSED": "bad", "PASSED": "good"}.get(comparison.outcome, "")
    parts = [*comparison.regressions, f"{counts['faster']:,} faster"]
    note = f"since {comparison.old}: {', '.join(parts)}" + "; not all could be compared" * bool(comparison.gaps)
    return Tile("Regressions", f"{counts['slower'] + counts['failed']:,}", note, tone)


def _case_tiles(data: PageData) -> list[Tile]:
    cases = data.tables["cases"]
    families = len(cases["family"].unique())
    grouping = "in one family" if families == 1 else f"in {families:,} families"
    note = f"of {data.sweep['case_count'] or 0:,} planned" if data.shortfall else grouping
    tiles = [Tile("Cases", f"{len(cases):,}", note, "bad" * bool(data.shortfall))]
    simulated = cases.filter(cases["is_simulated"])
    speedups, lows, highs = (
        list(filter(None, simulated[f"speedup{end}"].to_pylist())) for end in ("", "_low", "_high")
    )
    has_measured = "measured" in cases["basis"].to_pylist()
    if speedups:
        wins = sum(speedup >= _WORTHWHILE_SPEEDUP for speedup in speedups)
        mean = f"{statistics.geometric_mean(speedups):.2f}\N{MULTIPLICATION SIGN}"
        basis, gains = (
            f"geometric mean of {len(speedups):,} simulated{' or measured' * has_measured}",
            f"cases gain {_WORTHWHILE_SPEEDUP - 1:.0%} or more",
        )
        if lows:  # An older lake has no ranges.
            basis += f"; range {statistics.geometric_mean(lows):.2f} to {statistics.geometric_mean(highs):.2f}"
            gains += f"; {sum(low > 1 for low in lows):,} gain at the low end of their range"
        if stand_ins := len(simulated) - simulated["baseline"].null_count:
            basis += f"; {stand_ins:,} against a stand-in for the stock operator"
        tiles += [Tile("Speed-up over stock", mean, basis), Tile("Worth retiling", f"{wins:,}", gains)]
    return tiles
