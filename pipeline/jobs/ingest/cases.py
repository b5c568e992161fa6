"""Gives ingested launches their case and plan, from the file of --cases."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import pyarrow as pa

from pipeline.bmm.cases import CASES
from pipeline.bmm.tables import results
from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.hardware.machine import Machine
from pipeline.jobs.ingest.task import Item
from pipeline.jobs.sweep.candidates import case_keys
from pipeline.readers.cases.read import has_plan, read_cases
from pipeline.readers.discovery import Launch
from pipeline.readers.sheets.cells import name_key

_FOLDER_NAMES = ("folder", "path", "dir", "directory", "rundir", "origin", "trace")

log = logging.getLogger("npupipe")


def add_cases(
    items: list[Item], path: Path | GivenTable, device: str | None, machine_for: Callable[[str], Machine]
) -> None:
    """A row names a launch's folder in its `folder` column, or else by its case_id."""
    if not items:
        raise InputError(f"--cases {path}: it gives simulator output its cases, and none was found")
    launches = [item.launch for item in items]
    table = read_cases(path)
    column = next((name for name in table.column_names if name_key(name) in _FOLDER_NAMES), "case_id")
    cells = [str(cell or "").strip().replace("\\", "/") for cell in table[column].to_pylist()]
    rows = _rows_of(launches, cells, Path(str(path)))
    if not rows:
        raise InputError(f"{path}: no {column} names an ingested folder, such as {launches[0].origin.name}")
    if len(rows) < len(launches):
        unmatched = [launch.origin for launch in launches if launch.origin not in rows]
        log.warning("%s: no case for %d of the launches, such as %s", path, len(unmatched), unmatched[0])
    known, planned, machine_for = {}, has_plan(table), cache(machine_for)
    for row in sorted(set(rows.values())):
        case = table.slice(row, 1)
        sku = device or (case["device"][0].as_py() if "device" in case.column_names else None)
        if not sku:
            raise InputError(
                f"{path}: case {case['case_id'][0]} does not name its chip; add a device column, or --device"
            )
        known[row] = machine_for(sku).device, _result(case, bool(planned[row]), machine_for(sku))
    for item in items:
        if item.launch.origin in rows:
            chip, item.result = known[rows[item.launch.origin]]
            item.options = replace(item.options, device=chip)


def _result(case: pa.Table, is_planned: bool, machine: Machine) -> dict[str, object]:
    scored = results.evaluate(case, machine) if is_planned else results.stock_results(case, machine)
    result = scored.to_pylist()[0] | {"case_key": case_keys(case.select(CASES.arrow.names), "")[0].as_py()}
    if not result["feasible"]:
        log.warning("case %s: the model has no time for its plan: %s", result["case_id"], result["violations"])
    return dict(result)


def _rows_of(launches: Sequence[Launch], cells: list[str], path: Path) -> dict[Path, int]:
    """For each launch, the row that names the deepest part of its path."""
    by_text: dict[str, list[int]] = {}
    for row, cell in enumerate(cells):
        if cell:
            place = path.parent / cell
            by_text.setdefault(str(place.resolve()) if os.access(place, os.F_OK) else cell.strip("/"), []).append(row)
    patterns = [text for text in by_text if re.search(r"[*?]", text)]
    rows: dict[Path, int] = {}
    kernels: dict[int, str] = {}
    for launch in launches:
        texts = _deepest_match(launch, by_text, patterns)
        found = [row for text in texts for row in by_text[text]]
        if len(found) > 1:
            raise InputError(f"{path}: {len(found)} rows name {launch.origin}, such as {cells[found[0]]!r}; keep one")
        if found:
            rows[launch.origin] = found[0]
            kernel = _kernel_name(launch)
            if kernels.setdefault(found[0], kernel) != kernel:
                raise InputError(
                    f"{path}: {cells[found[0]]!r} holds launches of both {kernels[found[0]]} and {kernel}; "
                    f"name the right one, as in {cells[found[0]]}/*{kernel}*"
                )
    return rows


def _deepest_match(launch: Launch, texts: dict[str, list[int]], patterns: list[str]) -> list[str]:
    for place in (*filter(None, [launch.record]), launch.origin, *launch.origin.parents):
        endings = {str(place), place.stem, *("/".join(place.parts[start:]) for start in range(1, len(place.parts)))}
        found = [text for text in sorted(endings) if text in texts]
        if found := found or [pattern for pattern in patterns if fnmatchcase(str(place), f"*/{pattern}")]:
            return found
    return []


def _kernel_name(launch: Launch) -> str:
    match = re.fullmatch(r"(?:kernel_)?\d+_(.+?)(?:_reports|\.db)", (launch.record or launch.origin).name)
    if match:
        return match[1]
    folders = launch.origin.parts[-3:]  # msprof: <operator>/<launch>/simulator
    return folders[0] if len(folders) == 3 and folders[1].isdigit() and folders[2] == "simulator" else ""
