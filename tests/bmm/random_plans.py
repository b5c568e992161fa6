"""Seeded random feasible plans, for testing the model against the simulator."""

import numpy as np

from pipeline.bmm import plans as plan_codes
from pipeline.bmm.search.best import MAX_TOP, best_plans
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import Machine
from pipeline.records import Records

_ATTEMPTS = 12


def random_plans(cases: Records, machine: Machine, per_case: int, seed: int) -> Records:
    """[case, per_case] feasible plans: the search's outlines, with sizes and buffers drawn again at random."""
    random = np.random.default_rng(seed)
    ranked, counts = best_plans(cases, machine, MAX_TOP)
    rows = np.repeat(np.arange(len(cases)), per_case)
    outlines = ranked[rows, (random.random(len(rows)) * counts[rows]).astype(np.int64)]
    drawn, pending = outlines.copy(), np.arange(len(rows))
    for _ in range(_ATTEMPTS):
        trials = _redrawn(outlines[pending], machine, random)
        feasible = time_plans(cases[rows[pending]], trials, machine).violations == 0
        drawn[pending[feasible]] = trials[feasible]
        pending = pending[~feasible]
    return drawn.reshape(len(cases), per_case)


def _redrawn(plans: Records, machine: Machine, random: np.random.Generator) -> Records:
    def sometimes(field: str, where: np.ndarray, values: np.ndarray) -> None:
        plans[field] = np.where(where & (random.random(len(plans)) < 0.5), values, plans[field])

    def scaled(field: str) -> np.ndarray:
        return np.maximum(np.rint(plans[field] * 2 ** random.uniform(-1.5, 1, len(plans)) / 16), 1) * 16

    cube = plans.branch != plan_codes.SPECIAL
    tiled = np.isin(plans.branch, (plan_codes.TO_MATMUL, plan_codes.ASW, plan_codes.ASW_REDUCED))
    for side in "mn":
        tiles = -(-plans[f"single_core_{side}"] // plans[f"base_{side}"])
        sometimes(f"base_{side}", tiled | (plans.branch == plan_codes.ITER_BATCH), scaled(f"base_{side}"))
        plans[f"single_core_{side}"] = np.where(tiled, tiles * plans[f"base_{side}"], plans[f"single_core_{side}"])
    plans["used_core_num"] = np.where(tiled, machine.device.cube_core_count, plans.used_core_num)
    for field in ("k_l1", "base_k"):
        sometimes(field, cube, scaled(field))
    sometimes("l1_stages", cube | ~cube, random.integers(1, 5, len(plans)))
    for field in ("l1_stages_a", "l1_stages_b"):
        sometimes(field, cube & (random.random(len(plans)) < 0.3), random.integers(1, 4, len(plans)))
    sliced = (plans.branch == plan_codes.STREAM_K) & (plans.tail_k_cnt == 1)
    sometimes("used_core_num", sliced, 1 + plans.used_core_num // random.integers(2, 5, len(plans)))
    for field in ("l0_stages", "l0c_stages"):
        sometimes(field, cube, random.integers(1, 3, len(plans)))
    sometimes("swizzle_w", tiled, random.choice([0, 1, 2, 4, 8], len(plans)))
    sometimes("fixpipe_unitflag", tiled, random.random(len(plans)) < 0.5)
    cut = tiled & (random.random(len(plans)) < 0.3)
    for side in "mn":
        piece = -(-plans[f"base_{side}"] // random.integers(1, 4, len(plans)))
        plans[f"tail_{side}_main"] = np.where(cut, piece, 0)
    return plans
