"""Loads and stores. A transfer has a part in each pool that it uses, and its parts run at the same time."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.groups import rows_of
from pipeline.bmm.plans import Plan
from pipeline.bmm.stages import through_workspace
from pipeline.hardware import costs
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.engine import l2
from pipeline.sim.engine.bandwidth import GM, L2_READS, L2_WRITES, catch_up, join, make_up
from pipeline.sim.engine.pipes import retire, set_flags
from pipeline.sim.engine.state import FLAG_DEPTH, Flags, Lane, Step, Totals
from pipeline.sim.operands import load_commands, load_size, result_bytes
from pipeline.sim.places import ACTION_AT, OPERAND_AT
from pipeline.sim.program import SUBCORES_PER_CORE, Box, Instruction, unsigned, widened


@jitable
def begin_transfer(
    chip: Chip, case: Case, plan: Plan, operands: np.ndarray, instruction: Instruction, box: Box, lane: Lane,
    number: int, cache: l2.Cache, blocks: np.ndarray, pools: np.ndarray, heaps: np.ndarray, totals: Totals,
) -> None:  # fmt: skip
    """Looks the transfer up in L2 and puts lane `number` in its pools."""
    place = widened(instruction.place)
    progress = catch_up(pools[GM], lane.began)
    l2.begin_access(cache, chip, lane.began, lane.issued, progress, catch_up(pools[L2_READS], lane.began))
    lane.split = lane.drawn = lane.arrives = 0.0
    l2_bytes = 1.0
    if ACTION_AT[place] == places.READ:
        operand = operands[OPERAND_AT[place]]
        lane.byte_count, lane.rows = load_size(operand, box, instruction)
        lane.commands = load_commands(chip, operand, box, lane.rows)
        if operand.bypass:
            cache.missed = cache.drawn = lane.byte_count
            cache.gm_demand = lane.byte_count / operand.gm_efficiency
        else:
            whole = rows_of(case, box.batch) if case.runs and operand.role == places.A else operand.extent
            l2.read(cache, blocks, operand, box, instruction, whole)
        lane.split, l2_bytes = lane.byte_count * operand.split_ticks, operand.l2_bytes
        lane.drawn = cache.drawn * operand.fetched
        lane.arrives = cache.miss_arrives if operand.bypass else cache.arrives
    else:
        lane.byte_count, lane.rows, lane.commands = result_bytes(case, box, instruction), box.slices, 1
    if ACTION_AT[place] <= places.READ_SLICES:
        pool = L2_READS
        totals.gm_read_bytes += cache.missed
        totals.l2_read_bytes += lane.byte_count - cache.missed
    else:
        pool = L2_WRITES
        totals.written_bytes += lane.byte_count
        if place == places.TILE_TO_WORKSPACE or place == places.WEIGHTS_TO_WORKSPACE:
            pass  # These few slots are used again and again, so they never leave L2.
        elif plan.direct_out and place != places.STORE_SLICE:
            cache.gm_demand = lane.byte_count
        else:
            l2.write(cache, blocks, lane.byte_count)
    join(pools[pool], heaps[pool], catch_up(pools[pool], lane.began) + lane.byte_count * l2_bytes, number)
    l2.end_access(cache, chip)
    lane.cold_block, lane.last_block, lane.l2_ticks = cache.cold_block, cache.last_block, 0.0
    if cache.gm_demand > 0:
        join(pools[GM], heaps[GM], progress + cache.gm_demand, number)
        lane.pending += 1
    if cache.awaited > progress + cache.gm_demand:
        join(pools[GM], heaps[GM], cache.awaited, ~number)
        lane.pending += 1
    if lane.drawn > 0:  # Our cores run in step. Real ones do not, so GM would have worked for others meanwhile.
        make_up(pools[GM], heaps[GM], (1 - chip.in_step_share) * lane.beside_gm / plan.used_core_num)
        lane.beside_gm = 0.0


@jitable
def end_l2_read(chip: Chip, lane: Lane, blocks: np.ndarray, now: float) -> None:
    """Only now is it known how many others read the same block meanwhile."""
    lane.l2_ticks = (now - lane.began) * (1 + chip.shared_read_share * blocks[unsigned(lane.last_block)].rivals)


@jitable
def end_transfer(
    chip: Chip, instruction: Instruction, box: Box, lane: Lane, flags: Flags, now: float, blocks: np.ndarray,
    step: Step, log: np.ndarray,
) -> None:  # fmt: skip
    """Prices a transfer at the rate that its slowest leg got, which has just ended."""
    fetching = costs.fetch_ticks(chip, lane.drawn, float(blocks[unsigned(lane.cold_block)].waiters))
    action, rate = (
        ACTION_AT[instruction.place],
        max(lane.byte_count, 1e-9) / max(now - lane.began, lane.l2_ticks, fetching, 1e-9),
    )
    if action == places.WRITE_TILE:
        duration = costs.fixp_ticks(chip, box.batches, box.rows, box.columns, lane.byte_count, rate)
    elif action == places.WRITE_UB:
        duration = costs.store_ticks(chip, lane.byte_count, rate)
    else:
        duration = costs.load_ticks(chip, lane.commands, lane.rows, lane.byte_count, rate, lane.split)
    lane.beside_gm += max(duration - (now - lane.began) * (lane.drawn > 0), 0.0)
    ended = max(max(lane.began, lane.arrives) + duration, lane.not_before, now)
    retire(flags, lane, instruction, step, lane.began, ended, log)


@jitable
def pass_on(chip: Chip, flags: np.ndarray, subcore: int) -> bool:
    """Moves what a sub-core has set for the others of its core to their flags. False if there was nothing."""
    own, cube_core = flags[subcore], subcore - subcore % SUBCORES_PER_CORE
    outgoing = own.open & (places.FROM_CUBE if subcore == cube_core else places.FROM_VECTORS)
    if outgoing == 0:
        return False
    own.open ^= outgoing
    for flag in range(places.TILE_READY, places.FLAG_COUNT):
        while outgoing >> flag & 1 and own.waits[flag] < own.sets[flag]:
            at = flag * FLAG_DEPTH + (own.waits[flag] & (FLAG_DEPTH - 1))
            seen = own.ended[at] + chip.write_latency * through_workspace(chip)
            own.waits[flag] += 1
            for other in range(cube_core, cube_core + SUBCORES_PER_CORE):
                if (other == cube_core) != (subcore == cube_core):
                    set_flags(flags[other], 1 << flag, seen, seen)
    return True


@jitable
def signal_slice(chip: Chip, flags: np.ndarray, cube_core: int, stored: float, totals: Totals) -> None:
    """Tells a cube core's vector cores that its partial sum is written. The last one opens the barrier."""
    visible = stored + chip.write_latency
    for vector_core in range(cube_core + 1, cube_core + SUBCORES_PER_CORE):
        set_flags(flags[vector_core], 1 << places.SLICE_WRITTEN, visible, visible)
    totals.slices_written += 1
    totals.slices_written_at = max(totals.slices_written_at, visible)
    if totals.slices_written == totals.slices:
        opened = totals.slices_written_at + chip.barrier
        for subcore in range(len(flags)):
            set_flags(flags[subcore], 1 << places.BARRIER, opened, opened)
