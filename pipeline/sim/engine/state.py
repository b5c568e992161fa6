"""What the engine keeps while it runs a program. Times are fractional ticks; only events are rounded."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from pipeline.hardware.machine import Machine
from pipeline.jit import compiled, jitable
from pipeline.sim.engine.bandwidth import ENTRY, POOL, POOLS
from pipeline.sim.engine.l2 import BLOCK, CACHE, RESERVED_BLOCKS
from pipeline.sim.lower.program_size import SCALAR_EVENTS
from pipeline.sim.operands import OPERAND, describe_operand, price_operand
from pipeline.sim.places import BUFFERS, FLAG_COUNT, LANE_AT, LANES, SCALAR_LANE, SLICE_WRITTEN, STORE_LANE
from pipeline.sim.program import Program, packed_dtype, row_dtype

QUEUE_DEPTH = 16  # Instructions that a pipe has issued and not ended.
FLAG_DEPTH = 8  # Sets that a flag can hold. Both are powers of two.
NOTHING = -1


class Lane:
    """One pipe of one sub-core."""

    next: int  # The instruction at its front, or NOTHING.
    pending: int  # 0 with no transfer running; else what the transfer still waits for: its start, or its pools.
    issued: float  # Its latest instruction's times.
    began: float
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
    slices_missing: int  # The cube cores that the barrier still waits for.
    slices_written_at: float
    launched: float


class LogRow:
    start: Annotated[float, np.float64]
    end: Annotated[float, np.float64]
    instruction: Annotated[int, np.int32]  # NOTHING on the scalar pipe.
    place: Annotated[int, np.int8]
    flag: Annotated[int, np.int8]  # What a wait waited for; NOTHING for work.


LANE, FLAGS, TOTALS, LOG_ROW = row_dtype(Lane), row_dtype(Flags), row_dtype(Totals), packed_dtype(LogRow)


class State(NamedTuple):
    chips: np.ndarray
    operands: np.ndarray
    following: np.ndarray  # For each instruction, the next one on its pipe.
    lanes: np.ndarray  # By LANES x sub-core + lane.
    flags: np.ndarray
    totals: np.ndarray
    pools: np.ndarray
    heaps: np.ndarray
    caches: np.ndarray
    blocks: np.ndarray
    log: np.ndarray  # Each lane has a stretch of it. Empty where events are only counted.


def new_state(program: Program, machine: Machine, logged: bool, l2_share: float = 1.0) -> State:
    subcores, count = len(program.starts) - 1, len(program.instructions)
    prepared = (
        np.empty(3, OPERAND),
        np.empty(count, np.int32),
        np.zeros(subcores * LANES, LANE),
        np.zeros(subcores, FLAGS),
        np.zeros(1, TOTALS),
    )
    chips = np.asarray(machine.chips)
    if l2_share < 1:
        chips = chips.copy()
        chips["l2"], chips["l2_clean_share"] = chips["l2"] * l2_share, chips["l2_clean_share"] / l2_share
    blocks = compiled(_prepare)(
        chips, program.cases, program.plans, program.instructions, program.starts, program.slots, *prepared
    )
    return State(
        chips,
        *prepared,
        np.zeros(POOLS, POOL),
        np.empty((POOLS, 3 * subcores), ENTRY),  # A sub-core's store has one entry in a pool, and its load up to two.
        np.zeros(1, CACHE),
        np.zeros(blocks, BLOCK),
        np.empty(2 * count + SCALAR_EVENTS * subcores if logged else 0, LOG_ROW),
    )


def _prepare(
    chips: np.ndarray, cases: np.ndarray, plans: np.ndarray, code: np.ndarray, starts: np.ndarray, slots: np.ndarray,
    operands: np.ndarray, following: np.ndarray, lanes: np.ndarray, flags: np.ndarray, totals: np.ndarray,
) -> int:  # fmt: skip
    """Frees every slot, links each pipe's instructions, divides the log, and counts the blocks that L2 can meet."""
    blocks, log_size = RESERVED_BLOCKS, 0
    for role in range(len(operands)):
        describe_operand(operands[role], role, cases[0], plans[0])
        price_operand(operands[role], chips[0], cases[0], plans[0])
        blocks += operands[role].blocks
    for number in range(len(lanes)):
        lanes[number].next = NOTHING
    for subcore in range(len(flags)):
        for buffer in range(BUFFERS):
            flags[subcore].sets[buffer] = slots[buffer]
            flags[subcore].open |= min(slots[buffer], 1) << buffer
        for index in range(starts[subcore + 1] - 1, starts[subcore] - 1, -1):
            lane = lanes[subcore * LANES + LANE_AT[code[index].place]]
            following[index], lane.next = lane.next, index
            lane.log_end += 1
            totals[0].slices_missing += code[index].sets >> SLICE_WRITTEN & 1
    for number in range(len(lanes)):
        lane = lanes[number]
        blocks += lane.log_end if number % LANES == STORE_LANE else 0
        most = SCALAR_EVENTS if number % LANES == SCALAR_LANE else 2 * lane.log_end
        lane.log_start = lane.log_end = log_size
        log_size += most
    return blocks


def count_events(state: State) -> int:
    return int((state.lanes["log_end"] - state.lanes["log_start"]).sum())


@jitable
def tick(time: float) -> int:
    """Rounds up, so that no run beats a physical limit, but not for the error of a sum of floats."""
    return math.ceil(time - 1e-6)


@jitable
def record(log: np.ndarray, lane: Lane, start: float, end: float, place: int, flag: int) -> None:
    if len(log) > 0:
        row = log[lane.log_end]
        row.start, row.end, row.instruction, row.place, row.flag = start, end, lane.next, place, flag
    lane.log_end += 1
