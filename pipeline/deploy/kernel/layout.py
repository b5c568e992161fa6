"""The shapes and addresses of a kernel's tiles in L1 and L0."""

from typing import Any, NamedTuple

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import Plan
from pipeline.deploy.kernel.loops import Loops
from pipeline.deploy.kernel.refusals import TARGETS, refuse_if
from pipeline.hardware.arithmetic import FRACTAL, padded, round_up
from pipeline.hardware.costs import FRACTAL_ROW_BYTES
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES
from pipeline.hardware.machine import Chip, Machine
from pipeline.sim import places
from pipeline.sim.operands import OPERAND, Operand, cube_shape, describe_operand, load_commands, load_window, matrix_of
from pipeline.sim.places import L0, L0C, A, B
from pipeline.sim.program import Program

NAMES = "AB"
LOADS = (
    (places.LOAD_CORE_A, places.LOAD_ITEM_A, places.LOAD_CHUNK_A),
    (places.LOAD_CORE_B, places.LOAD_ITEM_B, places.LOAD_CHUNK_B),
)
_LONGEST_A3_PITCH = 65_535


class InL1(NamedTuple):
    """An operand's L1 buffer. Rows and columns are those of the matrix as it is stored."""

    operand: Operand
    rows: int  # Of the tile that one load fills.
    columns: int
    tiles: int  # In a slot: one for each matrix, if each has a load of its own.
    stacked_rows: int  # Rows of each matrix where one load takes several, one below the other; otherwise 0.
    row_unit: int  # A move to L0 starts at a multiple of these.
    column_unit: int
    tile_bytes: int

    @property
    def slot_bytes(self) -> int:
        return self.tiles * self.tile_bytes

    def stored(self, along_extent: Any, along_k: Any) -> tuple[Any, Any]:
        """As rows and columns. Given those, it gives the values along the extent and K."""
        return (along_extent, along_k) if self.operand.k_contiguous else (along_k, along_extent)


class Layout(NamedTuple):
    l1: tuple[InL1, InL1]
    l1_starts: tuple[int, int]
    m: int  # Of the L0 tiles.
    n: int
    k: int
    l0_tiles: int  # In a slot of L0A, L0B or L0C: one for each batch.
    l0_tile_bytes: tuple[int, int, int]


def lay_out(program: Program, loops: Loops, machine: Machine) -> Layout:
    case, plan, chip = program.cases[0], program.plans[0], machine.chips[0]
    a, b = (_in_l1(role, case, plan, loops, chip) for role in (A, B))
    size, merged = int(DTYPE_BYTES[case.dtype_a]), plan.merge_b0 > 1
    steps = loops.at(places.MMAD)
    extents = cube_shape(case, plan, loops.boxes[steps])
    (unit_m, k_unit_a), (unit_n, k_unit_b) = (l1.stored(l1.row_unit, l1.column_unit) for l1 in (a, b))
    m, n = round_up(int(np.max(extents[A])), unit_m), round_up(int(np.max(extents[B])), unit_n)
    k = round_up(int(loops.commands.k[steps].max()), max(k_unit_a, k_unit_b))
    tiles, tile_bytes = int(loops.repeats[steps].max()), (m * k * size, n * k * size, m * n * ACCUMULATOR_BYTES)

    # A batch that starts inside a fractal is read through a shifted copy of the tile, which must fit as well.
    overhang_a, overhang_b = (
        0 if merged or l1.stacked_rows % l1.row_unit == 0 else l1.rows * FRACTAL_ROW_BYTES for l1 in (a, b)
    )
    bytes_a, bytes_b = int(program.slots[A]) * a.slot_bytes, int(program.slots[B]) * b.slot_bytes
    starts = (0, bytes_a) if overhang_a >= overhang_b else (bytes_b, 0)
    for memory, needed, capacity in (
        ("L1", max(starts[A] + bytes_a + overhang_a, starts[B] + bytes_b + overhang_b), chip.l1),
        ("L0A", program.slots[L0] * tiles * tile_bytes[A], chip.l0a),
        ("L0B", program.slots[L0] * tiles * tile_bytes[B], chip.l0b),
        ("L0C", program.slots[L0C] * tiles * tile_bytes[2], chip.l0c),
    ):
        refuse_if(needed > capacity, f"as PTO lays tiles out, {memory} needs {needed:,} B of {capacity:,}")
    return Layout((a, b), starts, m, n, k, tiles, tile_bytes)


def _in_l1(role: int, case: Case, plan: Plan, loops: Loops, chip: Chip) -> InL1:
    name, operand = NAMES[role], np.zeros(1, OPERAND)[0]
    describe_operand(operand, role, case, plan)
    refuse_if(
        TARGETS[chip.arch] == "a3" and operand.pitch > _LONGEST_A3_PITCH,
        f"a row of {name} has {operand.pitch:,} elements, and PTO's load on the 910B takes {_LONGEST_A3_PITCH:,}",
    )
    at = loops.at(*LOADS[role])
    boxes = loops.boxes[at]
    count, _, extent, _, k = load_window(operand, boxes, loops.commands[at])
    matrices, first = int(np.max(count)), matrix_of(operand, boxes.batch.copy())
    for member in range(1, matrices):
        scattered = (matrix_of(operand, boxes.batch + member) != first + member) & (member < count)
        refuse_if(np.any(scattered), f"the matrices of {name} in one load do not follow each other; b_l1 = 1 serves")

    size = int(DTYPE_BYTES[operand.element_type])
    row_unit, column_unit = FRACTAL, FRACTAL_ROW_BYTES // size
    if not operand.k_contiguous:  # It is transposed on its way to L0, in square blocks.
        row_unit = column_unit = max(row_unit, column_unit)
    rows, columns = (int(np.max(length)) for length in ((extent, k) if operand.k_contiguous else (k, extent)))
    # The plan may ask for a command for each matrix, and on the 910B a long stride forces it.
    apart = matrices > 1 and load_commands(chip, operand, boxes[int(np.argmax(count))], 1) > 1
    stacked = matrices > 1 and not apart
    refuse_if(
        stacked and not can_stack(operand, plan, rows),
        f"PTO loads one block of rows at a time, so it needs a load for each matrix of {name}, where the plan has one "
        f"for all; name it in loads_apart",
    )
    if plan.merge_b0 > 1 and matrices > 1:
        refuse_if(apart and operand.k_contiguous, f"merged matrices of {name} with K contiguous must share one load")
        refuse_if(stacked and role == B and rows % FRACTAL, "merging a transposed B needs N to be a multiple of 16")
        refuse_if(apart and padded(columns) % column_unit, f"merged int8 matrices of {name} need whole blocks of 32")
    tile_rows = round_up(rows * (matrices if stacked else 1), row_unit)
    # The L0 tiles of A and B share the coarser K of the two, and ptoas wants no tile larger than its source.
    both_contiguous = case.trans_b and not case.trans_a
    tile_columns = round_up(columns, column_unit if both_contiguous else max(column_unit, FRACTAL))
    return InL1(
        operand, tile_rows, tile_columns, matrices if apart else 1, rows if stacked else 0, row_unit, column_unit,
        tile_rows * tile_columns * size,
    )  # fmt: skip


def can_stack(operand: Operand, plan: Plan, rows: int) -> bool:
    """Whether this many stored rows of several matrices are one block in GM, and land in L1 as the cube wants them."""
    if operand.k_contiguous:
        return rows == operand.extent
    return rows == operand.depth and plan.merge_b0 == 1
