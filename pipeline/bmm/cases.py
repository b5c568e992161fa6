"""A case is one BMM to compute: its table columns, and its record for compiled code."""

import math
import re
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.group_sizes import EQUAL, MAX_RUNS, as_runs, group_rows
from pipeline.columns import Column, TableSchema
from pipeline.errors import InputError
from pipeline.hardware.arithmetic import FRACTAL
from pipeline.hardware.costs import FRACTAL_ROW_BYTES
from pipeline.hardware.devices import DEFAULT_DEVICE
from pipeline.hardware.dtypes import BF16, DTYPE_BYTES, DTYPES, FP4, FP8, FP8_E5M2, FP16, INT4, INT8
from pipeline.hardware.limits import MX_STEP
from pipeline.hardware.machine import Machine
from pipeline.jit import jitable
from pipeline.records import Records, record_dtype, zeros

BATCH_AXES = 4
MAX_DIMENSION = 2**31 - 1  # For M, N, K and the output batch.
MAX_VOLUME = 2**60  # For batch x M x N x K, which keeps every count within 64 bits.

PLAIN, TRANSPOSED, GROUPED = range(3)  # Operators. A quantised one is known by its types and scales.
SCALE_KINDS = ("", "per_tensor", "per_channel", "per_token", "per_group", "mx")
IMPLIED_SCALES, PER_TENSOR, PER_CHANNEL, PER_TOKEN, PER_GROUP, MX = range(len(SCALE_KINDS))

CASES = TableSchema(
    "cases",
    "a BMM to compute",
    (
        Column("case_id", pa.string(), "The case's name"),
        Column("batch_a", pa.int64(), "Matrices in A", default=1),
        Column("batch_b", pa.int64(), "Matrices in B", default=1),
        Column("m", pa.int64(), "Rows of A and of the output", "elements"),
        Column("n", pa.int64(), "Columns of B and of the output", "elements"),
        Column("k", pa.int64(), "The summed dimension; may be 0", "elements"),
        Column("dtype_a", pa.string(), "Type of A", default="bf16"),
        Column("dtype_b", pa.string(), "Type of B", default="bf16"),
        Column("dtype_c", pa.string(), "Type of the output and the bias", default="bf16"),
        Column("trans_a", pa.bool_(), "A is stored [K, M]", default=False),
        Column("trans_b", pa.bool_(), "B is stored [N, K]", default=False),
        Column("has_bias", pa.bool_(), "A row of N values is added", default=False),
        Column("out_nd", pa.bool_(), "The output is row-major; StreamK needs this", default=True),
        Column("deterministic_level", pa.int64(), "2 or more rules out StreamK", default=0),
        Column("batch_shape_a", pa.string(), "A's batch axes, such as 5x1x8; empty means batch_a", default=""),
        Column("batch_shape_b", pa.string(), "B's batch axes, each equal to A's or 1 on one side", default=""),
        Column("bias_batched", pa.bool_(), "Each output batch has its own bias row", default=False),
        Column("b_nz", pa.bool_(), "B is stored in the fractal NZ format", default=False),
        Column("op_type", pa.string(), "The vendor's name for the operator, such as GroupedMatmul", default=""),
        Column("pitch_a", pa.int64(), "From one stored row of A to the next; 0 if rows are dense", "elements", 0),
        Column("pitch_b", pa.int64(), "The same for B", "elements", 0),
        Column("pitch_c", pa.int64(), "The same for the output", "elements", 0),
        Column("scale_kind", pa.string(), f"{', '.join(SCALE_KINDS[1:])}; empty for what the types imply", default=""),
        Column("group_sizes", pa.string(), "GroupedMatmul: each group's rows, or how rows are routed", default=""),
    ),
)
# Rows that agree in these are the same kernel. What op_type implies is stated in the others.
SHAPE_COLUMNS = tuple(column for column in CASES.columns if column.name not in ("case_id", "op_type"))


class Case:
    batch: int  # Of the output.
    batch_a: int
    batch_b: int
    axes_a: Annotated[np.ndarray, int, BATCH_AXES]  # Outermost first, padded with 1 in front.
    axes_b: Annotated[np.ndarray, int, BATCH_AXES]
    m: int
    n: int
    k: int
    dtype_a: int
    dtype_b: int
    dtype_c: int
    deterministic_level: int
    trans_a: bool
    given_trans_a: bool  # Also where M is 1, since the stock tiling step goes by the flag.
    trans_b: bool
    turns_a: bool  # The case states that K is not contiguous, so the load into L0 transposes.
    turns_b: bool
    has_bias: bool
    bias_batched: bool
    out_nd: bool
    b_nz: bool
    operator: int
    scale_kind: int
    pitch_a: int
    pitch_b: int
    pitch_c: int
    rows: int  # Of the output, over all batches.
    runs: int  # Of groups of one height; 0 where every batch has M rows.
    run_rows: Annotated[np.ndarray, np.int32, MAX_RUNS]
    run_groups: Annotated[np.ndarray, np.int32, MAX_RUNS]
    # The rest follows from the types, by `set_formats`. The search reads it thousands of times.
    mx_a: bool  # The operand has MX scales.
    mx_b: bool
    narrow_weights: bool  # B is quantised further than A, and the cube takes it only once it is widened to A's type.
    k_unit: int  # The K of one fractal, or of a pair of MX scales.
    side_unit_a: int  # L1 and L0 store the operand in whole blocks of this side and this depth.
    side_unit_b: int
    depth_unit_a: int
    depth_unit_b: int
    cube_bytes_a: float  # Of an element in L1 and L0.
    cube_bytes_b: float


CASE = record_dtype(Case)
_FRACTAL_K = np.maximum(FRACTAL_ROW_BYTES / DTYPE_BYTES, FRACTAL).astype(np.int64)  # By type.
_DTYPE_COLUMNS = ("dtype_a", "dtype_b", "dtype_c")


def case_table(rows: list[dict[str, object]]) -> pa.Table:
    """Cases from trusted values under the columns' own names. The readers check what users write."""
    defaults = {column.name: column.default for column in CASES.columns}
    filled = [defaults | {"case_id": f"case_{index + 1}"} | row for index, row in enumerate(rows)]
    return pa.Table.from_pylist(filled, CASES.arrow)


def operators_of(op_types: pa.Array | pa.ChunkedArray) -> np.ndarray:
    names = op_types.unique()
    keys = [re.sub("[^a-z]", "", (name or "").lower()) for name in names.to_pylist()]
    codes = [GROUPED if "groupedmatmul" in key else TRANSPOSED if "transposebatchm" in key else PLAIN for key in keys]
    return np.array(codes, np.int64)[pc.index_in(op_types, names).to_numpy()]


def filled(table: pa.Table, column: Column) -> pa.ChunkedArray:
    """A lake that was written before a column was added has it empty."""
    values = table[column.name]
    return values.fill_null(column.default) if values.null_count and column.default is not None else values


def case_records(table: pa.Table) -> Records:
    cases = zeros(table.num_rows, CASE)
    for column in SHAPE_COLUMNS:
        name, values = column.name, filled(table, column)
        if name in (*_DTYPE_COLUMNS, "scale_kind"):
            cases[name] = pc.index_in(values, pa.array(DTYPES if name in _DTYPE_COLUMNS else SCALE_KINDS)).to_numpy()
        elif name in (CASE.names or ()):
            cases[name] = values.to_numpy()
    cases["operator"] = operators_of(table["op_type"])
    grouped = np.flatnonzero(pc.not_equal(table["group_sizes"].fill_null(""), "").to_numpy())
    cases["operator"][grouped] = GROUPED
    cases["bias_batched"][grouped] |= cases["has_bias"][grouped]
    for row, form in zip(grouped.tolist(), table["group_sizes"].take(grouped).to_pylist(), strict=True):
        if form != EQUAL:
            _set_groups(cases[row], form)
    cases["turns_a"], cases["turns_b"] = cases["trans_a"], ~cases["trans_b"]
    # Two 4-bit values share a byte along K, so loads from GM are timed with K contiguous however they are indexed.
    cases["trans_a"] &= cases["dtype_a"] != FP4
    cases["trans_b"] |= cases["dtype_b"] == FP4
    cases["given_trans_a"] = cases["trans_a"]
    cases["trans_a"] &= cases["m"] > 1  # One row is the same bytes either way.
    for side in "ab":
        axes = cases[f"axes_{side}"]
        axes[:, :-1] = 1
        axes[:, -1] = cases[f"batch_{side}"]
        texts = table[f"batch_shape_{side}"]
        shaped = np.flatnonzero(pc.not_equal(texts.fill_null(""), "").to_numpy())
        if len(shaped):
            axes[shaped] = [_axes_of(text) for text in texts.take(shaped).to_pylist()]
    cases["batch"] = math.prod(np.maximum(cases["axes_a"], cases["axes_b"]).T)
    in_runs = np.flatnonzero(cases["runs"])
    cases["rows"] = cases["batch"] * cases["m"]
    cases["rows"][in_runs] = (cases["run_rows"][in_runs].astype(np.int64) * cases["run_groups"][in_runs]).sum(axis=1)
    set_formats(cases)
    return cases


def _axes_of(shape: str) -> list[int]:
    return [*[1] * BATCH_AXES, *map(int, shape.split("x"))][-BATCH_AXES:]


def set_formats(cases: Records) -> None:
    """Must follow any change of types."""
    a, b = cases.dtype_a.copy(), cases.dtype_b.copy()
    fp8_a, fp8_b = ((dtype == FP8) | (dtype == FP8_E5M2) for dtype in (a, b))
    cases.mx_a = mx_a = (a == FP4) | (fp8_a & (cases.scale_kind == MX))
    cases.mx_b = (b == FP4) | (fp8_b & (cases.scale_kind == MX))
    narrow = (((a == FP16) | (a == BF16)) & (DTYPE_BYTES[b] <= 1)) | ((a == INT8) & (b == INT4)) | (fp8_a & (b == FP4))
    cases.narrow_weights = narrow
    cases.k_unit = np.where(mx_a, MX_STEP, np.maximum(_FRACTAL_K[a], _FRACTAL_K[b]))
    for side, in_cube in (("a", a), ("b", np.where(narrow, a, b))):
        # A transposing load moves square blocks.
        cases[f"side_unit_{side}"] = np.where(cases[f"turns_{side}"], _FRACTAL_K[in_cube], FRACTAL)
        cases[f"depth_unit_{side}"] = np.where(mx_a, MX_STEP, _FRACTAL_K[in_cube])
        cases[f"cube_bytes_{side}"] = DTYPE_BYTES[in_cube]


def _set_groups(case: Case, form: str) -> None:
    rows, counts = as_runs(group_rows(form, int(case.batch_b), int(case.m)))
    case.batch_a = case.batch_b = counts.sum()
    case.m = rows.max()
    if len(rows) > 1:
        case.runs, case.run_rows[: len(rows)], case.run_groups[: len(rows)] = len(rows), rows, counts


@jitable
def is_dense_bmm(case: Case) -> bool:
    return case.operator == PLAIN and case.pitch_a + case.pitch_b + case.pitch_c + case.scale_kind == 0


@jitable
def is_partly_broadcast(case: Case) -> bool:
    """An operand has more than one matrix, but fewer than the output."""
    return 1 < case.batch_a < case.batch or 1 < case.batch_b < case.batch


@jitable
def shared_run(case: Case, of_a: bool) -> int:
    """How many consecutive output batches use one matrix of this operand."""
    run = 1
    for axis in range(BATCH_AXES - 1, -1, -1):
        if (case.axes_a[axis] if of_a else case.axes_b[axis]) > 1:
            break
        run *= max(case.axes_a[axis], case.axes_b[axis])
    return run


def supported_dtypes(machine: Machine, name: str) -> tuple[str, ...]:
    return machine.input_dtypes + {"dtype_b": ("int4",), "dtype_c": ("fp32", "int32")}.get(name, ())


def named_devices(table: pa.Table) -> list[str] | None:
    """The chip of each row, or None if the table has no column for it."""
    column = next((name for name in ("device", "plan_npu") if name in table.column_names), None)
    if column is None:
        return None
    # An empty cell, or the bare series name that older result files hold, means the default chip.
    default = (None, "", DEFAULT_DEVICE.partition("_")[0])
    return [DEFAULT_DEVICE if cell in default else cell for cell in table[column].cast(pa.string()).to_pylist()]


def require_supported(table: pa.Table, machine: Machine) -> None:
    """Refuses the first case with a type that the chip lacks."""
    for name in _DTYPE_COLUMNS:
        supported = supported_dtypes(machine, name)
        row = pc.index(pc.is_in(table[name], pa.array(supported)), False).as_py()
        if row >= 0:
            raise InputError(
                f"case {table['case_id'][row]}, {name}: {machine.device.sku} has no {table[name][row]}; "
                f"it takes {', '.join(dict.fromkeys(supported))}"
            )
