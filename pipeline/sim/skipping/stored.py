"""What is stored of a long run: the events of a sample, each with its weight, and the stretches of time."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.bmm.plans import SPECIAL
from pipeline.events import SUBCORES
from pipeline.hardware.machine import Machine
from pipeline.lake.tables.stretches import STRETCHES
from pipeline.sim import places
from pipeline.sim.engine.clock import execute
from pipeline.sim.engine.event_table import event_table
from pipeline.sim.engine.state import NOTHING, State, tick
from pipeline.sim.lower.lowering import lower
from pipeline.sim.lower.program_size import program_sizes
from pipeline.sim.places import LANES, SCALAR_LANE, STORE_LANE
from pipeline.sim.program import SUBCORES_PER_CORE, Cut, Program
from pipeline.sim.skipping.sampling import FEWEST_TURNS, Sample, choose_sample, largest, with_turns
from pipeline.sim.skipping.timing import Timing
from pipeline.sim.skipping.weights import item_weights, with_every_shape

FEWEST_EVENTS = 20_000  # A smaller sample says too little.
FEW_EVENTS, MANY_EVENTS = 500_000, 2_000_000  # Of the first sample, and of the second if that has another pace.
_SAME_PACE = 0.01


class Stored(NamedTuple):
    events: pa.Table  # The columns of EVENTS but run_id,
    stretches: pa.Table  # and those of STRETCHES.


class Progress(NamedTuple):
    """The boxes that a program computed, by core and time."""

    cores: np.ndarray  # Vector cores in Special.
    items: np.ndarray
    repeats: np.ndarray
    ends: np.ndarray

    @property
    def firsts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.cores, prepend=-1))

    @property
    def lasts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.cores, append=-1))

    def added(self, weights: np.ndarray) -> np.ndarray:
        """How much later each box would end if each took `weights` times as long. A core's first has the weight 1."""
        sums = np.cumsum(np.diff(self.ends, prepend=0) * (weights - 1))
        return sums - np.repeat(sums[self.firsts], self.lasts - self.firsts + 1)


def _progress_of(program: Program) -> Progress:
    rows = np.flatnonzero(program.boxes["ended"])
    items = program.boxes["item_number"][rows]
    cores, ends = (items % program.plans["used_core_num"][0]).astype(np.int16), program.boxes["ended"][rows]
    order = np.lexsort((ends, cores))
    return Progress(cores[order], items[order], program.boxes["repeats"][rows[order]], ends[order])


def stored_sample(case: np.ndarray, plan: np.ndarray, machine: Machine, events: int, max_events: int) -> Sample | None:
    """One of about `events`, or None if the smallest may have more than `max_events`."""

    def size(rounds: np.ndarray, turns: int) -> int:
        return int(program_sizes(case, plan, cut=Cut(rounds, turns))[0, 1])

    instructions, all_events = program_sizes(case, plan)[0].tolist()
    most = min(max_events, MANY_EVENTS)
    for share in (0.9, 0.5, 0.1):  # Rounds are added for rare shapes, so it may have to aim lower.
        wanted = int(share * min(events, most) * instructions / all_events)
        sample = with_every_shape(case[0], plan[0], choose_sample(case, plan, machine, wanted))
        turns = largest(FEWEST_TURNS, sample.cut.turns, partial(size, sample.cut.rounds), most)
        if size(sample.cut.rounds, turns) <= max_events:
            return with_turns(case[0], plan[0], sample, turns)
    return None


def store_long_run(case: np.ndarray, plan: np.ndarray, machine: Machine, timing: Timing, max_events: int) -> Stored:
    """The run must have a `stored_sample` of FEW_EVENTS."""
    for events in (FEW_EVENTS, MANY_EVENTS):
        if sample := stored_sample(case, plan, machine, events, max_events):
            program = lower(case, plan, machine, cut=sample.cut)
            state, by_item = execute(program, machine, True, sample.l2_share), item_weights(program, sample)
            progress = _progress_of(program)
            weights = by_item[progress.items] * progress.repeats
            error = (progress.ends + progress.added(weights))[progress.lasts].mean() / timing.finishes.mean() - 1
            if abs(error) <= _SAME_PACE or max_events <= events:
                break
    maps = _time_maps(program, state, progress, weights, timing)
    weights = _weigh_log(program, state, by_item[program.boxes["item_number"]] * program.boxes["repeats"], maps)
    table = event_table(program, state)
    return Stored(table.set_column(table.column_names.index("weight"), "weight", pa.array(weights)), _stretches(maps))


def _time_maps(
    program: Program, state: State, progress: Progress, weights: np.ndarray, timing: Timing
) -> dict[int, np.ndarray]:
    """For each sub-core with events, rows of a tick of the sample and the whole run's tick there.

    Time is stretched by the weights of what is computed in it, and then so that each core finishes as in `timing`.
    """
    window = tick(state.totals["ended"][0])
    added, is_special = progress.added(weights), program.plans["branch"][0] == SPECIAL
    stored = state.lanes["ended"][STORE_LANE::LANES]
    cores = progress.cores[progress.firsts].astype(np.int64)
    computing = cores // 2 * SUBCORES_PER_CORE + 1 + cores % 2 if is_special else cores * SUBCORES_PER_CORE
    all_stored = stored[computing].max()
    all_stored_at = timing.finishes.max() + all_stored - progress.ends.max()
    maps = {}
    for subcore, first, last, finish in zip(computing, progress.firsts, progress.lasts, timing.finishes, strict=True):
        turning = np.r_[first + np.flatnonzero(np.diff(weights[first : last + 1])), last]
        ends, missing = progress.ends[turning], max(finish - progress.ends[last], 0)
        whole_ends = ends + (added[turning] * missing / added[last] if added[last] else 0)
        done = max(stored[subcore], ends[-1])
        ticks = np.r_[0, ends, done, max(all_stored, done + 1)]
        whole = np.r_[0, whole_ends, whole_ends[-1] + done - ends[-1], all_stored_at]
        ticks, rows = np.unique(np.ceil(ticks[ticks < window - 1]), return_index=True)
        whole = np.maximum.accumulate(np.ceil(whole[rows])).clip(max=timing.total_ticks)
        for side in range(1 if is_special else SUBCORES_PER_CORE):
            if program.starts[subcore + side + 1] > program.starts[subcore + side]:
                maps[subcore + side] = np.c_[np.r_[ticks, window], np.r_[whole, timing.total_ticks]].astype(np.int64)
    return maps


def _weigh_log(program: Program, state: State, box_weights: np.ndarray, maps: dict[int, np.ndarray]) -> np.ndarray:
    """The weight of each event, in the table's order."""
    weights = []
    for subcore, time_map in sorted(maps.items()):
        lanes = state.lanes[subcore * LANES : (subcore + 1) * LANES]
        logs = [state.log[start:end] for start, end in lanes[["log_start", "log_end"]].tolist()]
        first, end = program.starts[subcore : subcore + 2]
        own = box_weights[program.instructions["box"][first:end]]
        _lengthen_issue(logs[SCALAR_LANE], own.mean(), time_map)
        instructions = np.concatenate([log["instruction"] for log in logs])
        weights.append(np.where(instructions == NOTHING, 1, own.take(instructions - first, mode="clip")))
    return np.concatenate(weights)


def _lengthen_issue(scalar: np.ndarray, growth: float, time_map: np.ndarray) -> None:
    """One event holds all the issue time, so it must end at the point where the whole run has issued everything."""
    for row in np.flatnonzero(scalar["place"] == places.ISSUE):
        start, end = scalar["start"][row], scalar["end"][row]
        stored_end = np.interp(start + (end - start) * growth, time_map[:, 1], time_map[:, 0])
        scalar["end"][row] = max(start + 1, min([stored_end, *scalar["start"][row + 1 :]]))


def _stretches(maps: dict[int, np.ndarray]) -> pa.Table:
    subcores = np.repeat(list(maps), [len(rows) - 1 for rows in maps.values()])
    starts, ends = (np.concatenate([rows[part] for rows in maps.values()]) for part in (slice(-1), slice(1, None)))
    columns = [subcores // SUBCORES_PER_CORE, np.array(SUBCORES)[subcores % SUBCORES_PER_CORE]]
    columns += [starts[:, 0], ends[:, 0], starts[:, 1], ends[:, 1]]
    return pa.table(columns, schema=STRETCHES.arrow.remove(0))
