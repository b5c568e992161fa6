"""Finds each case's fastest plans: outline many, time the promising ones, then improve the best."""

from typing import NamedTuple

import numpy as np

from pipeline.bmm.buffers import fit_buffers
from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import check
from pipeline.bmm.nest import can_fold, nest_of
from pipeline.bmm.plans import (
    ASW,
    ASW_REDUCED,
    ITER_BATCH,
    MERGE_BATCH,
    PLAN,
    SPECIAL,
    STREAM_K,
    TO_MATMUL,
    Plan,
)
from pipeline.bmm.search.batched import propose_iter_batch, propose_merge_batch
from pipeline.bmm.search.estimate import estimate
from pipeline.bmm.search.special import propose_special
from pipeline.bmm.search.tiled import propose_panels, propose_stream_k, propose_tiles
from pipeline.bmm.search.variations import VARIATIONS, vary
from pipeline.bmm.stock.routing import stock_choices
from pipeline.bmm.timing.total import TIMING, time_plan
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import MANY_CASES, compiled_if, jitable
from pipeline.records import Records, zeros

ANY_BRANCH, OWN_OUTLINE = -1, -2  # The second proposes nothing, and only improves the first plan.
MAX_SEEDS = 1280  # `free_seed` stops a proposer that needs more.
TIMED_SEEDS = 20
IMPROVED_SEEDS = 4
MAX_TOP = TIMED_SEEDS + 1  # With the stock plan.
WORTHWHILE = 0.999  # A variation must gain a thousandth, or the plainer plan stays.
NEVER = np.inf


class Ranking(NamedTuple):
    plans: Records  # [case, rank], fastest first. Only the first `counts` of a row are filled.
    counts: np.ndarray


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
def _name_branch(chip: Chip, plan: Plan) -> None:
    if plan.branch == ASW and plan.used_core_num < chip.cube_cores:
        plan.branch = ASW_REDUCED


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


@jitable
def _shortlist(values: np.ndarray, order: np.ndarray, length: int, limit: int, index: int) -> int:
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
def _restore(words: np.ndarray, index: int, pins: np.ndarray, row: int) -> None:
    """Gives a seed the first seed's value in every pinned field."""
    for word in range(pins.shape[1]):
        words[index, word] ^= (words[index, word] ^ words[0, word]) & pins[row, word]


def _search_all(
    chips: Records, cases: Records, first: Records, branches: np.ndarray, pins: np.ndarray, ranked: Records,
    counts: np.ndarray, seeds: Records, words: np.ndarray, timings: Records, ticks: np.ndarray, promising: np.ndarray,
    order: np.ndarray,
) -> None:  # fmt: skip
    """One function, because numba optimises the timing formula again for every level that it is called through."""
    chip, timing, completes = chips[0], timings[0], pins.shape[1] > 0
    for row in range(len(cases)):
        case, only = cases[row], branches[row]
        seeds[0] = first[row]
        trial = _propose(chip, case, only, seeds[1:-1]) + 1  # The first free record, where variations are tried.
        promising[0], shortlisted = 0, 0
        for index in range(1, trial):
            _name_branch(chip, seeds[index])
            if only == ANY_BRANCH or seeds[index].branch == only:
                _restore(words, index, pins, row)
                ticks[index] = estimate(chip, case, seeds[index])
                shortlisted = _shortlist(ticks, promising[1:], shortlisted, TIMED_SEEDS, index)

        # Each turn times one plan: the first one and the shortlist, then variations of the fastest few.
        timed = improving = variation = turn = 0
        while True:
            if turn <= shortlisted:
                source = index = promising[turn]
            elif improving == min(timed, IMPROVED_SEEDS):
                break
            else:
                source, index = order[improving], trial
                nest = nest_of(case, seeds[source])
                seeds[trial] = seeds[source]
                while variation < VARIATIONS and not vary(chip, case, seeds[trial], nest, variation):
                    variation += 1
                if variation == VARIATIONS:
                    improving, variation = improving + 1, 0
                    continue
            turn += 1
            plan = seeds[index]
            if index > 0:
                _name_branch(chip, plan)
                _restore(words, index, pins, row)
            nest = nest_of(case, plan) if index == 0 or plan.branch == SPECIAL else fit_buffers(chip, case, plan)
            ticks[index] = NEVER
            if (only < 0 or plan.branch == only) and check(chip, case, plan, nest) == 0:
                time_plan(chip, case, plan, nest, timing)
                ticks[index] = timing.total
            if index != trial:
                if (index > 0 or completes) and ticks[index] < NEVER:
                    timed = _shortlist(ticks, order, timed, MAX_TOP, index)
            elif ticks[trial] - timing.launch < WORTHWHILE * (ticks[source] - timing.launch):
                seeds[source], ticks[source] = seeds[trial], ticks[trial]  # And the same variation is tried again.
            else:
                variation += 1

        length = _shortlist(ticks, promising, 0, MAX_TOP, 0) if ticks[0] < NEVER else 0
        for place in range(timed):
            length = _shortlist(ticks, promising, length, MAX_TOP, order[place])
        for place in range(length):
            plan = seeds[promising[place]]
            distinct = True
            for earlier in range(counts[row]):
                distinct = distinct and not _same_outline(case, plan, ranked[row, earlier])
            if distinct:
                ranked[row, counts[row]] = plan
                counts[row] += 1
                if counts[row] == ranked.shape[1]:
                    break


def stock_plans(cases: Records, machine: Machine) -> Records:
    return stock_choices(cases, machine).plans


def best_plans(
    cases: Records, machine: Machine, top: int = 1, branch: int | np.ndarray = ANY_BRANCH, stock: Records | None = None
) -> Ranking:
    """The first plan does not depend on `top`. The stock plan is always a candidate, and wins a tie."""
    first = stock_plans(cases, machine) if stock is None else stock
    return search(cases, machine, top, branch, first, np.zeros((len(cases), 0), np.int64))


def as_words(plans: Records) -> np.ndarray:
    """The same memory, with a row of integers for each plan."""
    return np.asarray(plans).view(np.int64).reshape(len(plans), PLAN.itemsize // 8)


def search(
    cases: Records, machine: Machine, top: int, branch: int | np.ndarray, first: Records, pins: np.ndarray
) -> Ranking:
    """`first` is a candidate too. Every other keeps its values in the bits that `pins` has set, if that has columns."""
    seeds = zeros(MAX_SEEDS, PLAN)
    ranking = Ranking(zeros((len(cases), min(top, MAX_TOP)), PLAN), np.zeros(len(cases), np.int64))
    compiled_if(len(cases) > MANY_CASES, _search_all)(
        machine.chips,
        cases,
        first,
        np.full(len(cases), branch),
        pins,
        *ranking,
        seeds,
        as_words(seeds),
        zeros(1, TIMING),
        np.zeros(MAX_SEEDS),
        np.zeros(MAX_TOP, np.int64),
        np.zeros(MAX_TOP, np.int64),
    )
    return ranking
