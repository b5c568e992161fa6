"""Rounds numbers to the chip's data types. The results are held in wider floats, which represent them exactly."""

import ml_dtypes
import numpy as np

from pipeline.hardware.dtypes import DTYPES, INT4, INT8

_NATIVE = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp8": ml_dtypes.float8_e4m3fn,
    "fp8_e5m2": ml_dtypes.float8_e5m2,
    "fp4": ml_dtypes.float4_e2m1fn,
}
_INTEGERS = {"int4": (-8, 7), "int8": (-(2**7), 2**7 - 1), "int32": (-(2**31), 2**31 - 1)}
_HF32_FRACTION_BITS = 10
_HIF8_LARGEST, _HIF8_SMALLEST_EXPONENT = 2.0**15, -22
_HIF8_TAPER = (3, 7, 15)  # It has one fraction bit for each of these that the exponent's magnitude does not exceed.
_AT_ONCE = 1 << 20


def rounded(values: np.ndarray, dtype: int) -> np.ndarray:
    """To the nearest value of the type, ties to even. Overflow saturates."""
    name = DTYPES[dtype]
    if name in _INTEGERS:
        return np.clip(np.rint(values), *_INTEGERS[name])
    if name in _NATIVE:
        largest = float(ml_dtypes.finfo(_NATIVE[name]).max)
        return np.clip(values, -largest, largest).astype(_NATIVE[name]).astype(values.dtype)
    if name == "hf32":
        last_bit = np.frexp(values)[1] - 1 - _HF32_FRACTION_BITS
    else:
        values = np.clip(values, -_HIF8_LARGEST, _HIF8_LARGEST)
        exponent = np.maximum(np.frexp(values)[1] - 1, _HIF8_SMALLEST_EXPONENT)
        last_bit = exponent - sum(np.abs(exponent) <= most for most in _HIF8_TAPER)
    return np.ldexp(np.rint(np.ldexp(values, -last_bit)), last_bit)


def random_values(random: np.random.Generator, shape: tuple[int, ...], dtype: int) -> np.ndarray:
    """Normally distributed values of the type, as float32."""
    values = random.standard_normal(shape, np.float32)
    flat, spread = values.reshape(-1), {INT8: 40, INT4: 3}.get(dtype, 1)
    for start in range(0, flat.size, _AT_ONCE):
        flat[start : start + _AT_ONCE] = rounded(flat[start : start + _AT_ONCE] * spread, dtype)
    return values
