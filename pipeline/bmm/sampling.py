"""Seeded random cases."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import case_table
from pipeline.hardware.dtypes import default_output, rated_as

_AWKWARD = (1, 2, 3, 7, 13, 17, 31, 97, 127, 257, 509, 1021, 4099)


def random_cases(
    count: int,
    seed: int,
    dtypes: Sequence[str] = ("bf16",),
    max_size: int = 4096,
    max_batch: int = 2048,
    any_pair: bool = False,
) -> pa.Table:
    """Log-uniform sizes, a third of them powers of two and a sixth 1 or prime, with every option mixed in."""
    random = np.random.default_rng(seed)

    def sizes(most: int) -> np.ndarray:
        plain, kind = np.exp(random.uniform(0, np.log(most + 1), count)).astype(np.int64), random.random(count)
        awkward = random.choice([size for size in _AWKWARD if size <= most], count)
        return np.where(kind < 1 / 3, 2 ** np.log2(plain).astype(np.int64), np.where(kind < 1 / 2, awkward, plain))

    rows = []
    for batch, m, n, k, draws in zip(
        sizes(max_batch).tolist(), sizes(max_size).tolist(), sizes(max_size).tolist(), sizes(4 * max_size).tolist(),
        random.random((count, 12)).tolist(), strict=True,
    ):  # fmt: skip
        dtype = dtypes[int(draws[0] * len(dtypes))]
        row: dict[str, object] = {"m": m, "n": n, "k": 0 if draws[1] < 0.02 else k, "batch_a": batch, "batch_b": batch}
        row |= {"dtype_a": dtype, "dtype_b": dtype, "dtype_c": default_output(dtype)}
        row |= {"trans_a": draws[2] < 0.25, "trans_b": draws[3] < 0.5, "has_bias": draws[4] < 0.2}
        row |= {"bias_batched": draws[4] < 0.04, "b_nz": draws[5] < 0.05, "deterministic_level": 2 * (draws[6] < 0.05)}
        if draws[7] < 0.05:
            partners = [other for other in dtypes if any_pair or rated_as(other) == rated_as(dtype)]
            row["dtype_b"] = partners[int(draws[8] * len(partners))]
        if draws[9] < 0.15:
            row |= {"batch_a": 1, "batch_b": 1}
        elif draws[9] < 0.35:
            row["batch_a" if draws[9] < 0.22 else "batch_b"] = 1
        elif draws[9] < 0.42:
            inner = 2 + int(draws[10] * 7)
            outer = max(batch // inner, 2)
            shapes = (f"{outer}x1", outer) if draws[11] < 0.5 else (f"1x{inner}", inner)
            row |= {"batch_shape_a": f"{outer}x{inner}", "batch_a": outer * inner}
            row |= {"batch_shape_b": shapes[0], "batch_b": shapes[1]}
        rows.append(row)
    return case_table(rows)
