"""Reads timings of the stock operator and of users' kernels, from a table of cases or from a profile."""

import logging
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import CASES, case_records
from pipeline.errors import InputError, did_you_mean
from pipeline.given_table import GivenTable
from pipeline.hardware.devices import Device, load_device
from pipeline.lake.tables.measurements import MEASUREMENT_ACCOUNTING, MEASUREMENTS, SOURCES
from pipeline.readers.cases.fields import CASE_FIELDS, DEVICE_NAMES, Field, names_of, text_field
from pipeline.readers.cases.operator_tests import SHAPE_NAMES
from pipeline.readers.cases.plan_fields import has_plan, plan_names
from pipeline.readers.cases.read import KNOWN_NAMES, case_rows, no_chip_error, profile_of, read_table, sheet_cases
from pipeline.readers.cases.result_files import scored_rows
from pipeline.readers.cases.rules import case_flops
from pipeline.readers.sheets.cells import name_key, quoted
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.sheets.table_file import read_header
from pipeline.readers.timings.durations import DURATION_KEYS, duration_columns, durations, unitless_column
from pipeline.readers.timings.kernel_names import MEASURED_KERNEL, KernelNames, kernel_names
from pipeline.readers.timings.operator_tables import is_operator_table, operator_of_file
from pipeline.readers.timings.profile_chip import require_profiled_chip
from pipeline.readers.timings.profiler_db import has_exported_copy, is_profiler_database
from pipeline.readers.timings.profiles import Profile, is_profile_sheet, pipe_times
from pipeline.readers.timings.repeats import reduce_repeats

NOT_A_CASE = "not_a_case"

_SOURCE_BY_KEY = {name_key(source): source for source in SOURCES}
_SOURCE_BY_KEY |= {"hardware": "silicon", "npusim": "vendor_sim", "cannsim": "vendor_sim"}
_SOURCE_BY_KEY |= {"实测": "silicon", "上板": "silicon", "仿真": "vendor_sim"}

log = logging.getLogger("npupipe")


def _source_name(text: str) -> str:
    if (source := _SOURCE_BY_KEY.get(name_key(text))) is None:
        raise InputError(f"{quoted(text)} is not one of {', '.join(SOURCES)}{did_you_mean(text, SOURCES)}")
    return source


_DEVICE_NAMES = (*DEVICE_NAMES, "chip")
_LABEL_FIELDS = {
    "source": Field(text_field(_source_name)),
    "method": Field(Sheet.text, ("测量方法", "测试方法", "计时方式")),
    "chip": Field(Sheet.text),
}
_OWN_NAMES = (*DURATION_KEYS, *names_of(_LABEL_FIELDS))


def holds_timings(path: Path) -> bool:
    """The file is a profile, or its header is that of cases with a time. Nothing else is checked."""
    if path.suffix.lower() == ".db":
        return is_profiler_database(path) and not has_exported_copy(path)
    try:
        header = read_header(path, (*KNOWN_NAMES, *_OWN_NAMES))
    except InputError:
        return False
    if is_profile_sheet(header):
        return True
    if is_operator_table(header) and not header.find("OP Type", "Type") and not operator_of_file(path):
        return False  # It lies among those of all the other operators.
    has_cases = len(header.find_all(names_of(CASE_FIELDS))) > 1 or header.find(*SHAPE_NAMES)
    return bool(has_cases and (duration_columns(header) or unitless_column(header)))


def read_measurements(source: Path | GivenTable, device: str | None = None) -> dict[str, pa.Table]:
    """The tables `measurements` and `measurement_accounting`. `device` serves the rows that name none."""
    sheet, path = read_table(source, _OWN_NAMES), Path(str(source))
    chip = load_device(device) if device else None
    profile = profile_of(sheet, path, only_certain=True)
    timed, reasons = _from_profile(profile, chip, path) if profile else _from_table(sheet, chip, path)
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


def _from_profile(profile: Profile, chip: Device | None, path: Path) -> tuple[pa.Table, Counter[str]]:
    kernels, reasons, _ = profile
    if chip is None:
        raise no_chip_error(path, "give it with --device", kernels)
    require_profiled_chip(kernels, chip, path)
    for name, value in {"device": chip.sku, "source": "silicon"}.items():
        kernels = kernels.append_column(name, pa.repeat(value, kernels.num_rows))
    return kernels.append_column("method", _default_methods(kernels, path)), reasons


def _from_table(whole: Sheet, chip: Device | None, path: Path) -> tuple[pa.Table, Counter[str]]:
    sheet = case_rows(whole)
    cases = sheet_cases(sheet, _LABEL_FIELDS)
    stated = MEASUREMENTS.conform(cases.select([name for name in _LABEL_FIELDS if name in cases.column_names]))
    keys = dict(zip(CASES.arrow.names, cases.columns, strict=False)) | {
        "device": _devices(sheet, chip),
        "source": stated["source"].fill_null("silicon"),
        "method": pc.coalesce(stated["method"], _default_methods(cases, path)),
    }
    read = {name: cases[name] for name in cases.column_names if name not in _LABEL_FIELDS}
    names = kernel_names(pa.table(read | keys), scored_rows(sheet))
    _check_kernels(cases, names, sheet.origin)
    keys |= names._asdict()
    keys |= {name: pc.if_else(names.has_plan, cases[name], None) for name in plan_names(cases)}
    # A name could be a kernel's, but a number only counts rows.
    named = pc.if_else(pc.utf8_is_digit(cases["case_id"]), None, cases["case_id"])
    timings = {"measured_us": durations(sheet)} | pipe_times(sheet)
    first_rows, figures, reasons = reduce_repeats(pa.table(keys | {"case_id": named}), case_flops(cases), timings)
    timed = pa.table(keys | {name: cases[name] for name in {"family"} & set(cases.column_names)}).take(first_rows)
    counts = Counter(reasons) + Counter({NOT_A_CASE: len(whole) - len(sheet)})
    return pa.table({name: timed[name] for name in timed.column_names} | figures), counts


def _check_kernels(cases: pa.Table, names: KernelNames, origin: str) -> None:
    if names.has_plan.any():  # A bad cell must stop this file, and not every later fit and sweep on the lake.
        from pipeline.bmm.tables.user_plans import stated_plans
        from pipeline.hardware.machine import load_machine

        planned = cases.filter(names.has_plan)
        try:
            stated_plans(planned, case_records(planned), load_machine())
        except InputError as problem:
            raise InputError(f"{origin}: {problem}") from None
    if count := (has_plan(cases) & ~names.has_plan).sum():
        log.warning(
            "%s: %d times came with the input of this result, so they are not stored as times of its plans. "
            "If you did time these plans, remove the columns %s and transposes_assumed.",
            *(origin, count, MEASURED_KERNEL),
        )
    elif len(others := names.kernel.filter(~names.has_plan).drop_null()):
        log.warning(
            "%s: %d rows time a kernel that is not the stock operator and state no plan, such as %s. "
            "They are stored and compared, but only with plan columns can they be fitted or picked.",
            *(origin, len(others), quoted(others[0].as_py())),
        )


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
