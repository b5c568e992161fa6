"""Which tensors of an operator's call are A, B, the bias and the output."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from pipeline.readers.cases.tensors import Shape
from pipeline.readers.sheets.cells import name_key, shape_text


class Signature(NamedTuple):
    """Places in the list of tensors."""

    a: int = 0
    b: int = 1
    bias: int | None = 2
    weight_transposed: bool = False


class Call(NamedTuple):
    shapes: Sequence[Shape]
    flags: dict[str, bool]  # Those of trans_a and trans_b that are stated.
    output: Shape = ()
    strides: Sequence[Shape] = ()  # Of views, whose shapes are as the product sees them.


_SIGNATURES = {
    r"(batch)?matmul|b?mm|gemm|mv": Signature(),
    r"addmm|baddbmm": Signature(1, 2, 0),
    r"linear": Signature(weight_transposed=True),
    r"quant(batch)?matmul": Signature(bias=None),  # Its scales and its bias come in several orders.
}
_DECORATED = r"(aclnn|aten|onnx|torch(npu)?(nnfunctional|tensor|opsaten)?)?(npu|inplace)?({})(weightnz)?(v\d+)?"


def signature_of(operator: str) -> Signature | None:
    key = name_key(operator)
    return next((found for name, found in _SIGNATURES.items() if re.fullmatch(_DECORATED.format(name), key)), None)


def call_fields(call: Call, signature: Signature, is_api: bool) -> dict[str, Any]:
    """a_shape, b_shape, bias_shape and the transposes. `is_api` allows what frameworks do, such as vectors."""
    shapes = [*call.shapes, (), (), ()]
    a, b = shapes[signature.a], shapes[signature.b]
    bias = () if signature.bias is None else shapes[signature.bias]
    if is_api:
        a, b = (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b
    flags = ({"trans_b": True} if signature.weight_transposed else {}) | call.flags
    flags = flags or _fitting_transposes(a, b, call.output)
    stored = {"trans_a": a, "trans_b": b}
    for flag, place in (("trans_a", signature.a), ("trans_b", signature.b)):
        strides = call.strides[place] if place < len(call.strides) else ()
        if len(strides) > 1 and strides[-2] == 1 < strides[-1]:
            stored[flag], flags[flag] = (*stored[flag][:-2], *stored[flag][:-3:-1]), not flags.get(flag)
    # A whole matrix that is added, or one number, is no bias row.
    adds_other = is_api and bool(bias) and (bias[-2:-1] not in ((), (1,)) or bias[-1] == 1)
    return flags | {
        "a_shape": shape_text(stored["trans_a"]) or None,
        "b_shape": shape_text(stored["trans_b"]) or None,
        "bias_shape": None if adds_other else shape_text(bias) or None,
        "has_more_inputs": adds_other or (signature.bias is None and any(shapes[2:])),
    }


def _fitting_transposes(a: Shape, b: Shape, output: Shape) -> dict[str, bool]:
    """None, unless only with some do A and B multiply to the output."""
    if min(len(a), len(b), len(output)) > 1:
        for trans_a, trans_b in product((False, True), repeat=2):
            (m, k), (k_of_b, n) = a[:-3:-1] if trans_a else a[-2:], b[:-3:-1] if trans_b else b[-2:]
            if k == k_of_b and (m, n) == output[-2:]:
                return {"trans_a": trans_a, "trans_b": trans_b} if trans_a or trans_b else {}
    return {}
