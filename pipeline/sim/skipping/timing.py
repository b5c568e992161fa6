"""Times a run of any length: whole if it is short, and else from a sample that is longer until its rounds repeat."""

from typing import NamedTuple

import numpy as np

from pipeline.hardware.machine import Machine
from pipeline.sim.engine.clock import execute
from pipeline.sim.engine.state import State, count_events, tick
from pipeline.sim.lower.lowering import lower
from pipeline.sim.lower.program_size import program_sizes
from pipeline.sim.program import WHOLE, Program
from pipeline.sim.skipping.sampling import Sample, choose_sample

SAMPLE_SIZES = (2_000_000, 6_000_000, 16_000_000)  # In instructions. The last one takes about 500 MB.
_TILE_COST = 10  # A tile's box and its blocks in L2 take the memory of this many instructions.
# As shares of the total: the first sample must repeat; the second must nearly do so, and agree with the first.
_REPEATS_WITHIN, _NEARLY_REPEATS, _AGREE_WITHIN = 0.001, 0.007, 0.0025


class Timing(NamedTuple):
    total_ticks: int
    event_count: int
    timed_share: float  # Of the instructions.
    finishes: np.ndarray  # When each core that computes has done so for the last time.
    doubt: float  # By what share of the total its rounds fail to repeat, or two samples disagree.
    has_settled: bool  # L2 is full and steady, and whole rounds were simulated.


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


def progress_of(program: Program) -> Progress:
    rows = np.flatnonzero(program.boxes["ended"])
    items = program.boxes["item_number"][rows]
    cores, ends = (items % program.plans["used_core_num"][0]).astype(np.int16), program.boxes["ended"][rows]
    order = np.lexsort((ends, cores))
    return Progress(cores[order], items[order], program.boxes["repeats"][rows[order]], ends[order])


def time_long_run(case: np.ndarray, plan: np.ndarray, machine: Machine, max_events: int) -> Timing:
    """`case` and `plan` are arrays of one record. A run that may be within `max_events` is timed whole."""

    def timed(sample: Sample) -> Timing:
        program = lower(case, plan, machine, cut=sample.cut)
        return extrapolate(program, execute(program, machine, False, sample.l2_share), sample)

    def sample_of(instructions: int) -> Sample:
        return choose_sample(case[0], plan[0], machine, instructions, _TILE_COST)

    if program_sizes(case, plan)[0, 0] <= max_events:
        return timed(Sample(WHOLE, []))
    short, middle, longest = SAMPLE_SIZES
    if (sample := sample_of(2 * short)).cut is WHOLE:
        return timed(sample)
    latest = timed(sample_of(short))
    if latest.has_settled and latest.doubt <= _REPEATS_WITHIN:
        return latest
    if sample_of(2 * middle).cut is not WHOLE:
        earlier, latest = latest, timed(sample_of(middle))
        if latest.doubt <= _NEARLY_REPEATS and _disagreement(latest, earlier) <= _AGREE_WITHIN:
            return latest
    if (sample := sample_of(longest * 3 // 2)).cut is WHOLE:
        return timed(sample)
    earlier, latest = latest, timed(sample_of(longest))
    return latest._replace(doubt=max(latest.doubt, _disagreement(latest, earlier)))


def _disagreement(one: Timing, other: Timing) -> float:
    return abs(one.total_ticks / other.total_ticks - 1)


def extrapolate(program: Program, state: State, sample: Sample) -> Timing:
    progress, cores = progress_of(program), int(program.plans["used_core_num"][0])
    ends = progress.ends + progress.added(progress.repeats)
    finishes, kept = ends[progress.lasts], sample.cut.rounds
    latest, doubt = finishes.max(), 0.0
    round_ends = np.zeros((progress.items.max() // cores + 1, cores))
    round_ends.reshape(-1)[progress.items] = ends
    for window in sample.windows:
        first = int(np.searchsorted(kept, window.first))
        paces, pace, its_doubt = _paces(round_ends[first - 1 : first + window.end - window.first], window.alike)
        finishes, latest = finishes + window.skipped * paces, latest + window.skipped * pace
        doubt += window.skipped * its_doubt
    finishes = np.where(finishes == finishes.max(), latest, np.minimum(finishes, latest))

    total = float(state.totals["ended"][0])
    closing = total - progress.ends.max()
    total += latest - progress.ends.max()
    if sample.windows and program.boxes["slices"][0] > 1:  # The K slices of every round are summed at the end.
        total += closing * kept[-1] / len(kept) - closing
    whole = len(program.instructions) if sample.cut is WHOLE else program_sizes(program.cases, program.plans)[0, 0]
    share = min(len(program.instructions) / whole, 1.0)
    has_settled = not ((progress.repeats > 1).any() or _l2_is_settling(state))
    return Timing(tick(total), round(count_events(state) / share), float(share), finishes, doubt / total, has_settled)


def _paces(round_ends: np.ndarray, alike: int) -> tuple[np.ndarray, float, float]:
    """Ticks a round: of each core, of the chip, and how far these are from repeating."""
    rounds = len(round_ends) - 1
    marks = round_ends[[0, (rounds + 1) // 2, rounds]]
    means = marks.reshape(len(marks), -1, alike).mean(axis=1)
    start, middle, end = means.max(axis=1)
    pace, early_pace = (end - start) / rounds, (middle - start) / ((rounds + 1) // 2)
    drift = np.ptp(marks[2] - marks[0]) / rounds  # Cores that drift apart will stop sharing what they load.
    paces = np.resize((means[2] - means[0]) / rounds, round_ends.shape[1])
    return paces, pace, abs(early_pace - pace) + drift if rounds > 3 else pace


def _l2_is_settling(state: State) -> bool:
    """Stores cost nothing until L2 is full and what was written back ahead of need is used up."""
    cache, chip = state.caches[0], state.chips[0]
    return bool(cache["free"] > 0 or 0.01 < cache["clean"] / max(chip["l2_clean_share"] * chip["l2"], 1) < 0.8)
