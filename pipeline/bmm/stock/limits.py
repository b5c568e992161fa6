"""Which plans the stock kernels run when they are given other tiling values, and what the others lack.

On the 950 those are the kernels of MatMulV3 and BatchMatMulV3 for that chip; on the others, their 910B kernels.
"""

from functools import cache

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import is_well_formed
from pipeline.bmm.footprints import footprint
from pipeline.bmm.nest import Nest, band_rows, can_fold, last_round, nest_of
from pipeline.bmm.plans import PER_CORE, PER_ITEM, SPECIAL, STREAMED, Plan
from pipeline.bmm.search.seeds import DEFAULT_SWIZZLE
from pipeline.bmm.stock.batched import broadcast_of
from pipeline.bmm.stock.older_chips import is_own_slicing
from pipeline.bmm.stock.other_operators import has_own_tiling
from pipeline.bmm.stock.problem import KNOWN_ARCH
from pipeline.bmm.tables.plan_columns import named
from pipeline.hardware.dtypes import FP32
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import MANY_PLANS, compiled_if, is_many, jitable
from pipeline.records import Records

# Bit i of a mask stands for need i.
NEEDS = (
    "a batched kernel where the operator folds the batch into M",
    "MergeBatch on this chip",
    "MergeBatch in true fp32 or with an NZ operand",
    "whole batches in L1 with this broadcast, bias or format",
    "one operand resident in IterBatch",
    "several streamed tiles or batches in one work item",
    "this residency in a tiled kernel",
    "StreamK with a broadcast or a batched bias",
    "K slices other than the operator's own",
    "a cut last round on this chip",
    "a cut last round in a batched kernel",
    "last-round pieces over several rounds",
    "an evenly spread last round in IterBatch",
    "the unit flag in a kernel of whole batches",
    "another number of L1 or UB stages",
    "another number of L0 or L0C stages",
    "a K chunk that is not whole K steps",
    "another window height",
    "L2 bypass in this kernel",
    "output that skips L2",
    "a load command for each matrix",
    "a vector kernel for this case, or for parts of a matrix",
)
(
    UNFOLDED, MERGING, MERGED_FORMAT, WHOLE_BATCHES, HALF_RESIDENT, LARGE_ITEM, RESIDENCY, SLICED_BROADCAST,
    OTHER_SLICES, ANY_CUT, BATCHED_CUT, LONG_CUT, SPREAD, UNIT_FLAG, L1_STAGES, L0_STAGES, RAGGED_CHUNK, WINDOW, BYPASS,
    DIRECT_OUT, LOADS_APART, VECTOR_KERNEL,
) = (1 << bit for bit in range(len(NEEDS)))  # fmt: skip


@jitable
def unmet_needs(chip: Chip, case: Case, plan: Plan, nest: Nest) -> int:
    """The mask of NEEDS for a well-formed plan; 0 if it is deployable. The stock plan is, whatever this says."""
    if plan.branch == SPECIAL:
        return _vector_needs(chip, case, plan, nest)
    mask = loop_needs(chip, case, plan, nest)
    mask |= RAGGED_CHUNK * (plan.k_l1 < nest.slice_k and plan.k_l1 % plan.base_k > 0 and not iterates(plan, nest))
    mask |= BYPASS * (chip.arch != KNOWN_ARCH and (plan.bypass_a or plan.bypass_b))
    mask |= LOADS_APART * ((plan.apart_a or plan.apart_b) and nest.group > 1)
    return mask | DIRECT_OUT * plan.direct_out | _stage_needs(chip, case, plan, nest)


@jitable
def loop_needs(chip: Chip, case: Case, plan: Plan, nest: Nest) -> int:
    """Those of a cube plan's needs that its outline settles, whatever its buffers are."""
    if plan.merge_b0 > 1 or iterates(plan, nest):
        mask = _whole_batch_needs(chip, case, plan, nest)
    else:
        mask = _tiled_needs(chip, case, plan, nest)
    if has_own_tiling(chip, case):  # Of these operators, only the kernels that deal out streamed tiles are known.
        mask |= RESIDENCY * (plan.hold_a != STREAMED or plan.hold_b != STREAMED) | MERGING * (plan.merge_b0 > 1)
        mask |= OTHER_SLICES * (nest.grid_k > 1) | BATCHED_CUT * (plan.tail_m_main > 0 or plan.tail_k_cnt > 1)
    return mask | UNFOLDED * (nest.batch > 1 and can_fold(case))


@jitable
def iterates(plan: Plan, nest: Nest) -> bool:
    """Whether this is the stock IterBatch's loop, in which L1 holds whole matrices of both operands."""
    return plan.hold_a == PER_ITEM and plan.hold_b == PER_ITEM and nest.m_cnt * nest.n_cnt * nest.grid_k == 1


@jitable
def _vector_needs(chip: Chip, case: Case, plan: Plan, nest: Nest) -> int:
    multiplies = chip.arch == KNOWN_ARCH and case.batch_a == case.batch_b == case.batch and not case.b_nz
    mask = VECTOR_KERNEL * (case.has_bias or (case.k > 0 and not (multiplies and nest.m_cnt * nest.n_cnt == 1)))
    return mask | L1_STAGES * (plan.l1_stages != 2 and nest.items > plan.used_core_num)


@jitable
def _whole_batch_needs(chip: Chip, case: Case, plan: Plan, nest: Nest) -> int:
    known, equal = chip.arch == KNOWN_ARCH, case.batch_a == case.batch_b == case.batch
    mask = UNIT_FLAG * plan.fixpipe_unitflag | BATCHED_CUT * (plan.tail_m_main > 0 or plan.tail_k_cnt > 1)
    if plan.merge_b0 > 1:
        return mask | (MERGED_FORMAT * (case.dtype_a == FP32 or case.b_nz) if known else MERGING)
    if known:
        broadcast = broadcast_of(case)
        suits = (equal or (broadcast.axes == 1 and broadcast.run % nest.group == 0)) and not _has_batched_bias(case)
        mask |= BYPASS * (not equal and (plan.bypass_a or plan.bypass_b))
    else:
        suits = equal and (case.bias_batched or not case.has_bias)
    return mask | WHOLE_BATCHES * (case.b_nz or not suits) | SPREAD * plan.spread_tail


@jitable
def _tiled_needs(chip: Chip, case: Case, plan: Plan, nest: Nest) -> int:
    known, batched, mask = chip.arch == KNOWN_ARCH, nest.batch > 1, 0
    keeps_a, keeps_b = plan.hold_a == PER_CORE, plan.hold_b == PER_CORE
    sliced = nest.grid_k > 1 or plan.tail_k_cnt > 1
    if plan.hold_a == PER_ITEM or plan.hold_b == PER_ITEM:
        mask |= HALF_RESIDENT if plan.hold_a != plan.hold_b and nest.m_cnt * nest.n_cnt == 1 else RESIDENCY
    elif keeps_a or keeps_b:
        # On the 950 an item spans the resident side. The 910B's plain kernels of this kind take fixed shapes.
        spans = (nest.m_cnt if keeps_a else nest.n_cnt) == 1 and not _has_batched_bias(case)
        mask |= RESIDENCY * ((keeps_a and keeps_b) or sliced or not (spans if known else case.batch > 1))
    tall, wide = nest.region_m > nest.tile_m and not keeps_a, nest.region_n > nest.tile_n and not keeps_b
    mask |= LARGE_ITEM * (not mask & HALF_RESIDENT and (tall or wide or nest.group > 1))
    if not known:
        mask |= OTHER_SLICES * (sliced and not is_own_slicing(chip, case, nest)) | ANY_CUT * (plan.tail_m_main > 0)
    elif plan.tail_m_main > 0 or plan.tail_k_cnt > 1:
        mask |= BATCHED_CUT * batched | LONG_CUT * (last_round(case, plan, nest).pieces > plan.used_core_num)
    else:
        mask |= OTHER_SLICES * (sliced and nest.items > plan.used_core_num)
    unequal = case.batch_a != case.batch or case.batch_b != case.batch
    mask |= SLICED_BROADCAST * (known and sliced and batched and (unequal or case.bias_batched))
    in_one_round = nest.items <= plan.used_core_num
    other_window = band_rows(plan, nest) != min(DEFAULT_SWIZZLE, nest.m_cnt)
    return mask | WINDOW * (other_window and nest.n_cnt > 1 and not in_one_round)


@jitable
def _stage_needs(chip: Chip, case: Case, plan: Plan, nest: Nest) -> int:
    """A kernel's fixed stages may stand in for others where a core has one load or one tile, and they fit."""
    if chip.arch != KNOWN_ARCH:
        most = max(plan.l1_stages_a or plan.l1_stages, plan.l1_stages_b or plan.l1_stages)
        return L1_STAGES * (most > 2) | L0_STAGES * (max(plan.l0_stages, plan.l0c_stages) > 2)
    if plan.l1_stages_a not in (0, plan.l1_stages) or plan.l1_stages_b not in (0, plan.l1_stages):
        return L1_STAGES
    whole_batches, sliced = plan.merge_b0 > 1 or iterates(plan, nest), nest.grid_k > 1 or plan.tail_k_cnt > 1
    used, one_round = footprint(chip, case, plan, nest), nest.items <= plan.used_core_num
    one_load = one_round and (plan.k_l1 >= nest.slice_k or STREAMED not in (plan.hold_a, plan.hold_b))
    # The kernel's four stages share their event ids with the bias, which ours do not, so three stand for them.
    deep = plan.l1_stages == 4 or (plan.l1_stages == 3 and case.has_bias and 4 * used.l1 <= 3 * chip.l1)
    l1_suits = plan.l1_stages == 2 or (deep and not whole_batches and not sliced)
    l1_suits = l1_suits or (one_load and 2 * used.l1 <= plan.l1_stages * chip.l1)
    if whole_batches:
        one_tile = one_round and nest.group <= plan.b_l0 and nest.region_m * nest.region_n == nest.tile_m * nest.tile_n
        l0c_suits = plan.l0c_stages == 2 or (one_tile and 2 * used.l0c <= plan.l0c_stages * chip.l0c)
    else:
        l0c_suits = plan.l0c_stages <= (1 if plan.tail_k_cnt > 1 else 2)
    # The broadcast IterBatch takes a matrix that needs more than half of L0A or L0B in one stage.
    fills_l0 = whole_batches and plan.base_k >= case.k and (2 * used.l0a > chip.l0a or 2 * used.l0b > chip.l0b)
    l0_suits = plan.l0_stages == 2 or (plan.l0_stages == 1 and fills_l0 and broadcast_of(case).axes == 1)
    return L1_STAGES * (not l1_suits) | L0_STAGES * (not l0_suits or not l0c_suits)


@jitable
def _has_batched_bias(case: Case) -> bool:
    return case.bias_batched and case.batch > 1


def _needs_of_all(chips: Records, cases: Records, plans: Records, masks: np.ndarray) -> None:
    chip = chips[0]
    for row in range(len(plans)):
        if is_well_formed(plans[row]):
            masks[row] = unmet_needs(chip, cases[row], plans[row], nest_of(cases[row], plans[row]))


def needs_of(cases: Records, plans: Records, machine: Machine) -> np.ndarray:
    """`unmet_needs` of each plan, for the case in the same row."""
    masks = np.zeros(len(plans), np.int64)
    compiled_if(is_many(len(plans), MANY_PLANS), _needs_of_all)(machine.chips, cases, plans, masks)
    return masks


def listed(masks: np.ndarray, texts: tuple[str, ...], prefix: str = "") -> pa.Array:
    """The texts whose bits each mask has."""
    distinct, inverse = np.unique(masks, return_inverse=True)
    return named(inverse, [prefix + _with_bits(texts, mask) if mask else "" for mask in distinct.tolist()])


@cache
def _with_bits(texts: tuple[str, ...], mask: int) -> str:
    return ", ".join(text for bit, text in enumerate(texts) if mask >> bit & 1)


def beyond_stock(cases: Records, plans: Records, is_vendor: np.ndarray, machine: Machine) -> pa.Array:
    """A note for each plan; empty where new tiling values are all it takes."""
    return listed(needs_of(cases, plans, machine) * ~is_vendor, NEEDS, "beyond the stock kernels: ")
