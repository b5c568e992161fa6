"""How A, B and the bias lie in GM, and how much each instruction moves or multiplies."""

from typing import Annotated

import numpy as np

from pipeline.bmm.cases import BATCH_AXES, Case
from pipeline.bmm.formats import bias_dtype, stacked_columns, stacked_rows
from pipeline.bmm.layouts import layout_of, stored_layout
from pipeline.bmm.plans import PER_CORE, SPECIAL, STREAMED, Plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES
from pipeline.hardware.machine import Chip
from pipeline.hardware.rows import Layout, access_of, commands_of, load_rows, loaded_bytes, plain_access
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.places import BIAS, A, B
from pipeline.sim.program import Box, Instruction, row_dtype, widened

# An operand's blocks take this many records in turn. It is a prime, and far more blocks than L2 holds.
MOST_BLOCKS = 2_097_143


class Operand:
    """`matrices` of `extent` x `depth` elements. The extent is M for A and N for the others; the bias has depth 1."""

    role: int
    element_type: int
    matrices: int
    extent: int
    depth: int
    axes: Annotated[np.ndarray, int, BATCH_AXES]
    output_axes: Annotated[np.ndarray, int, BATCH_AXES]
    broadcast: bool
    shared: bool  # All batches of an item use one matrix of it.
    k_contiguous: bool
    fractal: bool
    into_ub: bool  # A vector core loads it: in one contiguous run, and at full GM efficiency.
    bypass: bool
    apart: bool  # Each matrix of a load has a command of its own.
    # L2 tracks the operand in blocks, which are the size of a whole load.
    block_matrices: int
    block_extent: int
    block_depth: int
    blocks_across: int
    blocks_deep: int
    blocks: int
    pitch: int
    stride: float
    scaled: bool
    element_bytes: float
    gm_efficiency: float  # These four are the Access of a whole block, which also prices a ragged one.
    fetched: float
    l2_bytes: float
    split_ticks: float


OPERAND = row_dtype(Operand)


@jitable
def describe_operand(operand: Operand, role: int, case: Case, plan: Plan) -> None:
    operand.role = role
    _describe_batches(operand, case, plan)
    layout = Layout(case.dtype_c, False, False, case.n, 0.0, False) if role == BIAS else stored_layout(case, role == A)
    operand.element_type, operand.k_contiguous, operand.fractal, operand.pitch, operand.stride, operand.scaled = layout
    operand.extent = case.n if role != A else case.batch * case.m if plan.fold_batch else case.m
    operand.depth = case.k if role != BIAS else 1 if case.has_bias else 0
    operand.into_ub = plan.branch == SPECIAL
    operand.bypass = (role == A and plan.bypass_a) or (role == B and plan.bypass_b)
    operand.apart = (role == A and plan.apart_a) or (role == B and plan.apart_b)

    extent, depth = plan.single_core_m if role == A else plan.single_core_n, plan.single_core_k
    if role != BIAS and plan.branch != SPECIAL:
        hold = plan.hold_a if role == A else plan.hold_b
        if hold == STREAMED:
            extent, depth = min(extent, plan.base_m if role == A else plan.base_n), min(depth, plan.k_l1)
        elif hold == PER_CORE:
            extent, depth = operand.extent, operand.depth
        if role == B and hold == STREAMED and case.narrow_weights:  # Each vector core loads half of a chunk.
            extent, depth = min(extent, case.n), min(depth, case.k)
            extent, depth = (ceil_div(extent, 2), depth) if case.trans_b else (extent, ceil_div(depth, 2))
    operand.block_matrices = 1 if operand.shared else min(plan.b_l1, operand.matrices)
    operand.block_extent = min(extent, operand.extent)
    operand.block_depth = max(1, min(depth, operand.depth))
    operand.blocks_across = ceil_div(operand.extent, operand.block_extent)
    operand.blocks_deep = ceil_div(operand.depth, operand.block_depth)
    groups = ceil_div(operand.matrices, operand.block_matrices)
    operand.blocks = min(groups * operand.blocks_across * operand.blocks_deep, MOST_BLOCKS)


@jitable
def price_operand(operand: Operand, chip: Chip, case: Case, plan: Plan) -> None:
    """Adds to the description what depends on the chip."""
    operand.element_type = bias_dtype(chip, case) if operand.role == BIAS else operand.element_type
    operand.element_bytes = loaded_bytes(operand.element_type, operand.scaled)
    access = plain_access()
    if operand.role != BIAS and not operand.into_ub:
        layout, stacked = layout_of(chip, case, operand.role == A), operand.block_matrices if plan.merge_b0 > 1 else 1
        access = access_of(chip, layout, stacked, operand.block_extent, operand.block_depth)
        operand.fractal = layout.fractal
    operand.gm_efficiency, operand.fetched, operand.l2_bytes, operand.split_ticks = access


@jitable
def _describe_batches(operand: Operand, case: Case, plan: Plan) -> None:
    operand.matrices = repeats = 1  # `repeats` consecutive batches use the same matrix.
    for axis in range(BATCH_AXES - 1, -1, -1):
        output = 1 if plan.fold_batch else max(case.axes_a[axis], case.axes_b[axis])
        if operand.role == BIAS:
            length = output if case.bias_batched else 1
        else:
            length = min(output, case.axes_a[axis] if operand.role == A else case.axes_b[axis])
        operand.axes[axis], operand.output_axes[axis] = length, output
        operand.matrices *= length
        if operand.matrices == 1:
            repeats *= output
    operand.broadcast = operand.matrices < case.batch
    operand.shared = operand.matrices == 1 or repeats % plan.b_l1 == 0


@jitable
def matrix_of(operand: Operand, batch: int) -> int:
    """The stored matrix that an output batch uses."""
    matrix, stride = 0, 1
    for axis in range(BATCH_AXES - 1, -1, -1):
        if operand.axes[axis] > 1:
            matrix += batch % operand.output_axes[axis] * stride
            stride *= operand.axes[axis]
        batch //= operand.output_axes[axis]
    return matrix


@jitable
def load_window(operand: Operand, box: Box, instruction: Instruction) -> tuple[int, int, int, int, int]:
    """What a load reads: this many matrices, then a start and a length along the extent and along the depth."""
    matrices = 1 if operand.shared else box.batches
    start, length = (box.row, box.rows) if operand.role == A else (box.column, box.columns)
    if operand.role == BIAS:
        return matrices, start, length, 0, 1
    return matrices, start, length, instruction.k0, instruction.k


@jitable
def load_size(operand: Operand, box: Box, instruction: Instruction) -> tuple[float, int]:
    """A load's bytes and contiguous runs."""
    matrices, _, extent, _, depth = load_window(operand, box, instruction)
    rows = matrices * load_rows(_layout(operand), extent, depth)
    return matrices * extent * depth * operand.element_bytes, 1 if operand.into_ub else rows


@jitable
def _layout(operand: Operand) -> Layout:
    return Layout(
        operand.element_type, operand.k_contiguous, operand.fractal, operand.pitch, operand.stride, operand.scaled
    )


@jitable
def load_commands(chip: Chip, operand: Operand, box: Box, rows: int) -> int:
    """The MTE2 commands that one load instruction stands for."""
    if operand.into_ub or operand.role == BIAS:
        return 1
    matrices, block = 1 if operand.shared else box.batches, operand.block_extent * operand.block_depth
    return int(commands_of(chip, _layout(operand), operand.apart, 1.0, matrices, float(rows), block))


@jitable
def result_bytes(case: Case, box: Box, instruction: Instruction) -> float:
    """What a store writes, or a load from a workspace reads."""
    elements, place = box.batches * box.rows * box.columns, widened(instruction.place)
    if place >= places.WEIGHTS_TO_WORKSPACE:
        return box.columns * instruction.k * DTYPE_BYTES[case.dtype_a]
    if (
        place == places.STORE_SLICE
        or place == places.LOAD_SLICES
        or places.TILE_TO_WORKSPACE <= place <= places.LOAD_SUMS
    ):
        return float(elements * ACCUMULATOR_BYTES * (box.slices if place == places.LOAD_SLICES else 1))
    return elements * DTYPE_BYTES[case.dtype_c]


@jitable
def cube_shape(case: Case, plan: Plan, box: Box) -> tuple[int, int]:
    """The rows and columns of a tile's cube instruction, in which merged batches are stacked."""
    if plan.merge_b0 == 1:
        return box.rows, box.columns
    return stacked_rows(case, box.batches), stacked_columns(case, box.batches)
