"""Tables that tools make from profiles: a row for each shape of one operator, under the profiler's column names."""

import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.readers.cases.fields import CASE_FIELDS, DEVICE_NAMES, ID_NAMES
from pipeline.readers.cases.plan_fields import PLAN_FIELDS
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.timings.durations import duration_columns, durations

_TENSORS = ("Input Shapes", "Input Data Types", "Output Shapes")
_AVERAGED = re.compile(r"^(profiling )?average (?=ai)", re.IGNORECASE)


def is_operator_table(sheet: Sheet) -> bool:
    """With columns that a profile never has, it is a case file."""
    own = ("m", "attributes", "trans_a", "trans_b", *CASE_FIELDS["trans_b"].aliases, *ID_NAMES, *DEVICE_NAMES)
    plans = (name for field, (_, aliases) in PLAN_FIELDS.items() for name in (field, *aliases))
    return all(map(sheet.find, _TENSORS)) and not sheet.find(*own, *plans)


def operator_of_file(path: Path) -> str | None:
    """Such a table is named after its operator, as in QuantBatchMatmulV3.csv."""
    match = re.match(r"[a-z]*matmul[a-z]*\d*", path.name, re.IGNORECASE)
    return match[0] if match else None


def as_profile(sheet: Sheet, operator: str | None) -> Sheet:
    """With the operator and the duration columns of a profile."""
    times = durations(sheet) if duration_columns(sheet) else pa.nulls(len(sheet), pa.float64())
    table = sheet.table.drop_columns(list(duration_columns(sheet))).append_column("Task Duration(us)", times)
    if not sheet.find("OP Type", "Type"):
        quantised = pc.match_substring(sheet.text(sheet.find("Input Data Types") or ""), "int8", ignore_case=True)
        kinds = pa.repeat(operator, len(sheet)) if operator else pc.if_else(quantised, "QuantBatchMatmul", "MatMul")
        table = table.append_column("OP Type", kinds)
    shorter = {name: _AVERAGED.sub("", name) for name in table.column_names}
    return replace(sheet, table=table.rename_columns({old: new for old, new in shorter.items() if not sheet.find(new)}))
