"""What one work item asks of each pipe, before any sharing of bandwidth."""

from typing import NamedTuple

from pipeline.bmm.cases import Case
from pipeline.bmm.formats import bias_dtype, l0_bytes, stacked_columns, stacked_rows
from pipeline.bmm.layouts import layout_of
from pipeline.bmm.nest import Nest, group_shares, streams
from pipeline.bmm.plans import PER_CORE, PER_ITEM, STREAMED, Plan
from pipeline.bmm.stages import SCALES_SUMS, stage_of, through_workspace
from pipeline.hardware import costs
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES
from pipeline.hardware.machine import Chip
from pipeline.hardware.rows import Access, Layout, access_of, commands_of, load_rows, loaded_bytes, plain_access
from pipeline.jit import jitable


class Loads(NamedTuple):
    """The MTE2 commands for one operand."""

    commands: float
    rows: float
    size: float
    access: Access


class Work(NamedTuple):
    """Times are ticks for the whole item."""

    a: Loads
    b: Loads
    bias: Loads
    batches: int
    rows: int
    columns: int
    tiles: float
    chunks: float  # Times that the compute side waits for new data; 1 if nothing is streamed.
    steps: float
    first_chunk: float  # Its share of the streamed loads.
    mte1: float
    cube: float  # Vector time for Special.
    first_mmad: float  # Of a tile.
    last_mmad: float
    barrier: float  # What the cube waits between two steps, on average.
    written: float
    instructions: float


@jitable
def cube_work(chip: Chip, case: Case, plan: Plan, nest: Nest, batches: int, rows: int, columns: int, k: int) -> Work:
    """An item of `batches` products, each `rows` x `columns` x `k`."""
    copies_a = 1 if group_shares(case, plan, True) else batches
    copies_b = 1 if group_shares(case, plan, False) else batches
    bias = bias_loads(chip, case, batches, columns)
    dtype = costs.slower_dtype(chip, case.dtype_a, case.dtype_b)
    down = 1 if rows <= nest.tile_m else ceil_div(rows, nest.tile_m)
    across = 1 if columns <= nest.tile_n else ceil_div(columns, nest.tile_n)
    subgroups = 1 if batches <= plan.b_l0 else ceil_div(batches, plan.b_l0)
    tiles = float(subgroups) * down * across
    chunk_k = min(plan.k_l1, k)
    chunks = ceil_div(k, chunk_k)
    last_chunk_k = k - (chunks - 1) * chunk_k
    steps = (chunks - 1) * ceil_div(chunk_k, plan.base_k) + ceil_div(last_chunk_k, plan.base_k)

    stacked = batches if plan.merge_b0 > 1 else 1
    cube_rows, cube_columns, products = rows, columns, batches
    if plan.merge_b0 > 1:
        cube_rows, cube_columns, products = stacked_rows(case, batches), stacked_columns(case, batches), 1
    cube = products * costs.mmad_ticks(chip, dtype, cube_rows, cube_columns, k)
    mte1 = products * (
        across * _l0_loads_ticks(chip, case, True, cube_rows, down, nest.tile_m, k)
        + down * _l0_loads_ticks(chip, case, False, cube_columns, across, nest.tile_n, k)
    )
    if case.has_bias:
        mte1 += max(bias.rows, subgroups) * down * costs.bias_table_ticks(columns)

    nominal = nest.group if stacked > 1 else 1
    a = _operand_loads(
        chip, layout_of(chip, case, True), plan.hold_a, plan.apart_a, copies_a, rows, k, down, across, chunks,
        nominal, nest.tile_m if plan.hold_a == STREAMED else nest.region_m, chunk_k,
    )  # fmt: skip
    b = _operand_loads(
        chip, layout_of(chip, case, False), plan.hold_b, plan.apart_b, copies_b, columns, k, across, down, chunks,
        nominal, nest.tile_n if plan.hold_b == STREAMED else nest.region_n, chunk_k,
    )  # fmt: skip
    waits = costs.needs_barrier(cube_rows // down, cube_columns // across)
    written = ACCUMULATOR_BYTES if k < case.k else DTYPE_BYTES[case.dtype_c]
    if stage_of(chip, case) == SCALES_SUMS:
        written = ACCUMULATOR_BYTES if through_workspace(chip) else 0
    mmads = float(products) * down * across * steps
    return Work(
        a,
        b,
        bias,
        batches,
        rows,
        columns,
        tiles=tiles,
        chunks=tiles * chunks if streams(plan) else 1.0,
        steps=tiles * steps,
        first_chunk=chunk_k / k / tiles,
        mte1=mte1,
        cube=cube,
        first_mmad=cube / mmads * steps * min(plan.base_k, chunk_k) / k,
        last_mmad=cube / mmads * steps * ((last_chunk_k - 1) % plan.base_k + 1) / k,
        barrier=waits * chip.mmad_latency * (steps - 1) / steps,
        written=float(batches) * rows * columns * written,
        instructions=3 * mmads + a.commands + b.commands + bias.commands * (1 + tiles) + tiles,
    )


@jitable
def _l0_loads_ticks(chip: Chip, case: Case, of_a: bool, length: int, tiles: int, tile: int, k: int) -> float:
    """One pass over an operand. Each of its tiles is padded by itself."""
    size = (tiles - 1) * l0_bytes(case, of_a, tile, k) + l0_bytes(case, of_a, length - (tiles - 1) * tile, k)
    return costs.l0_load_ticks(chip, of_a, size)


@jitable
def bias_loads(chip: Chip, case: Case, batches: int, columns: int) -> Loads:
    """One command: a row of `columns` values, or one row for each batch."""
    rows = (batches if case.bias_batched else 1) if case.has_bias else 0
    return Loads(1.0 * case.has_bias, float(rows), rows * columns * DTYPE_BYTES[bias_dtype(chip, case)], plain_access())


@jitable
def _operand_loads(
    chip: Chip, layout: Layout, hold: int, apart: bool, copies: int, extent: int, k: int, tiles: int, passes: int,
    chunks: int, block_matrices: int, block_extent: int, chunk_k: int,
) -> Loads:  # fmt: skip
    """`extent` is cut into `tiles`; a streamed operand is loaded again in each of `passes`."""
    if hold == PER_CORE:
        return Loads(0.0, 0.0, 0.0, plain_access())
    block_k, element = chunk_k if hold == STREAMED else k, loaded_bytes(layout.element_type, layout.scaled)
    access = access_of(chip, layout, block_matrices, block_extent, block_k)
    loads, passes = (1.0, 1) if hold == PER_ITEM else (float(tiles) * chunks, passes)
    if hold == PER_ITEM:
        rows = float(load_rows(layout, extent, k))
    elif layout.fractal:
        rows = float(load_rows(layout, extent, k)) * (tiles if layout.k_contiguous else chunks)
    elif load_rows(layout, block_extent, block_k) == 1:
        rows = loads
    else:
        rows = float(extent) * chunks if layout.k_contiguous else float(k) * tiles
    commands = commands_of(chip, layout, apart, loads, copies, copies * rows, block_extent * block_k)
    return Loads(commands * passes, copies * rows * passes, float(copies) * extent * k * element * passes, access)


@jitable
def resident_load(chip: Chip, layout: Layout, extent: int, k: int) -> Loads:
    """The one load of an operand that is held per core."""
    return _operand_loads(chip, layout, PER_ITEM, False, 1, extent, k, 1, 1, 1, 1, extent, k)
