"""What a plan occupies in each buffer."""

from typing import NamedTuple

from pipeline.bmm.cases import Case
from pipeline.bmm.formats import bias_dtype, element_bytes, l0_bytes, l1_bytes
from pipeline.bmm.nest import Nest, cube_extents, group_shares
from pipeline.bmm.plans import PER_CORE, PER_ITEM, SPECIAL, Plan, bias_slots, l1_slots
from pipeline.bmm.stages import SCALES_SUMS, WEIGHT_SLOTS_IN_UB, WIDENS_WEIGHTS, stage_of
from pipeline.hardware.arithmetic import ceil_div, padded, round_up
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES, FP32
from pipeline.hardware.limits import BIAS_UNIT_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

UB_ALIGNMENT = 32


class Footprint(NamedTuple):
    """Bytes that a plan occupies, with all its stages."""

    l1: float
    l0a: float
    l0b: float
    l0c: float
    bt: float
    ub: float


@jitable
def footprint(chip: Chip, case: Case, plan: Plan, nest: Nest) -> Footprint:
    bias_rows = (nest.group if case.bias_batched else 1) if case.has_bias else 0
    bias_bytes = DTYPE_BYTES[bias_dtype(chip, case)]
    if plan.branch == SPECIAL:
        copies_a = 1 if group_shares(case, plan, True) else nest.group
        copies_b = 1 if group_shares(case, plan, False) else nest.group
        stage = (
            _in_ub(element_bytes(case, True), copies_a * nest.region_m * case.k)
            + _in_ub(element_bytes(case, False), copies_b * nest.region_n * case.k)
            + _in_ub(bias_bytes, bias_rows * nest.region_n)
            + _in_ub(DTYPE_BYTES[case.dtype_c], nest.group * nest.region_m * nest.region_n)
        )
        return Footprint(0.0, 0.0, 0.0, 0.0, 0.0, float(stage * plan.l1_stages))

    rows, columns = cube_extents(case, plan, nest)
    in_l0 = 1 if plan.merge_b0 > 1 else min(plan.b_l0, nest.group)
    l1 = (
        l1_slots(plan, True) * l1_slot_bytes(case, plan, nest, True)
        + l1_slots(plan, False) * l1_slot_bytes(case, plan, nest, False)
        + bias_slots(plan) * bias_rows * round_up(int(nest.region_n * bias_bytes), BIAS_UNIT_BYTES)
    )
    step_k = min(plan.base_k, plan.k_l1, nest.slice_k)
    return Footprint(
        l1,
        plan.l0_stages * in_l0 * l0_bytes(case, True, rows, step_k),
        plan.l0_stages * in_l0 * l0_bytes(case, False, columns, step_k),
        float(plan.l0c_stages) * in_l0 * padded(rows) * padded(columns) * ACCUMULATOR_BYTES,
        float(min(bias_rows, in_l0)) * padded(columns) * ACCUMULATOR_BYTES,
        _beside_cube(chip, case, plan, nest, in_l0),
    )


@jitable
def _beside_cube(chip: Chip, case: Case, plan: Plan, nest: Nest, in_l0: int) -> float:
    """What a cube plan takes of UB."""
    stage, slices, columns = stage_of(chip, case), max(nest.grid_k, plan.tail_k_cnt), padded(nest.tile_n)
    if stage == SCALES_SUMS:  # An output as wide as the sums takes their place.
        size = ACCUMULATOR_BYTES + DTYPE_BYTES[case.dtype_c] % ACCUMULATOR_BYTES
        return in_l0 * ceil_div(nest.tile_m, 2) * columns * size
    if stage == WIDENS_WEIGHTS:
        size = element_bytes(case, False) + DTYPE_BYTES[case.dtype_a]
        return WEIGHT_SLOTS_IN_UB * ceil_div(min(plan.k_l1, nest.slice_k), 2) * columns * size
    # The reduction takes at least a row of each slice.
    return float(slices) * _in_ub(DTYPE_BYTES[FP32], nest.tile_n) if slices > 1 else 0.0


@jitable
def _in_ub(size: float, elements: int) -> int:
    return round_up(int(elements * size + 0.99), UB_ALIGNMENT)


@jitable
def load_extents(case: Case, plan: Plan, nest: Nest, of_a: bool) -> tuple[int, int, int]:
    """The matrices, the rows of A or columns of B, and the K of an operand's largest load."""
    hold = plan.hold_a if of_a else plan.hold_b
    if hold == PER_CORE:
        return 1, nest.m if of_a else case.n, case.k
    matrices = 1 if group_shares(case, plan, of_a) else nest.group
    if hold == PER_ITEM:
        return matrices, nest.region_m if of_a else nest.region_n, nest.slice_k
    return matrices, nest.tile_m if of_a else nest.tile_n, min(plan.k_l1, nest.slice_k)


@jitable
def l1_slot_bytes(case: Case, plan: Plan, nest: Nest, of_a: bool) -> float:
    matrices, length, k = load_extents(case, plan, nest, of_a)
    if plan.merge_b0 > 1:
        return l1_bytes(case, of_a, cube_extents(case, plan, nest)[0 if of_a else 1], k)
    return matrices * l1_bytes(case, of_a, length, k)
