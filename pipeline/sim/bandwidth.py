"""Bandwidth that the transfers in flight share equally.

A pool's progress is the bytes that it has given to each of its users so far. So a transfer is done at a progress that
is known when it joins, whoever comes or goes later, and a heap of those values orders the departures.
"""

import math

import numpy as np

from pipeline.jit import jitable
from pipeline.sim.program import row_dtype

L2_READS, L2_WRITES, GM, POOLS = range(4)


class Pool:
    rate: float
    users: int
    progress: float
    updated: float  # The tick that `progress` is for.
    due: float  # When its next entry leaves, if no other joins first.
    entries: int  # In its heap.


class Entry:
    key: float
    lane: int  # ~lane for a transfer that only waits for the pool to get this far.


POOL = row_dtype(Pool)
ENTRY = row_dtype(Entry)


@jitable
def catch_up(pool: Pool, now: float) -> float:
    if pool.users > 0:
        pool.progress += (now - pool.updated) * pool.rate / pool.users
    pool.updated = now
    return pool.progress


@jitable
def join(pool: Pool, heap: np.ndarray, until: float, lane: int) -> None:
    """Adds an entry that leaves when the pool's progress, which must be up to date, reaches `until`."""
    push(heap, pool.entries, until, lane)
    pool.entries += 1
    pool.users += lane >= 0
    _set_due(pool, heap)


@jitable
def leave(pool: Pool, heap: np.ndarray) -> int:
    """Moves on to the pool's due time, and gives the lane whose entry leaves then."""
    pool.progress, pool.updated = max(pool.progress, heap[0].key), pool.due
    lane = pop(heap, pool.entries)
    pool.entries -= 1
    pool.users -= lane >= 0
    _set_due(pool, heap)
    return lane if lane >= 0 else ~lane


@jitable
def _set_due(pool: Pool, heap: np.ndarray) -> None:
    pool.due = (
        pool.updated + max(0.0, heap[0].key - pool.progress) * pool.users / pool.rate if pool.entries else math.inf
    )


@jitable
def push(heap: np.ndarray, size: int, key: float, lane: int) -> None:
    """heapq's algorithm on a fixed array: compiled lists are several times slower."""
    at = size
    while at > 0 and key < heap[(at - 1) >> 1].key:
        parent = (at - 1) >> 1
        heap[at].key, heap[at].lane = heap[parent].key, heap[parent].lane
        at = parent
    heap[at].key, heap[at].lane = key, lane


@jitable
def pop(heap: np.ndarray, size: int) -> int:
    first, last = heap[0].lane, size - 1
    key, lane = heap[last].key, heap[last].lane
    at = 0
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += heap[child + 1].key < heap[child].key  # At most `last`, whose key is then not less than `key`.
        if heap[child].key >= key:
            break
        heap[at].key, heap[at].lane = heap[child].key, heap[child].lane
        at = child
    heap[at].key, heap[at].lane = key, lane
    return first
