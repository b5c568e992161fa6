"""Bandwidth that the transfers under way share equally.

A pool's progress is the bytes that it has given to each of its users so far. So a transfer is done at a progress that
is known when it joins, whoever comes or goes later, and a heap of those values orders the departures. The heap is
written out here because compiled code that allocates nothing cannot use heapq's lists.
"""

import math
from typing import Annotated

import numpy as np

from pipeline.jit import jitable
from pipeline.sim.program import packed_dtype, row_dtype, unsigned, widened

# CLOCK is a pool of rate 1 with one user for ever, so its progress is the time. Transfers wait in it to begin.
L2_READS, L2_WRITES, GM, CLOCK, POOLS = range(5)


class Pool:
    rate: float
    users: int
    progress: float
    updated: float  # The tick that `progress` is for.
    due: float  # When its next entry leaves, if no other joins first.
    entries: int  # In its heap.
    idle: float  # Ticks of its last spell without users that `make_up` has not taken.
    ahead: float  # Bytes that it gives at once, for such ticks.


class Entry:
    until: Annotated[float, np.float64]
    lane: Annotated[int, np.int32]  # ~lane for one that takes no share, and only waits for the pool to get this far.


POOL = row_dtype(Pool)
ENTRY = packed_dtype(Entry)


@jitable
def catch_up(pool: Pool, now: float) -> float:
    if now != pool.updated:
        if pool.users > 0:
            pool.progress += ((now - pool.updated) * pool.rate + pool.ahead) / pool.users
        else:
            pool.idle += now - pool.updated
        pool.updated, pool.ahead = now, 0.0
    return pool.progress


@jitable
def make_up(pool: Pool, heap: np.ndarray, ticks: float) -> None:
    """Gives the present users what the pool could have moved in this much of its last idle spell."""
    taken = min(ticks, pool.idle)
    pool.idle, pool.ahead = pool.idle - taken, pool.ahead + taken * pool.rate
    _set_due(pool, heap[0].until)


@jitable
def join(pool: Pool, heap: np.ndarray, until: float, lane: int) -> None:
    """Adds an entry that leaves when the pool's progress reaches `until`. A new user needs `catch_up` first."""
    at = pool.entries
    while at > 0 and until < heap[unsigned((at - 1) >> 1)].until:
        _move(heap, at, (at - 1) >> 1)
        at = (at - 1) >> 1
    heap[unsigned(at)].until, heap[unsigned(at)].lane = until, lane
    pool.entries += 1
    pool.users += lane >= 0
    _set_due(pool, heap[0].until)


@jitable
def leave(pool: Pool, heap: np.ndarray) -> int:
    """Moves on to the pool's due time, and gives the lane whose entry leaves then."""
    lane, last = widened(heap[0].lane), pool.entries - 1
    pool.ahead = max(pool.ahead - max(heap[0].until - pool.progress, 0.0) * pool.users, 0.0)
    pool.progress, pool.updated = max(pool.progress, heap[0].until), pool.due
    pool.entries = last
    pool.users -= lane >= 0
    if last == 0:
        pool.idle = 0.0
    at, child, until = 0, 1, heap[unsigned(last)].until
    while child < last:
        left, right = heap[unsigned(child)].until, heap[unsigned(child + 1)].until
        if min(left, right) >= until:
            break
        child += right < left
        _move(heap, at, child)
        at, child = child, 2 * child + 1
    _move(heap, at, last)
    _set_due(pool, heap[0].until)
    return lane if lane >= 0 else ~lane


@jitable
def _move(heap: np.ndarray, target: int, source: int) -> None:
    """Field by field, as entries are written. A wider read would wait for those writes."""
    entry, moved = heap[unsigned(target)], heap[unsigned(source)]
    entry.until, entry.lane = moved.until, moved.lane


@jitable
def _set_due(pool: Pool, until: float) -> None:
    left = max(0.0, (until - pool.progress) * pool.users - pool.ahead)
    pool.due = pool.updated + left / pool.rate if pool.entries else math.inf
