"""Chooses the K chunk, the K step and the stage counts that go with a plan's tiles."""

from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import free_event_ids
from pipeline.bmm.footprints import footprint, l1_slot_bytes
from pipeline.bmm.nest import Nest, k_is_contiguous, nest_of, pacing_hold, streams
from pipeline.bmm.plans import PER_ITEM, Plan, l1_slots
from pipeline.bmm.stages import WIDENS_WEIGHTS, stage_of
from pipeline.hardware.arithmetic import ceil_div, round_down, round_up
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.limits import LONGEST_MMAD_SIDE
from pipeline.hardware.machine import Chip
from pipeline.hardware.rows import LINE_BYTES, SECTOR_BYTES
from pipeline.jit import jitable

LONG_ROW_BYTES = 512  # At this length the cost of a row no longer shows.
LARGE_CHUNK_BYTES = 32 * 1024  # At this size T_cmd no longer shows, and four stages cover the read latency.
LONGEST_CHUNK = 1 << 20
MOST_HELD = 0.75  # Of L1. The rest is for the streamed operand.


@jitable
def even_cut(length: int, longest: int, unit: int) -> int:
    """The piece that cuts `length` as evenly as whole units allow, into as few pieces as `longest` does."""
    return round_up(ceil_div(length, ceil_div(length, longest)), unit)


@jitable
def aligned_cut(chip: Chip, dtype: int, length: int, piece: int, longest: int) -> int:
    """A piece of a contiguous side, moved to whole lines or whole sectors on a chip where split rows are dear."""
    line, sector = int(LINE_BYTES / DTYPE_BYTES[dtype]), int(SECTOR_BYTES / DTYPE_BYTES[dtype])
    if chip.split_row + chip.unaligned_row == 0 or piece >= length or 2 * piece <= sector:
        return piece
    if round_up(piece, line) <= min(longest, piece + sector):
        return round_up(piece, line)
    return (
        round_up(piece, sector) if round_up(piece, sector) <= longest else max(round_down(piece, sector), sector // 2)
    )


@jitable
def fit_buffers(chip: Chip, case: Case, plan: Plan) -> Nest:
    """Fills in whichever of k_l1, base_k and the stage counts are 0. A k_l1 that is too long is left to the check."""
    nest = nest_of(case, plan)
    k_l1, base_k, l1_stages, l0c_stages = plan.k_l1, plan.base_k, plan.l1_stages, plan.l0c_stages
    unit = case.k_unit
    k = max(nest.slice_k, 1)
    # Every footprint is linear in K and in the stages, so one probe gives them all.
    plan.l0_stages = plan.l0_stages if plan.l0_stages else 2
    plan.k_l1 = plan.base_k = unit
    plan.l1_stages, plan.l0c_stages = max(l1_stages, 2), 1
    slot_a, slot_b = l1_slot_bytes(case, plan, nest, True), l1_slot_bytes(case, plan, nest, False)
    if l1_stages + plan.l1_stages_a + plan.l1_stages_b == 0 and streams(plan):
        plan.l1_stages_a = int(plan.hold_a == PER_ITEM and 2 * slot_a > MOST_HELD * chip.l1)
        plan.l1_stages_b = int(plan.hold_b == PER_ITEM and 2 * slot_b > MOST_HELD * chip.l1)
    least = footprint(chip, case, plan, nest)
    # A slot of the ring holds one unit of K, or all of K if nothing is streamed.
    slot_a, slot_b = slot_a * (plan.hold_a == pacing_hold(plan)), slot_b * (plan.hold_b == pacing_hold(plan))
    chunk_unit, ring = slot_a + slot_b, slot_a * l1_slots(plan, True) + slot_b * l1_slots(plan, False)
    room = chip.l1 - (least.l1 - ring)
    most_units = int(room / ring) if ring else 0
    if stage_of(chip, case) == WIDENS_WEIGHTS:
        most_units = min(most_units, int(chip.ub / least.ub))

    longest_step = unit * max(1, int(min(chip.l0a / least.l0a, chip.l0b / least.l0b, LONGEST_MMAD_SIDE // unit)))
    if k_l1 == 0 and streams(plan):
        wanted = unit * int(LARGE_CHUNK_BYTES / chunk_unit + 1)
        if k_is_contiguous(case):
            wanted = max(wanted, int(LONG_ROW_BYTES / DTYPE_BYTES[case.dtype_a]))
        fitting = unit * max(1, most_units)
        k_l1 = even_cut(k, min(wanted, fitting), unit)
        if k_is_contiguous(case):
            k_l1 = round_up(aligned_cut(chip, case.dtype_a, k, k_l1, fitting), unit)
        if base_k and base_k < k_l1 < k:
            k_l1 = round_down(k_l1, base_k)
    elif k_l1 == 0:
        k_l1 = round_up(k, unit)
    elif k_l1 == LONGEST_CHUNK:
        k_l1 = min(round_up(k, unit), unit * max(1, most_units))
        k_l1 = round_up(aligned_cut(chip, case.dtype_a, k, k_l1, k_l1), unit) if k_is_contiguous(case) else k_l1
    plan.k_l1 = k_l1
    plan.base_k = base_k if base_k else even_cut(min(k_l1, k), longest_step, unit)
    if l1_stages == 0:
        two_stages = ring * (ceil_div(min(k_l1, k), unit) if streams(plan) else 1)
        single_load = not streams(plan) and nest.items <= plan.used_core_num
        l1_stages = 1 if single_load or two_stages > room else 4 if streams(plan) and 2 * two_stages <= room else 2
        plan.l1_stages = l1_stages
        l1_stages -= l1_stages > 2 and free_event_ids(case, plan) < 0
    plan.l1_stages = l1_stages
    plan.l0c_stages = l0c_stages if l0c_stages else 2 if 2 * least.l0c <= chip.l0c else 1
    return nest
