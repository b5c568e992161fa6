"""Turns what a sheet states into a case table: shorthands, defaults, checks and names."""

import logging
import math
from collections import Counter
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import CASES, MAX_DIMENSION, MAX_VOLUME, SHAPE_COLUMNS, case_records
from pipeline.errors import InputError
from pipeline.hardware.dtypes import DTYPES, default_output
from pipeline.readers.cases.fields import Given
from pipeline.readers.cases.operators import Columns, add_group_fields, with_operator_columns
from pipeline.readers.cases.tensors import add_shape_fields, broadcast
from pipeline.readers.sheets.cells import parse_shape, shape_text
from pipeline.readers.sheets.equal_rows import equal_rows

MAX_CASES = 2_000_000

_LEAST = {"batch": 1, "batch_a": 1, "batch_b": 1, "m": 1, "n": 1, "k": 0, "deterministic_level": 0}
_LEAST |= {"pitch_a": 0, "pitch_b": 0, "pitch_c": 0}
_FLAG_MARKS = {"trans_a": "_ta", "trans_b": "_tb", "has_bias": "_bias", "bias_batched": "es", "b_nz": "_nz"}


def complete_cases(given: Given, names: pa.Array | None = None) -> pa.Table:
    """The columns of CASES. A case with no name is named after its fields."""
    add_shape_fields(given)
    add_group_fields(given)
    _check_sizes(given)
    stated = given.values | _batches(given) | _dtypes(given)
    columns = {
        column.name: stated.get(column.name, given.get(column.name, column.type)).fill_null(column.default)
        for column in CASES.columns
        if column.name != "case_id"
    }
    given.require(
        pc.or_(columns["has_bias"], pc.invert(columns["bias_batched"])), "bias_batched", lambda _: "needs has_bias"
    )
    sizes = [stated["batch"], *(columns[size] for size in "mnk")]
    volume = math.prod(np.maximum(size.to_numpy(), 1.0) for size in sizes)
    given.require(volume <= MAX_VOLUME, "m", lambda _: f"batch x M x N x K is above the limit of {MAX_VOLUME:.3g}")
    columns = with_operator_columns(given, columns, stated["batch"].to_numpy())
    if names is None:
        return pa.table({"case_id": _descriptions(columns), **columns}, schema=CASES.arrow)
    ids = pc.coalesce(names, _descriptions(columns)) if names.null_count else names
    return distinct_ids(pa.table({"case_id": ids, **columns}, schema=CASES.arrow), given.sheet.origin)


def _check_sizes(given: Given) -> None:
    for size in "mnk":
        if size not in given.values:
            found = ", ".join(given.sheet.table.column_names[:12])
            raise InputError(
                f"{given.sheet.origin}: no {size}; give m, n and k, or a_shape and b_shape (found: {found})"
            )
        given.require(given.values[size].is_valid(), size, lambda _: "is empty")
    for field in (field for field in _LEAST if field in given.values):
        values, least = given.values[field], _LEAST[field]
        row = pc.index(pc.or_(pc.less(values, least), pc.greater(values, MAX_DIMENSION)), True).as_py()
        if row >= 0:
            problem = f"{field} must be from {least} to {MAX_DIMENSION:,}, not {values[row]}"
            raise given.sheet.error(row, given.label(field), problem)


def _batches(given: Given) -> Columns:
    """`batch` is the output's, and stands for an operand's where that is not given."""
    batch = given.get("batch", pa.int64())
    sides = {name: pc.coalesce(given.get(name, pa.int64()), batch).fill_null(1) for name in ("batch_a", "batch_b")}
    columns = sides | {"batch": pc.max_element_wise(*sides.values())}
    shapes = {name: given.get(name, pa.string()).fill_null("") for name in ("batch_shape_a", "batch_shape_b")}
    shaped = np.asarray(pc.or_(*(pc.not_equal(shape, "") for shape in shapes.values())))
    count_a, count_b = (side.to_numpy() for side in sides.values())
    given.require(
        shaped | (count_a == count_b) | (count_a == 1) | (count_b == 1),
        "batch_b",
        lambda row: (
            f"batches of {count_a[row]} and {count_b[row]} do not broadcast; make them equal or one of them 1, "
            "or give the axes, such as batch_shape_a = 2x4 and batch_shape_b = 2x1"
        ),
    )
    if shaped.any():
        columns |= shapes
        for name, values in _from_axes(given, columns, np.flatnonzero(shaped)).items():
            columns[name] = pc.replace_with_mask(columns[name], shaped, values)
    for name in ("batch", "batch_a", "batch_b"):
        stated, actual = given.get(name, pa.int64()), columns[name]
        if (row := pc.index(pc.equal(stated, actual), False).as_py()) >= 0:
            raise given.sheet.error(
                row, given.label(name), f"is {stated[row]}, but other columns make it {actual[row]}"
            )
    return columns


def _from_axes(given: Given, columns: Columns, rows: np.ndarray) -> Columns:
    names = ("batch_a", "batch_b", "batch_shape_a", "batch_shape_b")
    resolve, resolved = cache(_resolved_axes), []
    for row, *cells in zip(rows, *(columns[name].take(rows).to_pylist() for name in names), strict=True):
        try:
            resolved.append(resolve(*cells))
        except InputError as problem:
            raise given.sheet.error(row, given.label("batch_shape_a"), problem) from None
    return {name: pa.array(values) for name, values in zip(("batch", *names), zip(*resolved, strict=True), strict=True)}


def _resolved_axes(count_a: int, count_b: int, shape_a: str, shape_b: str) -> tuple[int, int, int, str, str]:
    """An operand with no axes of its own takes the other's if it has as many matrices. One axis needs no shape."""
    stated = parse_shape(shape_a), parse_shape(shape_b)
    a, b = (
        own or (other if math.prod(other) == count else (count,))
        for own, other, count in ((*stated, count_a), (*stated[::-1], count_b))
    )
    output = broadcast(a, b)
    text_a, text_b = (shape_text(axes) if len(axes) > 1 else "" for axes in (a, b))
    return math.prod(output), math.prod(a), math.prod(b), text_a, text_b


def _dtypes(given: Given) -> Columns:
    """`dtype` stands for the inputs' types where those are not given, and then sets the default output type too."""
    pair = pc.split_pattern(given.get("dtype", pa.string()), ";")
    shared = [pc.list_element(pair, side) for side in (0, 1)]
    own = [given.get(name, pa.string()) for name in ("dtype_a", "dtype_b")]
    given.require(
        pc.or_(*map(pc.equal, shared, own)),
        "dtype",
        lambda row: f"is {shared[0][row]}, but dtype_a and dtype_b are {own[0][row]} and {own[1][row]}",
    )
    hf32 = given.get("enable_hf32", pa.bool_()).fill_null(False)
    columns = {"dtype_c": pc.coalesce(given.get("dtype_c", pa.string()), _default_outputs(shared[0]))}
    for name, values in zip(("dtype_a", "dtype_b"), map(pc.coalesce, own, shared), strict=True):
        columns[name] = pc.if_else(pc.and_(hf32, pc.equal(values, "fp32")), "hf32", values)
    return columns


def _default_outputs(dtypes: pa.Array) -> pa.Array:
    return pa.array(map(default_output, DTYPES)).take(pc.index_in(dtypes, pa.array(DTYPES)))


def distinct_ids(cases: pa.Table, origin: str) -> pa.Table:
    """One id never stands for two different cases: the later ones get #2, #3 and so on."""
    if pc.count_distinct(cases["case_id"]).as_py() == cases.num_rows:
        return cases
    first_rows, group = equal_rows(cases.select(["case_id", *(column.name for column in SHAPE_COLUMNS)]))
    names = cases["case_id"].take(first_rows).to_pylist()
    taken, uses = set(names), Counter[str]()
    if len(taken) == len(names):
        return cases
    for index, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            while f"{name}#{uses[name]}" in taken:
                uses[name] += 1
            names[index] = f"{name}#{uses[name]}"
    logging.getLogger("npupipe").info(
        "%s: different cases are named %r; the later ones get #2, #3 and so on.", origin, uses.most_common(1)[0][0]
    )
    return cases.set_column(0, "case_id", pa.array(names, pa.string()).take(group))


def case_flops(cases: pa.Table) -> np.ndarray:
    return 2.0 * case_records(cases)["rows"] * cases["n"].to_numpy() * cases["k"].to_numpy()


def _descriptions(columns: Columns) -> pa.Array:
    """Names such as 128x8x128x512_bf16_tb, which stay the same when rows are added or moved."""

    def joined(*parts: pa.Array | str, between: str = "") -> pa.Array:
        return pc.binary_join_element_wise(*parts, between)

    def pair(a: pa.Array, b: pa.Array) -> pa.Array:
        same = pc.equal(a, b)
        return a if pc.all(same).as_py() else pc.if_else(same, a, joined(a, "-", b))

    def batch(side: str) -> pa.Array:
        shape = columns[f"batch_shape_{side}"]
        count = columns[f"batch_{side}"].cast(pa.string())
        return pc.if_else(pc.equal(shape, ""), count, pc.replace_substring(shape, "x", "."))

    sizes = joined(pair(batch("a"), batch("b")), *(columns[size].cast(pa.string()) for size in "mnk"), between="x")
    level = columns["deterministic_level"]
    marks = [
        (pc.not_equal(columns["dtype_c"], _default_outputs(columns["dtype_a"])), joined("_to_", columns["dtype_c"])),
        *((columns[flag], mark) for flag, mark in _FLAG_MARKS.items()),
        (pc.invert(columns["out_nd"]), "_outnz"),
        (pc.greater(level, 0), joined("_det", level.cast(pa.string()))),
        *(
            (pc.greater(pitch, 0), joined(f"_p{side}", pitch.cast(pa.string())))
            for side in "abc"
            for pitch in (columns[f"pitch_{side}"],)
        ),
        (pc.not_equal(columns["scale_kind"], ""), joined("_", columns["scale_kind"])),
        (pc.not_equal(columns["group_sizes"], ""), "_grouped"),
    ]
    suffixes = [pc.if_else(applies, mark, "") for applies, mark in marks if pc.any(applies).as_py()]
    return joined(sizes, "_", pair(columns["dtype_a"], columns["dtype_b"]), *suffixes)
