"""The case lists of ATK, the vendor's API test kit: JSON with each call's tensors and attributes under `inputs`."""

import json
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.readers.sheets.sheet import Sheet


def is_atk_sheet(sheet: Sheet) -> bool:
    return bool(sheet.find("inputs") and sheet.find("aclnn_name", "api_type", "name") and not sheet.find("m"))


def with_call_columns(sheet: Sheet) -> Sheet:
    """As the columns of a test CSV. The rest of the file steers the kit."""
    inputs = sheet.find("inputs") or ""
    rows = []
    for row, text in enumerate(sheet.text(inputs).to_pylist()):
        try:
            rows.append(_call(json.loads(text)))
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            raise sheet.error(row, inputs, "is not a list of objects with a name, a dtype and a shape") from None
    columns = {name: pa.array([row[name] for row in rows]) for name in rows[0]}
    if operators := [sheet.text(name) for name in sheet.find_all(("aclnn_name", "name"))]:
        columns["api_name"] = pc.coalesce(*operators)
    columns |= {name: sheet.table[name] for name in sheet.find_all(("id", "expected_error_msg"))}
    return replace(sheet, table=pa.table(columns))


def _call(inputs: list[Any]) -> dict[str, str]:
    inputs = [item for item in inputs if not isinstance(item, list)]  # A list is an array of attributes.
    tensors = [item for item in inputs if item.get("type", "tensor" if item.get("shape") else "attr") == "tensor"]
    values = {item["name"]: item.get("range_values") for item in inputs if item not in tensors and item.get("name")}
    values = {name: value[0] if isinstance(value, list) and value else value for name, value in values.items()}
    return {
        "input_shape": json.dumps([item["shape"] for item in tensors]),
        "dtype": ";".join(item["dtype"] for item in tensors),
        "attributes": json.dumps({name: value for name, value in values.items() if value is not None}),
    }
