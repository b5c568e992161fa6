"""Which columns of a sheet describe a plan. Whether the plan is a good or a possible one is the model's business."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.tables.plan_columns import PLAN_COLUMNS, branch_name
from pipeline.columns import Column
from pipeline.readers.cases.fields import Field, text_field
from pipeline.readers.sheets.sheet import Sheet

# These label a plan and do not shape it. Without the prefix, such a column is the user's own.
LABELS = ("plan_case_id", "plan_npu", "plan_op", "plan_note")


def _reader(column: Column) -> Callable[[Sheet, str], pa.Array]:
    if column.name == "plan_branch":
        return text_field(branch_name)
    if pa.types.is_boolean(column.type):
        return Sheet.flags
    if pa.types.is_integer(column.type):
        return Sheet.integers
    return Sheet.floats if pa.types.is_floating(column.type) else Sheet.text


PLAN_FIELDS = {
    column.name: Field(_reader(column), () if column.name in LABELS else (column.name.removeprefix("plan_"),))
    for column in PLAN_COLUMNS
}


def plan_names(cases: pa.Table) -> list[str]:
    """The table's columns that shape a plan."""
    return [name for name in cases.column_names if name in PLAN_FIELDS and name not in LABELS]


def has_plan(cases: pa.Table) -> np.ndarray:
    """For each row, whether it states any field of a plan."""
    stated = np.zeros(cases.num_rows, bool)
    for name in plan_names(cases):
        stated |= cases[name].is_valid().to_numpy()
    return stated


def with_plan_npu(sheet: Sheet) -> Sheet:
    """An `npu` column that names chips, and not card numbers or hosts, is `plan_npu` without its prefix."""
    name = sheet.find("npu")
    if not name or sheet.find("plan_npu"):
        return sheet
    names_chip = pc.match_substring_regex(sheet.text(name), r"^(ascend|9[15]0[a-z_]|310b)", ignore_case=True)
    if not pc.any(names_chip).as_py():
        return sheet
    return replace(sheet, table=sheet.table.rename_columns({name: "plan_npu"}))
