"""Seeded random cases of the operators beyond the plain BMM."""

import numpy as np

from pipeline.bmm.cases import case_table
from pipeline.bmm.sampling import random_cases

OPERATORS = ("transposed", "quantised", "weight-only", "grouped")
_QUANTISED = [("int8", "int8", out, kind) for out in ("bf16", "fp16", "fp32") for kind in ("", "per_token")]
_QUANTISED += [("int8", "int8", "int32", ""), ("int8", "int8", "int8", "per_tensor")]
_WEIGHT_ONLY = [("bf16", "int8", "bf16", ""), ("fp16", "int4", "fp16", "per_group"), ("int8", "int4", "fp16", "")]
_ON_950 = [("fp8", "fp8", "bf16", "mx"), ("fp8", "fp8_e5m2", "fp16", "per_token"), ("fp4", "fp4", "bf16", "")]
_WEIGHT_ONLY_ON_950 = [("fp8", "fp4", "bf16", "mx"), ("bf16", "fp8", "bf16", ""), ("fp16", "fp4", "fp16", "")]


def operator_cases(operator, count, seed, machine, max_size=4096, max_batch=256):
    random, is_950 = np.random.default_rng(seed), machine.device.npu_arch == 3510
    rows = random_cases(count, seed, ("bf16", "fp16"), max_size, max_batch).to_pylist()
    quantised, weight_only = _QUANTISED + _ON_950 * is_950, _WEIGHT_ONLY + _WEIGHT_ONLY_ON_950 * is_950
    for row in rows:
        types = {"quantised": quantised, "weight-only": weight_only}.get(operator, [])
        if operator == "grouped" and random.random() < 0.4:
            types = quantised + weight_only
        if types:
            row |= zip(("dtype_a", "dtype_b", "dtype_c", "scale_kind"), types[random.integers(len(types))], strict=True)
        if operator in ("transposed", "grouped"):
            batch = max(row["batch_a"], row["batch_b"])
            row |= {"batch_a": batch, "batch_b": batch, "batch_shape_a": "", "batch_shape_b": "", "trans_a": False}
            row |= _transposed(row, batch, random) if operator == "transposed" else _grouped(row, batch, random)
    return case_table(rows)


def _transposed(row, batch, random):
    pitch_a = batch * row["k"] * int(random.integers(2))
    return {"op_type": "TransposeBatchMatMul", "pitch_a": pitch_a, "pitch_c": batch * row["n"]}


def _grouped(row, groups, random):
    listed = random.integers(0, row["m"] // 4 + 2, groups) * (random.random(groups) < 0.7)
    listed[0] += 1
    form = ("equal", "uniform", "zipf 1.2", " ".join(map(str, listed)))[random.integers(4)]
    rows = {"equal": row["m"]}.get(form, int(listed.sum()))
    return {"op_type": "GroupedMatmul", "group_sizes": form, "batch_a": groups if form == "equal" else 1, "m": rows}
