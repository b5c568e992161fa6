"""Advances the busiest core through a run of like rounds.

The core is three clocks: loading, computing and writing. Each moves at the pace of its slowest pipe or buffer ring,
and none may get further ahead of the next than the buffers between them allow.
"""

import math
from typing import NamedTuple

from pipeline.bmm.plans import PER_ITEM, SPECIAL, STREAMED, Plan
from pipeline.bmm.timing.item_work import Loads, Work
from pipeline.hardware import costs
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

MOST_DRIFT = 0.7  # Chosen against the simulator.


class Progress(NamedTuple):
    """Ticks since the launch, and the time that each pipe has been busy."""

    loaded: float
    computed: float
    written: float
    mte2: float  # With T_cmd.
    commands: float
    gm_reads: float  # The part of mte2 that GM bandwidth accounts for.
    mte1: float
    cube: float
    fixp: float
    instructions: float
    chunks: float
    first_compute: float  # When the first cube instruction can start.
    first_write: float
    after_loads: float  # The least time from the last load to the last cube instruction's end.
    after_compute: float  # The same from there to the last write.


class Phase(NamedTuple):
    """`rounds` items on each of `active` cores. The rest is GM time for the whole chip, in ticks."""

    rounds: float
    active: float
    gm_a: float
    gm_b: float
    gm_writes: float
    unevenness: float  # How much shorter an edge tile is than a whole one.


@jitable
def loads_ticks(chip: Chip, loads: Loads, active: float, gm_ticks: float) -> float:
    """Cores run in step, so they all load A together and then B, each as slowly as its tightest limit."""
    if loads.size == 0:
        return 0.0
    rate = loads.size / max(loads.size * active / chip.l2_rate, gm_ticks)
    return costs.load_ticks(chip, loads.commands, loads.rows, loads.size, rate)


@jitable
def advance(chip: Chip, plan: Plan, work: Work, phase: Phase, before: Progress) -> Progress:
    rounds = phase.rounds
    gm_a, gm_b, gm_writes = phase.gm_a / rounds, phase.gm_b / rounds, phase.gm_writes / rounds
    load_a = loads_ticks(chip, work.a, phase.active, gm_a)
    load_b = loads_ticks(chip, work.b, phase.active, gm_b)
    load_bias = loads_ticks(chip, work.bias, phase.active, 0.0)
    load = load_a + load_b + load_bias
    if phase.unevenness > 0 and load > gm_a + gm_b:
        # Cores with unequal tiles drift apart, and then one uses GM while another is held up by something else.
        apart = loads_ticks(chip, work.a, phase.active, 0.0) + loads_ticks(chip, work.b, phase.active, 0.0) + load_bias
        drift = MOST_DRIFT * min(1.0, phase.unevenness * (before.chunks + rounds * work.chunks - 1))
        relief = 1 - drift * (1 - min(max(apart, gm_a + gm_b + chip.t_cmd) / load, 1.0))
        load_a, load_b, load_bias, load = load_a * relief, load_b * relief, load_bias * relief, load * relief
    held = load_bias + (load_a if plan.hold_a == PER_ITEM else 0.0) + (load_b if plan.hold_b == PER_ITEM else 0.0)
    write_rate = work.written / max(work.written * phase.active / chip.l2_rate, gm_writes)
    per_chunk, per_step, per_tile = 1 / work.chunks, 1 / work.steps, 1 / work.tiles

    if plan.branch == SPECIAL:
        fixp = costs.store_ticks(chip, work.written, write_rate)
        latency = chip.read_latency if load > 0 else 0.0
        start_up, first_load, write_tail = chip.vector_latency, load, chip.fixp_latency + fixp
        compute_period = max(work.cube, (start_up + work.cube + write_tail) / plan.l1_stages)
        first_tile = last_chunk = work.cube
        compute_shortcut, in_use, tile_stall = compute_period - work.cube, start_up + work.cube + write_tail, 0.0
    else:
        fixp = costs.fixp_ticks(chip, float(work.batches), work.rows, work.columns, work.written, write_rate)
        latency = chip.read_latency
        mte1_step, cube_step = work.mte1 * per_step, work.cube * per_step
        start_up = chip.mte1_latency + mte1_step + chip.mmad_latency
        step = max(mte1_step, cube_step, (start_up + cube_step) / plan.l0_stages)
        hidden = min(work.last_mmad, fixp * per_tile) if plan.fixpipe_unitflag else 0.0
        write_tail = max(chip.fixp_latency + fixp * per_tile - hidden, 0.0)

        # While a tile drains, MTE1 fills the L0 stages, so the next tile's first steps run at the cube's own pace.
        tile_steps = work.steps * per_tile
        first_tile = (tile_steps - 1) * step + cube_step
        tile_span = tile_steps * cube_step + max(tile_steps - plan.l0_stages, 0.0) * (step - cube_step)
        l0c_ring = work.tiles * (chip.mmad_latency + tile_span + write_tail) / plan.l0c_stages
        compute_period = max(work.steps * step, l0c_ring)
        compute_shortcut = compute_period - (work.tiles - 1) * compute_period * per_tile - first_tile

        # An L1 slot is taken from the load's issue until the chunk's last L0 load.
        chunk_steps = work.steps * per_chunk
        streams = plan.hold_a == STREAMED or plan.hold_b == STREAMED
        last_chunk = (chunk_steps - 1) * step + cube_step
        if not streams:
            last_chunk = max(compute_period - compute_shortcut, (work.tiles - plan.l0c_stages) * fixp * per_tile)
        in_use = chip.mte1_latency + chunk_steps * mte1_step
        if chunk_steps > plan.l0_stages:
            in_use = max(in_use, 2 * start_up - chip.mmad_latency + last_chunk - plan.l0_stages * step)
        streamed = load - held if streams else load
        chunk_load = streamed * per_chunk
        first_load = held + streamed * work.first_chunk if streams else load
        tile_stall = 0.0
        if streams:
            # A held operand's load, or a tile's exposed drain, is hidden only as far as the L1 stages reach.
            cover = (plan.l1_stages - 1) * compute_period * per_chunk + plan.l0_stages * cube_step
            compute_period += max(0.0, min(held, held + latency + chunk_load - cover))
            tile_chunks = work.chunks * per_tile
            if plan.l0c_stages == 1 and tile_chunks > plan.l1_stages:
                refill = latency + (tile_chunks - plan.l1_stages) * chunk_load + start_up + last_chunk
                tile_stall = refill + write_tail + max(last_chunk - plan.l0_stages * step, 0.0) - load * per_tile

    # Loads wait for a free slot once each time that the ring comes round, or for each tile's drain.
    chunks = before.chunks + rounds * work.chunks
    slots = float(plan.l1_stages)
    if work.bias.commands and plan.branch != SPECIAL:
        slots = min(slots, 2 * work.chunks)  # The bias has two slots, and takes one an item.
    laps = math.floor((chunks - 1) / slots) - math.floor(max(before.chunks - 1, 0.0) / slots)
    lap_stall = max(latency + in_use - (slots - 1) * load * per_chunk, 0.0)
    drains = rounds * work.tiles - (0 if before.chunks else 1)
    begins = before.loaded if before.chunks else before.loaded + latency
    loaded = begins + rounds * load + max(laps * lap_stall, drains * tile_stall)
    gm_done = begins + rounds * (gm_a + gm_b + gm_writes)
    # A period includes the wait before the next item; the shortcut takes that off the last one.
    first_compute = max(before.computed, begins + first_load + start_up)
    computed = max(first_compute + rounds * compute_period - compute_shortcut, loaded + start_up + last_chunk)
    first_write = max(before.written, first_compute + first_tile + write_tail - fixp * per_tile)
    written = max(computed + write_tail, first_write + rounds * fixp, gm_done)
    # Back-pressure, for the phase that follows.
    computed = max(computed, written - plan.l0c_stages * fixp * per_tile) + compute_shortcut
    if chunks >= slots:
        loaded = max(loaded, computed - start_up - slots * compute_period * per_chunk + latency - lap_stall)
    return Progress(
        loaded,
        computed,
        written,
        before.mte2 + rounds * load,
        before.commands + rounds * (work.a.commands + work.b.commands + work.bias.commands),
        before.gm_reads + phase.gm_a + phase.gm_b,
        before.mte1 + rounds * work.mte1,
        before.cube + rounds * work.cube,
        before.fixp + rounds * fixp,
        before.instructions + rounds * work.instructions,
        chunks,
        before.first_compute if before.chunks else first_compute,
        before.first_write if before.chunks else first_write,
        start_up + last_chunk,
        write_tail,
    )
