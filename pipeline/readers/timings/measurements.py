"""Reads timings of the stock operator, from a table of cases or from a profile."""

from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import CASES
from pipeline.errors import InputError, did_you_mean
from pipeline.given_table import GivenTable
from pipeline.hardware.devices import Device, load_device
from pipeline.lake.tables.measurements import MEASUREMENT_ACCOUNTING, MEASUREMENTS, SOURCES
from pipeline.readers.cases.fields import CASE_FIELDS, Field, names_of, text_field
from pipeline.readers.cases.read import KNOWN_NAMES, has_plan, no_chip_error, plan_names, sheet_cases
from pipeline.readers.cases.rules import case_flops
from pipeline.readers.sheets.cells import name_key, quoted
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.sheets.table_file import read_header, read_sheet
from pipeline.readers.timings.profiles import is_profile_sheet, pipe_times, read_profile
from pipeline.readers.timings.repeats import reduce_repeats

_MICROSECONDS = {"us": 1, "ns": 1e-3, "ms": 1e3, "s": 1e6}
_TIME_WORDS = ("measured", "measured_time", "duration", "task_duration", "time", "kernel_time", "latency", "elapsed")
_UNIT_BY_NAME = {name_key(word + unit): unit for word in _TIME_WORDS for unit in _MICROSECONDS}
_SOURCE_BY_KEY = {name_key(source): source for source in SOURCES}
_SOURCE_BY_KEY |= {"hardware": "silicon", "npusim": "vendor_sim", "cannsim": "vendor_sim"}


def _source_name(text: str) -> str:
    if (source := _SOURCE_BY_KEY.get(name_key(text))) is None:
        raise InputError(f"{quoted(text)} is not one of {', '.join(SOURCES)}{did_you_mean(text, SOURCES)}")
    return source


_LABEL_FIELDS = {"source": Field(text_field(_source_name)), "method": Field(Sheet.text)}
_DEVICE_NAMES = ("device", "sku", "soc_version", "chip")
_OWN_NAMES = (*_UNIT_BY_NAME, *_LABEL_FIELDS, *_DEVICE_NAMES)


def holds_timings(path: Path) -> bool:
    """The header is that of a profile or of cases with a time. Nothing else is checked."""
    try:
        header = read_header(path, (*KNOWN_NAMES, *_OWN_NAMES))
    except InputError:
        return False
    has_cases = len(header.find_all(names_of(CASE_FIELDS))) > 1 or header.find("shape")
    return is_profile_sheet(header) or bool(has_cases and header.find(*_UNIT_BY_NAME, *_TIME_WORDS))


def read_measurements(source: Path | GivenTable, device: str | None = None) -> dict[str, pa.Table]:
    """The tables `measurements` and `measurement_accounting`. `device` serves the rows that name none."""
    sheet, path = read_sheet(source, (*KNOWN_NAMES, *_OWN_NAMES)), Path(str(source))
    chip = load_device(device) if device else None
    timed, reasons = _from_profile(sheet, chip, path) if is_profile_sheet(sheet) else _from_table(sheet, chip, path)
    timed = timed.filter(timed["measured_us"].is_valid())
    if not timed.num_rows:
        counts = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
        raise InputError(f"{path}: no row has a usable time in microseconds ({counts})")
    accounting = [
        {"origin": str(path), "reason": reason, "row_count": count} for reason, count in reasons.most_common()
    ]
    return {
        MEASUREMENTS.name: MEASUREMENTS.conform(timed.append_column("origin", pa.repeat(str(path), timed.num_rows))),
        MEASUREMENT_ACCOUNTING.name: pa.Table.from_pylist(accounting, MEASUREMENT_ACCOUNTING.arrow),
    }


def _default_methods(cases: pa.Table, path: Path) -> pa.ChunkedArray:
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    return pc.binary_join_element_wise(stem, cases["dtype_a"], ":")


def _from_profile(sheet: Sheet, chip: Device | None, path: Path) -> tuple[pa.Table, Counter[str]]:
    kernels, reasons = read_profile(sheet)
    if chip is None:
        raise no_chip_error(path, "give it with --device")
    for name, value in {"device": chip.sku, "source": "silicon"}.items():
        kernels = kernels.append_column(name, pa.repeat(value, kernels.num_rows))
    return kernels.append_column("method", _default_methods(kernels, path)), reasons


def _from_table(sheet: Sheet, chip: Device | None, path: Path) -> tuple[pa.Table, Counter[str]]:
    cases = sheet_cases(sheet, _LABEL_FIELDS)
    if has_plan(cases).any():
        raise InputError(
            f"{path}: has the plan column {plan_names(cases)[0]}, but measurements are compared with the stock "
            "operator's plan; remove the plan columns if that is what was timed"
        )
    labels = MEASUREMENTS.conform(cases.select([name for name in _LABEL_FIELDS if name in cases.column_names]))
    keys = cases.select(CASES.arrow.names[1:])
    keys = keys.append_column("device", _devices(sheet, chip))
    keys = keys.append_column("source", labels["source"].fill_null("silicon"))
    keys = keys.append_column("method", pc.coalesce(labels["method"], _default_methods(cases, path)))
    timings = {"measured_us": _durations(sheet)} | pipe_times(sheet)
    first_rows, figures, reasons = reduce_repeats(keys, case_flops(cases), timings)
    names = {name: cases[name] for name in ("case_id", "family") if name in cases.column_names}
    timed = pa.table(names | {name: keys[name] for name in keys.column_names}).take(first_rows)
    return pa.table({name: timed[name] for name in timed.column_names} | figures), Counter(reasons)


def _devices(sheet: Sheet, chip: Device | None) -> pa.Array:
    def sku(text: str) -> str:
        return chip.sku if chip and name_key(text) == name_key(chip.sku) else load_device(text).sku

    column = sheet.find(*_DEVICE_NAMES)
    if not column and not chip:
        raise InputError(f"{sheet.origin}: does not name its chip; add a device column, or give --device")
    named = sheet.parsed(column, sku, pa.string()) if column else pa.nulls(len(sheet), pa.string())
    if chip:
        return named.fill_null(chip.sku)
    sheet.require(named.is_valid(), column or "", lambda _: "is empty; fill it in, or give --device")
    return named


def _durations(sheet: Sheet) -> pa.Array:
    names = sheet.find_all(_UNIT_BY_NAME)
    if not names:
        bare = sheet.find(*_TIME_WORDS)
        cause = (
            f"{bare} has no unit; name it measured_us, measured_ms or measured_ns" if bare else "no measured_us column"
        )
        raise InputError(f"{sheet.origin}: {cause}")
    if len(names) > 1 and sheet.keys[names[0]] != "measuredus":
        raise InputError(f"{sheet.origin}: both {names[0]} and {names[1]} are times; name the right one measured_us")
    unit = _UNIT_BY_NAME[sheet.keys[names[0]]]
    return pc.multiply(sheet.floats(names[0], unit), float(_MICROSECONDS[unit]))
