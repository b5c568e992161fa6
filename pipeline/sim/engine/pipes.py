"""In-order pipes and the flags between them.

Only transfers affect other cores. Everything else has its times as soon as its flags are set, so a sub-core runs
ahead of the clock until each of its pipes needs a transfer to end.
"""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import Plan, held_slots
from pipeline.hardware import costs
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.engine.bandwidth import Pool, join
from pipeline.sim.engine.state import FLAG_DEPTH, NOTHING, QUEUE_DEPTH, Flags, Lane, Step, Totals, record, whole_ticks
from pipeline.sim.places import LANES, MOVE_LANE
from pipeline.sim.program import Instruction, unsigned, widened

_DE_BRUIJN = 0x077CB531  # Each shift of it has five bits of its own at the top.
_FLAG_OF = np.argsort([_DE_BRUIJN << flag >> 27 & 31 for flag in range(32)]).astype(np.uint8)


@jitable
def run_ahead(
    chip: Chip, case: Case, plan: Plan, code: np.ndarray, boxes: np.ndarray, steps: np.ndarray, lanes: np.ndarray,
    subcore: int, flags: Flags, clock: Pool, beginnings: np.ndarray, totals: Totals, log: np.ndarray,
    item_ends: np.ndarray,
) -> None:  # fmt: skip
    """Times all the instructions of a sub-core that need no transfer to end before them."""
    moved = True
    while moved:
        moved = False
        for number in range(subcore * LANES + MOVE_LANE, (subcore + 1) * LANES):
            lane = lanes[unsigned(number)]
            while lane.pending == 0 and lane.next != NOTHING and code[unsigned(lane.next)].waits & ~flags.open == 0:
                instruction, step = code[unsigned(lane.next)], steps[unsigned(lane.next)]
                began = _issue(chip, plan, flags, lane, instruction, step, totals, log)
                if instruction.pauses:
                    began = _pause(chip, case, plan, lane, widened(step.action), began)
                if step.action <= places.WRITE_UB:
                    lane.pending, lane.began = 1, began
                    join(clock, beginnings, began, ~number)
                    break
                ended = max(began + step.ticks, 0.0 if step.action == places.CUBE else lane.not_before)
                if step.action == places.CUBE or step.action == places.VECTOR:
                    box = boxes[unsigned(instruction.box)]
                    box.ended = ended
                    if len(item_ends) > 0:
                        lane.added += (box.repeats - 1) * (ended - lane.ended)
                        item_ends[unsigned(box.item_number)] = ended + lane.added
                retire(flags, lane, instruction, step, began, ended, log)
                moved = True


@jitable
def _issue(
    chip: Chip, plan: Plan, flags: Flags, lane: Lane, instruction: Instruction, step: Step, totals: Totals,
    log: np.ndarray,
) -> float:  # fmt: skip
    """Issues the instruction at the front of a pipe, logs its wait, and gives the time at which it begins."""
    at_front = max(lane.issued, dispatch_time(chip, totals, lane.position + 1))
    free, is_cube = lane.ended, step.action == places.CUBE
    issued = max(at_front, lane.recent_ends[lane.done & (QUEUE_DEPTH - 1)])
    follows_write, blocker = is_cube and lane.not_before > 0, NOTHING
    if instruction.waits or follows_write:
        if follows_write:
            issued, blocker = _wait_for_write(chip, plan, lane, 0.0, issued, blocker)
        issued, blocker = _take_flags(chip, plan, flags, lane, widened(instruction.waits), issued, blocker)
        if is_cube and lane.not_before > 0 and instruction.sets >> places.L0C_READY & 1:
            issued, blocker = _wait_for_write(chip, plan, lane, step.ticks, issued, blocker)
        idle_from = max(at_front, free)
        has_waited = whole_ticks(issued) > whole_ticks(idle_from)
        if len(log) == 0:
            lane.log_end += has_waited
        elif has_waited:
            record(log, lane, idle_from, issued, widened(instruction.place), blocker)
    issued = lane.issued = max(issued, free * step.needs_barrier)
    return float(max(issued + totals.latencies[step.action], free))


@jitable
def dispatch_time(chip: Chip, totals: Totals, position: int) -> float:
    """When the scalar unit has queued this many instructions."""
    return totals.launched + position * chip.scalar_issue


@jitable
def _pause(chip: Chip, case: Case, plan: Plan, lane: Lane, action: int, began: float) -> float:
    """The cube is idle in its pause. A load stays queued, so that its wait for a miss overlaps the loads before it."""
    if action != places.CUBE:
        pause = costs.item_pause_ticks(chip, held_slots(plan) == 1, case.has_bias)
        lane.issued, lane.beside_gm = lane.issued + pause, lane.beside_gm + pause
        return began + pause
    if chip.chunk_pause > 0:
        began += chip.chunk_pause
        lane.issued = began - chip.mmad_latency
    return began


@jitable
def _lowest_flag(mask: int) -> int:
    return widened(_FLAG_OF[(mask & -mask) * _DE_BRUIJN >> 27 & 31])


@jitable
def _wait_for_write(chip: Chip, plan: Plan, lane: Lane, ahead: float, issued: float, blocker: int) -> tuple[float, int]:
    """With the unit flag, a tile's first MMAD follows FIXP through the buffer.

    The second does the waiting, so that the wait ends with the write. A tile's only MMAD starts its length `ahead`.
    """
    opened = max(lane.not_before - ahead, lane.ended if plan.l0c_stages == 1 else 0.0) + chip.tile_pause
    lane.not_before = 0.0
    return max(opened, issued), places.L0C_FREE if opened > issued else blocker


@jitable
def _take_flags(
    chip: Chip, plan: Plan, flags: Flags, lane: Lane, waits: int, issued: float, blocker: int
) -> tuple[float, int]:
    """Delays the issue until all these flags are set, and gives the one that came last, or else `blocker`."""
    while waits:
        flag = _lowest_flag(waits)
        waits &= waits - 1
        turn = flags.waits[flag]
        flags.waits[flag] = turn + 1
        flags.open ^= (turn + 1 == flags.sets[flag]) << flag
        at = flag * FLAG_DEPTH + (turn & (FLAG_DEPTH - 1))
        opened = flags.ended[at]
        if flag == places.L0C_READY or flag == places.L0C_FREE:
            if plan.fixpipe_unitflag:
                opened, lane.not_before = flags.began[at], opened
            elif flag == places.L0C_FREE and opened > 0:
                opened += chip.tile_pause
        issued, blocker = max(opened, issued), flag if opened > issued else blocker
    return issued, blocker


@jitable
def retire(
    flags: Flags, lane: Lane, instruction: Instruction, step: Step, began: float, ended: float, log: np.ndarray
) -> None:
    """Takes the instruction off the front of its pipe, and sets its flags."""
    lane.ended = lane.recent_ends[lane.done & (QUEUE_DEPTH - 1)] = ended
    lane.done += 1
    record(log, lane, lane.issued, ended, widened(instruction.place), widened(NOTHING))
    position = lane.position + step.gap
    lane.position, lane.next = position, lane.first + (position & lane.mask) if step.gap else NOTHING
    set_flags(flags, widened(instruction.sets), began, ended)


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
