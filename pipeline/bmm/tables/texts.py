"""Texts for whole columns at once, which is many times quicker than formatting each row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def joined(*parts: str | np.ndarray | pa.Array | pa.ChunkedArray) -> pa.Array:
    """Row by row; null where a part is."""
    return pc.binary_join_element_wise(*(p if isinstance(p, str) else pc.cast(p, pa.string()) for p in parts), "")


def placed(texts: pa.Array, where: np.ndarray) -> pa.Array:
    """The texts in order, in the rows that `where` marks; null in the others."""
    return texts.take(pa.array(where.cumsum() - 1, mask=~where))


def microseconds(times: np.ndarray) -> pa.Array:
    """With three digits, or as many as the whole microseconds take."""
    scale = 10.0 ** np.clip(2 - np.floor(np.log10(np.abs(times).clip(1e-3))), 0, None)
    rounded = np.round(times * scale) / scale
    return joined(pc.if_else(rounded < 100, joined(rounded), joined(rounded.astype(np.int64))), " µs")
