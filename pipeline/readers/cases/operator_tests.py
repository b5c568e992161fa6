"""The operator team's test CSV, whose cells hold Python tuples and dictionaries."""

import ast
import logging
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.readers.sheets.cells import name_key, parse_flag, parse_shape, plain, quoted, shape_text
from pipeline.readers.sheets.sheet import Sheet

# The original shapes come first: in the NZ format the others are padded and tiled.
SHAPE_NAMES = ("input_ori_shapes", "input_shapes")

_ATTRIBUTES = {
    "trans_a": ("adjx1", "transposex1", "transa"),
    "trans_b": ("adjx2", "transposex2", "transb"),
    "enable_hf32": ("enablehf32",),
}
_HF32_MODE = 0x40  # Of opImplMode.
# Columns that only restate the case or steer the test tool.
_CONSUMED = (
    "output_shapes",
    "output_ori_shapes",
    "input_formats",
    "input_ori_formats",
    "output_formats",
    "output_ori_formats",
    "attributes",
    *SHAPE_NAMES,
)


def runnable_rows(sheet: Sheet) -> Sheet:
    """Leaves out tests that are switched off, or whose input the operator is meant to reject."""
    keep = np.ones(len(sheet), bool)
    if enabled := sheet.find("is_enabled"):
        keep &= np.asarray(sheet.flags(enabled).fill_null(True))
    if outcome := sheet.find("exp_outcome"):
        keep &= np.asarray(sheet.parsed(outcome, lambda text: plain(text) != "reject", pa.bool_()).fill_null(True))
    if keep.all():
        return sheet
    logging.getLogger("npupipe").info(
        "%s: left out %d of %d rows, which are disabled or expected to be rejected.",
        sheet.origin,
        (~keep).sum(),
        len(keep),
    )
    return sheet.select(keep)


def with_plain_columns(sheet: Sheet) -> Sheet:
    """Restates the tuples as the a_shape, b_shape, bias_shape and flag columns of any case file."""
    if not (names := sheet.find_all(SHAPE_NAMES)):
        return sheet
    if operator := sheet.find("op_name"):
        sheet.values(operator, _require_matmul)
    by_column = [sheet.values(name, _input_shapes) for name in names]
    inputs = [next(filter(None, row), [None] * 3) for row in zip(*by_column, strict=True)]
    columns: dict[str, list[Any]] = {
        field: [shapes[index] for shapes in inputs] for index, field in enumerate(("a_shape", "b_shape", "bias_shape"))
    }
    if attributes := sheet.find("attributes"):
        flags = sheet.values(attributes, _flags)
        columns |= {field: [(row or {}).get(field) for row in flags] for field in _ATTRIBUTES}
    if formats := sheet.find("input_formats"):
        columns["b_nz"] = sheet.values(formats, lambda text: "NZ" in "".join(_items(text)[1:2]).upper())
    if formats := sheet.find("output_formats"):
        columns["out_nd"] = sheet.values(formats, lambda text: "NZ" not in text.upper())
    table = sheet.table.drop_columns(sheet.find_all(_CONSUMED))
    for field, values in columns.items():
        # The brackets keep the name apart from a column of the user's, which must then agree with it.
        table = table.append_column(f"<{field}>", pa.array(values))
    return replace(sheet, table=table)


def _require_matmul(text: str) -> None:
    if name_key(text).removeprefix("batch").rstrip("v0123456789") != "matmul":
        raise InputError(f"{quoted(text)} is not a plain or batched matmul")


def _literal(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise InputError(f"{quoted(text)} is not a Python tuple or dictionary of plain values") from None


def _items(text: str) -> list[str]:
    """The members of ('ND', 'ND') or of ND;ND."""
    if ";" in text or text[0] not in "([":
        return text.strip('"').split(";")
    members = _literal(text)
    return [str(member) for member in (members if isinstance(members, tuple | list) else [members])]


def _input_shapes(text: str) -> list[str | None]:
    return [shape_text(parse_shape(item)) or None for item in [*_items(text), "", "", ""][:3]]


def _flags(text: str) -> dict[str, bool]:
    attributes = _literal(text)
    if not isinstance(attributes, dict):
        raise InputError(f"{quoted(text)} is not a dictionary such as {{'adj_x1': False}}")
    # A leading # comments an attribute out.
    active = {name_key(str(key)): str(value) for key, value in attributes.items() if not str(key).startswith("#")}
    flags = {field: parse_flag(active[key]) for field, keys in _ATTRIBUTES.items() for key in keys if key in active}
    return flags | ({"enable_hf32": True} if active.get("opimplmode") == str(_HF32_MODE) else {})
