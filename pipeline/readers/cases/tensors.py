"""From the shapes of a matmul's tensors to the fields of its case."""

import math
from collections.abc import Callable
from functools import cache
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from pipeline.bmm.cases import BATCH_AXES, CASES, MAX_DIMENSION
from pipeline.errors import InputError
from pipeline.readers.cases.fields import Given
from pipeline.readers.sheets.cells import parse_shape, shape_text

Shape = tuple[int, ...]


def broadcast(axes_a: Shape, axes_b: Shape) -> Shape:
    """The output's batch axes."""
    if max(len(axes_a), len(axes_b)) > BATCH_AXES:
        raise InputError(f"more than {BATCH_AXES} batch axes")
    pairs = list(zip_longest(reversed(axes_a), reversed(axes_b), fillvalue=1))[::-1]
    both = f"the batch axes {shape_text(axes_a) or 1} and {shape_text(axes_b) or 1}"
    if any(0 in pair or (pair[0] != pair[1] and 1 not in pair) for pair in pairs):
        raise InputError(f"{both} do not broadcast: each pair must be at least 1, and equal or 1 on one side")
    if math.prod(axes := tuple(map(max, pairs))) > MAX_DIMENSION:
        raise InputError(f"{both} make more than the limit of {MAX_DIMENSION:,} matrices")
    return axes


def tensor_fields(a: Shape, b: Shape, bias: Shape, trans_a: bool, trans_b: bool) -> dict[str, Any]:
    """The shapes are as stored, so a transposed A is [..., K, M]."""
    if min(len(a), len(b)) < 2:
        raise InputError("A and B each need a shape of at least two axes")
    k, m = a[-2:] if trans_a else a[:-3:-1]
    n, k_of_b = b[-2:] if trans_b else b[:-3:-1]
    if k != k_of_b:
        raise InputError(
            f"A ({shape_text(a)}) has K = {k} and B ({shape_text(b)}) has K = {k_of_b}; check trans_a and trans_b"
        )
    batch = math.prod(broadcast(a[:-2], b[:-2]))
    bias_rows = math.prod(bias[:-1])
    if bias and (bias[-1] != n or bias[-2:-1] not in ((), (1,)) or bias_rows not in (1, batch)):
        raise InputError(f"the bias ({shape_text(bias)}) must be one row of N = {n}, or one such row for each batch")
    return {
        "batch_shape_a": shape_text(a[:-2]) or "1",
        "batch_shape_b": shape_text(b[:-2]) or "1",
        "m": m,
        "n": n,
        "k": k,
        "has_bias": True if bias else None,  # With no bias shape, a has_bias column may still say so.
        "bias_batched": bias_rows > 1 if bias else None,
    }


def add_shape_fields(given: Given) -> None:
    """Adds what the `shape`, `a_shape`, `b_shape` and `bias_shape` columns say."""
    if "shape" in given.values:
        _add(given, ("shape",), _bmnk_fields)
    if given.values.keys() & {"a_shape", "b_shape", "bias_shape"}:
        _add(given, ("a_shape", "b_shape", "bias_shape", "trans_a", "trans_b"), _operand_fields)


def _bmnk_fields(text: str | None) -> dict[str, Any]:
    lengths = parse_shape(text or "")
    if len(lengths) not in (0, 3, 4):
        raise InputError(f"needs the four numbers B,M,N,K or the three M,N,K, not {len(lengths)}")
    return dict(zip(("k", "n", "m", "batch"), reversed(lengths), strict=False))


def _operand_fields(a: str | None, b: str | None, bias: str | None, trans_a: Any, trans_b: Any) -> dict[str, Any]:
    if not (a or b or bias):
        return {}
    return tensor_fields(parse_shape(a or ""), parse_shape(b or ""), parse_shape(bias or ""), trans_a, trans_b)


def _add(given: Given, sources: tuple[str, ...], fields_of: Callable[..., dict[str, Any]]) -> None:
    label, fields_of = given.label(sources[0]), cache(fields_of)
    rows: list[dict[str, Any]] = []
    try:
        for cells in zip(*(given.get(name, pa.null()).to_pylist() for name in sources), strict=True):
            rows.append(fields_of(*cells))
    except InputError as problem:
        raise given.sheet.error(len(rows), label, problem) from None
    for field in dict.fromkeys(field for row in rows for field in row):
        kind = pa.int64() if field == "batch" else CASES.arrow.field(field).type
        given.add(field, pa.array([row.get(field) for row in rows], kind), label)
