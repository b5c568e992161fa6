"""Advances the busiest core through a run of like rounds.

The core is three clocks: loading, computing and writing. Each moves at the pace of its slowest pipe or buffer ring,
and none may get further ahead of the next than the buffers between them allow.
"""

import math
from typing import NamedTuple

from pipeline.bmm.plans import Plan
from pipeline.bmm.timing.bandwidth import Phase
from pipeline.bmm.timing.item_work import Work
from pipeline.bmm.timing.pace import Pace
from pipeline.jit import jitable


class Clocks(NamedTuple):
    """Ticks since the launch."""

    loaded: float
    computed: float
    written: float
    chunks: float  # How many have been loaded.
    first_compute: float  # When the kernel's first cube instruction starts.
    first_write: float


@jitable
def slot_stall(pace: Pace, load: float, chunks: float) -> float:
    """latency + a slot's time in use - the loads of the other slots: the wait each time that the ring comes round."""
    return max(pace.latency + pace.slot_in_use - (pace.slots - 1) * load * (1 / chunks), 0.0)


@jitable
def advance(plan: Plan, work: Work, phase: Phase, load: float, pace: Pace, before: Clocks) -> Clocks:
    """The clocks after a phase whose items each take `load` ticks to load."""
    rounds, per_tile, is_first = phase.rounds, 1 / work.tiles, before.chunks == 0
    chunks = before.chunks + rounds * work.chunks
    begins = before.loaded + pace.latency if is_first else before.loaded

    # Loads wait for a free slot once a lap of the ring, or for each tile's write, whichever is more.
    laps = math.floor((chunks - 1) / pace.slots) - math.floor(max(before.chunks - 1, 0.0) / pace.slots)
    lap_stall = slot_stall(pace, load, work.chunks)
    loaded = begins + rounds * load + max(laps * lap_stall, (rounds * work.tiles - 1) * pace.tile_stall)

    # Computing ends at its own pace, or just after the last load.
    first_compute = max(before.computed, begins + pace.first_load + pace.start_up)
    computed = max(first_compute + rounds * pace.period - pace.idle, loaded + pace.start_up + pace.last_chunk)

    # Writing ends just after computing, at its own pace, or when GM has moved everything.
    first_write = max(before.written, first_compute + pace.first_tile + pace.write_tail - pace.fixp * per_tile)
    gm_done = begins + rounds * (phase.gm_reads + phase.gm_writes + phase.gm_unseen)
    gm_done = max(gm_done, before.written + rounds * (phase.gm_writes + phase.gm_unseen))
    written = max(computed + pace.write_tail, first_write + rounds * pace.fixp, gm_done)

    # Full buffers hold back the clocks before them, which the next phase feels.
    computed = max(computed, written - plan.l0c_stages * pace.fixp * per_tile) + pace.idle
    loaded += max(pace.tile_stall - lap_stall, 0.0)
    if chunks >= pace.slots:
        ring = pace.slots * pace.period * (1 / work.chunks)
        ring += pace.idle * (pace.tile_stall > 0)  # The tile stall has counted that wait already.
        loaded = max(loaded, computed - pace.start_up - ring + pace.latency - lap_stall)
    if not is_first:
        first_compute, first_write = before.first_compute, before.first_write
    return Clocks(loaded, computed, written, chunks, first_compute, first_write)
