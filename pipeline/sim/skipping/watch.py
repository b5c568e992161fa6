"""Follows a run from its start, and skips ahead where its rounds repeat, or where its budget is spent."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from pipeline.hardware.arithmetic import ceil_div
from pipeline.sim.engine.stream import Stream
from pipeline.sim.skipping.jumps import Jump, Jumps
from pipeline.sim.skipping.patterns import Pattern

REPEATS_WITHIN = 0.0003  # Of the pace, over all cores and both halves of a window.
_MOST_DRIFT = 2  # Rounds by which cores may part in the rest of the run.
FEWEST_ROUNDS = 12  # Of a pattern before it is skipped: some to warm up, and two halves of a window.
_PERIODS_SHOWN = 8  # In a window that is too short for each core to meet all of the pattern.
_LOOKS_APART = 1.15
_LARGE_COPY = 2_000_000  # Instructions. Such a matrix or band is watched for patterns of its own.
_COPIES_SHOWN = 4  # Of large ones, where the budget does not cover all.


class _Reading(NamedTuple):
    """L2 when the first core was at a round."""

    round: int
    simulated: int  # Rounds so far.
    taken: float
    free: float
    clean: float


class Watch:
    def __init__(self, stream: Stream, round_size: float, may_repeat: bool, careful_rounds: float) -> None:
        self.stream, self.jumps = stream, Jumps(stream)
        self._round_size, self._may_repeat = round_size, may_repeat
        # A jump disturbs L2, and may keep cores in step that would part. For this long, one must halve the work.
        self._careful_rounds = careful_rounds
        self.is_unsettled = False  # It had to skip while L2 was still filling.
        self._readings = [_Reading(0, 0, 0.0, 0.0, 0.0)]

    def cover(self, patterns: tuple[Pattern, ...], first: int, budget: float) -> None:
        """These begin at item `first`, and share a budget of rounds."""
        end = first + sum(pattern.copies * pattern.items for pattern in patterns)
        for pattern in patterns:
            if items := pattern.copies * pattern.items:
                skipped = self.jumps.skipped
                self._follow(pattern, first, max(budget * items / (end - first), FEWEST_ROUNDS))
                budget -= items / self.stream.cores - (self.jumps.skipped - skipped)
                first += items

    def _follow(self, pattern: Pattern, first: int, budget: float) -> None:
        cores, skipped = self.stream.cores, self.jumps.skipped
        start = ceil_div(first, cores)
        end = min((first + pattern.copies * pattern.items) // cores, self.stream.tail_round)
        is_over = end - start > budget + 1
        large = min(_LARGE_COPY / self._round_size, budget / _COPIES_SHOWN if is_over else math.inf)
        by_copy = bool(pattern.parts) and (pattern.copies == 1 or pattern.items / cores > max(large, FEWEST_ROUNDS / 4))
        shown, copies = min(pattern.copies, _COPIES_SHOWN), 0
        at = start
        while end - max(at, self._lead) > 2:
            if by_copy:
                copy = max(at * cores - first, 0) // pattern.items
                self.cover(pattern.parts, first + copy * pattern.items, budget / shown if is_over else math.inf)
                at, copies = ceil_div(first + (copy + 1) * pattern.items, cores), copies + 1
            else:
                later = max(start + FEWEST_ROUNDS, start + math.ceil((at - start) * _LOOKS_APART))
                at = max(at + 1, min(later, start + math.ceil(min(budget, end)) + self.jumps.skipped - skipped))
            if at >= end:
                return
            at = self._run_to(at)
            is_spent = at - start - (self.jumps.skipped - skipped) >= budget and (copies >= shown or not by_copy)
            at = self._skip(pattern, start, at + 1, end, is_over and is_spent) or at

    @property
    def _lead(self) -> int:
        """No core has been given a later round."""
        return max(self._readings[-1].round, self.jumps.latest_end)

    def _run_to(self, number: int) -> int:
        stream = self.stream
        while self._readings[-1].round < number:
            stream.advance()
            cache = stream.state.caches[0]
            self._readings.append(_Reading(*stream.lead(), cache["taken"], cache["free"], cache["clean"]))
        return self._lead

    def _skip(self, pattern: Pattern, start: int, at: int, end: int, is_forced: bool) -> int | None:
        """Gives the round at which the run goes on, if it leaves out some from `at`."""
        cores = self.stream.cores
        rounds = pattern.whole_periods(max(end - at - 1, 0), cores)
        least_gain = 0.5 if at - self.jumps.skipped < self._careful_rounds else 0.0
        if is_forced:
            window = range(at - pattern.whole_periods((at - start) // 2, cores), at)
            window = window if len(window) > 1 else range((start + at) // 2, at)
            rounds = rounds or (0 if pattern.parts else end - at - 1)
        elif self._may_repeat and rounds > least_gain * (self.stream.tail_round - self.jumps.skipped):
            complete = self.jumps.last_complete() + 1
            window = range(complete - 2 * pattern.whole_periods(max(complete - start, 0) // 3, cores), complete)
            shows_all = len(window) >= min(pattern.cycle(cores), _PERIODS_SHOWN * pattern.period / cores)
            rounds *= shows_all and len(window) >= FEWEST_ROUNDS // 2 and self._repeats(window)
        else:
            return None
        if rounds <= 0:
            return None
        self.is_unsettled |= is_forced and self._readings[-1].taken < 2 * self.stream.state.chips[0]["l2"]
        self.jumps.add(Jump(at, at + rounds, window, pattern.period))
        return at + rounds

    def _repeats(self, window: range) -> bool:
        paces, left = self.jumps.progress(window), self.stream.tail_round - window.stop
        drift = np.ptp(paces.mean(axis=0)) * left
        is_even = np.ptp(paces) <= REPEATS_WITHIN * paces.mean() and drift <= _MOST_DRIFT * paces.mean()
        return bool(is_even) and self._has_steady_l2(window.start, left)

    def _has_steady_l2(self, since: int, left: int) -> bool:
        """Whether L2 will be for `left` more rounds as it has been since this one.

        Stores cost nothing until L2 is full, and then until what was written back ahead of need is used up.
        """
        readings = self._readings[max(bisect_left(self._readings, (since,)) - 1, 0) :]
        _, simulated, taken, free, clean = np.array(readings).T
        if len(readings) < 4 or simulated[-1] == simulated[0]:
            return False
        windows_left = left / (simulated[-1] - simulated[0])
        if taken[0] < 2 * self.stream.state.chips[0]["l2"]:  # It may still hold what it began with.
            return bool((taken[-1] - taken[0]) * windows_left <= free[-1])
        early, late = (half.min() for half in np.array_split(clean, 2))
        return bool(late >= (early - late) * 2 * windows_left)
