"""The plans of a sweep that runs emitted kernels."""

from dataclasses import replace

import numpy as np

from pipeline.bmm.tables.plan_columns import clipped
from pipeline.deploy.kernel.nearest import nearest_plans
from pipeline.jobs.sweep.candidates import Candidates


def with_kernel_plans(candidates: Candidates) -> Candidates:
    """Each plan becomes the nearest that PTO can express, unless its case has that one already.

    The stock plan and timed plans stand for kernels that exist, and stay as they are.
    """
    (cases, plans), rows = candidates.programs(), candidates.choices.case_rows
    nearest, chosen = nearest_plans(cases, plans), candidates.choices.plans.copy()
    is_stock = clipped(cases, chosen) == clipped(cases, candidates.stock.plans[rows])
    listed = set(zip(rows.tolist(), plans.tolist(), strict=True))
    for index in np.flatnonzero(~is_stock & ~candidates.timed.astype(bool)):
        if (key := (rows[index], nearest[index].item())) not in listed:
            listed.add(key)
            chosen[index] = nearest[index]
    return replace(candidates, choices=candidates.choices._replace(plans=chosen))
