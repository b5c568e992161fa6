"""A plan is the parameters of the one loop nest that docs/plans.md describes."""

from pipeline.jit import jitable
from pipeline.records import record_dtype

BRANCHES = ("ToMatmul", "Special", "MergeBatch", "IterBatch", "StreamK", "ASW_Basic", "ASW_Basic_ReducedCores")
TO_MATMUL, SPECIAL, MERGE_BATCH, ITER_BATCH, STREAM_K, ASW, ASW_REDUCED = range(len(BRANCHES))

# How long an operand stays in L1: for one K chunk, for one work item, or for the whole kernel.
STREAMED, PER_ITEM, PER_CORE = range(3)


class Plan:
    branch: int
    used_core_num: int  # Cube cores; vector cores for Special.
    fold_batch: bool  # The batch is folded into M, so the nest sees one matrix of batch x M rows.
    b_l1: int  # Batches in a work item.
    b_l0: int  # Batches in one L0 stage. Equal to b_l1 if an operand is streamed.
    merge_b0: int  # 1, or b_l1 where the batches are stacked into one cube instruction.
    single_core_m: int  # The output region of a work item: a multiple of the L0 tile, or all of the dimension.
    single_core_n: int
    single_core_k: int  # Less than K only where StreamK slices every tile.
    k_l1: int
    base_m: int
    base_n: int
    base_k: int
    hold_a: int  # STREAMED, PER_ITEM or PER_CORE.
    hold_b: int
    l1_stages: int  # UB stages for Special.
    l1_stages_a: int  # Where this is not 0, it replaces l1_stages for that operand.
    l1_stages_b: int
    l0_stages: int
    l0c_stages: int
    fixpipe_unitflag: bool
    swizzle_w: int
    bypass_a: bool  # Loads of A do not allocate in L2.
    bypass_b: bool
    apart_a: bool  # A load of A takes one MTE2 command for each of its matrices.
    apart_b: bool
    direct_out: bool  # The output goes to GM and does not stay in L2.
    spread_tail: bool  # The last round's batches are shared evenly among the cores.
    tail_m_main: int  # The last round's tiles are cut into pieces this large; 0 leaves them whole.
    tail_n_main: int
    tail_k_cnt: int  # Above 1, the last round's tiles are cut into this many K slices.


PLAN = record_dtype(Plan)


@jitable
def l1_slots(plan: Plan, of_a: bool) -> int:
    """Buffers of an operand in L1."""
    hold, other = (plan.hold_a, plan.hold_b) if of_a else (plan.hold_b, plan.hold_a)
    own = plan.l1_stages_a if of_a else plan.l1_stages_b
    if hold == PER_CORE:
        return 1
    return own if own else min(plan.l1_stages, 2) if hold == PER_ITEM and other == STREAMED else plan.l1_stages


@jitable
def held_slots(plan: Plan) -> int:
    """Those of the operand that is held per item while the other is streamed; 0 if there is none."""
    holds = plan.hold_a, plan.hold_b
    return l1_slots(plan, plan.hold_a == PER_ITEM) if STREAMED in holds and PER_ITEM in holds else 0


@jitable
def bias_slots(plan: Plan) -> int:
    return min(plan.l1_stages, 2)
