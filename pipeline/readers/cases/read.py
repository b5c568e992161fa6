"""Reads cases, with their plans if they have any, from every layout of file and from --shape."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import CASES
from pipeline.bmm.tables.result_columns import RESULT_COLUMNS
from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.readers.cases.atk import is_atk_sheet, with_call_columns
from pipeline.readers.cases.defaults import report_defaults
from pipeline.readers.cases.fields import CASE_FIELDS, DEVICE_NAMES, ID_NAMES, Field, Given, names_of
from pipeline.readers.cases.operator_tests import SHAPE_NAMES, runnable_rows, with_plain_columns
from pipeline.readers.cases.plan_fields import PLAN_FIELDS, with_plan_npu
from pipeline.readers.cases.plan_fields import has_plan as has_plan
from pipeline.readers.cases.result_files import carried_names, is_result, scored_rows
from pipeline.readers.cases.rules import MAX_CASES, complete_cases
from pipeline.readers.cases.stray_columns import refuse_near_misses
from pipeline.readers.cases.tuner import is_tuner_sheet, plain_matmul_rows, with_tuner_columns
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.sheets.table_file import read_sheet
from pipeline.readers.timings.coverage import as_metadata
from pipeline.readers.timings.durations import DURATION_KEYS, duration_columns, durations
from pipeline.readers.timings.kernel_names import MEASURED_KERNEL, STOCK, kernel_names
from pipeline.readers.timings.operator_tables import as_profile, is_operator_table, operator_of_file
from pipeline.readers.timings.profile_chip import CHIP_COLUMNS
from pipeline.readers.timings.profile_chip import no_chip_error as no_chip_error
from pipeline.readers.timings.profiler_db import database_sheet
from pipeline.readers.timings.profiles import (
    GUESS_COLUMNS,
    PIPE_COLUMNS,
    PIPE_NAMES,
    PROFILE_NAMES,
    UNREADABLE,
    Profile,
    is_profile_sheet,
    read_profile,
)
from pipeline.unread_files import SQLITE_MARK, first_bytes, naming_mistaken

# Not part of a case, but other commands look for them under these names and types.
_DEVICE = {"device": Field(Sheet.text, DEVICE_NAMES[1:])}
_COMPANIONS = _DEVICE | {
    "family": Field(Sheet.text),
    "measured_us": Field(lambda sheet, name: sheet.floats(name, "us")),
}
FIELDS = CASE_FIELDS | PLAN_FIELDS
KNOWN_NAMES = (*names_of(FIELDS | _COMPANIONS), *ID_NAMES, *SHAPE_NAMES, *PROFILE_NAMES)

# Columns that other readers and commands use, under the names that they have.
_READ_ELSEWHERE: tuple[str, ...] = (
    *PIPE_NAMES,
    *CHIP_COLUMNS,
    *ID_NAMES,
    "folder",
    "calls",
    *GUESS_COLUMNS,
    *("part", "phase", "tokens"),
    "op_name",
    "api_name",
    "operator",
)
_READ_ELSEWHERE += ("is_enabled", "exp_outcome", "expected_error_msg", "source", "method", "kernel", MEASURED_KERNEL)
_PROFILE_MARK = {b"layout": b"profile"}


def read_cases(path: Path | GivenTable) -> pa.Table:
    """A case table: the columns of CASES, any plan_* columns, and then the file's other columns."""
    with naming_mistaken(path, holds_cases=True):
        sheet = read_table(path)
        profile = profile_of(sheet, Path(str(path)))
        if profile is None:
            return listed_cases(sheet)
    columns = [*CASES.arrow.names, "calls", "measured_us", *GUESS_COLUMNS]
    if is_profile_sheet(sheet):
        columns += [name for name in (*PIPE_COLUMNS, *CHIP_COLUMNS) if name in profile.kernels.column_names]
    metadata = _PROFILE_MARK | as_metadata(profile.left_out)
    return profile.kernels.select(columns).replace_schema_metadata(metadata if is_profile_sheet(sheet) else {})


def read_table(path: Path | GivenTable, more_names: Sequence[str] = ()) -> Sheet:
    if isinstance(path, Path) and (path.suffix.lower() == ".db" or first_bytes(path).startswith(SQLITE_MARK)):
        return database_sheet(path)
    return read_sheet(path, (*KNOWN_NAMES, *more_names))


def profile_of(sheet: Sheet, path: Path, only_certain: bool = False) -> Profile | None:
    """Of a profile, or of a table that was made from one."""
    if is_profile_sheet(sheet):
        return read_profile(sheet, only_certain)
    if not is_operator_table(sheet):
        return None
    profile = read_profile(as_profile(sheet, operator_of_file(path)), only_certain)
    if profile.reasons[UNREADABLE] and not operator_of_file(path) and not sheet.find("OP Type", "Type"):
        raise InputError(f"{path}: names no operator, and not all its shapes are a matmul's; add an OP Type column")
    return profile


def case_rows(sheet: Sheet) -> Sheet:
    """The rows that are cases to run, with other tools' ways of writing them restated."""
    if len(sheet) and is_tuner_sheet(sheet):
        return with_tuner_columns(plain_matmul_rows(sheet))
    return runnable_rows(with_call_columns(sheet) if len(sheet) and is_atk_sheet(sheet) else sheet)


def listed_cases(sheet: Sheet) -> pa.Table:
    """A time comes with the name of its kernel, since a result will show it beside other plans."""
    sheet = case_rows(sheet)
    cases = sheet_cases(sheet)
    if "measured_us" not in cases.column_names:
        if not has_plan(cases).any() or len(duration_columns(sheet)) != 1:
            return cases
        cases = cases.append_column("measured_us", durations(sheet))
    names = kernel_names(cases, scored_rows(sheet))
    # A timed plan is named afresh, since a result states it in more columns than its input did.
    cases = cases.select([name for name in cases.column_names if name != MEASURED_KERNEL])
    kernels = pc.if_else(names.has_plan, kernel_names(cases).kernel, names.kernel).fill_null(STOCK)
    return cases.append_column(MEASURED_KERNEL, pc.if_else(cases["measured_us"].is_valid(), kernels, None))


def shape_cases(shapes: Sequence[str], dtype: str | None = None, **columns: object) -> pa.Table:
    """Cases from B,M,N,K texts. `columns` are other case columns, such as trans_b=True; None is not given."""
    shared = {name: [str(value)] for name, value in (columns | {"dtype": dtype}).items() if value is not None}
    sheets = (Sheet(f"--shape {shape}", pa.table({"shape": [shape], **shared})) for shape in shapes)
    return pa.concat_tables(map(sheet_cases, sheets)).combine_chunks()


def is_profile(cases: pa.Table) -> bool:
    return bool(_PROFILE_MARK.items() <= (cases.schema.metadata or {}).items())


def sheet_cases(sheet: Sheet, more_fields: dict[str, Field] | None = None) -> pa.Table:
    """One case for each row. `more_fields` become columns too, and are guarded against misspelling."""
    if not len(sheet):
        raise InputError(f"{sheet.origin}: no cases under the header")
    if len(sheet) > MAX_CASES:
        raise InputError(f"{sheet.origin}: {len(sheet):,} cases, and the limit is {MAX_CASES:,}; split the file")
    sheet = with_plan_npu(with_plain_columns(sheet))
    more_fields = more_fields or {}
    given = Given(sheet, FIELDS | _COMPANIONS | more_fields)
    id_column = sheet.find(*ID_NAMES)
    others = [name for name in sheet.table.column_names if name not in given.columns and name != id_column]
    expected = sheet.find_all(column.name for column in RESULT_COLUMNS)
    refuse_near_misses(given, (name for name in others if name not in expected), FIELDS | _DEVICE | more_fields)
    if "case_id" in others:
        raise InputError(f"{sheet.origin}: both {id_column} and case_id name the case; remove one")

    cases = complete_cases(given, sheet.text(id_column) if id_column else None)
    if sheet.lines is not None and not is_result(sheet):  # Without lines, it was made of a file that is read already.
        used = {*sheet.find_all(_READ_ELSEWHERE), *(name for name, key in sheet.keys.items() if key in DURATION_KEYS)}
        report_defaults(given, [name for name in others if name not in used])
    columns = dict(zip(cases.column_names, cases.columns, strict=True))
    columns |= {name: given.values[name] for name in PLAN_FIELDS | _COMPANIONS | more_fields if name in given.values}
    return pa.table(columns | {new: sheet.table[name] for name, new in carried_names(sheet, others).items()})
