"""Times a program. The clock moves from one change in the set of transfers under way to the next."""

import math
from collections.abc import Callable

import numpy as np

from pipeline.bmm.layouts import start_ticks
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import bound, jitable
from pipeline.sim import places
from pipeline.sim.engine import l2
from pipeline.sim.engine.bandwidth import CLOCK, GM, L2_READS, POOLS, leave
from pipeline.sim.engine.pipes import dispatch_time, run_ahead
from pipeline.sim.engine.state import FLAG_DEPTH, NOTHING, Lane, State, Totals, new_state, record, tick
from pipeline.sim.engine.transfers import begin_transfer, end_l2_read, end_transfer, pass_on, signal_slice
from pipeline.sim.places import LANES, SCALAR_LANE, STORE_LANE
from pipeline.sim.program import SUBCORES_PER_CORE, Program, subcore_name, unsigned

ENDED, PAUSED, STUCK = range(3)
_WAITS_NAMED = 6


class DeadlockError(RuntimeError):
    """A program whose pipes wait for flags that nothing will set."""


def execute(program: Program, machine: Machine, logged: bool, l2_share: float = 1.0) -> State:
    """`l2_share` shrinks L2, for a sample that has less data than the run that it stands for."""
    state = new_state(program, machine, logged, l2_share)
    if runner(program, state)() == ENDED:
        return state
    if state.flags["overflowed"].any():
        raise ValueError(f"the program sets a flag more than {FLAG_DEPTH} times before it waits for it")
    raise DeadlockError(_describe_deadlock(program, state))


def runner(program: Program, state: State) -> Callable[[], int]:
    """Each call runs on, until the program has ENDED, is PAUSED or is STUCK."""
    return bound(_run, program.cases, program.plans, program.instructions, program.boxes, *state)


def _describe_deadlock(program: Program, state: State) -> str:
    waits = []
    for number in np.flatnonzero(state.lanes["next"] != NOTHING).tolist():
        subcore, instruction = number // LANES, program.instructions[state.lanes[number].next]
        place, unset = places.PLACES[instruction.place], instruction.waits & ~state.flags[subcore].open
        waits += [
            f"{subcore_name(subcore)} {place.pipe} waits for {name} from {setter} at '{place.label}'"
            for flag, (name, setter) in enumerate(places.FLAGS.items())
            if unset >> flag & 1
        ]
    more = f"; and {len(waits) - _WAITS_NAMED} more" if len(waits) > _WAITS_NAMED else ""
    return f"deadlock: {'; '.join(waits[:_WAITS_NAMED])}{more}"


def _run(
    cases: np.ndarray, plans: np.ndarray, code: np.ndarray, boxes: np.ndarray, chips: np.ndarray, operands: np.ndarray,
    steps: np.ndarray, lanes: np.ndarray, flags: np.ndarray, all_totals: np.ndarray, pools: np.ndarray,
    heaps: np.ndarray, caches: np.ndarray, blocks: np.ndarray, log: np.ndarray, item_ends: np.ndarray,
) -> int:  # fmt: skip
    """The arrays come one by one, since a tuple of them is slow to pass on."""
    chip, case, plan, cache, totals = chips[0], cases[0], plans[0], caches[0], all_totals[0]
    if pools[CLOCK].users == 0:
        totals.launched = cache.gm_busy_until = start_ticks(chip, case, plan.used_core_num)
        l2.open_cache(cache, blocks, operands, chip)
        for pool in range(POOLS):
            pools[pool].rate, pools[pool].due = chip.gm_rate if pool == GM else chip.l2_rate, math.inf
        pools[CLOCK].rate = pools[CLOCK].users = 1

    subcore, last_woken = 0, len(flags) - 1
    while True:
        while subcore <= last_woken:
            run_ahead(
                chip, case, plan, code, boxes, steps, lanes, subcore, flags[unsigned(subcore)], pools[CLOCK],
                heaps[CLOCK], totals, log, item_ends,
            )  # fmt: skip
            if pass_on(chip, flags, subcore):
                subcore -= subcore % SUBCORES_PER_CORE
                last_woken = max(last_woken, subcore + SUBCORES_PER_CORE - 1)
            else:
                subcore += 1
        due, now = CLOCK, pools[CLOCK].due
        for pool in range(CLOCK):
            due, now = pool if pools[pool].due < now else due, min(now, pools[pool].due)
        if now == math.inf:
            break
        if due == CLOCK:
            number = leave(pools[CLOCK], heaps[CLOCK])
            lane = lanes[unsigned(number)]
            instruction = code[unsigned(lane.next)]
            box = boxes[unsigned(instruction.box)]
            begin_transfer(
                chip, case, plan, operands, instruction, box, lane, number, cache, blocks, pools, heaps, totals
            )
            continue
        number = leave(pools[unsigned(due)], heaps[unsigned(due)])
        lane = lanes[unsigned(number)]
        instruction = code[unsigned(lane.next)]
        box = boxes[unsigned(instruction.box)]
        if due == L2_READS:
            end_l2_read(chip, lane, blocks, now)
        lane.pending -= 1
        if lane.pending == 0:
            subcore = last_woken = number // LANES
            pauses = lane.position >= lane.pause_at
            end_transfer(chip, instruction, box, lane, flags[subcore], now, blocks, steps[unsigned(lane.next)], log)
            if instruction.sets >> places.SLICE_WRITTEN & 1:
                signal_slice(chip, flags, subcore, lane.ended, totals)
                subcore, last_woken = 0, len(flags) - 1
            if pauses:
                return PAUSED

    for subcore in range(len(flags)):
        count = 0
        for number in range(subcore * LANES, (subcore + 1) * LANES):
            if lanes[number].next != NOTHING or flags[subcore].overflowed:
                return STUCK
            count, totals.ended = count + lanes[number].done, max(totals.ended, lanes[number].ended)
        if count > 0:
            scalar = lanes[subcore * LANES + SCALAR_LANE]
            _close_scalar(chip, totals, scalar, lanes[subcore * LANES + STORE_LANE], subcore, count, log)
            totals.ended = max(totals.ended, scalar.ended)
    return ENDED


@jitable
def _close_scalar(
    chip: Chip, totals: Totals, scalar: Lane, store: Lane, subcore: int, count: int, log: np.ndarray
) -> None:
    """Logs the launch, the time to issue `count` instructions, and the wait for the last store to be complete."""
    launched, issued = dispatch_time(chip, totals, 0), dispatch_time(chip, totals, count)
    scalar.ended = store.ended + chip.write_latency if store.done else issued
    stores_done = places.L0C_FREE if subcore % SUBCORES_PER_CORE == 0 else places.UB_FREE
    for start, end, place, flag in (
        (0.0, launched, places.LAUNCH, NOTHING),
        (launched, issued, places.ISSUE, NOTHING),
        (max(issued, store.ended), scalar.ended, places.FINISH, stores_done),
    ):
        if tick(end) > tick(start):
            record(log, scalar, start, end, place, flag)
