"""The columns that make a case more than a plain BMM: row pitches, scales and groups."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import GROUPED, MAX_DIMENSION, SCALE_KINDS, TRANSPOSED, operators_of
from pipeline.bmm.group_sizes import EQUAL, UNIFORM, group_rows, listed_rows
from pipeline.errors import InputError
from pipeline.hardware.dtypes import DTYPE_BYTES, DTYPES
from pipeline.readers.cases.fields import Given

Columns = dict[str, pa.Array]


def add_group_fields(given: Given) -> None:
    """Fills in group_sizes for a GroupedMatmul, and the batches and the rows that follow from it."""
    is_grouped = operators_of(given.get("op_type", pa.string())) == GROUPED
    is_grouped |= np.asarray(pc.not_equal(given.get("group_sizes", pa.string()).fill_null(""), ""))
    if not is_grouped.any():
        return
    names = ("group_sizes", "batch", "batch_a", "batch_b", "m")
    kinds = (pa.string(), *[pa.int64()] * 4)
    rows = list(zip(*(given.get(name, kind).to_pylist() for name, kind in zip(names, kinds, strict=True)), strict=True))
    for row in np.flatnonzero(is_grouped).tolist():
        try:
            rows[row] = _grouped(*rows[row])
        except InputError as problem:
            raise given.sheet.error(row, given.label("group_sizes"), problem) from None
    for name, kind, values in zip(names, kinds, zip(*rows, strict=True), strict=True):
        given.values[name] = pa.array(values, kind)


def _grouped(
    form: str | None, batch: int | None, batch_a: int | None, batch_b: int | None, m: int | None
) -> tuple[str, int | None, int | None, int | None, int | None]:
    listed = listed_rows(form or "")
    groups = batch_b or batch or len(listed) or 1
    form = form or (EQUAL if (batch_a or batch or 1) == groups else UNIFORM)
    if listed and len(listed) != groups:
        raise InputError(f"lists {len(listed)} groups, but the batch is {groups}")
    if batch_a not in (None, groups if form == EQUAL else 1):
        raise InputError(f"batch_a is {batch_a}; unless the groups are equal it must be 1, with all rows in m")
    m = sum(listed) if m is None and listed else m
    if form != EQUAL and m is not None and m <= MAX_DIMENSION and groups > 0:
        group_rows(form, groups, m)
    return form, batch, groups if form == EQUAL else 1, groups, m


def with_operator_columns(given: Given, columns: Columns, batch: np.ndarray) -> Columns:
    """Checks them, and adds what op_type and the types' names imply."""
    m, n, k = (columns[size].to_numpy() for size in "mnk")
    trans_a, trans_b, b_nz = (np.asarray(columns[name]) for name in ("trans_a", "trans_b", "b_nz"))
    pitches = {name: columns[name].to_numpy() for name in ("pitch_a", "pitch_b", "pitch_c")}
    is_transposed = operators_of(columns["op_type"]) == TRANSPOSED
    pitches["pitch_c"] = np.where(is_transposed & (pitches["pitch_c"] == 0), batch * n, pitches["pitch_c"])
    for (name, pitch), row in zip(pitches.items(), (np.where(trans_a, m, k), np.where(trans_b, k, n), n), strict=True):
        for at in np.flatnonzero((pitch != 0) & (pitch < row))[:1].tolist():
            raise given.sheet.error(at, given.label(name), f"must be 0, or at least a stored row's {row[at]} elements")
    given.require(~b_nz | (pitches["pitch_b"] == 0), "pitch_b", lambda _: "an NZ operand has no pitch")
    has_axes = pc.or_(*(pc.not_equal(columns[f"batch_shape_{side}"], "") for side in "ab"))
    grouped = pc.not_equal(columns["group_sizes"], "")
    given.require(pc.invert(pc.and_(grouped, has_axes)), "group_sizes", lambda _: "groups have no batch axes")
    return columns | {"pitch_c": pa.array(pitches["pitch_c"]), "scale_kind": _scale_kinds(given, columns)}


def _scale_kinds(given: Given, columns: Columns) -> pa.Array:
    kinds = columns["scale_kind"]
    for field in ("dtype", "dtype_a"):
        if (label := given.label(field)) in given.columns and pc.any(pc.starts_with(columns["dtype_a"], "fp8")).as_py():
            says_mx = pc.match_substring_regex(given.sheet.text(label), r"^\W*mxfp8", ignore_case=True).fill_null(False)
            kinds = pc.if_else(pc.and_(says_mx, pc.equal(kinds, "")), "mx", kinds)
    kind = np.array(SCALE_KINDS)[pc.index_in(kinds, pa.array(SCALE_KINDS)).to_numpy()]
    a, b, c = (DTYPE_BYTES[pc.index_in(columns[f"dtype_{side}"], pa.array(DTYPES)).to_numpy()] for side in "abc")
    mx_types = np.asarray(pc.match_substring_regex(columns["dtype_b"], "^fp[48]"))
    rules = {
        "mx": (mx_types, "fp8 or fp4"),
        "per_token": (np.maximum(a, b) <= 1, "inputs of a byte or less"),
        "per_group": (b < a, "a B that is narrower than A"),
        **dict.fromkeys(("per_tensor", "per_channel"), (np.minimum(b, c) <= 1, "a B or an output of a byte or less")),
    }
    for name, (suits, needs) in rules.items():
        for at in np.flatnonzero(~suits & (kind == name))[:1].tolist():
            raise given.sheet.error(at, given.label("scale_kind"), f"{name} scales need {needs}")
    return kinds
