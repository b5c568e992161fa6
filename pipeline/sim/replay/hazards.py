"""One sub-core's buffers, which refuse any access that its flags do not make safe.

Only the order within a pipe and the flags count, never the timing, so a missing flag is found even where the
simulated times happen to hide it.
"""

from collections import Counter, deque
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pipeline.sim import places
from pipeline.sim.places import BUFFERS, FLAGS, LANES
from pipeline.sim.program import SUBCORES_PER_CORE

Key = tuple[str, int, int]  # An area, such as "L1 A"; a slot; and a batch within the slot.
Clock = list[int]  # For each pipe, its last instruction that is known to have ended.

_FLAG_NAMES = tuple(FLAGS)


class ReplayError(Exception):
    """The program does not compute the product, or is not certain to."""


class Loaded(NamedTuple):
    """Part of an operand in L1 or UB, and where in the operand it starts."""

    values: np.ndarray  # By matrix, extent and depth.
    batch: int
    start: int
    k0: int


@dataclass(slots=True)
class _Content:
    value: Any
    lane: int
    written_by: int
    read_by: dict[int, int] = field(default_factory=dict)  # The last reader on each pipe.


class SubCore:
    def __init__(self, slots: list[int], capacities: dict[str, int], team: list["SubCore"] | None = None) -> None:
        """It joins `team`, where the sub-cores of a core hand data to each other. The cube core comes first."""
        self.team = [] if team is None else team
        self.side, self.lanes = len(self.team), LANES if team is None else LANES * SUBCORES_PER_CORE
        self.team.append(self)
        self.clocks: list[Clock] = [[-1] * self.lanes for _ in range(self.lanes)]
        self.sets: list[deque[Clock]] = [deque() for _ in FLAGS]
        for buffer, count in enumerate(slots):
            self.sets[buffer].extend([-1] * self.lanes for _ in range(count))
        self.slots, self.capacities = slots, capacities
        self.contents: dict[Key, _Content] = {}
        self.largest: Counter[Key] = Counter()
        self.used: Counter[str] = Counter()
        self.taken = [0] * self.lanes  # Every flag that each pipe has waited for.
        self.lane = self.index = 0

    def awaits_team(self, waits: int) -> bool:
        return waits >= 1 << places.TILE_READY and not all(self.sets[flag] for flag in _flags_in(waits))

    def begin(self, index: int, lane: int, waits: int) -> None:
        lane += self.side * LANES
        self.index, self.lane = index, lane
        self.taken[lane] |= waits
        for flag in _flags_in(waits):
            if not self.sets[flag]:
                raise ReplayError(f"waits for {_FLAG_NAMES[flag]}, which is never set")
            self.clocks[lane] = list(map(max, self.clocks[lane], self.sets[flag].popleft()))
        self.clocks[lane][lane] = index

    def end(self, sets: int) -> None:
        for flag in _flags_in(sets):
            takers = [self] if flag < places.TILE_READY else self.team[:1] if self.side else self.team[1:]
            for taker in takers:
                taker.sets[flag].append(self.clocks[self.lane].copy())

    def grant(self, flag: int) -> None:
        """Sets a flag from outside the sub-core."""
        self.sets[flag].append([-1] * self.lanes)

    def has_waited_for(self, flag: int) -> bool:
        return bool(self.taken[self.lane] >> flag & 1)

    def read(self, key: Key, owner: "SubCore | None" = None) -> Any:
        content = (owner or self).contents.get(key)
        if content is None or self.clocks[self.lane][content.lane] < content.written_by:
            raise ReplayError(f"can read {_name(key)} before it is written")
        content.read_by[self.lane] = self.index
        return content.value

    def write(self, key: Key, value: Any, size: float, owner: "SubCore | None" = None) -> None:
        owner = owner or self
        old, clock = owner.contents.get(key), self.clocks[self.lane]
        if old and (not old.read_by or any(clock[lane] < reader for lane, reader in old.read_by.items())):
            raise ReplayError(f"can overwrite {_name(key)} before it is read")
        owner.contents[key] = _Content(value, self.lane, self.index)
        owner.occupy(key, size)

    def occupy(self, key: Key, size: float) -> None:
        if size > self.largest[key]:
            memory = key[0].split()[0]
            self.used[memory] += int(size + 0.5) - self.largest[key]
            self.largest[key] = int(size + 0.5)
            if self.used[memory] > self.capacities[memory]:
                raise ReplayError(f"overflows {memory}: {self.used[memory]:,} B of {self.capacities[memory]:,}")

    def close(self) -> None:
        """A kernel must leave its flags as it found them, or the next one takes a stale set."""
        for flag in (*range(places.SLICE_WRITTEN), *range(places.TILE_READY, len(FLAGS))):
            expected = self.slots[flag] if flag < BUFFERS else 0
            if len(self.sets[flag]) != expected:
                raise ReplayError(f"leaves {len(self.sets[flag])} sets of {_FLAG_NAMES[flag]}, not {expected}")


@cache
def _flags_in(mask: int) -> tuple[int, ...]:
    return tuple(flag for flag in range(len(FLAGS)) if mask >> flag & 1)


def _name(key: Key) -> str:
    return f"slot {key[1]} of {key[0]}"
