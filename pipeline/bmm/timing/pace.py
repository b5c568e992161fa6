"""How fast items pass through a cube core's buffers, and where a buffer makes a pipe wait."""

from typing import NamedTuple

from pipeline.bmm.nest import pacing_hold, streams
from pipeline.bmm.plans import Plan, held_slots, l1_slots
from pipeline.bmm.timing.bandwidth import Transfers
from pipeline.bmm.timing.item_work import Work
from pipeline.hardware import costs
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable


class Pace(NamedTuple):
    """One item's way through a core. All but `slots` are ticks."""

    latency: float  # From issuing a load to its first byte.
    first_load: float  # The loads that computing must wait for.
    start_up: float  # From there to the first cube instruction.
    period: float  # From one item's first cube instruction to the next one's, if data is never late.
    idle: float  # The end of a period, in which the cube waits for the next item.
    first_tile: float  # Computing the first output tile.
    last_chunk: float  # Computing what the last load brought.
    fixp: float  # Writing all tiles.
    write_tail: float  # From a tile's last cube instruction to the end of its write.
    slots: float  # Loads that may be in the buffer at once.
    slot_in_use: float  # From a load's end until its slot is free.
    tile_stall: float  # What loads wait at each tile, for a single L0C buffer.


@jitable
def l0c_gap_ticks(chip: Chip, plan: Plan, work: Work, write_tail: float) -> float:
    """From a tile's last MMAD to the next one in its buffer. The unit flag lets that one follow close behind FIXP."""
    return max(write_tail - work.first_mmad * plan.fixpipe_unitflag, 0.0) + chip.tile_pause


@jitable
def l0c_ring_ticks(chip: Chip, plan: Plan, work: Work, step: float, cube_step: float, gap: float) -> float:
    """tiles x (MMAD latency + a tile's steps + gap) / L0C stages.

    While a tile is written, MTE1 fills the L0 stages, so the next tile's first steps run at the cube's own pace.
    """
    steps = work.steps * (1 / work.tiles)
    span = steps * cube_step + max(steps - plan.l0_stages, 0.0) * (step - cube_step)
    return work.tiles * (chip.mmad_latency + span + gap) / plan.l0c_stages


@jitable
def chunk_stall(chip: Chip, plan: Plan, chunk_steps: float, step: float, cube_step: float, start_up: float) -> float:
    """The pause before a chunk, less what a cube that is ahead of MTE1 makes up from the filled L0 stages."""
    made_up = min(chunk_steps * (step - cube_step), plan.l0_stages * step - start_up - cube_step)
    return max(chip.chunk_pause - max(made_up, 0.0), 0.0)


@jitable
def held_load_stall(held: float, next_chunk: float, latency: float, buffered: float) -> float:
    """min(held, held + latency + next chunk - buffered work): the cube's wait for an operand held for one item."""
    return max(0.0, min(held, held + latency + next_chunk - buffered))


@jitable
def bias_ring(chip: Chip, work: Work, transfers: Transfers, in_use: float) -> tuple[float, float]:
    """The slots and their time in use where the bias, with one load an item in two slots, holds back the other loads.

    Either its own ring is the slower one, or that of the operands, which get one chunk further ahead than it does.
    """
    chunk_load, slots = transfers.load / work.chunks, 2 * work.chunks
    own = chip.read_latency + chip.t_cmd + chip.mte1_latency + costs.bias_table_ticks(work.columns)
    if own / slots > (transfers.latency + chunk_load + in_use) / (slots + 1):
        return slots, own - transfers.latency - chunk_load
    return slots + 1, in_use


@jitable
def ring_slots(plan: Plan) -> int:
    """Loads come in order, so the ring that turns fastest has only as many slots as its operand with the fewest."""
    a_paces, b_paces = plan.hold_a == pacing_hold(plan), plan.hold_b == pacing_hold(plan)
    if a_paces and b_paces:
        return min(l1_slots(plan, True), l1_slots(plan, False))
    return l1_slots(plan, a_paces) if a_paces or b_paces else plan.l1_stages


@jitable
def cube_pace(chip: Chip, plan: Plan, work: Work, transfers: Transfers) -> Pace:
    """period = max(steps x step + chunk stalls, L0C ring) + held-load stall.

    step = max(MTE1, MMAD, (start-up + MMAD) / L0 stages).
    """
    per_chunk, per_step, per_tile = 1 / work.chunks, 1 / work.steps, 1 / work.tiles
    mte1_step, cube_step = work.mte1 * per_step, work.cube * per_step
    start_up = chip.mte1_latency + mte1_step + chip.mmad_latency
    step = max(mte1_step, cube_step + work.barrier, (start_up + cube_step) / plan.l0_stages)

    fixp = costs.fixp_ticks(chip, float(work.batches), work.rows, work.columns, work.written, transfers.write_rate)
    hidden = min(work.last_mmad, fixp * per_tile) if plan.fixpipe_unitflag else 0.0
    write_tail = max(chip.fixp_latency + fixp * per_tile - hidden, 0.0)

    chunk_steps = work.steps * per_chunk
    pauses = work.chunks * chunk_stall(chip, plan, chunk_steps, step, cube_step + work.barrier, start_up)
    gap = l0c_gap_ticks(chip, plan, work, write_tail)
    l0c_ring = l0c_ring_ticks(chip, plan, work, step, cube_step, gap) + pauses / plan.l0c_stages
    period = max(work.steps * step + pauses, l0c_ring)
    first_tile = (work.steps * per_tile - 1) * step + cube_step + pauses * per_tile
    idle = period - (work.tiles - 1) * period * per_tile - first_tile

    in_l0, latency, tile_stall = plan.l0_stages * step, transfers.latency, 0.0
    slots, held = ring_slots(plan), held_slots(plan)
    if streams(plan):
        streamed, tile_chunks = transfers.load - transfers.held, work.chunks * per_tile
        first_load, chunk_load = transfers.held + streamed * work.first_chunk, streamed * per_chunk
        last_chunk = (chunk_steps - 1) * step + cube_step + pauses * per_chunk
        buffered = (slots - 1) * period * per_chunk + plan.l0_stages * cube_step
        wait = held_load_stall(transfers.held, chunk_load, latency, buffered)
        if held == 0:  # Only the bias and the pause: idle time hides them, and the ring's items share one wait.
            wait = max(wait - idle, 0.0) / max(1.0, slots * per_chunk)
        elif held == 1:  # An item's loads begin only when the item before it has left L1.
            busy = max(period - idle, transfers.load - first_load + last_chunk)
            left_in_l0 = min(plan.l0_stages, chunk_steps) * cube_step
            wait = max(busy + mte1_step + latency + first_load + start_up - left_in_l0 - period, 0.0)
            idle -= busy - (period - idle)
        period, idle = period + wait, idle + wait
        # While the one L0C buffer is written, loads get only as far ahead as the L1 and L0 stages reach.
        chunks_in_l0 = int(plan.l0_stages / chunk_steps)
        if plan.l0c_stages == 1 and tile_chunks > slots + chunks_in_l0:
            refill = latency + (tile_chunks - slots - chunks_in_l0) * chunk_load + start_up + last_chunk
            until_free = max(last_chunk + chunks_in_l0 * chunk_steps * step - in_l0, 0.0)
            tile_stall = refill + gap + until_free - transfers.load * per_tile
    else:
        first_load, last_chunk = transfers.load, max(period - idle, (work.tiles - plan.l0c_stages) * fixp * per_tile)

    # An L1 slot is taken until its chunk's last L0 load.
    in_use = chip.mte1_latency + chunk_steps * mte1_step
    if chunk_steps > plan.l0_stages:
        in_use = max(in_use, 2 * start_up - chip.mmad_latency + last_chunk - in_l0)
    if plan.hold_a == plan.hold_b and l1_slots(plan, True) > slots:  # A's next load need not wait for B's slot.
        in_use -= transfers.load * per_chunk * work.a.size / max(work.a.size + work.b.size, 1.0)
    ring = min(float(slots), held * work.chunks) if held else float(slots)
    if work.bias.commands and ring > 2 * work.chunks:
        ring, in_use = bias_ring(chip, work, transfers, in_use)
    return Pace(
        latency, first_load, start_up, period, idle, first_tile, last_chunk, fixp, write_tail, ring, in_use, tile_stall
    )
