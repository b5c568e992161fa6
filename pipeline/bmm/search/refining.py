"""Times plans' outlines with the whole formula, and improves the fastest by small variations."""

from typing import Annotated

import numpy as np

from pipeline.bmm.buffers import fit_buffers
from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import check
from pipeline.bmm.nest import nest_of
from pipeline.bmm.plans import ASW, ASW_REDUCED, BRANCHES, SPECIAL, TO_MATMUL, Plan
from pipeline.bmm.search.timed import Timed, place_of
from pipeline.bmm.search.variations import VARIATIONS, vary
from pipeline.bmm.stock.fitting import make_deployable
from pipeline.bmm.timing.terms import Timing
from pipeline.bmm.timing.total import time_plan
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.records import Records, record_dtype

WORTHWHILE = 0.999  # A variation must gain a thousandth, or the plainer plan stays.
NEVER = np.inf
NO_FAMILY = -1
# The three tiled branches are one loop under three names, so none is a rival of the others.
FAMILIES = np.array([ASW if branch in (TO_MATMUL, ASW_REDUCED) else branch for branch in range(len(BRANCHES))])


class Pass:
    """What one pass of the search looks for, among the plans from `start` to `end`. The one at `end` is free."""

    start: int
    end: int
    improved: int  # This many of the fastest are varied.
    varied_below: float  # Ticks. A slower plan is not worth varying.
    only: int  # A branch; any if negative.
    avoided: int  # A family, or NO_FAMILY.
    deployable: bool
    notes_branches: bool  # Its plans count towards Alternatives.branch_ticks.


class Alternatives:
    """What the search saw for a case, beside its picks. NEVER where it found nothing."""

    deployable_ticks: float
    branch_ticks: Annotated[np.ndarray, float, len(BRANCHES)]


PASS, ALTERNATIVES = record_dtype(Pass), record_dtype(Alternatives)


@jitable
def name_branch(chip: Chip, plan: Plan) -> None:
    if plan.branch == ASW and plan.used_core_num < chip.cube_cores:
        plan.branch = ASW_REDUCED


@jitable
def restore(words: np.ndarray, index: int, pins: np.ndarray, row: int) -> None:
    """Gives a plan the first plan's value in every pinned field."""
    for word in range(pins.shape[1]):
        words[index, word] ^= (words[index, word] ^ words[0, word]) & pins[row, word]


@jitable
def shortlist(values: np.ndarray, order: np.ndarray, length: int, limit: int, index: int) -> int:
    """Inserts `index` among the `limit` indices with the least values, after its equals. Returns the new length."""
    if length == limit and values[index] >= values[order[length - 1]]:
        return length
    place = min(length, limit - 1)
    while place > 0 and values[order[place - 1]] > values[index]:
        order[place] = order[place - 1]
        place -= 1
    order[place] = index
    return min(length + 1, limit)


@jitable
def refine(
    chip: Chip, case: Case, goal: Pass, plans: Records, ticks: np.ndarray, seen: Alternatives, timing: Timing,
    timed: Timed, order: np.ndarray, words: np.ndarray, pins: np.ndarray, row: int,
) -> int:  # fmt: skip
    """Completes the pass's plans in place and fills their `ticks`. `order` gets those that it varied, this many.

    The plan at 0 is the stock one, which is timed as it stands, or with `pins` the user's, which is varied too.
    """
    trial, turn = goal.end, goal.start
    chosen = improving = variation = 0
    while True:  # Each turn times one plan.
        if turn < trial:
            source = index = turn
            turn += 1
        elif improving == chosen:
            return chosen
        else:
            source, index = order[improving], trial
            nest = nest_of(case, plans[source])
            plans[trial] = plans[source]
            while variation < VARIATIONS and not vary(chip, case, plans[trial], nest, variation):
                variation += 1
            if variation == VARIATIONS:
                improving, variation = improving + 1, 0
                continue
        plan, suits = plans[index], True
        if index > 0:
            name_branch(chip, plan)
            restore(words, index, pins, row)
        nest = nest_of(case, plan) if index == 0 or plan.branch == SPECIAL else fit_buffers(chip, case, plan)
        if goal.deployable:
            suits = make_deployable(chip, case, plan)
            nest = nest_of(case, plan)
        suits = suits and (goal.only < 0 or plan.branch == goal.only) and FAMILIES[plan.branch] != goal.avoided
        ticks[index], launch = NEVER, 0.0
        if suits:
            place, is_new = place_of(timed, plans, words, index)
            if is_new:
                timed.ticks[place] = NEVER
                if check(chip, case, plan, nest) == 0:
                    time_plan(chip, case, plan, nest, timing)
                    timed.ticks[place], timed.launches[place] = timing.total, timing.launch
            ticks[index], launch = timed.ticks[place], timed.launches[place]
            if goal.notes_branches:
                seen.branch_ticks[plan.branch] = min(seen.branch_ticks[plan.branch], ticks[index])
        if index != trial:
            may_vary = (index > 0 or pins.shape[1] > 0) and ticks[index] < goal.varied_below and goal.improved > 0
            if may_vary and not (goal.deployable and _has_equal(ticks, order, chosen, index)):
                chosen = shortlist(ticks, order, chosen, goal.improved, index)
        elif ticks[trial] - launch < WORTHWHILE * (ticks[source] - launch):
            plans[source], ticks[source] = plans[trial], ticks[trial]  # And the same variation is tried again.
        else:
            variation += 1


@jitable
def _has_equal(ticks: np.ndarray, order: np.ndarray, length: int, index: int) -> bool:
    """Several outlines may have one nearest deployable plan."""
    for place in range(length):  # noqa: SIM110  numba has no generator expressions.
        if ticks[order[place]] == ticks[index]:
            return True
    return False
