"""Finds each case's best plans: outline many, time the promising ones, then improve the fastest.

Two shorter passes over the same outlines look for the best deployable plan, and the best of another branch.
"""

from typing import NamedTuple

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.nest import can_fold, nest_of
from pipeline.bmm.plans import ASW, ASW_REDUCED, ITER_BATCH, MERGE_BATCH, PLAN, SPECIAL, STREAM_K, TO_MATMUL
from pipeline.bmm.search.batched import propose_iter_batch, propose_merge_batch
from pipeline.bmm.search.estimate import estimate
from pipeline.bmm.search.preference import fastest, preferred, rank, tie_share
from pipeline.bmm.search.refining import (
    ALTERNATIVES,
    FAMILIES,
    NEVER,
    NO_FAMILY,
    PASS,
    Pass,
    name_branch,
    refine,
    restore,
    shortlist,
)
from pipeline.bmm.search.special import propose_special
from pipeline.bmm.search.tiled import propose_panels, propose_stream_k, propose_tiles
from pipeline.bmm.search.timed import KEPT, TIMED
from pipeline.bmm.stock.fitting import has_stock_kernel
from pipeline.bmm.stock.limits import unmet_needs
from pipeline.bmm.stock.routing import stock_choices
from pipeline.bmm.timing.total import TIMING, time_plan
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import MANY_CASES, compiled_if, is_many, jitable
from pipeline.records import Records, zeros

ANY_BRANCH, OWN_OUTLINE = -1, -2  # The second proposes nothing, and only improves the first plan.
MAX_SEEDS = 1280  # `free_seed` stops a proposer that needs more.
TIMED_SEEDS, IMPROVED_SEEDS = 20, 4
DEPLOYABLE_SEEDS, IMPROVED_DEPLOYABLE = 4, 2
RIVAL_SEEDS, IMPROVED_RIVALS = 3, 1
CLOSE, FAR_BEHIND = 1.003, 1.2  # Times the fastest plan: no better one is sought, and a rival is not varied.
MAX_TOP = TIMED_SEEDS + 1  # With the stock plan.
POOL = MAX_TOP + IMPROVED_SEEDS + DEPLOYABLE_SEEDS + RIVAL_SEEDS + 2  # Records for timed plans, before the outlines.
FASTEST, DEPLOYABLE, RIVAL = range(3)


class Ranking(NamedTuple):
    plans: Records  # [case, rank]: the pick, then the others by time. Only the first `counts` of a row are filled.
    counts: np.ndarray


class Found(NamedTuple):
    ranking: Ranking
    alternatives: Records  # For each case.


@jitable
def _propose(chip: Chip, case: Case, only: int, seeds: Records) -> int:
    """On a tie the earlier proposal wins, so the simpler branches come first."""
    every, count = only == ANY_BRANCH, 0
    if only == OWN_OUTLINE:
        return count
    if every or only == SPECIAL:
        count = propose_special(chip, case, seeds, count)
    if case.k == 0:
        return count
    # Folded tiles can do all that unfolded ones can. StreamK may slice the last round of either.
    fold = can_fold(case) and only != ASW and only != ASW_REDUCED
    most = max(chip.cube_cores - (only == ASW_REDUCED), 1)
    elements = float(case.batch) * ((case.m + case.n) * float(case.k) + float(case.m) * case.n)
    for turn, cores in enumerate((most, 2, 1)):
        # Cores do not start together, so a kernel that is over in about that time is quicker on few.
        if turn and (cores >= most or elements / chip.core_read_rate > chip.core_start * cores):
            continue
        if every or only == ITER_BATCH:
            count = propose_iter_batch(chip, case, cores, seeds, count)
        if every or only == MERGE_BATCH:
            count = propose_merge_batch(chip, case, cores, seeds, count)
        if (fold and only == TO_MATMUL) or every or only >= STREAM_K:
            count = propose_tiles(chip, case, TO_MATMUL if fold else ASW, cores, seeds, count)
            count = propose_panels(chip, case, TO_MATMUL if fold else ASW, cores, seeds, count)
    if every or only == STREAM_K:
        count = propose_stream_k(chip, case, seeds, count)
    return count


@jitable
def _add_promising(
    chip: Chip, case: Case, goal: Pass, plans: Records, ticks: np.ndarray, outlines: int, most: int, order: np.ndarray
) -> None:
    """Gives the pass the `most` outlines with the least estimates, of those that could suit it."""
    length = 0
    for index in range(POOL, POOL + outlines):
        plan, bar = plans[index], NEVER if length < most else ticks[order[length - 1]]
        is_wanted = ticks[index] < bar and FAMILIES[plan.branch] != goal.avoided
        if is_wanted and (not goal.deployable or has_stock_kernel(chip, case, plan)):
            length = shortlist(ticks, order, length, most, index)
    for place in range(length):
        plans[goal.end + place] = plans[order[place]]
    goal.end += length


def _search_all(
    chips: Records, slow_chips: Records, cases: Records, first: Records, branches: np.ndarray, pins: np.ndarray,
    must_deploy: bool, tie: float, ranked: Records, counts: np.ndarray, alternatives: Records, plans: Records,
    words: np.ndarray, goals: Records, timings: Records, memories: Records, ticks: np.ndarray, deployable: np.ndarray,
    order: np.ndarray,
) -> None:  # fmt: skip
    """Few levels deep, because numba emits the timing formula again for each that it is called through."""
    chip, goal, timing, timed = chips[0], goals[0], timings[0], memories[0]
    for row in range(len(cases)):
        case, only, seen = cases[row], branches[row], alternatives[row]
        plans[0], timed.count = first[row], 0
        outlines = _propose(chip, case, only, plans[POOL : POOL + MAX_SEEDS])
        for index in range(POOL, POOL + outlines):
            name_branch(chip, plans[index])
            ticks[index] = NEVER
            if only == ANY_BRANCH or plans[index].branch == only:
                restore(words, index, pins, row)
                ticks[index] = estimate(chip, case, plans[index])

        goal.only, goal.end, leader, varied = only, 1, 0, 0
        for aim in range(1 if pins.shape[1] else 3 if only == ANY_BRANCH else 2):
            goal.start = goal.end if aim else 0
            goal.deployable = aim == DEPLOYABLE or (aim == RIVAL and must_deploy)
            goal.notes_branches = goal.deployable or not must_deploy
            goal.avoided = FAMILIES[plans[leader].branch] if aim == RIVAL else NO_FAMILY
            goal.varied_below = FAR_BEHIND * ticks[leader] if aim == RIVAL else NEVER
            is_met = aim == DEPLOYABLE and min(ticks[0] / (1 + tie), seen.deployable_ticks / CLOSE) <= ticks[leader]
            if aim == FASTEST:
                most, goal.improved = TIMED_SEEDS, IMPROVED_SEEDS
            elif aim == RIVAL:
                most, goal.improved = RIVAL_SEEDS, IMPROVED_RIVALS
            elif is_met and not must_deploy:
                continue
            else:
                most, goal.improved = DEPLOYABLE_SEEDS, 0 if is_met else IMPROVED_DEPLOYABLE
                for place in range(varied):
                    plans[goal.end + place] = plans[order[place]]
                plans[goal.end + varied] = plans[0]
                goal.end += varied + (ticks[0] < NEVER)
            _add_promising(chip, case, goal, plans, ticks, outlines, most, order)
            varied = refine(chip, case, goal, plans, ticks, seen, timing, timed, order, words, pins, row)
            for index in range(goal.start, goal.end):
                plan = plans[index]
                matters = ticks[index] < NEVER and (must_deploy or ticks[index] <= (1 + tie) * seen.deployable_ticks)
                deployable[index] = matters and (
                    index == 0 or goal.deployable or unmet_needs(chip, case, plan, nest_of(case, plan)) == 0
                )
                if deployable[index]:
                    seen.deployable_ticks = min(seen.deployable_ticks, ticks[index])
                    seen.branch_ticks[plan.branch] = min(seen.branch_ticks[plan.branch], ticks[index])
            for index in range(goal.end if must_deploy and aim == DEPLOYABLE else 0):
                ticks[index] = ticks[index] if deployable[index] else NEVER
            leader = fastest(ticks, goal.end)

        # The most robust has the least sum of two times: on the chip, and on the slowest that the chip may be.
        tied = preferred(ticks, deployable, goal.end, tie, order)
        pick, least = order[0], NEVER
        for place in range(tied if tied > 1 else 0):
            plan = plans[order[place]]
            time_plan(slow_chips[0], case, plan, nest_of(case, plan), timing)
            if ticks[order[place]] + timing.total < least:
                pick, least = order[place], ticks[order[place]] + timing.total
        counts[row] = rank(case, plans, ticks, goal.end, pick, order, ranked[row])


def stock_plans(cases: Records, machine: Machine) -> Records:
    return stock_choices(cases, machine).plans


def best_plans(
    cases: Records, machine: Machine, top: int = 1, branch: int | np.ndarray = ANY_BRANCH, stock: Records | None = None,
    deployable: bool = False,
) -> Ranking:  # fmt: skip
    """The pick does not depend on `top`. The stock plan is always a candidate. `deployable` rules out new kernels."""
    first = stock_plans(cases, machine) if stock is None else stock
    return search(cases, machine, top, branch, first, deployable=deployable).ranking


def as_words(plans: Records) -> np.ndarray:
    """The same memory, with a row of integers for each plan."""
    return np.asarray(plans).view(np.int64).reshape(len(plans), PLAN.itemsize // 8)


def search(
    cases: Records, machine: Machine, top: int, branch: int | np.ndarray, first: Records,
    pins: np.ndarray | None = None, deployable: bool = False,
) -> Found:  # fmt: skip
    """`first` is a candidate too. With `pins`, the others keep its values in those bits, and time alone counts."""
    plans, alternatives = zeros(POOL + MAX_SEEDS + KEPT + 1, PLAN), zeros(len(cases), ALTERNATIVES)
    alternatives.deployable_ticks = alternatives.branch_ticks = NEVER
    ranking = Ranking(zeros((len(cases), min(top, MAX_TOP)), PLAN), np.zeros(len(cases), np.int64))
    compiled_if(is_many(len(cases), MANY_CASES), _search_all)(
        machine.chips,
        machine.slow_chips,
        cases,
        first,
        np.full(len(cases), branch),
        np.zeros((len(cases), 0), np.int64) if pins is None else pins,
        deployable,
        tie_share(machine) if pins is None else 0.0,
        *ranking,
        alternatives,
        plans,
        as_words(plans),
        zeros(1, PASS),
        zeros(1, TIMING),
        zeros(1, TIMED),
        np.zeros(len(plans)),
        np.zeros(POOL, bool),
        np.zeros(POOL, np.int64),
    )
    return Found(ranking, alternatives)
