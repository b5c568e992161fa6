"""A brute-force search over a grid of plans, which shares only the check and the timing with the real search."""

import numpy as np

from pipeline.bmm import plans as codes
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.records import zeros

PLAIN = {"b_l1": 1, "b_l0": 1, "merge_b0": 1, "tail_k_cnt": 1, "l0_stages": 2, "fixpipe_unitflag": True, "swizzle_w": 4}


def up(value, unit=16):
    return -(-value // unit) * unit


def cross(plans, **axes):
    """Every plan with every combination of the values given."""
    grids = np.meshgrid(np.arange(len(plans)), *axes.values(), indexing="ij")
    crossed = plans[grids[0].ravel()]
    for name, grid in zip(axes, grids[1:], strict=True):
        crossed[name] = grid.ravel()
    return crossed


def one(case, chip, **fields):
    plan = zeros(1, codes.PLAN)
    for name, value in (PLAIN | {"used_core_num": chip.cube_cores, "single_core_k": max(case.k, 1)} | fields).items():
        plan[name] = value
    return plan


def tiles(plan, m, n, chip):
    """Every tile of whole fractals, up to 1024 a side, that fits L0C."""
    sides = [np.arange(16, min(up(length), 1024) + 1, 16) for length in (m, n)]
    plans = cross(plan, base_m=sides[0], base_n=sides[1])
    plans = plans[4 * plans.base_m * plans.base_n <= chip.l0c]
    plans["single_core_m"], plans["single_core_n"] = plans.base_m, plans.base_n
    return plans


def with_buffers(plans, case, chip):
    """K chunks on a ladder and in even cuts of K; 1 to 4 L1 stages; the longest K step that fits, and half of it."""
    chunks = {16 * step for step in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)}
    chunks = sorted({min(chunk, up(case.k)) for chunk in chunks} | {up(-(-case.k // cuts)) for cuts in (1, 2, 3, 4)})
    plans = cross(plans, k_l1=chunks, l1_stages=[1, 2, 3, 4], base_k=[1, 2])
    size = max(DTYPE_BYTES[case.dtype_a], DTYPE_BYTES[case.dtype_b])
    unit = max(16, int(32 / min(DTYPE_BYTES[case.dtype_a], DTYPE_BYTES[case.dtype_b])))
    side = np.maximum(plans.base_m, plans.base_n) * plans.b_l0
    plans["base_k"] = np.maximum(chip.l0a / 2 / size / side / plans.base_k // unit, 1) * unit
    merged = np.where(plans.merge_b0 > 1, up(plans.b_l0 * case.m), plans.base_m)
    plans["l0c_stages"] = np.where(8 * merged * plans.base_n * plans.b_l0 <= chip.l0c, 2, 1)
    return plans


def outlines(case, chip):
    """Groups of plans without their buffers."""
    foldable = case.batch_b == 1 and (case.batch == 1 or not (case.trans_a or case.bias_batched))
    batch, m = (1, case.batch * case.m) if foldable else (case.batch, case.m)
    tiled = tiles(one(case, chip, branch=codes.ASW, fold_batch=foldable), m, case.n, chip)
    holds = [[0, 2] if matrices == 1 else [0] for matrices in (1 if foldable else case.batch_a, case.batch_b)]
    yield cross(tiled, hold_a=holds[0], hold_b=holds[1])
    count = batch * -(-m // tiled.base_m) * -(-case.n // tiled.base_n)
    for slices in range(2, chip.cube_cores + 1):
        sliced = tiled[count * slices <= chip.cube_cores]
        sliced["branch"], sliced["single_core_k"] = codes.STREAM_K, up(-(-case.k // slices))
        yield sliced
    if case.batch == 1:
        return
    whole = {"single_core_m": case.m, "single_core_n": case.n}
    groups = np.arange(1, min(2 * -(-case.batch // chip.cube_cores), 64) + 1)
    merged = one(case, chip, branch=codes.MERGE_BATCH, base_m=up(case.m), base_n=up(case.n), **whole)
    merged = cross(merged, b_l1=groups[1:], spread_tail=[False, True])
    merged["merge_b0"] = merged["b_l0"] = merged.b_l1
    yield merged
    iterated = tiles(one(case, chip, branch=codes.ITER_BATCH), case.m, case.n, chip)
    iterated["single_core_m"], iterated["single_core_n"] = case.m, case.n
    yield cross(iterated, hold_a=[0, 1], hold_b=[0, 1])
    largest = iterated[np.argsort(-iterated.base_m * iterated.base_n)[:6]]
    yield cross(largest, hold_a=[1], hold_b=[1], b_l1=groups, b_l0=[1, 2, 4, 8, 16], spread_tail=[False, True])


def last_rounds(plans, chip):
    """Every core count, last-round cut and L2 policy, for the plans that were fastest without them."""
    yield cross(plans, used_core_num=np.arange(1, chip.cube_cores + 1))
    yield cross(plans, swizzle_w=[1, 2, 4, 8, 16], bypass_a=[False, True], bypass_b=[False, True])
    cut = cross(plans, tail_m_main=[1, 2, 3, 4, 6, 8], tail_n_main=[1, 2, 3, 4, 6, 8])
    cut["tail_m_main"], cut["tail_n_main"] = up(cut.base_m // cut.tail_m_main), up(cut.base_n // cut.tail_n_main)
    yield cut
    yield cross(plans, branch=[codes.STREAM_K], tail_k_cnt=[2, 3, 4, 8, 16])


def vector_plans(case, chip):
    plan = one(case, chip, branch=codes.SPECIAL, used_core_num=chip.vector_cores, base_m=16, base_n=16)
    sizes = [np.unique(np.geomspace(1, length, 24).round().astype(int)) for length in (case.batch, case.m, case.n)]
    return cross(
        plan, b_l1=sizes[0], single_core_m=sizes[1], single_core_n=sizes[2], l1_stages=[1, 2, 4], k_l1=[16],
        base_k=[16], l0c_stages=[1],
    )  # fmt: skip


def least_ticks(cases, machine):
    """The least modelled time of one case over the grid, and the number of plans tried."""
    case, chip, tried = cases[0], machine.chips[0], 0

    def fastest(plans, keep):
        nonlocal tried
        tried += len(plans)
        timings = time_plans(cases.repeat(len(plans)), plans, machine)
        ticks = np.where(timings.violations == 0, timings.total, np.inf)
        order = np.argsort(ticks)[:keep]
        return plans[order], ticks[order]

    results = [fastest(vector_plans(case, chip), 1)] if case.k <= 1 else []
    for group in outlines(case, chip) if case.k else ():
        if len(group):
            best, ticks = fastest(with_buffers(group, case, chip), 500)
            results += [(best, ticks), *(fastest(varied, 1) for varied in last_rounds(best, chip))]
    plans, ticks = min(results, key=lambda result: result[1][0])
    return ticks[0], plans[:1], tried
