"""msprof's op_summary and torch_npu's kernel_details: the distinct matmuls of a whole model, with their times."""

import logging
import re
from collections import Counter
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.readers.cases.fields import CASE_FIELDS, Given, parse_dtypes
from pipeline.readers.cases.rules import case_flops, complete_cases
from pipeline.readers.cases.tensors import Shape, tensor_fields
from pipeline.readers.sheets.cells import name_key, parse_shape, plain, shape_text
from pipeline.readers.sheets.equal_rows import equal_rows
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.timings.profile_chip import chip_figures
from pipeline.readers.timings.repeats import reduce_repeats

OTHER_OPERATOR, OTHER_MATMUL, UNREADABLE = "other_operator", "other_matmul", "unreadable_shapes"
_PIPE_TIMES = {
    "aicore_us": ("aicore_time(us)",),
    "mac_us": ("aic_mac_time(us)", "mac_time(us)"),
    "mte1_us": ("aic_mte1_time(us)", "mte1_time(us)"),
    "mte2_us": ("aic_mte2_time(us)", "mte2_time(us)"),
    "fixp_us": ("aic_fixpipe_time(us)", "fixpipe_time(us)"),
    "scalar_us": ("aic_scalar_time(us)", "scalar_time(us)"),
    "vector_us": ("aiv_vec_time(us)", "vec_time(us)"),
    "mte3_us": ("aiv_mte3_time(us)", "mte3_time(us)"),
}
_DURATION = ("Task Duration(us)", "Duration(us)")
_OPERATOR = ("OP Type", "Type")
_PROFILER_ONLY = (
    "Task Type",
    "Accelerator Core",
    "Task ID",
    "Stream ID",
    "Task Start Time(us)",
    "Start Time(us)",
    "Input Data Types",
)
_TENSORS = ("Input Shapes", "Input Data Types", "Input Formats", "Output Shapes", "Output Data Types", "Output Formats")
PROFILE_NAMES = (*_DURATION, *_OPERATOR, *_PROFILER_ONLY, *_TENSORS)
PIPE_COLUMNS = tuple(_PIPE_TIMES)
PIPE_NAMES = tuple(name for ours, aliases in _PIPE_TIMES.items() for name in (ours, *aliases))

_MATMUL = re.compile(r"(quant)?(batch)?matmul(v\d)?")
_BIAS_INPUT, _QUANT_BIAS_INPUT = 2, 4

log = logging.getLogger("npupipe")


class Profile(NamedTuple):
    kernels: pa.Table  # A case table, with transposes_assumed, block_dim and the reduced timings.
    reasons: Counter[str]  # What became of each row of the file.


class _Matrix(NamedTuple):
    """The sizes that a stored matrix may have: the NZ format hides them in its padding."""

    batch: Shape
    rows: range
    columns: range


def is_profile_sheet(sheet: Sheet) -> bool:
    return bool(
        sheet.find(*_DURATION) and sheet.find(*_OPERATOR) and sheet.find(*_PROFILER_ONLY) and not sheet.find("m")
    )


def read_profile(sheet: Sheet) -> Profile:
    matmuls, reasons = _matmul_rows(sheet)
    readable, cases, case_of_row = _readable_rows(matmuls)
    reasons[UNREADABLE] = len(matmuls) - len(readable)
    timings = {"measured_us": readable.floats(readable.find(*_DURATION) or "", "us")} | pipe_times(readable)
    if block_dim := readable.find("Block Dim", "Block Num"):
        timings["block_dim"] = readable.floats(block_dim)
    reduced = reduce_repeats(cases.select(["case_id"]).take(case_of_row), case_flops(cases)[case_of_row], timings)
    kernels = cases.take(case_of_row[reduced.first_rows])
    for name, values in reduced.figures.items():
        kernels = kernels.append_column(name, values)
    for name, figure in chip_figures(matmuls).items():
        kernels = kernels.append_column(name, pa.repeat(pa.scalar(figure, pa.int64()), len(kernels)))
    return Profile(kernels, reasons + Counter(reduced.reasons))


def _matmul_rows(sheet: Sheet) -> tuple[Sheet, Counter[str]]:
    """Also counts the other rows."""
    shapes = sheet.find("Input Shapes")
    if not shapes or (len(sheet) and set(sheet.text(shapes).unique().to_pylist()) <= {"N/A", None}):
        raise InputError(
            f"{sheet.origin}: this profile has no tensor shapes, so its matmuls cannot be identified; profile again at "
            "level 1 with shapes (torch_npu: ProfilerLevel.Level1 and record_shapes=True; msprof: --task-time=l1)"
        )
    kinds = sheet.parsed(sheet.find(*_OPERATOR) or "", _operator_kind, pa.string()).fill_null(OTHER_OPERATOR)
    counts = Counter({kind["values"]: kind["counts"] for kind in kinds.value_counts().to_pylist()})
    if not counts.pop("matmul", 0):
        raise InputError(f"{sheet.origin}: none of its {len(sheet)} kernels is a MatMul or a BatchMatMul")
    if count := counts[OTHER_MATMUL]:
        log.warning("%s: left out %d calls of grouped, fused or other matmul operators.", sheet.origin, count)
    return sheet.select(np.asarray(pc.equal(kinds, "matmul"))), counts


def pipe_times(sheet: Sheet) -> dict[str, pa.Array]:
    """Those that the sheet has, under our names or the profiler's."""
    columns = {name: sheet.find(name, *aliases) for name, aliases in _PIPE_TIMES.items()}
    return {name: sheet.floats(column, "us") for name, column in columns.items() if column}


def _operator_kind(text: str) -> str:
    key = name_key(text)
    return "matmul" if _MATMUL.fullmatch(key) else OTHER_MATMUL if "matmul" in key or "gemm" in key else OTHER_OPERATOR


def _readable_rows(sheet: Sheet) -> tuple[Sheet, pa.Table, np.ndarray]:
    """Those rows, their cases, and each row's case. One odd kernel in a whole model is no reason to refuse the rest."""
    for name in ("Input Data Types", "Output Shapes"):
        if not sheet.find(name):
            raise InputError(f"{sheet.origin}: this profile has no {name} column")
    names = [sheet.find(*_OPERATOR), *map(sheet.find, (*_TENSORS, "HF32 Eligible"))]
    columns = [sheet.text(name).fill_null("") if name else pa.repeat("", len(sheet)) for name in names]
    first_rows, group = equal_rows(pa.table(columns, names=list(map(str, names))))
    found, problems = {}, []
    for row, *cells in zip(first_rows, *(column.take(first_rows).to_pylist() for column in columns), strict=True):
        try:
            found[row] = _kernel_fields(*cells)
        except InputError as problem:
            problems.append(sheet.error(row, names[1] or "", problem))
    if not found:
        raise problems[0]
    is_found = np.isin(first_rows, list(found))
    readable = is_found[group]
    if problems:
        log.warning("%s; left out this and all such calls, %d in all.", problems[0], (~readable).sum())
    fields = pa.Table.from_pylist(list(found.values()))
    cases = complete_cases(Given(Sheet(sheet.origin, fields), CASE_FIELDS))
    cases = cases.append_column("transposes_assumed", fields["transposes_assumed"])
    return sheet.select(readable), cases, (np.cumsum(is_found) - 1)[group[readable]]


def _kernel_fields(
    operator: str, shapes: str, dtypes: str, formats: str, out_shape: str, out_dtype: str, out_format: str, hf32: str
) -> dict[str, Any]:
    if plain(shapes) in ("", "n/a"):
        raise InputError("the profile has no shapes for this kernel; profile again at level 1 with shapes")
    inputs = [parse_shape(text) for text in shapes.strip('"').split(";")] + [()] * (_QUANT_BIAS_INPUT + 1)
    a_nz, b_nz = ("NZ" in text.upper() for text in [*formats.split(";"), ""][:2])
    out_nz = "NZ" in out_format.upper()
    a, b = _matrix(inputs[0], a_nz), _matrix(inputs[1], b_nz)
    output = _matrix(parse_shape(out_shape.strip('"').split(";")[0]), out_nz)
    fits = [(flags, sizes) for flags in product((False, True), repeat=2) if all(sizes := _sizes(a, b, output, *flags))]
    if not fits:
        raise InputError(f"no transposes make {shapes} multiply to {out_shape}")
    (trans_a, trans_b), (m, n, k) = fits[0][0], (sizes[-1] for sizes in fits[0][1])
    a_shape, b_shape = (*a.batch, *((k, m) if trans_a else (m, k))), (*b.batch, *((n, k) if trans_b else (k, n)))
    bias = inputs[_QUANT_BIAS_INPUT if name_key(operator).startswith("quant") else _BIAS_INPUT]
    bias = (*bias[:-1], n) if bias and bias[-1] in fits[0][1][1] else bias
    tensor_fields(a_shape, b_shape, bias, trans_a, trans_b)  # Refuses here what would later refuse the whole file.
    return {
        "a_shape": shape_text(a_shape),
        "b_shape": shape_text(b_shape),
        "bias_shape": shape_text(bias) or None,
        "dtype": ";".join(parse_dtypes(dtypes)),
        "dtype_c": parse_dtypes(out_dtype)[0] if out_dtype else None,
        "enable_hf32": plain(hf32) == "yes",
        "trans_a": trans_a,
        "trans_b": trans_b,
        "b_nz": b_nz,
        "out_nd": not out_nz,
        "op_type": operator,
        "transposes_assumed": len(fits) > 1,
    }


def _matrix(shape: Shape, is_nz: bool) -> _Matrix:
    if len(shape) < (4 if is_nz else 2):
        raise InputError(f"{shape_text(shape) or 'an empty shape'} has too few axes for a matrix")
    if not is_nz:
        return _Matrix(shape[:-2], range(shape[-2], shape[-2] + 1), range(shape[-1], shape[-1] + 1))
    column_blocks, row_blocks, block_rows, block_columns = shape[-4:]
    rows, columns = row_blocks * block_rows, column_blocks * block_columns
    return _Matrix(shape[:-4], range(rows - block_rows + 1, rows + 1), range(columns - block_columns + 1, columns + 1))


def _sizes(a: _Matrix, b: _Matrix, output: _Matrix, trans_a: bool, trans_b: bool) -> list[range]:
    """The values of M, N and K that all three tensors allow."""
    m, k_of_a = (a.columns, a.rows) if trans_a else (a.rows, a.columns)
    k_of_b, n = (b.columns, b.rows) if trans_b else (b.rows, b.columns)
    pairs = (m, output.rows, 1), (n, output.columns, 1), (k_of_a, k_of_b, 0)
    return [range(max(one.start, other.start, least), min(one.stop, other.stop)) for one, other, least in pairs]
