"""Turns a plan into a program: all at once, or piece by piece into a ring for each sub-core."""

from typing import NamedTuple

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import SPECIAL, Plan, bias_slots, l1_slots
from pipeline.bmm.stages import NO_STAGE, SCALES_SUMS, WEIGHT_SLOTS_IN_UB, WIDENS_WEIGHTS, stage_of
from pipeline.hardware.arithmetic import padded
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import MANY_INSTRUCTIONS, compiled_if, jitable
from pipeline.sim.lower.cube_nest import write_cube_core
from pipeline.sim.lower.items import GRID, Grid, list_tail, measure_grid, tail_room
from pipeline.sim.lower.program_size import longest_piece, program_sizes
from pipeline.sim.lower.rounds import jumps_between, open_rounds
from pipeline.sim.lower.vector_nest import write_reduction, write_vector_items
from pipeline.sim.lower.vector_stage import write_scaling, write_widening
from pipeline.sim.lower.writer import NO_RING, WRITER, Writer
from pipeline.sim.places import BIAS, BIAS_TABLE, BUFFERS, COMPUTE_LANE, L0, L0C, LOAD_LANE, UB, A, B
from pipeline.sim.program import BOX, INSTRUCTION, SUBCORES_PER_CORE, WHOLE, Cut, Program


class Draft(NamedTuple):
    """A program as far as it is written."""

    cases: np.ndarray
    plans: np.ndarray
    chips: np.ndarray
    grids: np.ndarray  # All zeros until the first piece is written.
    tail: np.ndarray
    jumps: np.ndarray  # One may be added if it lies ahead of every writer, and ends by the grid's tail_round.
    writers: np.ndarray
    code: np.ndarray
    boxes: np.ndarray


def lower(case: np.ndarray, plan: np.ndarray, machine: Machine, in_bulk: bool = True, cut: Cut = WHOLE) -> Program:
    """The program of a feasible plan. `case` and `plan` are arrays of one record.

    Unless `in_bulk`, a short program is written by the plain code, which is quicker than loading the compiled code.
    """
    size = int(program_sizes(case, plan, in_bulk, cut)[0, 0])
    draft = _new_draft(case, plan, machine, cut, NO_RING)
    capacity = size + 1 + longest_piece(draft.cases, draft.plans)
    # Every box has an instruction, but for idle cores' places in the tail and one for scratch work.
    draft = draft._replace(code=np.empty(capacity, INSTRUCTION), boxes=np.empty(capacity + len(draft.tail), BOX))
    writers = draft.writers
    writers["limit"] = size + 1
    compiled_if(in_bulk or size > MANY_INSTRUCTIONS, write_on)(*draft)
    assert writers["is_done"].all(), "a program is longer than its measured size"
    starts = np.append(writers["first"], writers["instructions"].sum())
    boxes = draft.boxes[: writers["first_box"][-1] + writers["boxes"][-1]]
    return Program(draft.cases, draft.plans, draft.code[: starts[-1]], boxes, starts, writers["slots"][0])


def draft_in_rings(case: np.ndarray, plan: np.ndarray, machine: Machine, turns: int, ring: int) -> Draft:
    """Each sub-core has room for `ring` instructions, a power of two. `write_on` writes up to its writer's limit."""
    draft = _new_draft(case, plan, machine, WHOLE._replace(turns=turns), ring - 1)
    subcores, cores = len(draft.writers), len(draft.writers) // SUBCORES_PER_CORE
    draft.writers["first"] = np.arange(subcores) * ring
    draft.writers["first_box"] = (cores + np.arange(subcores)) * (ring // 2)
    return draft._replace(
        code=np.empty(subcores * ring, INSTRUCTION), boxes=np.empty((cores + subcores) * (ring // 2), BOX)
    )


def _new_draft(case: np.ndarray, plan: np.ndarray, machine: Machine, cut: Cut, mask: int) -> Draft:
    cases, plans, unsized = np.asarray(case), np.asarray(plan), np.empty(0)
    writers = np.zeros(int(plans["used_core_num"][0]) * SUBCORES_PER_CORE, WRITER)
    writers["turns"], writers["mask"] = cut.turns, mask
    tail, jumps = np.empty(tail_room(cases, plans), BOX), jumps_between(cut.rounds)
    return Draft(cases, plans, np.asarray(machine.chips), np.zeros(1, GRID), tail, jumps, writers, unsized, unsized)


def write_on(
    cases: np.ndarray, plans: np.ndarray, chips: np.ndarray, grids: np.ndarray, tail: np.ndarray, jumps: np.ndarray,
    writers: np.ndarray, code: np.ndarray, boxes: np.ndarray,
) -> None:  # fmt: skip
    """Takes the arrays of a Draft."""
    case, plan, chip, grid = cases[0], plans[0], chips[0], grids[0]
    stage = stage_of(chip, case)
    if grid.items == 0:
        measure_grid(grid, case, plan)
        grid.tail_items = list_tail(tail, grid, case, plan)
        for subcore in range(len(writers)):
            _open_writer(writers[subcore], tail, grid, chip, case, plan, subcore, stage)
    written, boxed = 0, grid.tail_round * plan.used_core_num + grid.tail_items
    for jump in range(len(jumps)):
        boxed -= (jumps[jump, 1] - jumps[jump, 0]) * plan.used_core_num
    for subcore in range(len(writers)):
        writer, side = writers[subcore], subcore % SUBCORES_PER_CORE - 1
        cube = writers[subcore - side - 1]
        if writer.mask == NO_RING:  # It begins where the one before it has ended.
            writer.first, writer.first_box, writer.limit = written, boxed, writer.limit - written
        if plan.branch == SPECIAL:
            write_vector_items(code, boxes, tail, jumps, writer, grid, case, plan)
        elif side < 0:
            write_cube_core(code, boxes, tail, jumps, writer, grid, case, plan)
        elif stage == SCALES_SUMS:
            write_scaling(code, boxes, writer, cube, chip, side)
        elif stage == WIDENS_WEIGHTS:
            write_widening(code, boxes, writer, cube, chip, case, side)
        elif cube.at_round > cube.last_slice:
            writer.leading_lane = LOAD_LANE
            write_reduction(code, boxes, tail, jumps, writer, grid, chip, case, plan, side)
        written, boxed = written + writer.instructions, boxed + writer.boxes


@jitable
def _open_writer(
    writer: Writer, tail: np.ndarray, grid: Grid, chip: Chip, case: Case, plan: Plan, subcore: int, stage: int
) -> None:
    core, side = subcore // SUBCORES_PER_CORE, subcore % SUBCORES_PER_CORE - 1
    _count_slots(writer, chip, case, plan)
    for buffer in range(BUFFERS):
        writer.current[buffer] = writer.slots[buffer] - 1
    open_rounds(writer, tail, grid, plan, 2 * core + side if plan.branch == SPECIAL and side > -1 else core)
    writer.leading_lane = LOAD_LANE if case.k > 0 or case.has_bias else COMPUTE_LANE
    if plan.branch == SPECIAL:
        writer.is_done |= side < 0 or 2 * core + side >= plan.used_core_num
    elif side >= 0:
        writer.is_done |= stage == NO_STAGE and writer.last_slice < 0
        writer.leading_lane = LOAD_LANE if stage == WIDENS_WEIGHTS else -1


@jitable
def _count_slots(writer: Writer, chip: Chip, case: Case, plan: Plan) -> None:
    writer.slots[A] = l1_slots(plan, True)
    writer.slots[B] = l1_slots(plan, False)
    writer.slots[BIAS] = bias_slots(plan)
    tile_bias = (plan.b_l0 if case.bias_batched else 1) * padded(min(plan.base_n, case.n)) * ACCUMULATOR_BYTES
    writer.slots[BIAS_TABLE] = 2 if 2 * tile_bias <= chip.bt else 1
    writer.slots[L0] = plan.l0_stages
    writer.slots[L0C] = plan.l0c_stages
    beside_cube = WEIGHT_SLOTS_IN_UB if stage_of(chip, case) == WIDENS_WEIGHTS else 1
    writer.slots[UB] = plan.l1_stages if plan.branch == SPECIAL else beside_cube
