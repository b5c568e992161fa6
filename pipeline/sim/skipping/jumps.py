"""The rounds that a run has left out, and when each core would have ended a round without that."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from pipeline.sim.engine.stream import Stream


class Jump(NamedTuple):
    start: int  # The first round that is left out,
    end: int  # and the first that is not.
    window: range  # These rounds before it set the pace.
    period: int  # In items.


class _Priced(NamedTuple):
    """Of a jump and all before it."""

    skipped: int
    ticks: np.ndarray  # For each core.
    doubt: float  # In ticks.


class Jumps:
    """Rounds are numbered as in the whole run."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self.skipped = stream, 0
        self._jumps: list[Jump] = []
        self._priced = [_Priced(0, np.zeros(stream.cores), 0.0)]

    def add(self, jump: Jump) -> None:
        self._stream.jump(jump.start, jump.end)
        self._jumps.append(jump)
        self.skipped += jump.end - jump.start

    @property
    def latest_end(self) -> int:
        return self._jumps[-1].end if self._jumps else 0

    def last_complete(self) -> int:
        """The last round that every core has ended, or -1."""
        ends = self._stream.round_ends
        found = bisect_left(range(len(ends)), True, key=lambda row: not ends[row].all()) - 2
        for jump in self._jumps:
            found += (jump.end - jump.start) * (found >= jump.start)
        return found

    def progress(self, window: range) -> np.ndarray:
        """Ticks a round of each core, in each half of the window. Every core must have ended its rounds."""
        marks = window.start - 1, window.start - 1 + len(window) // 2, window.stop - 1
        return np.diff([self._at(mark)[0] for mark in marks], axis=0) / np.diff(marks)[:, None]

    def totals(self) -> tuple[np.ndarray, float]:
        """Once the run has ended: the ticks that each core has left out, and the doubt in them."""
        return self._after(len(self._jumps))[1:]

    def _at(self, number: int) -> tuple[np.ndarray, float]:
        """When each core ends this round, and the doubt in that."""
        passed = bisect_left(self._jumps, number + 1, key=lambda jump: jump.start)
        after = self._after(passed)
        if not passed or number >= (jump := self._jumps[passed - 1]).end:
            return self._stream.round_ends[number - after.skipped] + after.ticks, after.doubt
        before, share = self._after(passed - 1), (number + 1 - jump.start) / (jump.end - jump.start)
        ends = self._stream.round_ends[jump.start - 1 - before.skipped]
        ticks = ends + before.ticks + share * (after.ticks - before.ticks)
        return ticks, before.doubt + share * (after.doubt - before.doubt)

    def _after(self, count: int) -> _Priced:
        for jump in self._jumps[len(self._priced) - 1 : count]:
            before, rounds, window = self._priced[-1], jump.end - jump.start, jump.window
            (start, start_doubt), (end, end_doubt) = self._at(window.start - 1), self._at(window.stop - 1)
            # Cores this far apart have the same work in the long run, though one may lead for a while.
            alike = math.gcd(jump.period, self._stream.cores)
            paces = np.resize(((end - start) / len(window)).reshape(-1, alike).mean(axis=0), self._stream.cores)
            doubt = (end_doubt - start_doubt) / len(window) + _unsteadiness(self.progress(window))
            after = before.skipped + rounds, before.ticks + rounds * paces, before.doubt + rounds * doubt
            self._priced.append(_Priced(*after))
        return self._priced[count]


def _unsteadiness(paces: np.ndarray) -> float:
    """How much the chip's pace has changed, and how fast its cores drift apart, which ends their sharing of loads."""
    return float(np.ptp(paces.mean(axis=1)) + np.ptp(paces.mean(axis=0)))
