"""What the engine keeps while it runs a program. Times are fractional ticks; only events are rounded."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from pipeline.jit import compiled, jitable
from pipeline.sim.bandwidth import ENTRY, POOL, POOLS
from pipeline.sim.l2 import BLOCK, CACHE, RESERVED_BLOCKS
from pipeline.sim.operands import OPERAND, describe_operand
from pipeline.sim.places import FLAG_COUNT, LANE_AT, LANES, SCALAR_LANE, STORE_LANE
from pipeline.sim.program import Program, packed_dtype, row_dtype
from pipeline.sim.program_size import SCALAR_EVENTS

QUEUE_DEPTH = 16  # Instructions that a pipe has issued and not ended. A power of two.
NOTHING = -1


class Lane:
    """One pipe of one sub-core."""

    next: int  # The instruction at its front, or NOTHING.
    issued: float  # Its latest instruction's times.
    began: float
    ended: float
    not_before: float  # With the unit flag, FIXP cannot end before this.
    legs: int  # 0 with no transfer under way; else what the transfer still waits for: its start, or its pools.
    byte_count: float  # The transfer's bytes and contiguous runs.
    rows: int
    done: int
    recent_ends: Annotated[np.ndarray, float, QUEUE_DEPTH]
    log_start: int
    log_end: int


class Flag:
    sets: int
    waits: int  # It starts below 0 by the sets that the flag has at the launch.


class Signal:
    """One set of a flag, with the times of the instruction that made it."""

    began: float
    ended: float


class Totals:
    ended: float
    flops: int
    gm_read_bytes: float
    l2_read_bytes: float
    written_bytes: float
    due_transfers: int  # The size of the heap of transfers that have yet to begin.
    slices_missing: int
    slices_written_at: float


class LogRow:
    start: Annotated[int, np.int64]
    end: Annotated[int, np.int64]
    instruction: Annotated[int, np.int32]  # NOTHING on the scalar pipe.
    place: Annotated[int, np.int8]
    flag: Annotated[int, np.int8]  # What a wait waited for; NOTHING for work.


LANE, FLAG, SIGNAL, TOTALS = row_dtype(Lane), row_dtype(Flag), row_dtype(Signal), row_dtype(Totals)
LOG_ROW = packed_dtype(LogRow)


class State(NamedTuple):
    chips: np.ndarray
    operands: np.ndarray
    following: np.ndarray  # For each instruction, the next one on its pipe.
    lanes: np.ndarray  # By LANES x sub-core + lane.
    flags: np.ndarray  # By sub-core and flag.
    signals: np.ndarray  # A ring for each of those.
    pools: np.ndarray
    heaps: np.ndarray  # One for each pool, and then that of the transfers that have yet to begin.
    caches: np.ndarray
    blocks: np.ndarray
    totals: np.ndarray
    log: np.ndarray  # Each lane has a stretch of it. Empty where events are only counted.


def new_state(program: Program, chips: np.ndarray, outstanding_sets: int, logged: bool) -> State:
    subcores, count = len(program.starts) - 1, len(program.instructions)
    operands, following, lanes = np.empty(3, OPERAND), np.empty(count, np.int32), np.zeros(subcores * LANES, LANE)
    blocks = compiled(_survey)(*program[:3], program.starts, operands, following, lanes)
    return State(
        chips,
        operands,
        following,
        lanes,
        np.zeros((subcores, FLAG_COUNT), FLAG),
        np.empty((subcores, FLAG_COUNT, 1 << (outstanding_sets - 1).bit_length()), SIGNAL),
        np.zeros(POOLS, POOL),
        np.empty((POOLS + 1, 4 * subcores), ENTRY),  # A sub-core has two transfers, each with two entries at most.
        np.zeros(1, CACHE),
        np.zeros(blocks, BLOCK),
        np.zeros(1, TOTALS),
        np.empty(2 * count + SCALAR_EVENTS * subcores if logged else 0, LOG_ROW),
    )


def _survey(
    cases: np.ndarray,
    plans: np.ndarray,
    code: np.ndarray,
    starts: np.ndarray,
    operands: np.ndarray,
    following: np.ndarray,
    lanes: np.ndarray,
) -> int:
    """Links each pipe's instructions, gives it its stretch of the log, and counts the blocks that L2 can meet."""
    blocks, log_size = RESERVED_BLOCKS, 0
    for role in range(len(operands)):
        describe_operand(operands[role], role, cases[0], plans[0])
        blocks += operands[role].blocks
    for index in range(len(lanes)):
        lanes[index].next = NOTHING
    for subcore in range(len(starts) - 1):
        for index in range(starts[subcore + 1] - 1, starts[subcore] - 1, -1):
            lane = lanes[subcore * LANES + LANE_AT[code[index].place]]
            following[index], lane.next = lane.next, index
            lane.log_end += 1
        blocks += lanes[subcore * LANES + STORE_LANE].log_end
        for kind in range(LANES):
            lane = lanes[subcore * LANES + kind]
            most = SCALAR_EVENTS if kind == SCALAR_LANE else 2 * lane.log_end
            lane.log_start = lane.log_end = log_size
            log_size += most
    return blocks


@jitable
def tick(time: float) -> int:
    """Rounds up, so that no run beats a physical limit, but not for the error of a sum of floats."""
    return math.ceil(time - 1e-6)


@jitable
def record(log: np.ndarray, lane: Lane, start: int, end: int, instruction: int, place: int, flag: int) -> None:
    if len(log) > 0:
        row = log[lane.log_end]
        row.start, row.end, row.instruction, row.place, row.flag = start, end, instruction, place, flag
    lane.log_end += 1
