"""Reads cases, with their plans if they have any, from every layout of file and from --shape."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import CASES
from pipeline.bmm.tables.result_columns import RESULT_COLUMNS
from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.readers.cases.fields import CASE_FIELDS, ID_NAMES, Field, Given, names_of
from pipeline.readers.cases.operator_tests import SHAPE_NAMES, runnable_rows, with_plain_columns
from pipeline.readers.cases.plan_fields import LABELS, PLAN_FIELDS, with_plan_npu
from pipeline.readers.cases.result_files import carried_names
from pipeline.readers.cases.rules import MAX_CASES, complete_cases
from pipeline.readers.cases.stray_columns import refuse_near_misses
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.sheets.table_file import read_sheet
from pipeline.readers.timings.profiles import PROFILE_NAMES, is_profile_sheet, read_profile

# Not part of a case, but other commands look for them under these names and types.
_DEVICE = {"device": Field(Sheet.text, ("sku", "soc_version"))}
_COMPANIONS = _DEVICE | {
    "family": Field(Sheet.text),
    "measured_us": Field(lambda sheet, name: sheet.floats(name, "us")),
}
FIELDS = CASE_FIELDS | PLAN_FIELDS
KNOWN_NAMES = (*names_of(FIELDS | _COMPANIONS), *ID_NAMES, *SHAPE_NAMES, *PROFILE_NAMES)

_PROFILE_MARK = {b"layout": b"profile"}


def read_cases(path: Path | GivenTable) -> pa.Table:
    """A case table: the columns of CASES, any plan_* columns, and then the file's other columns."""
    sheet = read_sheet(path, KNOWN_NAMES)
    if not is_profile_sheet(sheet):
        return sheet_cases(runnable_rows(sheet))
    columns = [*CASES.arrow.names, "op_type", "calls", "measured_us", "transposes_assumed"]
    return read_profile(sheet).kernels.select(columns).replace_schema_metadata(_PROFILE_MARK)


def shape_cases(shapes: Sequence[str], dtype: str | None = None, **columns: object) -> pa.Table:
    """Cases from B,M,N,K texts. `columns` are other case columns, such as trans_b=True; None is not given."""
    shared = {name: [str(value)] for name, value in (columns | {"dtype": dtype}).items() if value is not None}
    sheets = (Sheet(f"--shape {shape}", pa.table({"shape": [shape], **shared})) for shape in shapes)
    return pa.concat_tables(map(sheet_cases, sheets)).combine_chunks()


def is_profile(cases: pa.Table) -> bool:
    return bool(cases.schema.metadata == _PROFILE_MARK)


def no_chip_error(origin: object, remedy: str) -> InputError:
    return InputError(f"{origin}: a profile does not name its chip; {remedy}")


def plan_names(cases: pa.Table) -> list[str]:
    """The table's columns that shape a plan."""
    return [name for name in cases.column_names if name in PLAN_FIELDS and name not in LABELS]


def has_plan(cases: pa.Table) -> np.ndarray:
    """For each row, whether it states any field of a plan."""
    stated = np.zeros(cases.num_rows, bool)
    for name in plan_names(cases):
        stated |= cases[name].is_valid().to_numpy()
    return stated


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
    columns = dict(zip(cases.column_names, cases.columns, strict=True))
    columns |= {name: given.values[name] for name in PLAN_FIELDS | _COMPANIONS | more_fields if name in given.values}
    return pa.table(columns | {new: sheet.table[name] for name, new in carried_names(sheet, others).items()})
