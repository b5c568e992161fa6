"""Lets the search choose what a user's plan leaves out."""

import numpy as np

from pipeline.bmm.plans import ASW, PLAN
from pipeline.bmm.search.best import ANY_BRANCH, OWN_OUTLINE, as_words, best_plans, search
from pipeline.hardware.machine import Machine
from pipeline.records import Records

EVERY_BIT = -1
_FIELDS = PLAN.names or ()
_NEVER_SEARCHED = ("apart_a", "apart_b", "direct_out")
_TILING = ("base_m", "base_n", "base_k", "k_l1")
_OUTLINE = ("base_m", "base_n", "single_core_m", "single_core_n")


def as_searched(cases: Records, plans: Records, stated: Records, machine: Machine) -> Records:
    """`plans` are whole and well-formed, and `stated` has EVERY_BIT in the fields of each that must stay.

    The search's own pick is taken where it has those values. Failing that, the search runs with them pinned. A plan
    that states a tile keeps its outline, and is only varied. One that also states its K step and chunk describes a
    kernel, which has no feature that it does not name.
    """
    is_open = np.any([stated[name] == 0 for name in _FIELDS if name not in _NEVER_SEARCHED], axis=0)
    rows, plans = np.flatnonzero(is_open), plans.copy()
    if not len(rows):
        return plans
    cases, own, pins = cases[rows], plans[rows], stated[rows]
    branches = np.where((pins.branch != 0) | (own.branch != ASW), own.branch, ANY_BRANCH)
    ranked, counts = best_plans(cases, machine, branch=branches)
    picks = ranked[:, 0].copy()
    agrees = (counts > 0) & np.all([(pins[name] == 0) | (picks[name] == own[name]) for name in _FIELDS], axis=0)
    plans[rows[agrees]] = picks[agrees]

    has_outline = np.any([pins[name] != 0 for name in _OUTLINE], axis=0)
    pins.branch[has_outline | (branches != ANY_BRANCH)] = EVERY_BIT
    branches[has_outline] = OWN_OUTLINE
    left = np.flatnonzero(~agrees & np.any([pins[name] == 0 for name in _TILING], axis=0))
    ranked, counts = search(cases[left], machine, 1, branches[left], own[left], as_words(pins)[left]).ranking
    plans[rows[left[counts > 0]]] = ranked[counts > 0, 0]
    return plans
