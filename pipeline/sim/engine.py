"""Times a program. The clock moves from one change in the set of transfers under way to the next."""

import math

import numpy as np

from pipeline.hardware import costs
from pipeline.hardware.machine import Machine
from pipeline.jit import compiled, jitable
from pipeline.sim import l2, places
from pipeline.sim.bandwidth import GM, L2_READS, L2_WRITES, POOLS, catch_up, join, leave, pop
from pipeline.sim.operands import load_size, result_bytes
from pipeline.sim.pipes import dispatch_time, fire, is_set, retire, run_ahead, setter_of
from pipeline.sim.places import ACTION_AT, BUFFERS, LANES, OPERAND_AT, SCALAR_LANE, STORE_LANE
from pipeline.sim.program import SUBCORES_PER_CORE, Program, subcore_name, widened
from pipeline.sim.state import NOTHING, State, new_state, record, tick

_WAITS_NAMED = 6


class DeadlockError(RuntimeError):
    """A program whose pipes wait for flags that nothing will set."""


def execute(program: Program, machine: Machine, logged: bool, outstanding_sets: int) -> State:
    """Runs the program to its end. No flag may have more sets than `outstanding_sets` before they are waited for."""
    state = new_state(program, np.asarray(machine.chips), outstanding_sets, logged)
    if not compiled(_run)(tuple(program), tuple(state)):
        raise DeadlockError(_describe_deadlock(program, state))
    return state


def _describe_deadlock(program: Program, state: State) -> str:
    waits = []
    for number in np.flatnonzero(state.lanes["next"] != NOTHING).tolist():
        subcore, instruction = number // LANES, program.instructions[state.lanes[number].next]
        place = places.PLACES[instruction.place]
        waits += [
            f"{subcore_name(subcore)} {place.pipe} waits for {name} from {setter} at '{place.label}'"
            for flag, (name, setter) in enumerate(places.FLAGS.items())
            if int(instruction.waits) >> flag & 1 and not is_set(state, subcore, flag)
        ]
    more = f"; and {len(waits) - _WAITS_NAMED} more" if len(waits) > _WAITS_NAMED else ""
    return f"deadlock: {'; '.join(waits[:_WAITS_NAMED])}{more}"


def _run(program_parts: tuple, state_parts: tuple) -> bool:
    # numba recognises a plain tuple much faster than a named one.
    program, state = Program(*program_parts), State(*state_parts)
    totals, beginnings, subcores = state.totals[0], state.heaps[POOLS], len(program.starts) - 1
    _launch(program, state)
    waking, last_waking = 0, subcores - 1
    while True:
        for subcore in range(waking, last_waking + 1):
            run_ahead(program, state, subcore)
        last_waking = NOTHING
        now, due_pool = beginnings[0].key if totals.due_transfers else math.inf, NOTHING
        for pool in range(POOLS):
            if state.pools[pool].due < now:
                now, due_pool = state.pools[pool].due, pool
        if now == math.inf:
            return _finish(program, state)
        if due_pool == NOTHING:
            number = pop(beginnings, totals.due_transfers)
            totals.due_transfers -= 1
            _begin_transfer(program, state, number, now)
            continue
        number = leave(state.pools[due_pool], state.heaps[due_pool])
        lane = state.lanes[number]
        lane.legs -= 1
        if lane.legs == 0:
            waking = last_waking = number // LANES
            missing = totals.slices_missing
            retire(program, state, waking, lane, _transfer_end(program, state, number, now))
            if totals.slices_missing == 0 and missing > 0:
                opened = totals.slices_written_at + state.chips[0].barrier
                fire(state, setter_of(waking, places.BARRIER), places.BARRIER, opened, opened)
                waking, last_waking = 0, subcores - 1


@jitable
def _launch(program: Program, state: State) -> None:
    chip = state.chips[0]
    l2.open_cache(state.caches[0], state.blocks, state.operands, chip)
    for pool in range(POOLS):
        state.pools[pool].rate, state.pools[pool].due = chip.gm_rate if pool == GM else chip.l2_rate, math.inf
    for subcore in range(len(program.starts) - 1):
        for buffer in range(BUFFERS):
            state.flags[subcore, buffer].waits = -program.slots[buffer]
        index = state.lanes[subcore * LANES + STORE_LANE].next if subcore % SUBCORES_PER_CORE == 0 else NOTHING
        while index != NOTHING:
            state.totals[0].slices_missing += program.instructions[index].sets >> places.SLICE_WRITTEN & 1
            index = state.following[index]


@jitable
def _begin_transfer(program: Program, state: State, number: int, now: float) -> None:
    """A transfer has a leg in each pool that it uses, and they run side by side."""
    lane, cache, totals = state.lanes[number], state.caches[0], state.totals[0]
    instruction = program.instructions[lane.next]
    box, place = program.boxes[instruction.box], widened(instruction.place)
    action = ACTION_AT[place]
    progress = catch_up(state.pools[GM], now)
    l2.begin_access(cache, progress)
    if action == places.READ:
        operand = state.operands[OPERAND_AT[place]]
        lane.byte_count, lane.rows = load_size(operand, box, instruction)
        efficiency = 1.0 if operand.into_ub else costs.block_efficiency(state.chips[0], operand.efficiency_bytes)
        if operand.bypass:
            cache.missed, cache.gm_demand = lane.byte_count, lane.byte_count / efficiency
        else:
            l2.read(cache, state.blocks, operand, box, instruction, efficiency)
    else:
        lane.byte_count, lane.rows = result_bytes(program.cases[0], box, place), box.slices
    if action <= places.READ_SLICES:
        pool = L2_READS
        totals.gm_read_bytes += cache.missed
        totals.l2_read_bytes += lane.byte_count - cache.missed
    else:
        pool = L2_WRITES
        totals.written_bytes += lane.byte_count
        if program.plans[0].direct_out and place != places.STORE_SLICE:
            cache.gm_demand = lane.byte_count
        else:
            l2.write(cache, state.blocks, lane.byte_count)
    join(state.pools[pool], state.heaps[pool], catch_up(state.pools[pool], now) + lane.byte_count, number)
    if cache.gm_demand > 0:
        join(state.pools[GM], state.heaps[GM], progress + cache.gm_demand, number)
        lane.legs += 1
    if cache.awaited > progress + cache.gm_demand:
        join(state.pools[GM], state.heaps[GM], cache.awaited, ~number)
        lane.legs += 1


@jitable
def _transfer_end(program: Program, state: State, number: int, now: float) -> float:
    """Prices a transfer at the rate that its slowest leg got."""
    lane, chip = state.lanes[number], state.chips[0]
    instruction = program.instructions[lane.next]
    action, rate = ACTION_AT[instruction.place], lane.byte_count / (now - lane.began)
    if action == places.WRITE_TILE:
        box = program.boxes[instruction.box]
        duration = costs.fixp_ticks(chip, box.batches, box.rows, box.columns, lane.byte_count, rate)
    elif action == places.WRITE_UB:
        duration = costs.store_ticks(chip, lane.byte_count, rate)
    else:
        duration = costs.load_ticks(chip, 1, lane.rows, lane.byte_count, rate)
    return max(lane.began + duration, lane.not_before, now)


@jitable
def _finish(program: Program, state: State) -> bool:
    """Logs the scalar pipes and finds the kernel's end. False if some instruction never ran."""
    chip, case, totals = state.chips[0], program.cases[0], state.totals[0]
    for subcore in range(len(program.starts) - 1):
        count = program.starts[subcore + 1] - program.starts[subcore]
        if count == 0:
            continue
        for number in range(subcore * LANES, (subcore + 1) * LANES):
            if state.lanes[number].next != NOTHING:
                return False
            totals.ended = max(totals.ended, state.lanes[number].ended)
        scalar, store = state.lanes[subcore * LANES + SCALAR_LANE], state.lanes[subcore * LANES + STORE_LANE]
        launched, issued = dispatch_time(chip, case, 0), dispatch_time(chip, case, count)
        complete = store.ended + chip.write_latency if store.done else 0.0
        totals.ended = max(totals.ended, complete)
        stores_done = places.L0C_FREE if subcore % SUBCORES_PER_CORE == 0 else places.UB_FREE
        for start, end, place, flag in (
            (0.0, launched, places.LAUNCH, NOTHING),
            (launched, issued, places.ISSUE, NOTHING),
            (max(issued, store.ended), complete, places.FINISH, stores_done),
        ):
            if tick(end) > tick(start):
                record(state.log, scalar, tick(start), tick(end), widened(NOTHING), place, flag)
    return True
