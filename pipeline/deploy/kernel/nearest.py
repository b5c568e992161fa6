"""The plan closest to a given one that PTO can express."""

import numpy as np

from pipeline.deploy.kernel.layout import can_stack
from pipeline.records import Records
from pipeline.sim.operands import OPERAND, describe_operand
from pipeline.sim.places import A, B


def nearest_plans(cases: Records, plans: Records) -> Records:
    """The same plans with L2 always used, and a load for each matrix where one load cannot take several."""
    plans = plans.copy()
    plans.bypass_a = plans.bypass_b = plans.direct_out = False
    plans.fixpipe_unitflag &= plans.merge_b0 == 1
    operand = np.zeros(1, OPERAND)[0]
    for row in np.flatnonzero(plans.b_l1 > 1):
        for role, field in ((A, "apart_a"), (B, "apart_b")):
            describe_operand(operand, role, cases[row], plans[row])
            rows = operand.block_extent if operand.k_contiguous else operand.block_depth
            plans[field][row] |= operand.block_matrices > 1 and not can_stack(operand, plans[row], rows)
    return plans
