"""Which of a profiled kernel's further inputs are its bias and its scales.

Some profiles keep an empty slot for an absent input. In others it vanishes, and types and lengths must tell.
"""

import math
from typing import NamedTuple

from pipeline.readers.cases.tensors import Shape

UNKNOWN_GROUPS = "group sizes are not recorded: all rows are assumed to be routed, at random"
_16_BITS, _4_BITS = ("fp16", "bf16"), ("int4", "fp4")
_FLOAT = ("float", "float32", "fp32")


class Tensor(NamedTuple):
    shape: Shape
    dtype: str  # The profiler's word, in lower case and without DT_.
    is_nz: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape) if self.shape else 0


ABSENT = Tensor((), "", False)


class Sizes(NamedTuple):
    m: int
    n: int
    rows: int  # Of all batches.
    groups: int


class Inputs(NamedTuple):
    bias: Tensor
    scale_kind: str
    assumptions: list[str]


class _Roles(NamedTuple):
    bias: Tensor = ABSENT
    scale: Tensor = ABSENT  # The weights'.
    token_scale: Tensor = ABSENT


def inputs_of(operator: str, others: list[Tensor], sizes: Sizes, dtype_a: str, dtype_b: str, output: str) -> Inputs:
    """`operator` is a name key, and `others` are the inputs after A and B."""
    slots = [*others, *[ABSENT] * 8]
    present = [tensor for tensor in others if tensor.shape]
    in_slots = len(present) < len(others)
    assumptions = [UNKNOWN_GROUPS] if operator.startswith("grouped") else []
    if "swiglu" in operator:
        roles = _Roles(scale=slots[0], token_scale=slots[1])
        assumptions.append("its SwiGLU and its second quantisation are not in the modelled time")
    elif operator.startswith("grouped"):
        scale = slots[3] if dtype_a in _16_BITS else slots[1]
        roles = (
            _Roles(slots[0], scale, slots[6])
            if in_slots
            else _of_grouped(present, sizes, dtype_a == dtype_b in (*_16_BITS, "fp32"))
        )
    elif operator.startswith("transpose"):
        roles = _Roles()
    elif operator.startswith("weightquant"):
        roles = _Roles(slots[4], slots[0]) if in_slots else _of_weight_only(present, sizes)
    elif operator.startswith("quant") and operator.endswith("v4"):
        roles = _Roles(slots[0], slots[2], slots[1]) if in_slots else _of_v4(present, sizes)
    elif operator.startswith("quant"):
        roles = _Roles(slots[2], slots[0], slots[3]) if in_slots else _of_v3(present, sizes, output)
    else:
        roles = _Roles(slots[0])
    kind = "" if output == "int32" else _scale_kind(roles, sizes, dtype_a in _16_BITS or dtype_a != dtype_b in _4_BITS)
    if kind == "per_block":
        kind = "per_token"
        assumptions.append("its per-block scales are modelled as per-token ones, which cost less")
    if kind == "per_channel" and dtype_b == "int8" != output:  # The types imply it, and the case keeps its plain name.
        kind = ""
    return Inputs(roles.bias, kind, assumptions)


def _of_v3(present: list[Tensor], sizes: Sizes, output: str) -> _Roles:
    """scale, offset, bias, pertoken_scale. Only an 8-bit output has an offset."""
    scale, *rest = present or [ABSENT]
    if rest and output == "int8" and rest[0].dtype in _FLOAT:
        rest = rest[1:]
    last = rest[-1] if rest else ABSENT
    is_bias_row = last.shape[-1:] == (sizes.n,) and last.shape[-2:-1] in ((), (1,))
    is_token_scale = "e8m0" in last.dtype or (last.dtype in _FLOAT and (last.size == sizes.m or not is_bias_row))
    token_scale = rest.pop() if is_token_scale else ABSENT
    return _Roles(rest[-1] if rest else ABSENT, scale, token_scale)


def _of_v4(present: list[Tensor], sizes: Sizes) -> _Roles:
    """bias, x1_scale, x2_scale, and then inputs that cost little."""
    first, after = present[0] if present else ABSENT, len(present) - 1
    could_be_scale = first.dtype != "int32" and after < 1 + (sizes.m == sizes.n)
    bias = first if first.size == sizes.n == first.shape[-1] and not could_be_scale else ABSENT
    one, other, *_ = *present[bool(bias.shape) :], ABSENT, ABSENT
    is_of_a = bool(other.shape) and (one.size == 1 or sizes.m in one.shape or one.shape[0] == -(-sizes.m // 128))
    return _Roles(bias, other, one) if is_of_a else _Roles(bias, one)


def _of_weight_only(present: list[Tensor], sizes: Sizes) -> _Roles:
    """antiquant_scale, antiquant_offset, quant_scale, quant_offset, bias. An offset looks just like its scale."""
    scale, *rest = present or [ABSENT]
    rest = rest[1:] if rest[:1] == [scale] else rest
    has_bias = bool(rest) and rest[-1].size == sizes.n and "int64" not in rest[-1].dtype
    return _Roles(rest[-1] if has_bias else ABSENT, scale)


def _of_grouped(present: list[Tensor], sizes: Sizes, is_plain: bool) -> _Roles:
    """bias, scales, group_list, per_token_scale."""
    place = next(
        (at for at, one in enumerate(present) if one.dtype == "int64" and one.size <= 2 * sizes.groups), len(present)
    )
    before, after = [*present[:place], ABSENT, ABSENT], [*present[place + 1 :], ABSENT]
    has_bias = is_plain or before[0].dtype == "int32"
    return _Roles(before[0] if has_bias else ABSENT, before[has_bias], after[0])


def _scale_kind(roles: _Roles, sizes: Sizes, weights_only: bool) -> str:
    _, scale, token_scale = roles
    if "e8m0" in scale.dtype + token_scale.dtype:
        return "mx"
    whole = (0, 1, sizes.groups)
    if scale.size not in (*whole, sizes.groups * sizes.n) or token_scale.size not in (*whole, sizes.m, sizes.rows):
        return "per_group" if weights_only else "per_block"
    if token_scale.size in (sizes.m, sizes.rows):
        return "per_token"
    return "" if not scale.size else "per_channel" if scale.size == sizes.groups * sizes.n else "per_tensor"
