"""The plans that the search has timed for one case. Its passes and variations come to a quarter of them again."""

from typing import Annotated

import numpy as np

from pipeline.bmm.plans import PLAN
from pipeline.jit import jitable
from pipeline.records import Records, record_dtype

KEPT = 128  # Copies of them are the last records of the search's plans, with one more for when these are full.
SLOTS, NOWHERE = 251, -1  # The first is a prime.
WORDS = PLAN.itemsize // 8


class Timed:
    count: int
    latest: Annotated[np.ndarray, int, SLOTS]  # The place of each slot's latest plan, perhaps for an earlier case.
    slots: Annotated[np.ndarray, int, KEPT + 1]  # Equal plans have the same slot.
    earlier: Annotated[np.ndarray, int, KEPT + 1]  # The place before this one in its slot.
    ticks: Annotated[np.ndarray, float, KEPT + 1]
    launches: Annotated[np.ndarray, float, KEPT + 1]


TIMED = record_dtype(Timed)


@jitable
def place_of(timed: Timed, plans: Records, words: np.ndarray, index: int) -> tuple[int, bool]:
    """A plan's place in `timed`, and whether it is new, so that its times have yet to be filled in."""
    plan, free, first = plans[index], timed.count, len(plans) - KEPT - 1
    key = plan.base_m + (plan.base_n << 8) + (plan.base_k << 16) + (plan.k_l1 << 24) + (plan.b_l1 << 40)
    key += plan.l1_stages + (plan.hold_a << 3) + (plan.hold_b << 5) + (plan.used_core_num << 48) + plan.tail_m_main
    slot = key % SLOTS
    latest = timed.latest[slot]
    place = latest = latest if latest < free and timed.slots[latest] == slot else NOWHERE
    while place != NOWHERE:
        differences = 0
        for word in range(WORDS):
            differences |= words[first + place, word] ^ words[index, word]
        if differences == 0:
            return place, False
        place = timed.earlier[place]
    if free < KEPT:
        plans[first + free] = plans[index]
        timed.latest[slot], timed.slots[free], timed.earlier[free], timed.count = free, slot, latest, free + 1
    return free, True
