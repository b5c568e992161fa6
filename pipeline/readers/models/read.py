"""A model's matmuls as a case table, for the token counts and the split over chips that the user gives."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from pipeline.errors import InputError, did_you_mean
from pipeline.readers.cases.fields import parse_dtypes
from pipeline.readers.cases.read import sheet_cases
from pipeline.readers.models.config import Decoder, linear_dtype
from pipeline.readers.models.layers import BLOCKS, BOTH, DECODE, PREFILL, Layout, Matmul, step_matmuls
from pipeline.readers.sheets.cells import plain, quoted
from pipeline.readers.sheets.sheet import Sheet

MAX_STEPS = 10_000
MAX_COUNT = 2**24  # Of tokens in a step, and of chips.
_UNQUANTISED = ("fp16", "bf16", "fp32", "hf32")

Value = TypeVar("Value")
log = logging.getLogger("npupipe")


class Step(NamedTuple):
    """As the user wrote it."""

    tokens: Any
    tp: Any = 1
    ep: Any = 1
    dtype: Any = None
    phase: Any = BOTH


def model_cases(model: Decoder, steps: list[Step]) -> pa.Table:
    """Each is named by its part and its tokens, and by any other setting that differs between the steps."""
    if not 1 <= len(steps) <= MAX_STEPS:
        raise InputError(f"{model.origin}: {len(steps):,} steps; there must be from 1 to {MAX_STEPS:,}")
    varied = [name for name in ("tp", "ep", "dtype") if len({str(getattr(step, name)) for step in steps}) > 1]
    rows: dict[str, dict[str, Any]] = {}
    for step in steps:
        tokens, layout, phase = _count(step.tokens, "tokens"), _layout(model, step), plain(str(step.phase))
        if phase not in (DECODE, PREFILL, BOTH):
            raise InputError(f"phase must be decode, prefill or both, not {quoted(phase)}")
        marks = "".join(f"_{name * (name != 'dtype')}{getattr(step, name)}" for name in varied)
        for matmul in step_matmuls(model, tokens, layout):
            if phase == BOTH or matmul.phase in (phase, BOTH):
                name = f"{matmul.part}_t{tokens}{marks}"
                rows[name] = {"case_id": name, "part": matmul.part, "phase": matmul.phase, "tokens": tokens}
                rows[name] |= {"calls": matmul.calls} | _case_columns(matmul)
    if model.quantisation and any(step.dtype is None for step in steps):
        log.info("%s: its linear layers are quantised, to %s; dtype sets another.", model.origin, linear_dtype(model))
    names = dict.fromkeys(name for row in rows.values() for name in row)
    return sheet_cases(
        Sheet(model.origin, pa.table({name: [row.get(name) for row in rows.values()] for name in names}))
    )


def token_counts(given: Any) -> list[Any]:
    """From `1,16,64`, one number, or a list."""
    if isinstance(given, str):
        return plain(given).replace(",", " ").split()
    return list(given) if isinstance(given, Iterable) else [given]


def _count(given: Any, option: str) -> int:
    text = plain(str(given))
    if not (text.isascii() and text.isdigit() and len(text) < 10 and 1 <= int(text) <= MAX_COUNT):
        raise InputError(f"{option} must be a whole number from 1 to {MAX_COUNT:,}, not {quoted(text)}")
    return int(text)


def _by_block(given: Any, option: str, parse: Callable[[Any], Value]) -> dict[str, Value]:
    """From `4`, `4,mlp=1` or a dict. The value with no name is under the empty one."""
    if isinstance(given, Mapping):
        pairs = [(str(block), value) for block, value in given.items()]
    else:
        pairs = [entry.rpartition("=")[::2] for entry in plain(str(given)).split(",")]
    values = {}
    for block, value in ((block.strip(), value) for block, value in pairs):
        if block not in ("", *BLOCKS):
            hint = did_you_mean(block, BLOCKS)
            raise InputError(f"{option}: unknown block {quoted(block)}{hint}; known: {', '.join(BLOCKS)}")
        if block in values:
            raise InputError(f"{option}: {quoted(str(given))} gives {block or 'the whole model'} two values")
        values[block] = parse(value)
    return values


def _dtypes(given: Any) -> str:
    """One name, or `activations;weights`. mxfp8 stays, since it also names the scales."""
    names = ";".join(dict.fromkeys(parse_dtypes(str(given))))
    return "mxfp8" if names == "fp8" and "mxfp8" in plain(str(given)) else names


def _layout(model: Decoder, step: Step) -> Layout:
    tp = {"": 1} | _by_block(step.tp, "tp", lambda value: _count(value, "tp"))
    tp.setdefault("experts", tp.get("mlp", tp[""]))
    dtypes = {} if step.dtype is None else _by_block(step.dtype, "dtype", _dtypes)
    linear = dtypes.get("") or linear_dtype(model)
    unquantised = linear if linear in _UNQUANTISED else model.dtype
    return Layout(
        tp={block: tp.get(block, tp[""]) for block in BLOCKS},
        ep=_count(step.ep, "ep"),
        dtypes={block: dtypes.get(block, unquantised if block == "lm_head" else linear) for block in BLOCKS},
        unquantised=unquantised,
    )


def _case_columns(matmul: Matmul) -> dict[str, Any]:
    """The operators and the layouts are those that vllm-ascend uses."""
    inputs, weights = (parse_dtypes(matmul.dtype) * 2)[:2]
    columns = {"m": matmul.m, "n": matmul.n, "k": matmul.k, "dtype": matmul.dtype, "has_bias": matmul.has_bias}
    columns |= {"b_nz": inputs == weights == "int8"}
    if inputs == weights and inputs in ("int8", "fp8", "fp8_e5m2", "hif8") and matmul.dtype != "mxfp8":
        columns["scale_kind"] = "per_token"
    if matmul.form == "groups":
        columns |= {"op_type": "GroupedMatmul", "batch_a": 1, "batch_b": matmul.batch}
        note = f"assumed: even routing brings {matmul.routed_rows} rows"
        return columns | {"group_sizes": f"uniform rows {matmul.routed_rows}", "assumptions": note}
    if matmul.form != "linear":
        operator = "BatchMatMul" if matmul.form == "heads" else "TransposeBatchMatMul"
        return columns | {"op_type": operator, "batch": matmul.batch}
    if weights in _UNQUANTISED:
        return columns | {"op_type": "MatMul", "trans_b": True}
    return columns | {
        "op_type": "WeightQuantBatchMatmulV2"
        if inputs in _UNQUANTISED
        else "QuantBatchMatmulV3"
        if inputs == weights
        else "QuantBatchMatmulV4"
    }
