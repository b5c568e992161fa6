"""Operator teams' test lists, whose cells hold a call's tensors as tuples and its attributes as a dictionary."""

import ast
import json
import logging
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.readers.cases.fields import CASE_FIELDS, DTYPE_WORD, names_of
from pipeline.readers.cases.signatures import Call, Signature, call_fields, signature_of
from pipeline.readers.cases.tensors import Shape
from pipeline.readers.sheets.cells import name_key, parse_flag, parse_shape, plain, quoted
from pipeline.readers.sheets.sheet import Sheet

# A kernel's inputs. The original shapes come first: in the NZ format the others are padded and tiled.
_KERNEL_SHAPES = ("input_ori_shapes", "input_shapes")
# The tensors of an API call. The views end with the output, where the call takes one.
_VIEWS = "tensor_view_shapes"
_API_SHAPES = (_VIEWS, "input_shape", "shapes", "输入shape", "输入形状", "shape")
SHAPE_NAMES = (*_KERNEL_SHAPES, *_API_SHAPES)

_OPERATORS = ("op_name", "api_name", "operator", "op_type", "算子")
_ATTRIBUTE_NAMES = ("attributes", "attrs")
_OUTPUT_SHAPES = ("output_ori_shapes", "output_shapes", "output_shape")
_ATTRIBUTES = {
    field: {name_key(name) for name in (field, *CASE_FIELDS[field].aliases)}
    for field in ("trans_a", "trans_b", "enable_hf32")
}
_HF32_MODES = {"opimplmode": ("64",), "cubemathtype": ("1", "3")}
# Columns that only restate the case or steer the test tool.
_CONSUMED = (
    "input_formats",
    "input_ori_formats",
    "output_formats",
    "output_ori_formats",
    "tensor_formats",
    "tensor_view_strides",
    "output_tensor_indexes",
    *_OUTPUT_SHAPES,
    *_ATTRIBUTE_NAMES,
)

log = logging.getLogger("npupipe")


def runnable_rows(sheet: Sheet) -> Sheet:
    """Leaves out tests that are switched off, or whose input the operator is meant to reject."""
    keep = np.ones(len(sheet), bool)
    if enabled := sheet.find("is_enabled"):
        keep &= np.asarray(sheet.flags(enabled).fill_null(True))
    if outcome := sheet.find("exp_outcome"):
        keep &= np.asarray(sheet.parsed(outcome, lambda text: plain(text) != "reject", pa.bool_()).fill_null(True))
    if error := sheet.find("expected_error_msg"):
        keep &= np.asarray(sheet.text(error).is_null())
    sheet = _kept(sheet, keep, "are disabled or expected to be rejected")
    if len(sheet) and (operator := _operator_column(sheet)):
        is_matmul = sheet.parsed(operator, lambda text: signature_of(text) is not None, pa.bool_()).fill_null(True)
        if not pc.any(is_matmul).as_py():
            raise sheet.error(0, operator, f"{quoted(str(sheet.text(operator)[0]))} is not a plain or batched matmul")
        return _kept(sheet, np.asarray(is_matmul), "are not plain or batched matmuls")
    return sheet


def _kept(sheet: Sheet, keep: np.ndarray, reason: str) -> Sheet:
    if keep.all():
        return sheet
    log.info("%s: left out %d of %d rows, which %s.", sheet.origin, (~keep).sum(), len(keep), reason)
    return sheet.select(keep)


def _shape_columns(sheet: Sheet) -> list[str]:
    """The looser names count only where nothing else gives the sizes, and a cell holds several tensors."""
    if names := sheet.find_all(_KERNEL_SHAPES):
        return names
    if sheet.find(*names_of({field: CASE_FIELDS[field] for field in ("m", "a_shape")})):
        return []
    names = sheet.find_all(_API_SHAPES)
    return [name for name in names if pc.any(pc.match_substring_regex(sheet.text(name), r";|[)\]]\s*,")).as_py()][:1]


def _operator_column(sheet: Sheet) -> str | None:
    names = _shape_columns(sheet)
    return sheet.find(*_OPERATORS[: 1 if sheet.find(*_KERNEL_SHAPES) else None]) if names else None


def with_plain_columns(sheet: Sheet) -> Sheet:
    """Restates the tuples as the a_shape, b_shape, bias_shape and flag columns of any case file."""
    if not (names := _shape_columns(sheet)):
        return sheet
    rows = _call_rows(sheet, names)
    if more := sum(row.pop("has_more_inputs") for row in rows):
        log.warning("%s: %d cases also add a matrix or apply scales, which is not modelled.", sheet.origin, more)
    fields = dict.fromkeys(field for row in rows for field in row)
    columns: dict[str, list[Any]] = {field: [row.get(field) for row in rows] for field in fields}
    if formats := sheet.find("input_formats", "tensor_formats"):
        columns["b_nz"] = sheet.values(formats, lambda text: "NZ" in "".join(_items(text)[1:2]).upper())
    if formats := sheet.find("output_formats"):
        columns["out_nd"] = sheet.values(formats, lambda text: "NZ" not in text.upper())
    table = sheet.table.drop_columns([*names, *sheet.find_all(_CONSUMED)])
    for field, values in columns.items():
        # The brackets keep the name apart from a column of the user's, which must then agree with it.
        table = table.append_column(f"<{field}>", pa.array(values))
    return replace(sheet, table=table)


def _call_rows(sheet: Sheet, names: list[str]) -> list[dict[str, Any]]:
    def cells(name: str | None, parse: Any) -> list[Any]:
        return sheet.values(name, parse) if name else [None] * len(sheet)

    is_api, has_views = not sheet.find(*_KERNEL_SHAPES), names == sheet.find_all([_VIEWS])
    states_flags = sheet.find(*names_of({field: CASE_FIELDS[field] for field in ("trans_a", "trans_b")}))
    rows = []
    for signature, attributes, outputs, places, strides, dtypes, *tensors in zip(
        cells(_operator_column(sheet), signature_of),
        cells(sheet.find(*_ATTRIBUTE_NAMES), _attribute_fields),
        cells(sheet.find(*_OUTPUT_SHAPES), _readable_shapes),
        cells(sheet.find("output_tensor_indexes"), parse_shape),
        cells(sheet.find("tensor_view_strides"), _shapes),
        cells(sheet.find("tensor_dtypes"), DTYPE_WORD.findall),
        *(cells(name, _shapes) for name in names),
        strict=True,
    ):
        signature, row = signature or Signature(), dict(attributes or {})
        shapes, output = list(next(filter(None, tensors), [])), (outputs or [()])[0]
        if has_views and (place := _output_place(shapes, places, signature)) is not None:
            output, shapes[place] = shapes[place], ()
            row |= {"dtype_c": dtypes[place]} if place < len(dtypes or ()) else {}
        flags = {flag: row[flag] for flag in ("trans_a", "trans_b") if flag in row}
        call = Call(shapes, flags, () if states_flags else output, strides or ())
        rows.append(row | call_fields(call, signature, is_api))
    return rows


def _output_place(shapes: list[Shape], stated: Shape | None, signature: Signature) -> int | None:
    if stated:
        return stated[0] if stated[0] < len(shapes) else None
    inputs = 2 if signature in (Signature(), Signature(bias=None)) else 3
    return len(shapes) - 1 if len(shapes) > inputs and len(shapes[-1]) >= min(len(shapes[0]), len(shapes[1])) else None


def _literal(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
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


def _shapes(text: str) -> list[Shape]:
    return [parse_shape(item) for item in _items(plain(text).replace("none", "None"))]


def _readable_shapes(text: str) -> list[Shape]:
    """An output's shape only helps, so a cell that holds something else is no reason to refuse the row."""
    with suppress(InputError):
        shapes = _shapes(text)
        return [sum(shapes, ())] if all(len(shape) == 1 for shape in shapes) else shapes
    return []


def _attribute_fields(text: str) -> dict[str, Any]:
    attributes = _literal(text)
    if not isinstance(attributes, dict):
        raise InputError(f"{quoted(text)} is not a dictionary such as {{'adj_x1': False}}")
    # A leading # comments an attribute out.
    active = {name_key(str(key)): str(value) for key, value in attributes.items() if not str(key).startswith("#")}
    fields: dict[str, Any] = {
        field: parse_flag(active[key]) for field, keys in _ATTRIBUTES.items() for key in sorted(keys & active.keys())
    }
    if any(active.get(key) in modes for key, modes in _HF32_MODES.items()):
        fields["enable_hf32"] = True
    return fields
