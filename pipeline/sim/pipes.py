"""In-order pipes and the flags between them.

Only transfers affect other cores. Everything else has its times as soon as its flags are set, so a sub-core runs
ahead of the clock until each of its pipes needs a transfer to end.
"""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import Plan
from pipeline.hardware import costs
from pipeline.hardware.dtypes import FP32
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.bandwidth import POOLS, push
from pipeline.sim.operands import cube_shape
from pipeline.sim.places import ACTION_AT, LANES, MOVE_LANE
from pipeline.sim.program import SUBCORES_PER_CORE, Box, Instruction, Program, widened
from pipeline.sim.state import NOTHING, QUEUE_DEPTH, Lane, State, record, tick

# The number of a mask's lowest flag, by that flag's bit modulo 19: the powers of two differ modulo 19.
_FLAG_OF_BIT = np.zeros(19, np.int64)
_FLAG_OF_BIT[[(1 << flag) % 19 for flag in range(places.FLAG_COUNT)]] = range(places.FLAG_COUNT)


@jitable
def run_ahead(program: Program, state: State, subcore: int) -> None:
    """Times all the instructions of a sub-core that need no transfer to end first."""
    case, plan, chip, totals = program.cases[0], program.plans[0], state.chips[0], state.totals[0]
    moved = True
    while moved:
        moved = False
        for number in range(subcore * LANES + MOVE_LANE, (subcore + 1) * LANES):
            lane = state.lanes[number]
            while lane.legs == 0 and lane.next != NOTHING:
                instruction = program.instructions[lane.next]
                unset = widened(instruction.waits)
                while unset and is_set(state, subcore, _lowest_flag(unset)):
                    unset &= unset - 1
                if unset:
                    break
                _issue(program, state, subcore, lane, instruction)
                action = ACTION_AT[instruction.place]
                lane.began = max(lane.issued + _latency(chip, action), lane.ended)
                if action <= places.WRITE_UB:
                    lane.legs = 1
                    push(state.heaps[POOLS], totals.due_transfers, lane.began, number)
                    totals.due_transfers += 1
                else:
                    box = program.boxes[instruction.box]
                    if action == places.CUBE:
                        stacked = box.batches * box.batches if plan.merge_b0 > 1 else 1
                        totals.flops += 2 * stacked * box.rows * box.columns * instruction.k
                    duration = _duration(chip, case, plan, action, box, widened(instruction.k))
                    retire(program, state, subcore, lane, lane.began + duration)
                    moved = True


@jitable
def dispatch_time(chip: Chip, case: Case, position: int) -> float:
    """When the scalar unit has queued this many instructions."""
    return chip.launch[case.dtype_a] + position * chip.scalar_issue


@jitable
def _lowest_flag(mask: int) -> int:
    return _FLAG_OF_BIT[(mask & -mask) % 19]


@jitable
def setter_of(subcore: int, flag: int) -> int:
    """The sub-core that keeps the sets of a flag for which this one waits."""
    if flag < places.SLICE_WRITTEN:
        return subcore
    return 0 if flag == places.BARRIER else subcore - subcore % SUBCORES_PER_CORE


@jitable
def is_set(state: State, subcore: int, flag: int) -> bool:
    return state.flags[setter_of(subcore, flag), flag].sets > state.flags[subcore, flag].waits


@jitable
def _issue(program: Program, state: State, subcore: int, lane: Lane, instruction: Instruction) -> None:
    """Takes the instruction's flags, and logs the wait if the last of them held up an idle pipe."""
    position = lane.next - program.starts[subcore] + 1
    at_front = max(lane.issued, dispatch_time(state.chips[0], program.cases[0], position))
    lane.issued = max(at_front, lane.recent_ends[lane.done & (QUEUE_DEPTH - 1)])
    waits, blocker = widened(instruction.waits), NOTHING
    while waits:
        flag = _lowest_flag(waits)
        waits &= waits - 1
        turn = state.flags[subcore, flag].waits
        state.flags[subcore, flag].waits = turn + 1
        if turn >= 0:
            signal = state.signals[setter_of(subcore, flag), flag, turn & (state.signals.shape[2] - 1)]
            opened = signal.ended
            if flag == places.L0C_READY and program.plans[0].fixpipe_unitflag:
                opened, lane.not_before = signal.began, signal.ended
            if opened > lane.issued:
                lane.issued, blocker = opened, flag
    idle_from, issued = tick(max(at_front, lane.ended)), tick(lane.issued)
    if issued > idle_from:
        record(state.log, lane, idle_from, issued, lane.next, widened(instruction.place), blocker)


@jitable
def retire(program: Program, state: State, subcore: int, lane: Lane, ended: float) -> None:
    """Ends the instruction at the front of a pipe, and fires its flags."""
    instruction = program.instructions[lane.next]
    lane.ended = lane.recent_ends[lane.done & (QUEUE_DEPTH - 1)] = ended
    lane.done += 1
    record(state.log, lane, tick(lane.issued), tick(ended), lane.next, widened(instruction.place), widened(NOTHING))
    lane.next = state.following[lane.next]
    sets = widened(instruction.sets)
    while sets:
        flag = _lowest_flag(sets)
        sets &= sets - 1
        visible = ended
        if flag == places.SLICE_WRITTEN:
            visible += state.chips[0].write_latency
            state.totals[0].slices_missing -= 1
            state.totals[0].slices_written_at = max(state.totals[0].slices_written_at, visible)
        fire(state, subcore, flag, lane.began, visible)


@jitable
def fire(state: State, subcore: int, flag: int, began: float, ended: float) -> None:
    turn = state.flags[subcore, flag].sets
    state.flags[subcore, flag].sets = turn + 1
    signal = state.signals[subcore, flag, turn & (state.signals.shape[2] - 1)]
    signal.began, signal.ended = began, ended


@jitable
def _latency(chip: Chip, action: int) -> float:
    if action <= places.READ_SLICES:
        return chip.read_latency
    if action <= places.WRITE_UB:
        return chip.fixp_latency
    if action <= places.TO_BIAS_TABLE:
        return chip.mte1_latency
    if action == places.CUBE:
        return chip.mmad_latency
    return 0.0 if action == places.NO_WORK else chip.vector_latency


@jitable
def _duration(chip: Chip, case: Case, plan: Plan, action: int, box: Box, k: int) -> float:
    rows, columns = cube_shape(case, plan, box)
    if action == places.TO_L0A:
        return costs.l0a_load_ticks(chip, case.dtype_a, rows, k)
    if action == places.TO_L0B:
        return costs.l0b_load_ticks(chip, case.dtype_b, columns, k)
    if action == places.TO_BIAS_TABLE:
        return (box.batches if case.bias_batched else 1) * costs.bias_table_ticks(box.columns)
    dtype = working_dtype(chip, case, action)
    if action == places.CUBE:
        return costs.mmad_ticks(chip, dtype, rows, columns, k)
    return 0.0 if action == places.NO_WORK else costs.vector_ticks(chip, dtype, box.batches * box.rows * box.columns)


@jitable
def working_dtype(chip: Chip, case: Case, action: int) -> int:
    """The type whose rate a cube or vector instruction has."""
    return FP32 if action == places.VECTOR_SUM else costs.slower_dtype(chip, case.dtype_a, case.dtype_b)
