"""Shapes and templates for the tests of dispatch."""

import numpy as np

from pipeline.bmm.cases import case_table
from pipeline.deploy.dispatch.templates import LADDERS
from pipeline.hardware.dtypes import default_output

MIXED = [("bf16", "int8", "bf16"), ("fp16", "int4", "fp16"), ("int8", "int4", "bf16"), ("int8", "int8", "int32")]
MIXED += [("int8", "int8", "fp32"), ("fp16", "fp16", "int8"), ("fp16", "fp32", "fp32")]  # The last has no plan.


def llm_cases(count, seed):
    """What LLM decoding meets: attention over a KV cache, MLA, and experts."""
    random = np.random.default_rng(seed)

    def by_octave(low, high, step=1):
        return max(low, int(np.exp(random.uniform(np.log(low), np.log(high + 1)))) // step * step)

    def one_of(*values):
        return int(random.choice(values))

    def attention():
        batch, rows = by_octave(1, 128) * one_of(2, 4, 8, 32), one_of(1, 2, 4, 5, 7, 8, 16)
        head, length = one_of(64, 128, 128, 256), by_octave(128, 16384, one_of(1, 16, 128))
        return (batch, rows, length, head, True) if one_of(0, 1) else (batch, rows, head, length, False)

    def mla():
        tokens, heads, length = by_octave(1, 256), one_of(16, 32, 64, 128), by_octave(128, 16384, one_of(1, 16, 128))
        return (
            (heads, tokens, 512, 128, False),
            (heads, tokens, 128, 512, True),
            (tokens, heads, length, 576, True),
            (tokens, heads, 512, length, False),
        )[one_of(0, 1, 2, 3)]

    def experts():
        hidden, inner = one_of(2048, 4096, 5120, 7168), one_of(768, 1408, 1536, 2048)
        n, k = (2 * inner, hidden) if one_of(0, 1) else (hidden, inner)
        return one_of(2, 4, 8, 16, 20, 32, 64), by_octave(1, 512), n, k, bool(one_of(0, 1))

    shapes = {}
    while len(shapes) < count:
        shapes[(attention, mla, experts)[len(shapes) % 3]()] = None
    return case_table([{"batch_a": b, "batch_b": b, "m": m, "n": n, "k": k, "trans_b": t} for b, m, n, k, t in shapes])


def any_cases(count, machine, seed):
    """Of every type and layout, from tiny to huge."""
    random = np.random.default_rng(seed)
    sizes = np.exp(random.uniform(0, np.log([4096, 8192, 200_000, 200_000]), (count, 4))).astype(int).tolist()
    flags = (random.random((count, 6)) < 0.25).tolist()
    rows = []
    for (batch, m, n, k), dtype, (*layout, shared_a, shared_b) in zip(
        sizes, random.choice(machine.input_dtypes, count).tolist(), flags, strict=True
    ):
        row = {"batch_a": 1 if shared_a else batch, "batch_b": 1 if shared_b else batch, "m": m, "n": n, "k": k}
        row |= {"dtype_a": dtype, "dtype_b": dtype, "dtype_c": default_output(dtype)}
        if len(rows) % 8 == 0:
            row |= dict(zip(("dtype_a", "dtype_b", "dtype_c"), MIXED[len(rows) // 8 % len(MIXED)], strict=True))
        rows.append(row | dict(zip(("trans_a", "trans_b", "has_bias", "b_nz"), layout, strict=True)))
    return case_table(rows)


def any_templates(count, seed):
    random = np.random.default_rng(seed)
    return np.transpose([random.choice(values, count) for values in LADDERS.values()])
