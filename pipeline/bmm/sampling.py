"""Seeded random cases and feasible plans, for testing the model against the simulator."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline.bmm import plans as plan_codes
from pipeline.bmm.cases import case_table
from pipeline.bmm.search.best import MAX_TOP, best_plans
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.dtypes import default_output
from pipeline.hardware.machine import Machine
from pipeline.records import Records

_AWKWARD = (1, 2, 3, 7, 13, 17, 31, 97, 127, 257, 509, 1021, 4099)
_ATTEMPTS = 12


def random_cases(
    count: int, seed: int, dtypes: Sequence[str] = ("bf16",), max_size: int = 4096, max_batch: int = 2048
) -> pa.Table:
    """Log-uniform sizes, a third of them powers of two and a sixth 1 or prime, with every option mixed in."""
    random = np.random.default_rng(seed)

    def sizes(most: int) -> np.ndarray:
        plain, kind = np.exp(random.uniform(0, np.log(most + 1), count)).astype(np.int64), random.random(count)
        awkward = random.choice([size for size in _AWKWARD if size <= most], count)
        return np.where(kind < 1 / 3, 2 ** np.log2(plain).astype(np.int64), np.where(kind < 1 / 2, awkward, plain))

    rows = []
    for batch, m, n, k, draws in zip(
        sizes(max_batch).tolist(), sizes(max_size).tolist(), sizes(max_size).tolist(), sizes(4 * max_size).tolist(),
        random.random((count, 12)).tolist(), strict=True,
    ):  # fmt: skip
        dtype = dtypes[int(draws[0] * len(dtypes))]
        row: dict[str, object] = {"m": m, "n": n, "k": 0 if draws[1] < 0.02 else k, "batch_a": batch, "batch_b": batch}
        row |= {"dtype_a": dtype, "dtype_b": dtype, "dtype_c": default_output(dtype)}
        row |= {"trans_a": draws[2] < 0.25, "trans_b": draws[3] < 0.5, "has_bias": draws[4] < 0.2}
        row |= {"bias_batched": draws[4] < 0.04, "b_nz": draws[5] < 0.05, "deterministic_level": 2 * (draws[6] < 0.05)}
        if draws[7] < 0.05:
            row["dtype_b"] = dtypes[int(draws[8] * len(dtypes))]
        if draws[9] < 0.15:
            row |= {"batch_a": 1, "batch_b": 1}
        elif draws[9] < 0.35:
            row["batch_a" if draws[9] < 0.22 else "batch_b"] = 1
        elif draws[9] < 0.42:
            inner = 2 + int(draws[10] * 7)
            outer = max(batch // inner, 2)
            shapes = (f"{outer}x1", outer) if draws[11] < 0.5 else (f"1x{inner}", inner)
            row |= {"batch_shape_a": f"{outer}x{inner}", "batch_a": outer * inner}
            row |= {"batch_shape_b": shapes[0], "batch_b": shapes[1]}
        rows.append(row)
    return case_table(rows)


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
        sometimes(f"base_{side}", tiled | (plans.branch == plan_codes.ITER_BATCH), scaled(f"base_{side}"))
        plans[f"single_core_{side}"] = np.where(tiled, plans[f"base_{side}"], plans[f"single_core_{side}"])
    plans["used_core_num"] = np.where(tiled, machine.device.cube_core_count, plans.used_core_num)
    for field in ("k_l1", "base_k"):
        sometimes(field, cube, scaled(field))
    sometimes("l1_stages", cube | ~cube, random.integers(1, 5, len(plans)))
    for field in ("l0_stages", "l0c_stages"):
        sometimes(field, cube, random.integers(1, 3, len(plans)))
    sometimes("swizzle_w", tiled, random.choice([0, 1, 2, 4, 8], len(plans)))
    sometimes("fixpipe_unitflag", tiled, random.random(len(plans)) < 0.5)
    cut = tiled & (random.random(len(plans)) < 0.3)
    for side in "mn":
        piece = -(-plans[f"base_{side}"] // random.integers(1, 4, len(plans)))
        plans[f"tail_{side}_main"] = np.where(cut, piece, 0)
    return plans
