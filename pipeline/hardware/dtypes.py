"""Data types: names, sizes and the codes that records hold."""

import numpy as np

from pipeline.errors import InputError, did_you_mean

_BYTES = {
    "fp16": 2,
    "bf16": 2,
    "fp32": 4,
    "hf32": 4,
    "fp8": 1,
    "fp8_e5m2": 1,
    "hif8": 1,
    "int8": 1,
    "fp4": 0.5,
    "int32": 4,
    "int4": 0.5,
}
DTYPES = tuple(_BYTES)
FP16, BF16, FP32, HF32, FP8, FP8_E5M2, HIF8, INT8, FP4, INT32, INT4 = range(len(DTYPES))
DTYPE_BYTES = np.array(list(_BYTES.values()), dtype=np.float64)
ACCUMULATOR_BYTES = 4

# The types with a rate of their own. fp8_e5m2 runs at the rate of fp8, int32 is only ever an output, and int4 a weight.
RATED_DTYPES = tuple(name for name in DTYPES if name not in ("fp8_e5m2", "int32", "int4"))

_ALIASES = {
    "fp16": ("f16", "float16", "half"),
    "bf16": ("bfloat16",),
    "fp32": ("f32", "float32", "float"),
    "hf32": ("tf32", "hfloat32"),
    "fp8": ("fp8_e4m3", "fp8_e4m3fn", "float8", "float8_e4m3", "float8_e4m3fn", "e4m3", "mxfp8"),
    "fp8_e5m2": ("float8_e5m2", "e5m2"),
    "hif8": ("hifloat8",),
    "int8": ("i8", "s8"),
    "fp4": ("fp4_e2m1", "float4", "float4_e2m1", "float4_e2m1fn", "e2m1", "mxfp4"),
    "int32": ("i32", "s32"),
    "int4": ("i4", "s4"),
}
_CANONICAL = {alias: name for name, aliases in _ALIASES.items() for alias in (name, *aliases)}


def dtype_name(text: str) -> str:
    """Our name for a type as frameworks and profilers spell it."""
    word = text.strip().lower().removeprefix("torch.").removeprefix("dt_")
    if word not in _CANONICAL:
        raise InputError(f"unknown dtype {text!r}{did_you_mean(word, _CANONICAL)}; known: {', '.join(DTYPES)}")
    return _CANONICAL[word]


def rated_as(name: str) -> str:
    return "fp8" if name == "fp8_e5m2" else name


def default_output(input_name: str) -> str:
    """The output type of a case that gives one `dtype` for everything."""
    return {"fp16": "fp16", "fp32": "fp32", "hf32": "fp32"}.get(input_name, "bf16")
