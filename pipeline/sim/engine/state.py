"""What the engine keeps while it runs a program. Times are fractional ticks; only events are rounded."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import Plan
from pipeline.hardware.costs import needs_barrier
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import bound, compiled, jitable
from pipeline.sim.engine.bandwidth import ENTRY, POOL, POOLS
from pipeline.sim.engine.l2 import BLOCK, CACHE, RESERVED_BLOCKS
from pipeline.sim.engine.steps import duration_of, latency_of
from pipeline.sim.lower.program_size import SCALAR_EVENTS
from pipeline.sim.lower.writer import NO_RING
from pipeline.sim.operands import MOST_BLOCKS, OPERAND, cube_shape, describe_operand, price_operand
from pipeline.sim.places import (
    ACTION_AT,
    ACTIONS,
    BUFFERS,
    CUBE,
    FLAG_COUNT,
    LANE_AT,
    LANES,
    SCALAR_LANE,
    SLICE_WRITTEN,
    STORE_LANE,
    WRITE_UB,
)
from pipeline.sim.program import Program, packed_dtype, row_dtype, unsigned, widened

QUEUE_DEPTH = 16  # Instructions that a pipe has issued and not ended.
FLAG_DEPTH = 8  # Sets that a flag can hold. Both are powers of two.
NOTHING, NEVER = -1, 2**62


class Lane:
    """One pipe of one sub-core."""

    next: int  # The instruction at its front, or NOTHING.
    position: int  # Of that instruction in its sub-core's program.
    first: int  # These two are those of its sub-core's Writer.
    mask: int
    last: int  # The position that was linked last.
    linked: int
    pause_at: int  # The engine pauses for more instructions after a transfer at this position, or a later one.
    pending: int  # 0 with no transfer running; else what the transfer still waits for: its start, or its pools.
    issued: float  # Its latest instruction's times.
    began: float  # Only of a transfer.
    ended: float
    not_before: float  # With the unit flag, FIXP cannot end before this, nor the next MMAD start.
    byte_count: float  # Of the transfer.
    rows: int
    commands: int
    split: float  # Ticks that its split rows add.
    drawn: float  # Bytes that it fetches from GM, alone or with others.
    l2_ticks: float
    last_block: int  # Its rivals slow the read from L2.
    cold_block: int  # Its waiters share the fetch.
    arrives: float  # Its first byte, if that has to come from GM.
    beside_gm: float  # Ticks for which it has worked without GM since it last drew on it.
    added: float  # Ticks of the turns that a Cut has left out of its computing so far.
    done: int
    log_start: int
    log_end: int
    recent_ends: Annotated[np.ndarray, float, QUEUE_DEPTH]


class Flags:
    """Those that one sub-core can wait for. Each has a ring with the times of the instructions that set it."""

    open: int  # One bit for each flag that holds a set.
    overflowed: int
    sets: Annotated[np.ndarray, int, FLAG_COUNT]
    waits: Annotated[np.ndarray, int, FLAG_COUNT]
    began: Annotated[np.ndarray, float, FLAG_COUNT * FLAG_DEPTH]
    ended: Annotated[np.ndarray, float, FLAG_COUNT * FLAG_DEPTH]


class Totals:
    ended: float
    flops: int
    gm_read_bytes: float
    l2_read_bytes: float
    written_bytes: float
    slices: int  # The cube cores that the barrier waits for.
    slices_written: int
    slices_written_at: float
    launched: float
    latencies: Annotated[np.ndarray, float, ACTIONS]
    priced_work: Annotated[np.ndarray, int, ACTIONS]  # The box and K of the latest instruction of each action,
    priced_ticks: Annotated[np.ndarray, float, ACTIONS]  # and its time.


class Step:
    """Beside each instruction."""

    ticks: Annotated[float, np.float64]  # For which it occupies its pipe; 0 for a transfer.
    gap: Annotated[int, np.int32]  # Positions from it to the next one on its pipe; 0 if that is not linked yet.
    action: Annotated[int, np.uint8]
    needs_barrier: Annotated[int, np.uint8]


class LogRow:
    start: Annotated[float, np.float64]
    end: Annotated[float, np.float64]
    instruction: Annotated[int, np.int32]  # NOTHING on the scalar pipe.
    place: Annotated[int, np.int8]
    flag: Annotated[int, np.int8]  # What a wait waited for; NOTHING for work.


LANE, FLAGS, TOTALS = row_dtype(Lane), row_dtype(Flags), row_dtype(Totals)
STEP, LOG_ROW = packed_dtype(Step), packed_dtype(LogRow)


class State(NamedTuple):
    chips: np.ndarray
    operands: np.ndarray
    steps: np.ndarray
    lanes: np.ndarray  # By LANES x sub-core + lane.
    flags: np.ndarray
    totals: np.ndarray
    pools: np.ndarray
    heaps: np.ndarray
    caches: np.ndarray
    blocks: np.ndarray
    log: np.ndarray  # Each lane has a stretch of it. Empty where events are only counted.
    item_ends: np.ndarray  # By item_number: when it was computed, plus its lane's `added`. It may be empty.


def new_state(program: Program, machine: Machine, logged: bool, l2_share: float = 1.0) -> State:
    """Instructions past the program's last start are not linked yet."""
    subcores, count = len(program.starts) - 1, len(program.instructions)
    prepared = (
        np.empty(3, OPERAND),
        np.empty(count, STEP),
        np.zeros(subcores * LANES, LANE),
        np.zeros(subcores, FLAGS),
        np.zeros(1, TOTALS),
    )
    chips = np.asarray(machine.chips)
    if l2_share < 1:
        chips = chips.copy()
        chips["l2"], chips["l2_clean_share"] = chips["l2"] * l2_share, chips["l2_clean_share"] / l2_share
    blocks = compiled(_prepare)(chips, *program, *prepared)
    return State(
        chips,
        *prepared,
        np.zeros(POOLS, POOL),
        np.empty((POOLS, 3 * subcores), ENTRY),  # A sub-core's store has one entry in a pool, and its load up to two.
        np.zeros(1, CACHE),
        np.zeros(blocks + (MOST_BLOCKS if program.starts[-1] < count else 0), BLOCK),
        np.empty(2 * count + SCALAR_EVENTS * subcores if logged else 0, LOG_ROW),
        np.empty(0),
    )


def resetter(program: Program, state: State) -> Callable[[], None]:
    """Each call makes the state as new, for the chip that it holds by then. That is quicker than a new state."""
    prepare = bound(
        _prepare, state.chips, *program, state.operands, state.steps, state.lanes, state.flags, state.totals
    )
    zeroed = state.lanes, state.flags, state.totals, state.pools, state.caches, state.blocks
    as_bytes = [array.view(np.uint8) for array in zeroed]

    def reset() -> None:
        for array in as_bytes:
            array.fill(0)
        prepare()

    return reset


def _prepare(
    chips: np.ndarray, cases: np.ndarray, plans: np.ndarray, code: np.ndarray, boxes: np.ndarray, starts: np.ndarray,
    slots: np.ndarray, operands: np.ndarray, steps: np.ndarray, lanes: np.ndarray, flags: np.ndarray,
    totals: np.ndarray,
) -> int:  # fmt: skip
    """Frees every slot, links each pipe's instructions, divides the log, and counts the blocks that L2 can meet."""
    blocks, log_size = RESERVED_BLOCKS, 0
    for role in range(len(operands)):
        describe_operand(operands[role], role, cases[0], plans[0])
        price_operand(operands[role], chips[0], cases[0], plans[0])
        blocks += operands[role].blocks
    for number in range(len(lanes)):
        lanes[number].next, lanes[number].mask, lanes[number].pause_at = NOTHING, NO_RING, NEVER
        lanes[number].first = starts[number // LANES]
    for action in range(ACTIONS):
        totals[0].latencies[action] = latency_of(chips[0], action)
    for subcore in range(len(flags)):
        for buffer in range(BUFFERS):
            flags[subcore].sets[buffer] = slots[buffer]
            flags[subcore].open |= min(slots[buffer], 1) << buffer
        count = starts[subcore + 1] - starts[subcore]
        totals[0].slices += link(chips[0], cases[0], plans[0], code, boxes, steps, lanes, totals[0], subcore, 0, count)
    for number in range(len(lanes)):
        lane = lanes[number]
        blocks += lane.linked if number % LANES == STORE_LANE else 0
        lane.log_start = lane.log_end = log_size
        log_size += SCALAR_EVENTS if number % LANES == SCALAR_LANE else 2 * lane.linked
    return blocks


@jitable
def link(
    chip: Chip, case: Case, plan: Plan, code: np.ndarray, boxes: np.ndarray, steps: np.ndarray, lanes: np.ndarray,
    totals: Totals, subcore: int, start: int, end: int,
) -> int:  # fmt: skip
    """Queues the instructions at these positions on their pipes, and counts those that the barrier waits for."""
    first, mask, slices = lanes[subcore * LANES].first, lanes[subcore * LANES].mask, 0
    for action in range(ACTIONS):
        totals.priced_work[action] = NOTHING
    for position in range(start, end):
        index = first + (position & mask)
        instruction, step = code[unsigned(index)], steps[unsigned(index)]
        lane, action = lanes[unsigned(subcore * LANES + LANE_AT[instruction.place])], ACTION_AT[instruction.place]
        if lane.next == NOTHING:
            lane.next, lane.position = index, position
        else:
            steps[unsigned(first + (lane.last & mask))].gap = position - lane.last
        lane.last, lane.linked = position, lane.linked + 1
        step.ticks, step.gap, step.action, step.needs_barrier = 0.0, 0, action, 0
        if action <= WRITE_UB:
            slices += instruction.sets >> SLICE_WRITTEN & 1
            continue
        box = boxes[unsigned(instruction.box)]
        work = widened(instruction.box) << 32 | instruction.k
        if totals.priced_work[action] != work:
            totals.priced_work[action] = work
            totals.priced_ticks[action] = duration_of(chip, case, plan, action, box, widened(instruction.k))
        step.ticks = totals.priced_ticks[action]
        if action == CUBE:
            stacked = box.batches * box.batches if plan.merge_b0 > 1 else 1
            totals.flops += 2 * stacked * box.rows * box.columns * instruction.k
            adds = instruction.member == 0 and instruction.k0 > box.k0
            step.needs_barrier = adds and needs_barrier(*cube_shape(case, plan, box))
    return slices


def count_events(state: State) -> int:
    return int((state.lanes["log_end"] - state.lanes["log_start"]).sum())


@jitable
def whole_ticks(time: float) -> float:
    """Rounds up, so that no run beats a physical limit, but not for the error of a sum of floats."""
    return float(np.ceil(time - 1e-6))


@jitable
def tick(time: float) -> int:
    return int(whole_ticks(time))


@jitable
def record(log: np.ndarray, lane: Lane, start: float, end: float, place: int, flag: int) -> None:
    if len(log) > 0:
        row = log[unsigned(lane.log_end)]
        row.start, row.end, row.instruction, row.place, row.flag = start, end, lane.next, place, flag
    lane.log_end += 1
