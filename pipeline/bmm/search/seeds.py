"""A seed is a plan's outline: its tiles, batches and cores, with the buffers still to be fitted."""

from pipeline.bmm.cases import Case
from pipeline.bmm.formats import cube_bytes
from pipeline.bmm.plans import STREAMED, Plan
from pipeline.bmm.stages import fills_scale_buffer
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES
from pipeline.hardware.limits import MOST_L0_LOAD_FRACTALS, scaled_columns
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.records import Records

DEFAULT_SWIZZLE = 4


@jitable
def free_seed(seeds: Records, count: int) -> Plan:
    """The record after `count` proposals. Compiled code checks no index, so every proposer must ask here."""
    if count >= len(seeds):
        raise IndexError("the search proposed more plans than MAX_SEEDS")
    return seeds[count]


@jitable
def outline(plan: Plan, case: Case, branch: int, cores: int, tile_m: int, tile_n: int) -> None:
    """One streamed tile of one batch an item. Zeros are left for `fit_buffers`."""
    plan.branch, plan.used_core_num = branch, cores
    plan.b_l1 = plan.b_l0 = plan.merge_b0 = plan.tail_k_cnt = 1
    plan.single_core_m, plan.single_core_n, plan.single_core_k = tile_m, tile_n, max(case.k, 1)
    plan.base_m, plan.base_n = padded(tile_m), padded(tile_n)
    plan.k_l1 = plan.base_k = plan.l1_stages = plan.l0_stages = plan.l0c_stages = 0
    plan.l1_stages_a = plan.l1_stages_b = 0
    plan.hold_a = plan.hold_b = STREAMED
    plan.fixpipe_unitflag = True
    plan.swizzle_w = DEFAULT_SWIZZLE
    plan.fold_batch = plan.bypass_a = plan.bypass_b = plan.direct_out = plan.spread_tail = False
    plan.apart_a = plan.apart_b = False
    plan.tail_m_main = plan.tail_n_main = 0


@jitable
def outline_batches(plan: Plan, case: Case, branch: int, cores: int, group: int, tile_m: int, tile_n: int) -> None:
    """`group` whole matrices an item, on at most `cores` cores."""
    outline(plan, case, branch, min(cores, ceil_div(case.batch, group)), tile_m, tile_n)
    plan.single_core_m, plan.single_core_n, plan.b_l1 = case.m, case.n, group
    plan.fixpipe_unitflag, plan.swizzle_w = False, 0


@jitable
def longest_side(chip: Chip, case: Case, of_a: bool) -> int:
    """The tile side at which two stages of the shortest K step fill L0A or L0B."""
    room = chip.l0a if of_a else chip.l0b
    return min(int(room / (2 * case.k_unit * cube_bytes(case, of_a))) & -FRACTAL, MOST_L0_LOAD_FRACTALS * FRACTAL)


@jitable
def widest_tile(chip: Chip, case: Case, tile_m: int, l0c_stages: int) -> int:
    """The most columns that go with `tile_m` rows; 0 if there are none."""
    columns = min(chip.l0c // (l0c_stages * ACCUMULATOR_BYTES * tile_m), longest_side(chip, case, False))
    columns = min(columns, scaled_columns(chip)) if fills_scale_buffer(chip, case) else columns
    return min(columns, chip.bt // ACCUMULATOR_BYTES if case.has_bias else columns) & -FRACTAL
