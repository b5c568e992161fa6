"""Which of a case's timed plans is the pick, and which are its runners-up."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.nest import nest_of
from pipeline.bmm.plans import SPECIAL, Plan
from pipeline.bmm.search.refining import NEVER, shortlist
from pipeline.hardware.machine import Machine
from pipeline.jit import jitable
from pipeline.records import Records

NEAR_TIE = 0.01


def tie_share(machine: Machine) -> float:
    """Within this share of the fastest plan, what is easier to ship and safer wins. `theory` goes by time alone."""
    return 0.0 if machine.parameter_set == "theory" else NEAR_TIE


@jitable
def fastest(ticks: np.ndarray, count: int) -> int:
    """The first of equals."""
    best = 0
    for index in range(1, count):
        if ticks[index] < ticks[best]:
            best = index
    return best


@jitable
def preferred(ticks: np.ndarray, deployable: np.ndarray, count: int, tie: float, left: np.ndarray) -> int:
    """Of the near ties: the stock plan, else the deployable ones, else all. Lists them in `left`, this many."""
    best = fastest(ticks, count)
    limit, length = ticks[best] * (1 + tie), 0
    if tie == 0 or ticks[0] <= limit:
        left[0] = 0 if ticks[0] <= limit else best
        return 1
    for must_deploy in (True, False):
        for index in range(1, count):
            if ticks[index] <= limit and deployable[index] == must_deploy:
                left[length] = index
                length += 1
        if length:
            break
    return length


@jitable
def rank(
    case: Case, plans: Records, ticks: np.ndarray, count: int, pick: int, order: np.ndarray, ranked: Records
) -> int:
    """Fills `ranked` with the pick and then the others by time. Returns how many there are."""
    if ticks[pick] == NEVER:
        return 0
    ranked[0], filled, length = plans[pick], 1, 0
    for index in range(count if len(ranked) > 1 else 0):
        if ticks[index] < NEVER:
            length = shortlist(ticks, order, length, count, index)
    for place in range(length):
        distinct = filled < len(ranked)
        for earlier in range(filled):
            distinct = distinct and not _same_outline(case, plans[order[place]], ranked[earlier])
        if distinct:
            ranked[filled] = plans[order[place]]
            filled += 1
    return filled


@jitable
def _same_outline(case: Case, one: Plan, other: Plan) -> bool:
    """Runners-up must differ in more than their buffers."""
    if one.b_l1 != other.b_l1 or one.merge_b0 != other.merge_b0 or (one.branch == SPECIAL) != (other.branch == SPECIAL):
        return False
    ours, theirs = nest_of(case, one), nest_of(case, other)
    return (
        (ours.region_m, ours.region_n, ours.slice_k) == (theirs.region_m, theirs.region_n, theirs.slice_k)
        and (ours.tile_m, ours.tile_n, ours.items) == (theirs.tile_m, theirs.tile_n, theirs.items)
        and (one.hold_a, one.hold_b) == (other.hold_a, other.hold_b)
    )
