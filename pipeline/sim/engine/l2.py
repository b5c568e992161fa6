"""The L2 cache: blocks in a list from the least to the most recently used.

A block counts the bytes that it holds, not which ones. So a block that is read in parts, or was partly evicted,
misses until all of its size has been fetched, and hits after that.
"""

from typing import Annotated

import numpy as np

from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.sim.operands import MOST_BLOCKS, Operand, load_window, matrix_of
from pipeline.sim.places import A, B
from pipeline.sim.program import Box, Instruction, row_dtype, unsigned

# The list is a ring through the first block. The next two hold what a timing method left in L2 before the launch.
_ENDS, _LEFT_DIRTY, _LEFT_WARM, RESERVED_BLOCKS = range(4)


class Block:
    older: int
    newer: int
    held: float  # It is in the list while this is above 0.
    filled_at: float  # The GM pool's progress when its last fetch ends; 0 until it is first read.
    arrives: float  # The tick of that fetch's first byte.
    waiters: int  # Loads that found that fetch under way.
    read_until: float  # The progress of L2's pool when the first of its present readers ends.
    rivals: int  # The others.


class Cache:
    free: float
    taken: float  # All bytes that have entered it.
    warm_share: float  # Of every operand block, at the launch.
    shared_miss_share: float
    clean: float  # Dirty bytes that were written back ahead of need, and so cost nothing to evict.
    gm_busy_until: float
    first_block: Annotated[np.ndarray, int, 3]  # Of each operand.
    first_written: int  # The blocks from here on are dirty. Each store takes one.
    next_written: int  # The first that was never used.
    spare: int  # The first of those that were evicted, which are a list through `newer`; _ENDS if there is none.
    # These describe the transfer that is starting.
    progress: float  # The GM pool's.
    l2_progress: float
    missed: float
    drawn: float  # What it missed or found on its way.
    cold_block: int  # The last block with such data.
    last_block: int
    miss_arrives: float  # The tick of its first byte if it misses.
    arrives: float  # The latest `arrives` of its blocks.
    gm_demand: float  # Misses over their efficiency, and write-backs.
    awaited: float  # The latest `filled_at` of the blocks that it found.


BLOCK = row_dtype(Block)
CACHE = row_dtype(Cache)


@jitable
def open_cache(cache: Cache, blocks: np.ndarray, operands: np.ndarray, chip: Chip) -> None:
    first, cacheable, other_copies, dtype = RESERVED_BLOCKS, 0.0, 0.0, operands[A].element_type
    for role in range(len(operands)):
        operand = operands[role]
        cache.first_block[role] = first
        first += operand.blocks
        if not operand.bypass:
            size = operand.matrices * operand.extent * operand.depth * operand.element_bytes
            cacheable += size
            other_copies += size * chip.other_b_copies[dtype] * (role == B)
    cache.shared_miss_share = chip.shared_miss_share
    cache.first_written = cache.next_written = first
    # Whole bytes keep every sum exact.
    ours = cacheable / max(cacheable + other_copies, 0.5)
    warm = min(cacheable, np.floor(chip.l2 * chip.l2_warm_share[dtype] * ours))
    dirty = min(chip.l2 - warm, np.floor(chip.l2 * chip.l2_dirty_share[dtype]))
    cache.free, cache.warm_share = chip.l2 - warm - dirty, warm / max(cacheable, 0.5)
    _append(blocks, _LEFT_DIRTY, dirty)
    _append(blocks, _LEFT_WARM, warm)


@jitable
def begin_access(cache: Cache, chip: Chip, now: float, issued: float, progress: float, l2_progress: float) -> None:
    if now > cache.gm_busy_until:
        cache.clean = min(cache.clean + (now - cache.gm_busy_until) * chip.gm_rate, chip.l2_clean_share * chip.l2)
        cache.gm_busy_until = now
    cache.progress, cache.l2_progress = progress, l2_progress
    cache.cold_block = cache.last_block = _ENDS
    cache.missed = cache.drawn = cache.gm_demand = cache.awaited = cache.arrives = 0.0
    cache.miss_arrives = issued + chip.read_latency + chip.miss_latency


@jitable
def end_access(cache: Cache, chip: Chip) -> None:
    cache.gm_busy_until += cache.gm_demand / chip.gm_rate


@jitable
def read(cache: Cache, blocks: np.ndarray, operand: Operand, box: Box, instruction: Instruction, whole: int) -> None:
    """`whole` is the extent of the matrix that is read, which is less than the operand's in a low group."""
    matrices, start, length, k0, k = load_window(operand, box, instruction)
    element = operand.element_bytes
    done = 0
    while done < matrices:
        matrix = matrix_of(operand, box.batch + done) if operand.broadcast else box.batch + done
        group = matrix // operand.block_matrices
        group_size, in_group = _overlap(group, operand.block_matrices, operand.matrices, matrix, matrices - done)
        in_group = 1 if operand.broadcast else in_group
        done += in_group
        across = start // operand.block_extent
        while across * operand.block_extent < start + length:
            extent, in_extent = _overlap(across, operand.block_extent, whole, start, length)
            row = (group * operand.blocks_across + across) * operand.blocks_deep
            deep = k0 // operand.block_depth
            while deep * operand.block_depth < k0 + k:
                depth, in_depth = _overlap(deep, operand.block_depth, operand.depth, k0, k)
                size, wanted = group_size * extent * depth * element, in_group * in_extent * in_depth * element
                index = cache.last_block = cache.first_block[operand.role] + (row + deep) % MOST_BLOCKS
                _count_reader(cache, blocks[unsigned(index)], wanted)
                _read_block(cache, blocks, index, size, wanted, operand.gm_efficiency)
                deep += 1
            across += 1


@jitable
def write(cache: Cache, blocks: np.ndarray, size: float) -> None:
    held = _make_room(cache, blocks, size)
    if held <= 0:
        return
    index = cache.spare
    if index != _ENDS:
        cache.spare = blocks[unsigned(index)].newer
    elif cache.next_written < len(blocks):
        index, cache.next_written = cache.next_written, cache.next_written + 1
    else:  # L2 holds millions of tiny stores, and this one joins another.
        blocks[-1].held += held
        return
    _append(blocks, index, held)


@jitable
def _overlap(block: int, nominal: int, total: int, start: int, length: int) -> tuple[int, int]:
    """Along one axis: a block's length, and how much of it a window covers."""
    low, high = block * nominal, min(total, (block + 1) * nominal)
    return high - low, min(high, start + length) - max(low, start)


@jitable
def _count_reader(cache: Cache, block: Block, wanted: float) -> None:
    block.rivals = block.rivals + 1 if block.read_until > cache.l2_progress else 0
    if block.rivals == 0:
        block.read_until = cache.l2_progress + wanted


@jitable
def _read_block(cache: Cache, blocks: np.ndarray, index: int, size: float, wanted: float, efficiency: float) -> None:
    block = blocks[unsigned(index)]
    held = block.held
    if held > 0:
        cache.awaited = max(cache.awaited, block.filled_at)
        if block.filled_at > cache.progress:
            on_its_way = max(wanted - (size - held), 0.0)
            cache.gm_demand += cache.shared_miss_share * on_its_way / efficiency
            cache.drawn += on_its_way
            cache.cold_block = index
            block.waiters += 1
        _shrink(blocks, index, held)
    elif block.filled_at == 0 and blocks[_LEFT_WARM].held > 0:
        held = min(blocks[_LEFT_WARM].held, np.ceil(size * cache.warm_share), size)
        _shrink(blocks, _LEFT_WARM, held)
    missed = min(wanted, size - held)
    if missed > 0:
        held += _make_room(cache, blocks, missed)
        cache.missed += missed
        cache.drawn += missed
        cache.cold_block, block.waiters = index, block.waiters if block.filled_at > cache.progress else 0
        cache.gm_demand += missed / efficiency
        block.filled_at = cache.progress + cache.gm_demand
        block.arrives = cache.miss_arrives
    cache.arrives = max(cache.arrives, block.arrives)
    _append(blocks, index, held)


@jitable
def _make_room(cache: Cache, blocks: np.ndarray, size: float) -> float:
    """Evicts until `size` bytes are free, and takes them, or as many as L2 has."""
    while cache.free < size and blocks[_ENDS].newer != _ENDS:
        oldest = blocks[_ENDS].newer
        evicted = min(blocks[unsigned(oldest)].held, size - cache.free)
        cache.free += evicted
        if oldest == _LEFT_DIRTY or oldest >= cache.first_written:
            cache.gm_demand += max(evicted - cache.clean, 0.0)
            cache.clean = max(cache.clean - evicted, 0.0)
        _shrink(blocks, oldest, evicted)
        if oldest >= cache.first_written and blocks[unsigned(oldest)].held <= 0:
            blocks[unsigned(oldest)].newer, cache.spare = cache.spare, oldest
    taken = min(size, cache.free)
    cache.free, cache.taken = cache.free - taken, cache.taken + taken
    return taken


@jitable
def _shrink(blocks: np.ndarray, index: int, size: float) -> None:
    block = blocks[unsigned(index)]
    block.held -= size
    if block.held <= 0:
        blocks[unsigned(block.older)].newer = block.newer
        blocks[unsigned(block.newer)].older = block.older


@jitable
def _append(blocks: np.ndarray, index: int, held: float) -> None:
    if held > 0:
        block, newest = blocks[unsigned(index)], blocks[_ENDS].older
        block.held, block.older, block.newer = held, newest, _ENDS
        blocks[unsigned(newest)].newer = blocks[_ENDS].older = index
