"""Targets reserve whole tiles and whole K chunks, where the loop nest counts only what a case fills."""

import numpy as np

from pipeline.bmm.cases import CASE, Case
from pipeline.bmm.nest import nest_of
from pipeline.bmm.plans import SPECIAL, STREAMED, Plan
from pipeline.bmm.stock.fitting import make_deployable, shrink_to_fit
from pipeline.bmm.stock.limits import UNFOLDED, needs_of
from pipeline.deploy.export.target import Request
from pipeline.hardware.arithmetic import FRACTAL, round_up
from pipeline.hardware.machine import Chip
from pipeline.jit import MANY_PLANS, compiled_if, jitable
from pipeline.records import Records, zeros


@jitable
def reserve_whole_tiles(chip: Chip, case: Case, plan: Plan, unit: int, grown: Case) -> bool:
    """Trims the tiles to the case, in multiples of `unit`, and K chunks until they fit when full.

    `grown` is a copy of the case, to be overwritten.
    """
    nest = nest_of(case, plan)
    plan.base_m, plan.base_n = round_up(nest.tile_m, unit), round_up(nest.tile_n, unit)
    plan.base_k = round_up(min(plan.base_k, plan.k_l1, nest.slice_k), unit)
    if plan.hold_a != STREAMED and plan.hold_b != STREAMED:
        return True
    plan.k_l1 = round_up(plan.k_l1, unit) if plan.k_l1 < nest.slice_k else round_up(nest.slice_k, plan.base_k)
    if plan.merge_b0 == 1:
        plan.single_core_m = max(plan.single_core_m, plan.base_m)
        plan.single_core_n = max(plan.single_core_n, plan.base_n)
        grown.m, grown.n = max(case.m, 1 if nest.m > case.m else plan.base_m), max(case.n, plan.base_n)
    if plan.k_l1 <= nest.slice_k:
        return shrink_to_fit(chip, grown, plan, True)
    slice_k = plan.single_core_k
    plan.single_core_k, grown.k = plan.k_l1, plan.k_l1 * nest.grid_k
    fits = shrink_to_fit(chip, grown, plan, True)
    plan.single_core_k = slice_k
    return fits


def _convert_all(
    chips: Records, cases: Records, plans: Records, wanted: np.ndarray, fits: np.ndarray, grown: Records
) -> None:
    chip = chips[0]
    for row in range(len(plans)):
        case, plan, grown[0] = cases[row], plans[row], cases[row]
        if wanted[row] and plan.branch != SPECIAL:
            fits[row] = make_deployable(chip, case, plan) and reserve_whole_tiles(chip, case, plan, FRACTAL, grown[0])


def for_stock_kernels(request: Request, keep_stock: bool) -> tuple[Records, np.ndarray, np.ndarray]:
    """The nearest plans that the stock kernels run, the needs that they give up, and whether there is such a plan."""
    cases, plans, machine = request.cases, request.plans.copy(), request.machine
    needs = needs_of(cases, plans, machine)
    needs = np.where(request.is_stock, needs & ~UNFOLDED, needs)
    wanted, fits = ~(request.is_stock & keep_stock & (needs == 0)), np.ones(len(plans), np.bool_)
    compiled_if(wanted.sum() > MANY_PLANS, _convert_all)(machine.chips, cases, plans, wanted, fits, zeros(1, CASE))
    return np.where(fits, plans, request.plans).view(np.recarray), needs, fits
