"""Times a program. The clock moves from one change in the set of transfers under way to the next."""

import math

import numpy as np

from pipeline.bmm.layouts import start_ticks
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import compiled, jitable
from pipeline.sim import places
from pipeline.sim.engine import l2
from pipeline.sim.engine.bandwidth import CLOCK, GM, L2_READS, POOLS, leave
from pipeline.sim.engine.pipes import dispatch_time, run_ahead
from pipeline.sim.engine.state import FLAG_DEPTH, NOTHING, Lane, State, Totals, new_state, record, tick
from pipeline.sim.engine.transfers import begin_transfer, end_l2_read, end_transfer, pass_on, signal_slice
from pipeline.sim.places import LANES, SCALAR_LANE, STORE_LANE
from pipeline.sim.program import SUBCORES_PER_CORE, Program, subcore_name

_WAITS_NAMED = 6


class DeadlockError(RuntimeError):
    """A program whose pipes wait for flags that nothing will set."""


def execute(program: Program, machine: Machine, logged: bool, l2_share: float = 1.0) -> State:
    """`l2_share` shrinks L2, for a sample that has less data than the run that it stands for."""
    state = new_state(program, machine, logged, l2_share)
    if compiled(_run)(*program[:-1], *state):
        return state
    if state.flags["overflowed"].any():
        raise ValueError(f"the program sets a flag more than {FLAG_DEPTH} times before it waits for it")
    raise DeadlockError(_describe_deadlock(program, state))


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
    cases: np.ndarray, plans: np.ndarray, code: np.ndarray, boxes: np.ndarray, starts: np.ndarray, chips: np.ndarray,
    operands: np.ndarray, following: np.ndarray, lanes: np.ndarray, flags: np.ndarray, all_totals: np.ndarray,
    pools: np.ndarray, heaps: np.ndarray, caches: np.ndarray, blocks: np.ndarray, log: np.ndarray,
) -> bool:  # fmt: skip
    """Whether the program ran to its end. The arrays come one by one, since a tuple of them is slow to pass on."""
    chip, case, plan, cache, totals = chips[0], cases[0], plans[0], caches[0], all_totals[0]
    totals.launched = cache.gm_busy_until = start_ticks(chip, case, plan.used_core_num)
    l2.open_cache(cache, blocks, operands, chip)
    for pool in range(POOLS):
        pools[pool].rate, pools[pool].due = chip.gm_rate if pool == GM else chip.l2_rate, math.inf
    pools[CLOCK].rate = pools[CLOCK].users = 1

    subcore, last_woken = 0, len(flags) - 1
    while True:
        while subcore <= last_woken:
            run_ahead(
                chip, case, plan, code, boxes, following, lanes, subcore, starts[subcore], flags[subcore],
                pools[CLOCK], heaps[CLOCK], totals, log,
            )  # fmt: skip
            if pass_on(chip, flags, subcore):
                subcore -= subcore % SUBCORES_PER_CORE
                last_woken = max(last_woken, subcore + SUBCORES_PER_CORE - 1)
            else:
                subcore += 1
        due = CLOCK
        for pool in range(CLOCK):
            due = pool if pools[pool].due < pools[due].due else due
        now = pools[due].due
        if now == math.inf:
            break
        number = leave(pools[due], heaps[due])
        lane = lanes[number]
        instruction = code[lane.next]
        box = boxes[instruction.box]
        if due == CLOCK:
            begin_transfer(
                chip, case, plan, operands, instruction, box, lane, number, cache, blocks, pools, heaps, totals
            )
            continue
        if due == L2_READS:
            end_l2_read(chip, lane, blocks, now)
        lane.pending -= 1
        if lane.pending == 0:
            subcore = last_woken = number // LANES
            end_transfer(chip, instruction, box, lane, flags[subcore], now, blocks, following, log)
            if instruction.sets >> places.SLICE_WRITTEN & 1:
                signal_slice(chip, flags, subcore, lane.ended, totals)
                subcore, last_woken = 0, len(flags) - 1

    for number in range(len(lanes)):
        subcore, lane = number // LANES, lanes[number]
        if lane.next != NOTHING or flags[subcore].overflowed:
            return False
        count = starts[subcore + 1] - starts[subcore]
        if number % LANES == SCALAR_LANE and count > 0:
            _close_scalar(chip, totals, lane, lanes[subcore * LANES + STORE_LANE], subcore, count, log)
        totals.ended = max(totals.ended, lane.ended)
    return True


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
