"""In-order pipes and the flags between them.

Only transfers affect other cores. Everything else has its times as soon as its flags are set, so a sub-core runs
ahead of the clock until each of its pipes needs a transfer to end.
"""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.formats import l0_bytes
from pipeline.bmm.plans import Plan, held_slots
from pipeline.hardware import costs
from pipeline.hardware.dtypes import DTYPE_BYTES, FP32
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.engine.bandwidth import Pool, join
from pipeline.sim.engine.state import FLAG_DEPTH, NOTHING, QUEUE_DEPTH, Flags, Lane, Totals, record, tick
from pipeline.sim.operands import cube_shape
from pipeline.sim.places import ACTION_AT, LANES, MOVE_LANE
from pipeline.sim.program import Box, Instruction, widened

_LOWEST_FLAG = np.array([(byte & -byte).bit_length() - 1 for byte in range(256)], np.int64)


@jitable
def run_ahead(
    chip: Chip, case: Case, plan: Plan, code: np.ndarray, boxes: np.ndarray, following: np.ndarray, lanes: np.ndarray,
    subcore: int, first: int, flags: Flags, clock: Pool, beginnings: np.ndarray, totals: Totals, log: np.ndarray,
) -> None:  # fmt: skip
    """Times all the instructions of a sub-core, which start at `first`, that need no transfer to end before them."""
    moved = True
    while moved:
        moved = False
        for number in range(subcore * LANES + MOVE_LANE, (subcore + 1) * LANES):
            lane = lanes[number]
            while lane.pending == 0 and lane.next != NOTHING and code[lane.next].waits & ~flags.open == 0:
                instruction = code[lane.next]
                at_front = max(lane.issued, dispatch_time(chip, totals, lane.next - first + 1))
                lane.issued = max(at_front, lane.recent_ends[lane.done & (QUEUE_DEPTH - 1)])
                action, box = ACTION_AT[instruction.place], boxes[instruction.box]
                follows_write = action == places.CUBE and lane.not_before > 0
                if instruction.waits or follows_write:
                    blocker = _wait_for_write(chip, plan, lane, 0.0, NOTHING) if follows_write else NOTHING
                    blocker = _take_flags(chip, plan, flags, lane, widened(instruction.waits), blocker)
                    if action == places.CUBE and lane.not_before > 0 and instruction.sets >> places.L0C_READY & 1:
                        ahead = _duration(chip, case, plan, action, box, widened(instruction.k))
                        blocker = _wait_for_write(chip, plan, lane, ahead, blocker)
                    idle_from = max(at_front, lane.ended)
                    if tick(lane.issued) > tick(idle_from):
                        record(log, lane, idle_from, lane.issued, widened(instruction.place), blocker)
                adds = action == places.CUBE and instruction.member == 0 and instruction.k0 > box.k0
                if adds and costs.needs_barrier(*cube_shape(case, plan, box)):
                    lane.issued = max(lane.issued, lane.ended)
                lane.began = max(lane.issued + _latency(chip, action), lane.ended)
                if instruction.pauses:
                    _pause(chip, case, plan, lane, action)
                if action <= places.WRITE_UB:
                    lane.pending = 1
                    join(clock, beginnings, lane.began, ~number)
                    break
                if action == places.CUBE:
                    stacked = box.batches * box.batches if plan.merge_b0 > 1 else 1
                    totals.flops += 2 * stacked * box.rows * box.columns * instruction.k
                duration = _duration(chip, case, plan, action, box, widened(instruction.k))
                lane.ended = max(lane.began + duration, 0.0 if action == places.CUBE else lane.not_before)
                if action == places.CUBE or action == places.VECTOR:
                    box.ended = lane.ended
                retire(flags, lane, instruction, following, log)
                moved = True


@jitable
def dispatch_time(chip: Chip, totals: Totals, position: int) -> float:
    """When the scalar unit has queued this many instructions."""
    return totals.launched + position * chip.scalar_issue


@jitable
def _pause(chip: Chip, case: Case, plan: Plan, lane: Lane, action: int) -> None:
    """The cube is idle in its pause. A load stays queued, so that its wait for a miss overlaps the loads before it."""
    if action != places.CUBE:
        pause = costs.item_pause_ticks(chip, held_slots(plan) == 1, case.has_bias)
        lane.issued, lane.began, lane.beside_gm = lane.issued + pause, lane.began + pause, lane.beside_gm + pause
    elif chip.chunk_pause > 0:
        lane.began += chip.chunk_pause
        lane.issued = lane.began - chip.mmad_latency


@jitable
def _lowest_flag(mask: int) -> int:
    shift = 0 if mask & 0xFF else 8 if mask & 0xFF00 else 16
    return shift + _LOWEST_FLAG[mask >> shift & 0xFF]


@jitable
def _wait_for_write(chip: Chip, plan: Plan, lane: Lane, ahead: float, blocker: int) -> int:
    """With the unit flag, a tile's first MMAD follows FIXP through the buffer.

    The second does the waiting, so that the wait ends with the write. A tile's only MMAD starts its length `ahead`.
    """
    opened = max(lane.not_before - ahead, lane.ended if plan.l0c_stages == 1 else 0.0) + chip.tile_pause
    blocker = places.L0C_FREE if opened > lane.issued else blocker
    lane.issued, lane.not_before = max(opened, lane.issued), 0.0
    return blocker


@jitable
def _take_flags(chip: Chip, plan: Plan, flags: Flags, lane: Lane, waits: int, blocker: int) -> int:
    """Delays the issue until all these flags are set, and gives the one that came last, or else `blocker`."""
    while waits:
        flag = _lowest_flag(waits)
        waits &= waits - 1
        turn = flags.waits[flag]
        flags.waits[flag] = turn + 1
        flags.open ^= (turn + 1 == flags.sets[flag]) << flag
        at = flag * FLAG_DEPTH + (turn & (FLAG_DEPTH - 1))
        opened = flags.ended[at]
        if plan.fixpipe_unitflag and (flag == places.L0C_READY or flag == places.L0C_FREE):
            opened, lane.not_before = flags.began[at], opened
        elif flag == places.L0C_FREE and opened > 0:
            opened += chip.tile_pause
        if opened > lane.issued:
            lane.issued, blocker = opened, flag
    return blocker


@jitable
def retire(flags: Flags, lane: Lane, instruction: Instruction, following: np.ndarray, log: np.ndarray) -> None:
    """Takes the instruction off the front of its pipe, once the lane has its times, and sets its flags."""
    lane.recent_ends[lane.done & (QUEUE_DEPTH - 1)] = lane.ended
    lane.done += 1
    record(log, lane, lane.issued, lane.ended, widened(instruction.place), widened(NOTHING))
    lane.next = following[lane.next]
    set_flags(flags, widened(instruction.sets), lane.began, lane.ended)


@jitable
def set_flags(flags: Flags, sets: int, began: float, ended: float) -> None:
    flags.open |= sets
    while sets:
        flag = _lowest_flag(sets)
        sets &= sets - 1
        turn = flags.sets[flag]
        flags.sets[flag] = turn + 1
        flags.overflowed |= turn - flags.waits[flag] == FLAG_DEPTH
        at = flag * FLAG_DEPTH + (turn & (FLAG_DEPTH - 1))
        flags.began[at], flags.ended[at] = began, ended


@jitable
def _latency(chip: Chip, action: int) -> float:
    if action <= places.READ_SLICES:
        return chip.read_latency
    if action <= places.WRITE_UB or action == places.TO_UB or action == places.TO_L1:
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
        return costs.l0_load_ticks(chip, True, l0_bytes(case, True, rows, k))
    if action == places.TO_L0B:
        return costs.l0_load_ticks(chip, False, l0_bytes(case, False, columns, k))
    if action == places.TO_BIAS_TABLE:
        return (box.batches if case.bias_batched else 1) * costs.bias_table_ticks(box.columns)
    dtype = working_dtype(chip, case, action)
    if action == places.CUBE:
        return costs.mmad_ticks(chip, dtype, rows, columns, k)
    if action == places.TO_UB:
        return costs.fixp_ticks(chip, box.batches, box.rows, box.columns, 0.0, 1.0)
    if action == places.TO_L1:
        return costs.ub_to_l1_ticks(box.columns * k * DTYPE_BYTES[case.dtype_a])
    elements = vector_elements(action, box, k)
    if action == places.SCALE:
        return costs.dequantise_ticks(chip, elements)
    if action == places.WIDEN:
        return costs.widen_ticks(chip, elements)
    return 0.0 if action == places.NO_WORK else costs.vector_ticks(chip, dtype, elements)


@jitable
def vector_elements(action: int, box: Box, k: int) -> int:
    return box.columns * (k if action == places.WIDEN else box.batches * box.rows)


@jitable
def working_dtype(chip: Chip, case: Case, action: int) -> int:
    """The type whose rate a cube or vector instruction has."""
    if action == places.VECTOR_SUM or action == places.SCALE:
        return FP32
    return costs.slower_dtype(chip, case.dtype_a, case.dtype_b)
