"""Runs a program of any length in bounded memory, by lowering it as fast as the engine uses it up."""

import numpy as np

from pipeline.bmm.plans import SPECIAL
from pipeline.hardware.machine import Machine
from pipeline.jit import bound
from pipeline.sim.engine.clock import ENDED, PAUSED, runner
from pipeline.sim.engine.state import NEVER, NOTHING, link, new_state
from pipeline.sim.lower.lowering import draft_in_rings, write_on
from pipeline.sim.lower.program_size import longest_piece
from pipeline.sim.places import COMPUTE_LANE, LANES, MOVE_LANE
from pipeline.sim.program import SUBCORES_PER_CORE, Program

SMALLEST_RING = 2048  # Instructions. The rings of all cores then stay in the processor's cache.
_HAND_OVER = 4  # A vector stage has fewer instructions than this for a tile or chunk, and a cube core no fewer.


class RingTooSmallError(RuntimeError):
    """A pipe could have run further ahead of the others than the ring reaches, so the times may be wrong."""


class Stream:
    """Its times are those of the program that `lower` writes, to the last bit."""

    def __init__(
        self, case: np.ndarray, plan: np.ndarray, machine: Machine, turns: int, ring: int, l2_share: float = 1.0
    ) -> None:
        piece = longest_piece(case, plan)
        self.ring, self.cores = max(ring, 1 << (4 * piece).bit_length()), int(plan["used_core_num"][0])
        self._draft = draft = draft_in_rings(case, plan, machine, turns, self.ring)
        self._writers, self._write_on = draft.writers, bound(write_on, *draft)
        self._writers["limit"] = room = self.ring - piece
        self._write_on()
        self.tail_round, self.has_ended = int(draft.grids["tail_round"][0]), False

        unlinked, slots = np.zeros(len(draft.writers) + 1, np.int64), draft.writers["slots"][0]
        self._program = Program(draft.cases, draft.plans, draft.code, draft.boxes, unlinked, slots)
        self.state = state = new_state(self._program, machine, False, l2_share)
        state.lanes["first"], state.lanes["mask"] = np.repeat(draft.writers["first"], LANES), self.ring - 1
        state.totals["slices"] = np.count_nonzero(draft.writers["last_slice"][::SUBCORES_PER_CORE] >= 0)
        self._set_limits = bound(_set_limits, draft.writers, state.lanes, room)
        linked = state.chips, draft.writers, state.steps, state.lanes, state.totals
        self._link_on = bound(_link_on, *self._program[:4], *linked)
        self._take_in()

    @property
    def round_ends(self) -> np.ndarray:
        """A row for each round that was not left out, with when each core last computed in it, or 0."""
        return self.state.item_ends.reshape(-1, self.cores)

    @property
    def last_computed(self) -> float:
        """When the cores that have the items did so last."""
        is_cube = np.arange(len(self._writers)) % SUBCORES_PER_CORE == 0
        has_items = is_cube ^ (self._draft.plans["branch"][0] == SPECIAL)
        return float(self.state.lanes["ended"][COMPUTE_LANE::LANES][has_items].max())

    def lead(self) -> tuple[int, int]:
        """The latest round that a core has been given, and how many it had before that."""
        return int(self._writers["at_round"].max()), self._items // self.cores

    def advance(self) -> None:
        """Runs about one ring of each sub-core, and lowers as much again."""
        outcome = self._run_on()
        if outcome != PAUSED and self._writers["is_done"].all():
            assert outcome == ENDED, "a lowered program cannot deadlock"
            self.has_ended = True
            return
        if outcome != PAUSED or not self._set_limits():
            raise RingTooSmallError
        self._write_on()
        self._take_in()

    def jump(self, start: int, end: int) -> None:
        """Leaves out these rounds, which no core has reached."""
        self._draft = self._draft._replace(jumps=np.vstack([self._draft.jumps, [start, end]]))
        self._write_on = bound(write_on, *self._draft)

    def _take_in(self) -> None:
        self._items: int = self._link_on()
        if self._items > len(self.state.item_ends):
            item_ends = np.zeros((2 * self._items // self.cores + 1) * self.cores)
            item_ends[: len(self.state.item_ends)] = self.state.item_ends
            self.state = self.state._replace(item_ends=item_ends)
            self._run_on = runner(self._program, self.state)


def _set_limits(writers: np.ndarray, lanes: np.ndarray, room: int) -> bool:
    """Lets each writer overwrite what has run. False if a leading lane has run dry."""
    for subcore in range(len(writers)):
        writer = writers[subcore]
        leads = writer.leading_lane != NOTHING and not writer.is_done
        if leads and lanes[subcore * LANES + writer.leading_lane].next == NOTHING:
            return False
        oldest = writer.instructions
        for number in range(subcore * LANES + MOVE_LANE, (subcore + 1) * LANES):
            oldest = oldest if lanes[number].next == NOTHING else min(oldest, lanes[number].position)
        writer.limit = oldest + room
        if writer.followed > 0:  # A vector stage must keep up with its cube core.
            cube = writers[subcore - subcore % SUBCORES_PER_CORE]
            cube.limit = min(cube.limit, cube.instructions + writer.limit - writer.instructions - _HAND_OVER)
    return True


def _link_on(
    cases: np.ndarray, plans: np.ndarray, code: np.ndarray, boxes: np.ndarray, chips: np.ndarray, writers: np.ndarray,
    steps: np.ndarray, lanes: np.ndarray, totals: np.ndarray,
) -> int:  # fmt: skip
    """Links what was written since the last time, and gives a number above that of every item so far."""
    items = 0
    for subcore in range(len(writers)):
        writer, linked, done = writers[subcore], 0, 0
        for number in range(subcore * LANES, (subcore + 1) * LANES):
            linked, done = linked + lanes[number].linked, done + lanes[number].done
        link(chips[0], cases[0], plans[0], code, boxes, steps, lanes, totals[0], subcore, linked, writer.instructions)
        leads = writer.leading_lane != NOTHING and not writer.is_done
        for number in range(subcore * LANES, (subcore + 1) * LANES):
            lanes[number].pause_at = writer.instructions - (writer.instructions - done) // 4 if leads else NEVER
        items = max(items, writer.item_number + 1)
    return items
