"""Each term of the formula, on a chip with round numbers.

One step is a 128 x 128 x 64 tile of bf16. It loads 16,384 B of A and as much of B, which take 64 + 64 ticks into L0,
and then 8 x 8 x 4 = 256 ticks of the cube. A tile's output is 32,768 B, which FIXP writes in 256 ticks at best.
"""

import pytest
from pytest import approx

from pipeline.bmm.nest import nest_of
from pipeline.bmm.plans import PER_CORE, PER_ITEM, SPECIAL, STREAM_K
from pipeline.bmm.timing.bandwidth import Transfers
from pipeline.bmm.timing.item_work import cube_work
from pipeline.bmm.timing.pace import cube_pace
from pipeline.bmm.timing.terms import BOTTLENECKS
from pipeline.bmm.timing.total import time_plans
from tests.sim.kernels import DATASHEET, kernel, round_machine

STEP, LARGE_STEP = (128, 128, 64), (256, 256, 64)
FAST = {"gm": 512, "core": 512, "write": 128}  # A step's loads take 64 ticks.
MIB = 2**20
L2_MIB = DATASHEET.device.l2_size_bytes / MIB


def timed(machine, m=128, n=128, k=64, case=None, tile=STEP, **plan):
    return time_plans(*kernel({"m": m, "n": n, "k": k} | (case or {}), tile, **plan), machine)[0]


def one_item(machine, k, **fields):
    (case,), (plan,) = kernel({"m": 128, "n": 128, "k": k}, STEP, **fields)
    chip = machine.chips[0]
    return chip, plan, cube_work(chip, case, plan, nest_of(case, plan), 1, 128, 128, k)


def test_one_step_passes_each_pipe_in_turn():
    timing = timed(round_machine(write=128))
    assert (timing.mte2_gm, timing.mte1, timing.mmad, timing.fixpipe) == approx((32768 / 64, 128, 256, 256))
    assert timing.total == approx(512 + 128 + 256 + 256)


def test_launch_waits_for_the_last_core():
    machine = round_machine(launch=100, core_start_ns=200 / 1.65)
    assert timed(machine, m=512, cores=4).launch == approx(100 + 200 * 3 / 4)


@pytest.mark.parametrize(
    ("costs", "ticks"),
    [
        ({"t_cmd": 10}, 4 * 10 + 65536 / 64),
        ({"core": 32}, 65536 / 32),
        ({"row_cost": 10}, 2 * 128 * 10 + 32768 / 64),  # B's rows are whole, and count as one.
        ({"saturation_bytes": 32768}, 2 * 65536 / 64),
        ({"gm_row_bytes": 512}, 4 * 32768 / 64 + 32768 / 64),  # A's rows are 128 B.
    ],
)
def test_the_loads_of_two_steps(costs, ticks):
    assert timed(round_machine(**costs), k=128).mte2 == approx(ticks)


def test_cores_share_l2():
    timing = timed(round_machine(gm=4096, l2=256), m=1024, cores=8)
    assert timing.mte2 == approx(32768 / (256 / 8))
    assert timing.mte2_gm == approx(9 * 16384 / 4096)


def test_each_further_core_adds_to_a_shared_miss():
    timing = timed(round_machine(shared_miss_share=0.5), m=512, cores=4)
    assert timing.gm == approx((4 * 16384 + 16384 * (1 + 3 * 0.5)) / 64)


def test_cores_that_drift_apart_take_turns_at_gm():
    # In step, A waits 3,072 ticks for GM and B waits for the core's own rate. Apart, both go at the core's rate.
    alone = 262144 / 100
    in_step, apart = 192 * 1024 * 2 / 128 + alone, 2 * alone
    timing = timed(round_machine(gm=128, core=100), m=192, k=1024, cores=2)
    assert timing.mte2 == approx(0.3 * in_step + 0.7 * apart)


def test_an_operand_held_per_core_is_loaded_once():
    timing = timed(round_machine(), m=512, hold_b=PER_CORE)
    assert (timing.dma_cmd_count, timing.mte2) == approx((4 + 1, 5 * 16384 / 64))


def test_the_bias_is_a_load_and_a_move_to_its_table():
    timing = timed(round_machine(), case={"has_bias": True})
    assert (timing.dma_cmd_count, timing.mte1) == approx((3, 128 + 128 * 4 / 32))


def test_fixp_is_held_by_the_write_rate():
    timing = timed(round_machine(write=8))
    assert (BOTTLENECKS[timing.bottleneck], timing.steady) == ("FIXPIPE", approx(32768 / 8))
    assert (timing.lead_in, timing.drain) == approx((512 + 128 + 256, 0))


def test_scalar_time_goes_by_instructions():
    # Each of two steps has two loads, two L0 loads and an MMAD. Then comes one FIXP.
    timing = timed(round_machine(scalar_issue=1000), k=128)
    assert (BOTTLENECKS[timing.bottleneck], timing.steady) == ("SCALAR", approx(11 * 1000))


def test_fill_and_drain_around_the_cube():
    latencies = {"read_latency": 30, "mte1_latency": 5, "mmad_latency": 7, "fixp_latency": 3, "write_latency": 20}
    timing = timed(round_machine(**FAST, **latencies), k=1024)
    assert (timing.lead_in, timing.steady, timing.drain) == approx((30 + 64 + 5 + 128 + 7, 16 * 256, 3 + 256 + 20))
    assert timing.stall == approx(0, abs=1e-6)


def test_fill_and_drain_around_the_loads():
    timing = timed(round_machine(write=128, read_latency=30), k=1024)
    assert (timing.lead_in, timing.steady, timing.drain) == approx((30, 16 * 512, 128 + 256 + 256))
    assert timing.stall == approx(0, abs=1e-6)


def test_one_l0_stage_stalls_the_cube_for_each_later_l0_load():
    assert timed(round_machine(**FAST), k=1024, l0_stages=1).stall == approx(15 * 128)


def test_one_l1_stage_stalls_each_later_load_for_its_latency_and_the_l0_load():
    assert timed(round_machine(read_latency=100), k=1024, l1_stages=1).stall == approx(15 * (100 + 128))


@pytest.mark.parametrize(
    ("buffers", "stall"),
    [({"l0c_stages": 1}, 3 * 1024), ({"l0c_stages": 1, "fixpipe_unitflag": True}, 3 * 512), ({"l0c_stages": 2}, 0)],
)
def test_one_l0c_buffer_stalls_the_cube_while_each_tile_is_written(buffers, stall):
    # Four tiles, each written in 1,024 ticks. The unit flag hides the MMAD of 256 on either side.
    timing = timed(round_machine(gm=512, core=512, write=32), m=512, k=512, l1_stages=4, **buffers)
    assert timing.stall == approx(stall, abs=1e-6)


def test_loads_stop_while_the_one_l0c_buffer_is_written():
    # From the last load come an L0 load, an MMAD and 4,096 ticks of writing. Four loads of 512 fit into L1 and L0
    # meanwhile, and the next one waits for a further MMAD.
    timing = timed(round_machine(gm=4096, core=64, write=8), m=256, k=1024, single_core_m=256)
    assert timing.stall == approx(128 + 256 + 4096 - 4 * 512 + 256)


def test_that_stall_counts_once_where_the_tiles_are_two_items():
    timing = timed(round_machine(write=8), k=1024, case={"batch_a": 2, "batch_b": 2})
    assert timing.total == approx(2 * 16 * 512 + (128 + 256 + 4096 - 4 * 512 + 256) + 128 + 256 + 4096)


def test_an_operand_in_one_slot_is_loaded_only_when_the_item_before_has_left_l1():
    # B's 512 ticks, A's first 64 and an L0 load of 128 begin one L0 load after the last but one step does.
    fields = {"hold_b": PER_ITEM, "l1_stages_b": 1, "l0c_stages": 2, "k_l1": 128, "case": {"batch_a": 2, "batch_b": 2}}
    timing = timed(round_machine(**FAST), k=1024, **fields)
    assert timing.stall == approx(128 + 512 + 64 + 128 - 2 * 256)


def test_the_cube_waits_for_a_held_operand_beyond_its_buffered_work():
    # A takes 1,000 ticks; the latency and B's first chunk 100 each. A chunk in L1 and two steps in L0 hide a part.
    chip, plan, work = one_item(round_machine(), k=256, hold_a=PER_ITEM, l0c_stages=2)
    assert cube_pace(chip, plan, work, Transfers(1400, 1000, 64, 100)).period == approx(4 * 256 + 1200 - 3 * 256)


def test_the_busiest_core_gets_its_share_of_edge_tiles():
    # Each of three batches has a whole tile and a half one. Of the five rounds after the first, two count as halves.
    timing = timed(round_machine(), m=192, case={"batch_a": 3, "batch_b": 3})
    assert timing.mmad == approx((4 + 2 / 2) * 256)


def test_stream_k_adds_its_reduction_to_the_drain():
    # Each of 8 vector cores reads 4 slices of 8 x 64 fp32, adds them at 128 a tick, and writes 8 x 64 bf16.
    reduction = 100 + 4 * 512 * 4 / 128 + 3 * 512 / 128 + 512 * 2 / 64
    machine = round_machine(gm=4096, barrier=100)
    timing = timed(machine, 64, 64, 1024, tile=(64, 64, 64), cores=4, branch=STREAM_K, single_core_k=256)
    assert timing.reduce == approx(reduction)
    assert timing.drain == approx(64 + 64 + 64 * 64 * 4 / 64 + reduction)


def test_k_slices_over_two_rounds_are_summed_in_two_passes():
    one_pass = 4 * 512 * 4 / 128 + 3 * 512 / 128 + 512 * 2 / 64
    machine = round_machine(gm=4096, barrier=100)
    timing = timed(machine, 64, 64, 1024, tile=(64, 64, 64), cores=2, branch=STREAM_K, single_core_k=256)
    assert (timing.mmad, timing.reduce) == approx((2 * 4 * 64, 100 + 2 * one_pass))


@pytest.mark.parametrize(("stages", "total"), [(1, 4 * (4 + 16 + 128)), (2, 4 + 16 + 4 * 128)])
def test_special_overlaps_its_stores_only_with_two_stages(stages, total):
    # An item loads 256 B, multiplies 4,096 elements at 256 a tick, and stores 8,192 B.
    batches = {"batch_a": 4, "batch_b": 4}
    timing = timed(round_machine(), 64, 64, 1, batches, (64, 64, 16), branch=SPECIAL, l1_stages=stages, l0_stages=1)
    assert (timing.mmad, timing.total) == approx((4 * 16, total))


def test_the_second_band_reads_again_what_the_first_pushed_out_of_l2():
    # A is 32 MiB, B 256 and the output 64. A band is half of A and of the output, and all of B.
    timing = timed(round_machine(), 2048, 16384, 8192, tile=LARGE_STEP, cores=32, swizzle_w=4)
    assert timing.gm_read_bytes / MIB == approx(32 + 256 + 256 * (1 - L2_MIB / (16 + 32 + 256)))


def test_a_round_larger_than_l2_shares_nothing_with_the_next():
    # Each of two rounds is 4 x 8 tiles: all 128 MiB of A, and half of the 512 of B.
    timing = timed(round_machine(), 1024, 4096, 65536, tile=LARGE_STEP, cores=32, swizzle_w=4)
    assert timing.gm_read_bytes / MIB == approx(2 * 128 + 512)


def test_a_broadcast_matrix_is_read_again_if_l2_cannot_keep_it():
    # Each of the 64 matrices of B, 2 MiB each, is used twice, with 64 batches between.
    shapes = {"batch_a": 128, "batch_shape_a": "2x64", "batch_b": 64, "batch_shape_b": "1x64"}
    assert timed(round_machine(), k=8192, case=shapes).gm_read_bytes / MIB == approx(128 * 2 + 2 * 64 * 2)


def test_output_reaches_gm_only_beyond_l2():
    assert timed(round_machine()).gm_write_bytes == 0
    timing = timed(round_machine(), 16384, 16384, tile=LARGE_STEP, cores=32, swizzle_w=4)
    assert timing.gm_write_bytes / MIB == approx(512 * (1 - L2_MIB / (2 + 2 + 512)))


def test_a_timing_method_leaves_l2_warm_or_dirty():
    # A, B and the output are 65,536 B, which is 1.25 times the warm room.
    warm = round_machine(**{"l2_warm_share.bf16": 65536 / 1.25 / (L2_MIB * MIB)})
    assert timed(warm).gm_read_bytes == approx(0.25 * 32768)
    # Half of all that enters L2 pushes out dirty data, and the loads wait for their part of it.
    dirty = timed(round_machine(**{"l2_dirty_share.bf16": 0.5}))
    assert (dirty.gm_write_bytes, dirty.mte2) == approx((0.5 * 65536, 1.5 * 32768 / 64))
