"""What each term of the memory system adds to a kernel, in the model and in the simulator, by arithmetic.

A step of 128 x 128 x 64 bf16 loads 16,384 B of A and as much of B. GM and a core move 64 and 128 B a tick.
"""

import pytest
from pytest import approx

from pipeline.bmm.plans import PER_CORE, PER_ITEM
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import load_machine
from pipeline.sim.simulate import simulate
from tests.sim.kernels import kernel, round_machine

STEP, NS = (128, 128, 64), 1 / 1.65
SQUARE = {"m": 128, "n": 128, "k": 64}
WARM = {"l2_warm_share.bf16": 1}


def totals(machine, cases, plans):
    return time_plans(cases, plans, machine).total[0], simulate(cases, plans, machine, False).total_ticks


def added(term, case=SQUARE, tile=STEP, others=None, **plan):
    """Ticks that a term adds, in the model and in the simulator."""
    cases, plans = kernel(case, tile, **plan)
    before, after = (totals(round_machine(**(others or {}) | extra), cases, plans) for extra in ({}, term))
    return after[0] - before[0], after[1] - before[1]


def both(ticks):
    return approx((ticks, ticks), abs=1)


def test_one_core_draws_only_its_share_of_gm():
    assert added({"core_gm_share": 0.25}) == both(32768 / 16 - 32768 / 64)
    assert added({"core_gm_share": 0.25}, others=WARM) == both(0)


@pytest.mark.parametrize(("wait", "b_ticks"), [(0, 16384 / 4 / 8), (1, 16384 / 8)])
def test_cores_that_share_a_fetch_draw_a_part_each_unless_they_wait_for_all(wait, b_ticks):
    # Four cores read their own A and one B. Each draws 8 B a tick, and before that 128.
    term = {"core_gm_share": 8 / 4096, "shared_wait_share": wait}
    assert added(term, SQUARE | {"m": 512}, others={"gm": 4096}, cores=4) == both(16384 / 8 + b_ticks - 256)


def test_queued_loads_that_miss_wait_longer_once():
    case, term = SQUARE | {"k": 192}, {"miss_latency_ns": 100 * NS}
    assert added(term, case, l1_stages=4) == both(100)
    assert added(term, hold_a=PER_CORE, hold_b=PER_CORE) == both(100)
    assert added(term, case, others=WARM, l1_stages=4) == both(0)


def test_a_part_of_a_line_takes_l2_bandwidth():
    # A's rows are 128 B, and take half of the other 384 B too. Two loads are unqueued, at 64 B a tick.
    others = WARM | {"l2": 64}
    assert added({"l2_line_share": 0.5}, SQUARE | {"k": 128}, others=others, l0c_stages=2) == both(2 * 128 * 192 / 64)


def test_cores_that_read_one_address_slow_each_other():
    # B takes 4 x 16,384 / 64 ticks, and each of three rivals adds a tenth.
    assert added({"shared_read_share": 0.1}, SQUARE | {"m": 512}, others=WARM | {"l2": 64}, cores=4) == both(0.3 * 1024)


def test_gm_works_on_while_cores_that_are_out_of_step_load_from_l2():
    # An item's A takes 4 x 16,384 / 256 ticks from GM, and its B 128 from L2. Out of step, GM alone sets the pace.
    term, others = {"in_step_share": 0}, {"gm": 256, "l2": 4096, "write": 1024}
    few, many = (added(term, SQUARE | {"m": 512 * rounds}, others=others, cores=4, l0c_stages=2) for rounds in (9, 17))
    assert (many[0] - few[0], many[1] - few[1]) == both(-8 * 128)
    assert added(term, others=others) == both(0)


def test_the_cube_pauses_once_for_each_chunk():
    others = WARM | {"l2": 4096, "core": 4096}
    for chunk, chunks in ((128, 4), (256, 2)):
        assert added({"chunk_pause_ns": 100 * NS}, SQUARE | {"k": 512}, others=others, k_l1=chunk) == both(100 * chunks)


def test_loads_pause_once_for_each_item():
    term, case, others = {"item_pause_ns": 100 * NS}, SQUARE | {"m": 512}, WARM | {"core": 32}
    assert added(term, case, others=others, l0c_stages=2) == both(4 * 100)
    assert added(term, case, others=others, l0c_stages=2, single_core_m=256) == both(2 * 100)


def test_a_bias_adds_to_an_items_pause():
    term, case, others = {"bias_pause_ns": 100 * NS}, SQUARE | {"m": 512}, WARM | {"core": 32}
    assert added(term, case | {"has_bias": True}, others=others, l0c_stages=2) == both(4 * 100)
    assert added(term, case, others=others, l0c_stages=2) == both(0)


def test_an_item_is_set_up_while_it_waits_for_the_one_slot_of_a_held_operand():
    term, case, others = {"item_pause_ns": 100 * NS}, SQUARE | {"m": 512}, WARM | {"core": 32}
    assert added(term, case, others=others, single_core_m=256, hold_b=PER_ITEM, l1_stages_b=1) == both(0)


def test_gm_serves_other_cores_while_one_pauses():
    # Four cores wait 4 x 16,384 / 64 ticks for each item's A, which hides a pause of 100 unless they run in step.
    for in_step, each_round in ((1, 100), (0, 0)):
        term, others = {"item_pause_ns": 100 * NS}, {"l2": 4096, "write": 1024, "in_step_share": in_step}
        few, many = (added(term, SQUARE | {"m": 512 * n}, others=others, cores=4, l0c_stages=2) for n in (9, 17))
        assert (many[0] - few[0], many[1] - few[1]) == both(8 * each_round)


@pytest.mark.parametrize("unit_flag", [False, True])
def test_the_cube_pauses_before_it_uses_its_one_l0c_buffer_again(unit_flag):
    term, case, others = {"tile_pause_ns": 100 * NS}, SQUARE | {"m": 512, "k": 256}, WARM | {"l2": 4096, "core": 4096}
    assert added(term, case, others=others, l0c_stages=1, fixpipe_unitflag=unit_flag) == both(3 * 100)
    assert added(term, case, others=others, l0c_stages=2, fixpipe_unitflag=unit_flag) == both(0)


def test_with_the_unit_flag_the_next_tile_follows_fixp_through_the_buffer():
    # Each tile's write grows from 512 ticks, which two MMADs hide, to 1,024. The last one is the drain.
    case, others = SQUARE | {"m": 512, "k": 256}, WARM | {"l2": 4096, "core": 4096, "write": 64}
    assert added({"write": 32}, case, others=others, l0c_stages=1, fixpipe_unitflag=True) == both(4 * 512)


def test_small_inputs_lose_only_their_share_of_the_ramp_up():
    term, cores = {"ramp_up_ns": 1000 * NS}, round_machine().device.cube_core_count
    assert added(term) == both(1000 * 32768 / (cores * 160 * 1024))
    assert added(term, SQUARE | {"k": 16384}, k_l1=256) == both(1000)


def test_a_core_draws_a_share_of_the_sector_that_a_short_row_leaves_unused():
    # Rows of 64 B use half of a sector. A core draws 16 B a tick, and the other operand's rows are whole.
    others = {"core_gm_share": 0.25}
    assert added({"depth_fetch_share": 0.5}, SQUARE, (128, 128, 32), others, k_l1=32) == both(16384 / 4 / 16)


def test_rows_that_lie_32_kib_apart():
    # A's 128 rows of 512 B take 10 ticks each in every chunk, where their bytes took 65,536 / 64.
    term = {"clashing_row_ns": 10 * NS}
    assert added(term, SQUARE | {"k": 16384}, k_l1=256) == both(64 * (1280 - 1024))
    assert added(term, SQUARE | {"k": 12288}, k_l1=256) == both(0)


def test_a_long_unaligned_row_pays_for_each_line():
    # Half of A's rows start inside a sector. Each 512 B of them take 40 ticks, however they are cut into chunks.
    machine, case = round_machine(unaligned_row_ns=40 * NS), SQUARE | {"k": 2048 + 32}
    short, long = (time_plans(*kernel(case, (128, 128, 32), k_l1=k, l1_stages=1), machine).mte2[0] for k in (256, 512))
    assert long == approx(short, rel=0.1)


def test_rows_that_start_inside_a_sector():
    # Three in four of A's 128 rows of 288 B do. They take 10 ticks each, and the bytes alone took 36,864 / 64.
    assert added({"unaligned_row_ns": 10 * NS}, SQUARE | {"k": 144}, (128, 128, 48), k_l1=144) == both(960 - 576)


def test_rows_that_cross_a_line():
    # A's rows of 512 B are 1,536 B apart, then 1,280 B. Only of those, every second one crosses.
    costs = {"split_row_ns": 40 * NS}
    assert added(costs, SQUARE | {"k": 768}, k_l1=256) == both(0)
    assert time_plans(*kernel(SQUARE | {"k": 640}, STEP, k_l1=256), round_machine(**costs)).mte2[0] == approx(
        2.5 * 64 * 40 + 640 * 256 / 64
    )


def test_a_crossed_line_wastes_gm():
    # The same rows. Half of them take 256 B more of GM.
    case, costs = SQUARE | {"k": 640}, round_machine(split_row_bytes=256)
    assert time_plans(*kernel(case, STEP, k_l1=256), costs).mte2[0] == approx((128 * 1280 * 1.25 + 640 * 256) / 64)


def test_write_backs_hide_behind_the_cube_while_gm_has_time():
    # 268 MB of output in 64 rounds. Without a clean reserve, each write after L2 is full waits for GM.
    cases, plans = kernel(
        {"m": 32768, "n": 4096, "k": 256}, (256, 256, 64), 32, k_l1=256, fixpipe_unitflag=True, swizzle_w=4
    )
    cube = 64 * 16 * 16 * 16
    for share, least, most in ((0, 1.1, 1.4), (0.04, 1, 1.1)):
        machine = load_machine(params="datasheet", overrides={"l2_clean_share": share})
        assert all(least < ticks / cube < most for ticks in totals(machine, cases, plans))


def test_the_910b_converts_a_large_odd_operand_first():
    machine = load_machine("Ascend910B2", "datasheet", {"unaligned_row_ns": 10})
    even, odd, small = (
        kernel({"m": m, "n": 1024, "k": k}, (128, 256, 64), 24, k_l1=256)
        for m, k in ((1024, 1152), (1024, 1151), (1008, 1151))
    )
    launches = [time_plans(*plan, machine).launch[0] / 1800 for plan in (even, odd, small)]
    # Read latency, A at 1.6 TB/s, write latency and the barrier.
    assert launches == approx([0.6, 0.6 + 0.3 + 1024 * 1151 * 2 / 1.6e6 + 0.15 + 0.5, 0.6])
    assert totals(machine, *odd) == approx([totals(machine, *odd)[0]] * 2, rel=0.1)
    assert max(totals(machine, *odd)) < min(totals(machine, *small))


@pytest.mark.parametrize(
    ("case", "converted_bytes"),
    [
        ({"m": 64, "n": 128, "k": 1151}, 0),
        ({"m": 64, "n": 128, "k": 1151, "dtype_c": "fp32"}, 64 * 1151 * 2),
        ({"m": 4096, "n": 16384, "k": 6656}, 16384 * 6656 * 2),
        ({"m": 4080, "n": 16384, "k": 6656}, 0),
        ({"m": 4096, "n": 7168, "k": 16384, "trans_b": True}, 7168 * 16384 * 2),
        ({"m": 8192, "n": 7168, "k": 16384, "trans_b": True}, 0),
    ],
)
def test_the_910b_also_converts_for_an_fp32_output_and_for_some_clashing_pitches(case, converted_bytes):
    machine = load_machine("Ascend910B2", "datasheet", {"unaligned_row_ns": 10})
    launch = time_plans(*kernel(case, (64, 128, 64), k_l1=256), machine).launch[0] / 1800
    assert launch == approx(0.6 + (0.95 + converted_bytes / 1.6e6) * bool(converted_bytes))
