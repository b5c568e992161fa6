"""Turns a plan into a program."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import SPECIAL, Plan, bias_slots, l1_slots
from pipeline.bmm.stages import SCALES_SUMS, WEIGHT_SLOTS_IN_UB, WIDENS_WEIGHTS, stage_of
from pipeline.hardware.arithmetic import padded
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import MANY_INSTRUCTIONS, compiled_if, jitable
from pipeline.sim.lower.cube_nest import write_cube_core
from pipeline.sim.lower.items import GRID, list_items, measure_grid
from pipeline.sim.lower.program_size import cut_size, program_sizes
from pipeline.sim.lower.vector_nest import write_reduction, write_vector_items
from pipeline.sim.lower.vector_stage import write_scaling, write_widening
from pipeline.sim.lower.writer import WRITER, Writer
from pipeline.sim.places import BIAS, BIAS_TABLE, BUFFERS, L0, L0C, UB, A, B
from pipeline.sim.program import BOX, INSTRUCTION, SUBCORES_PER_CORE, WHOLE, Cut, Program


def lower(case: np.ndarray, plan: np.ndarray, machine: Machine, in_bulk: bool = True, cut: Cut = WHOLE) -> Program:
    """The program of a feasible plan. `case` and `plan` are arrays of one record.

    Unless `in_bulk`, a short program is written by the plain code, which is quicker than loading the compiled code.
    """
    cases, plans = np.asarray(case), np.asarray(plan)
    capacity = int(program_sizes(cases, plans, in_bulk)[0, 0]) if cut is WHOLE else cut_size(case[0], plan[0], cut)[0]
    cores = int(plans["used_core_num"][0])
    code = np.empty(capacity, INSTRUCTION)
    # Every box has at least two instructions, but for idle cores' places in a round and one for scratch work.
    boxes = np.empty(capacity // 2 + cores + 1, BOX)
    starts = np.empty(cores * SUBCORES_PER_CORE + 1, np.int64)
    writers = np.zeros(1, WRITER)
    writers["turns"] = cut.turns
    box_count = compiled_if(in_bulk or capacity > MANY_INSTRUCTIONS, _lower)(
        cases, plans, np.asarray(machine.chips), cut.rounds, np.empty(1, GRID), writers, code, boxes, starts
    )
    assert starts[-1] <= len(code) and box_count <= len(boxes), "compiled code wrote past the end of a program"
    return Program(cases, plans, code[: starts[-1]], boxes[:box_count], starts, writers["slots"][0])


def _lower(
    cases: np.ndarray,
    plans: np.ndarray,
    chips: np.ndarray,
    rounds: np.ndarray,
    grids: np.ndarray,
    writers: np.ndarray,
    code: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
) -> int:
    case, plan, chip, grid, writer = cases[0], plans[0], chips[0], grids[0], writers[0]
    measure_grid(grid, case, plan)
    items = writer.boxes = list_items(boxes, grid, case, plan, rounds)
    _count_slots(writer, chip, case, plan)
    stage = stage_of(chip, case)
    for subcore in range(len(starts) - 1):
        starts[subcore] = writer.instructions
        for buffer in range(BUFFERS):
            writer.current[buffer] = writer.slots[buffer] - 1
        core, side = subcore // SUBCORES_PER_CORE, subcore % SUBCORES_PER_CORE - 1
        if plan.branch == SPECIAL:
            if side >= 0 and 2 * core + side < plan.used_core_num:
                write_vector_items(code, writer, case, plan, 2 * core + side, items)
        elif side < 0:
            write_cube_core(code, boxes, writer, grid, case, plan, core, items)
        elif stage == SCALES_SUMS:
            write_scaling(code, boxes, writer, chip, starts[subcore - side - 1], starts[subcore - side], side)
        elif stage == WIDENS_WEIGHTS:
            write_widening(code, boxes, writer, chip, case, starts[subcore - side - 1], starts[subcore - side], side)
        elif grid.slices > 1 or plan.tail_k_cnt > 1:
            write_reduction(code, boxes, writer, chip, plan, core, side, items)
    starts[-1] = writer.instructions
    return writer.boxes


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
