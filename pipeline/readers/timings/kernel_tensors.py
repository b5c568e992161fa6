"""From the tensors of one profiled kernel to the fields of its case. A profile records no attributes."""

import math
import re
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from pipeline.bmm.group_sizes import UNIFORM
from pipeline.errors import InputError
from pipeline.readers.cases.fields import parse_dtypes
from pipeline.readers.cases.tensors import Shape
from pipeline.readers.sheets.cells import name_key, parse_shape, plain, shape_text
from pipeline.readers.timings.kernel_inputs import ABSENT, Inputs, Sizes, Tensor, inputs_of

Fields = dict[str, Any]

_ONE_MATMUL = re.compile(
    r"((weight)?quant)?(batch)?matmul(v\d)?|(transposebatchmatmul|groupedmatmul(swigluquant)?)(v\d)?"
)
_HOLDS_MATMULS = re.compile(r"matmul|gemm|mlaprolog|mlapreprocess|ffn|superkernel")
_SUPER_KERNEL = re.compile(r"_start_(?:static_kernel_)?([A-Za-z0-9]+).*?_end_(?:static_kernel_)?([A-Za-z0-9]+)")
_VALUES_IN_A_WORD = 8  # Of 4 bits each.


class Kernel(NamedTuple):
    """The cells of a profile's row."""

    operator: str
    shapes: str
    dtypes: str
    formats: str
    out_shapes: str
    out_dtypes: str
    out_formats: str
    hf32: str


class _Matrix(NamedTuple):
    """The sizes that a stored matrix may have: the NZ format hides them in its padding."""

    batch: Shape
    rows: range
    columns: range


class _Product(NamedTuple):
    m: int
    n: int
    k: int
    trans_a: bool
    trans_b: bool
    transposes_assumed: bool


def is_one_matmul(operator: str) -> bool:
    return bool(_ONE_MATMUL.fullmatch(name_key(operator)))


def holds_matmuls(operator: str) -> bool:
    return bool(_HOLDS_MATMULS.search(name_key(operator)))


def sole_member(name: str, out_shapes: str) -> str | None:
    """A SuperKernel names its first and its last member, and lists the outputs of all."""
    match = _SUPER_KERNEL.search(name[:1000])
    outputs = [text for text in out_shapes.strip('"').split(";") if text.strip()]
    return match[1] if match and match[1] == match[2] and len(outputs) == 1 else None


def kernel_fields(kernel: Kernel) -> Fields:
    if plain(kernel.shapes) in ("", "n/a"):
        raise InputError("the profile has no shapes for this kernel; profile again at level 1 with shapes")
    tensors = _tensors(kernel.shapes, kernel.dtypes, kernel.formats)
    output = _tensors(kernel.out_shapes, kernel.out_dtypes, kernel.out_formats)[0]
    key = name_key(kernel.operator)
    if key == "groupedmatmulswigluquantv2":  # x, x_scale, group_list, weight, weight_scale
        x, x_scale, groups, weight, weight_scale, *_ = tensors + [ABSENT] * 4
        tensors = [x, weight, weight_scale, x_scale, groups]
    a, b, *others = tensors if len(tensors) > 1 else [*tensors, ABSENT]
    b = _unpacked(a, b._replace(dtype=b.dtype or a.dtype))
    if "swiglu" in key and output.shape:  # Its output is half of the product, and is quantised again.
        output = Tensor((*output.shape[:-1], 2 * output.shape[-1]), "bf16", False)
    read: Callable[[Tensor, Tensor, Tensor], tuple[_Product, Fields]]
    read = _grouped if key.startswith("grouped") else _transposed if key.startswith("transpose") else _batched
    found, fields = read(a, b, output)
    dtypes = [parse_dtypes(tensor.dtype)[0] for tensor in (a, b)]
    sizes = Sizes(found.m, found.n, math.prod(output.shape[:-1]), b.shape[0] if read is _grouped else 1)
    inputs = inputs_of(key, others, sizes, dtypes[0], dtypes[1], output.dtype)
    return {
        **fields,
        **_with_bias(fields, found, inputs),
        "dtype": ";".join(dtypes),
        "dtype_c": parse_dtypes(output.dtype)[0] if output.dtype else None,
        "enable_hf32": plain(kernel.hf32) == "yes",
        "trans_a": found.trans_a,
        "trans_b": found.trans_b,
        "b_nz": b.is_nz,
        "out_nd": not output.is_nz,
        "op_type": kernel.operator,
        "scale_kind": inputs.scale_kind or None,
        "transposes_assumed": found.transposes_assumed,
        "assumptions": "; ".join(inputs.assumptions),
    }


def _tensors(shapes: str, dtypes: str, formats: str) -> list[Tensor]:
    texts = shapes.strip('"').split(";")
    kinds, layouts = ([*plain(cell).strip('"').split(";"), *[""] * len(texts)] for cell in (dtypes, formats))
    return [
        Tensor(parse_shape(text), kind.strip().removeprefix("dt_"), "nz" in layout)
        for text, kind, layout in zip(texts, kinds, layouts, strict=False)
    ]


def _unpacked(a: Tensor, b: Tensor) -> Tensor:
    """Weights of 4 bits may come packed in words of 32."""
    narrow = "int4" if b.dtype == "int32" else "fp4" if b.dtype == "float" and a.dtype.startswith("float8") else None
    if not narrow or not b.shape:
        return b
    return Tensor((*b.shape[:-1], b.shape[-1] * _VALUES_IN_A_WORD), narrow, b.is_nz)


def _batched(a: Tensor, b: Tensor, output: Tensor) -> tuple[_Product, Fields]:
    left, right = _matrix(a), _matrix(b)
    found = _product(left, right, _matrix(output), (False, True), a, b, output)
    return found, _operand_shapes(left.batch, right.batch, found)


def _transposed(a: Tensor, b: Tensor, output: Tensor) -> tuple[_Product, Fields]:
    """A is [B, M, K] or [M, B, K]. The output is [M, B, N], or [f, M, B x N / f]."""
    right = _matrix(b)
    if (
        len(a.shape) != 3
        or len(output.shape) != 3
        or len(right.batch) != 1
        or 0 in a.shape
        or right.batch[0] not in a.shape[:2]
    ):
        raise _no_product(a, b, output)
    batch, k = right.batch[0], a.shape[2]
    m = a.shape[0] * a.shape[1] // batch
    n, rest = divmod(output.size, batch * m)
    if rest:
        raise _no_product(a, b, output)
    found = _product(_exactly(m, k), right, _exactly(m, n), (False,), a, b, output)
    found = found._replace(transposes_assumed=found.transposes_assumed or batch == m > 1)
    return found, _operand_shapes((batch,), (batch,), found) | {
        "pitch_a": batch * k if a.shape[0] != batch else None,
        "pitch_c": output.shape[2] if output.shape[0] != m else None,
    }


def _grouped(a: Tensor, b: Tensor, output: Tensor) -> tuple[_Product, Fields]:
    left, right = _matrix(a), _matrix(b)
    if left.batch or len(right.batch) != 1 or len(output.shape) != 2:
        raise InputError("only a grouped matmul of one [rows, K] by one [groups, K, N] is read")
    found = _product(left, right, _matrix(output), (False,), a, b, output)
    sizes = {"m": found.m, "n": found.n, "k": found.k, "batch_a": 1, "batch_b": right.batch[0]}
    return found, sizes | {"group_sizes": UNIFORM}


def _operand_shapes(batch_a: Shape, batch_b: Shape, found: _Product) -> Fields:
    m, n, k, trans_a, trans_b, _ = found
    a, b = (*batch_a, *((k, m) if trans_a else (m, k))), (*batch_b, *((n, k) if trans_b else (k, n)))
    return {"a_shape": shape_text(a), "b_shape": shape_text(b)}


def _with_bias(fields: Fields, found: _Product, inputs: Inputs) -> Fields:
    bias = inputs.bias.shape
    if "group_sizes" in fields:
        return {"has_bias": bool(bias)}
    if bias and found.n - 16 < bias[-1] < found.n:  # NZ hides N in its padding.
        bias = (*bias[:-1], found.n)
    return {"bias_shape": shape_text(bias) or None}


def _exactly(rows: int, columns: int, batch: Shape = ()) -> _Matrix:
    return _Matrix(batch, range(rows, rows + 1), range(columns, columns + 1))


def _matrix(tensor: Tensor) -> _Matrix:
    shape = tensor.shape
    if len(shape) < (4 if tensor.is_nz else 2):
        raise InputError(f"{shape_text(shape) or 'an empty shape'} has too few axes for a matrix")
    if not tensor.is_nz:
        return _exactly(shape[-2], shape[-1], shape[:-2])
    column_blocks, row_blocks, block_rows, block_columns = shape[-4:]
    rows, columns = row_blocks * block_rows, column_blocks * block_columns
    return _Matrix(shape[:-4], range(rows - block_rows + 1, rows + 1), range(columns - block_columns + 1, columns + 1))


def _product(a: _Matrix, b: _Matrix, output: _Matrix, trans_a: tuple[bool, ...], *tensors: Tensor) -> _Product:
    choices = product(trans_a, (False, True))
    fits = [(flags, sizes) for flags in choices if all(sizes := _sizes(a, b, output, *flags))]
    if not fits:
        raise _no_product(*tensors)
    flags, (m, n, k) = fits[0]
    return _Product(m[-1], n[-1], k[-1], *flags, len(fits) > 1)


def _no_product(*tensors: Tensor) -> InputError:
    a, b, output = (shape_text(tensor.shape) for tensor in tensors)
    return InputError(f"no transposes make {a} and {b} multiply to {output}")


def _sizes(a: _Matrix, b: _Matrix, output: _Matrix, trans_a: bool, trans_b: bool) -> list[range]:
    """The values of M, N and K that all three tensors allow."""
    m, k_of_a = (a.columns, a.rows) if trans_a else (a.rows, a.columns)
    k_of_b, n = (b.columns, b.rows) if trans_b else (b.rows, b.columns)
    pairs = (m, output.rows, 1), (n, output.columns, 1), (k_of_a, k_of_b, 0)
    return [range(max(one.start, other.start, least), min(one.stop, other.stop)) for one, other, least in pairs]
