"""Small programs against tick counts worked out by hand.

A block of 64 x 64 bf16 is 8,192 B: 128 ticks at the round chip's GM rate, 64 at one core's cap, 32 to L0, 64 on
the cube, and 128 to write.
"""

import dataclasses

import pytest

from pipeline.bmm.plans import MERGE_BATCH, PER_CORE, SPECIAL, STREAM_K
from pipeline.sim import places
from pipeline.sim.engine.clock import DeadlockError
from pipeline.sim.listing import Listing
from pipeline.sim.places import A_READY, L0_READY, L0C_READY, LOAD_CHUNK_A, MMAD, MOVE_A, STORE_TILE
from pipeline.sim.simulate import simulate
from tests.sim.kernels import DATASHEET, kernel, round_machine, run_uncompiled, spans

BLOCK = 8192
TILE = (64, 64, 64)


def listing(**options):
    return Listing({"m": 6400, "n": 64, "k": 64}, *TILE, **options)


def loads(*blocks_of_each_core):
    program = listing()
    for core, blocks in enumerate(blocks_of_each_core):
        for block in blocks:
            program.add(LOAD_CHUNK_A, core, (block, 0, 0))
    return program


def half_rows():
    program = Listing({"m": 64, "n": 64, "k": 128}, *TILE)
    program.add(LOAD_CHUNK_A, 0, (0, 0, 0))
    return program


def with_l2(machine, blocks):
    return dataclasses.replace(machine, device=dataclasses.replace(machine.device, l2_size_bytes=blocks * BLOCK))


def test_queued_loads_pay_t_cmd_each_and_the_latency_once():
    run = loads([0, 1, 2]).run(round_machine(read_latency=500, t_cmd=10), events=True)
    assert spans(run, "MTE2") == [(0, 638), (0, 776), (0, 914)]


def test_short_rows_outweigh_bandwidth():
    assert half_rows().run(round_machine(t_cmd=10, row_cost=5)).total_ticks == 10 + 64 * 5


def test_whole_rows_are_one_run():
    assert loads([0]).run(round_machine(row_cost=5, gm_row_bytes=256)).total_ticks == 128


def test_short_rows_waste_gm_bandwidth():
    assert half_rows().run(round_machine(gm_row_bytes=256)).total_ticks == 2 * 128


def test_a_core_that_asks_for_data_under_way_adds_to_the_fetch():
    assert loads([0], [0], [0]).run(round_machine(shared_miss_share=0.25)).total_ticks == 128 * 1.5


def test_more_cores_start_later():
    case, late = {"m": 256, "n": 64, "k": 64}, round_machine(core_start_ns=1000 / 1.65)
    assert spans(simulate(*kernel(case, TILE, 4), late, True), "MTE2")[0][0] == 750
    assert spans(simulate(*kernel(case, TILE, 1), late, True), "MTE2")[0][0] == 0


def test_a_small_block_wastes_gm_bandwidth_but_no_bytes():
    run = loads([0]).run(round_machine(saturation_bytes=4 * BLOCK))
    assert (run.total_ticks, run.gm_read_bytes) == (4 * 128, BLOCK)


def test_a_pipe_holds_sixteen_instructions():
    run = loads(range(18)).run(round_machine(), events=True)
    assert [start for start, _ in spans(run, "MTE2")] == [0] * 16 + [128, 256]


def test_short_instructions_are_not_rounded_up_one_by_one():
    assert loads(range(100)).run(round_machine(t_cmd=0.25)).total_ticks == 100 * 128 + 25


def test_cores_share_gm_and_the_last_one_gets_all_of_it():
    run = loads([0], [1, 2]).run(round_machine(), events=True)
    assert spans(run, "MTE2", core=0) == [(0, 256)]
    assert spans(run, "MTE2", core=1) == [(0, 256), (0, 384)]


def test_a_hit_runs_at_the_core_cap_or_its_share_of_l2():
    assert loads([0, 0]).run(round_machine()).total_ticks == 128 + 64
    four = loads(*[[0, 0]] * 4)
    assert four.run(round_machine(l2=256)).total_ticks == 128 + 128


def test_a_hit_on_a_block_in_flight_ends_with_the_fill():
    run = loads([0], [0]).run(round_machine(), events=True)
    assert spans(run, "MTE2", core=1) == [(0, 128)]
    assert (run.gm_read_bytes, run.l2_read_bytes) == (BLOCK, BLOCK)


@pytest.mark.parametrize(
    ("order", "misses"), [([0, 1, 0, 1], 2), ([0, 1, 2, 0, 1, 2], 6), ([0, 1, 0, 2, 0], 3), ([0, 1, 0, 2, 1], 4)]
)
def test_l2_evicts_the_least_recently_used(order, misses):
    assert loads(order).run(with_l2(round_machine(), 2)).gm_read_bytes == misses * BLOCK


def test_the_load_that_evicts_dirty_output_pays_for_it():
    program = listing()
    program.add(STORE_TILE, sets=[places.L0C_FREE])
    program.add(LOAD_CHUNK_A, waits=[places.L0C_FREE])
    assert program.run(with_l2(round_machine(), 2)).total_ticks == 128 + 128
    assert program.run(with_l2(round_machine(), 1)).total_ticks == 128 + 2 * 128


def test_l2_starts_as_a_timing_method_left_it():
    assert loads([0]).run(round_machine(**{"l2_dirty_share.bf16": 1})).total_ticks == 2 * 128
    assert loads([0]).run(round_machine(**{"l2_warm_share.bf16": 1})).total_ticks == 64


def chain(**options):
    program = listing(**options)
    program.add(LOAD_CHUNK_A, sets=[A_READY])
    program.add(MOVE_A, waits=[A_READY], sets=[L0_READY])
    program.add(MMAD, waits=[L0_READY], sets=[L0C_READY])
    program.add(STORE_TILE, waits=[L0C_READY])
    return program


def test_each_pipe_waits_for_the_one_before():
    machine = round_machine(launch=1000, mte1_latency=30, mmad_latency=24, fixp_latency=26, write_latency=100)
    run = chain().run(machine, events=True)
    events = [(e["pipe"], e["waits_for"], e["start_tick"], e["end_tick"]) for e in run.events.to_pylist()]
    assert events == [
        ("SCALAR", None, 0, 1000),
        ("SCALAR", "FIXP", 1432, 1532),
        ("MTE1", "MTE2", 1000, 1128),
        ("MTE1", None, 1128, 1190),
        ("MTE2", None, 1000, 1128),
        ("CUBE", "MTE1", 1000, 1190),
        ("CUBE", None, 1190, 1278),
        ("FIXP", "CUBE", 1000, 1278),
        ("FIXP", None, 1278, 1432),
    ]
    assert run.total_ticks == 1532


def test_with_the_unit_flag_fixp_starts_with_the_mmad_and_cannot_end_before_it():
    assert spans(chain(unit_flag=True).run(round_machine(), events=True), "FIXP") == [(160, 288)]
    slow_cube = round_machine(**{"cube_factor.bf16": 0.25})
    assert spans(chain(unit_flag=True).run(slow_cube, events=True), "FIXP") == [(160, 160 + 256)]


def test_a_slow_scalar_unit_leaves_no_waits():
    run = chain().run(round_machine(scalar_issue=200), events=True)
    assert spans(run, "SCALAR") == [(0, 800)]
    assert spans(run, "CUBE") == [(600, 664)]
    assert "wait" not in run.events["kind"].to_pylist()


def test_a_deadlock_names_the_waits():
    program = listing()
    program.add(LOAD_CHUNK_A, 1, waits=[places.A_FREE], sets=[A_READY])
    program.add(MOVE_A, 1, waits=[A_READY], sets=[places.A_FREE])
    with pytest.raises(DeadlockError, match=r"core 1 AIC MTE1 waits for A_READY from MTE2.*MTE2 waits for A_FREE"):
        program.run(round_machine())


def test_a_flag_holds_eight_sets():
    program = listing()
    for _ in range(9):
        program.add(MOVE_A, sets=[L0_READY])
    with pytest.raises(ValueError, match="more than 8 times"):
        program.run(round_machine())


FOUR_STEPS = {"m": 64, "n": 64, "k": 256}
FAST_MEMORY = {"gm": 1e5, "l2": 1e5, "core": 8192}  # A block takes one tick.


@pytest.mark.parametrize(
    ("fields", "chip", "ticks"),
    [
        # Eight loads back to back, then B to L0, the MMAD and the store.
        ({}, {}, 8 * 128 + 32 + 64 + 128),
        # One slot each: the next A loads while B does, so only B's last move and the MMAD are exposed.
        ({"l1_stages": 1}, {}, 8 * 128 + 32 + 64 + 128),
        # ... but every refill then meets the latency: B's slot is free 32 ticks after its load, and is full 628 later.
        ({"l1_stages": 1}, {"read_latency": 500}, 500 + 256 + 3 * (32 + 500 + 128) + 32 + 64 + 128),
        ({}, FAST_MEMORY, 1 + 64 + 4 * 64 + 128),
        ({"l0_stages": 1}, FAST_MEMORY, 1 + 4 * (64 + 64) + 128),
        ({"fixpipe_unitflag": True}, FAST_MEMORY, 1 + 64 + 3 * 64 + 128),
        ({"direct_out": True}, {"write": 128, "gm": 32}, 8 * 256 + 32 + 64 + 256),
    ],
)
def test_one_tile_of_four_steps(fields, chip, ticks):
    assert simulate(*kernel(FOUR_STEPS, TILE, **fields), round_machine(**chip), False).total_ticks == ticks


@pytest.mark.parametrize(("stages", "ticks"), [(1, 65 + 3 * (64 + 128)), (2, 65 + 64 + 3 * 128)])
def test_a_second_l0c_slot_overlaps_the_store(stages, ticks):
    three_tiles = kernel({"m": 192, "n": 64, "k": 64}, TILE, l0c_stages=stages)
    assert simulate(*three_tiles, round_machine(**FAST_MEMORY), False).total_ticks == ticks


@pytest.mark.parametrize(
    ("fields", "from_gm", "from_l2"),
    [({}, 4, 2), ({"bypass_b": True}, 6, 0), ({"hold_b": PER_CORE}, 4, 0)],
)
def test_an_operand_used_three_times(fields, from_gm, from_l2):
    run = simulate(*kernel({"m": 192, "n": 64, "k": 64}, TILE, **fields), round_machine(), False)
    assert (run.gm_read_bytes, run.l2_read_bytes) == (from_gm * BLOCK, from_l2 * BLOCK)


def test_tile_order_decides_the_hits():
    """Two rows of eight tiles. Row by row, B's eight blocks are gone when they are wanted again."""
    case, machine = {"m": 128, "n": 512, "k": 64}, with_l2(round_machine(), 5)
    misses = [
        simulate(*kernel(case, TILE, swizzle_w=width, direct_out=True), machine, False).gm_read_bytes / BLOCK
        for width in (0, 2)
    ]
    assert misses == [2 + 16, 2 + 8]


def test_pieces_of_the_last_round_hit_what_whole_tiles_loaded():
    cut = kernel({"m": 192, "n": 64, "k": 64}, TILE, cores=2, tail_m_main=64, tail_n_main=32)
    run = simulate(*cut, round_machine(), False)
    assert (run.gm_read_bytes, run.l2_read_bytes) == (4 * BLOCK, 3 * BLOCK)


def test_merged_batches_make_one_cube_instruction():
    case = {"batch_a": 4, "batch_b": 4, "m": 4, "n": 10, "k": 64}
    merged = kernel(case, (16, 16, 64), branch=MERGE_BATCH, b_l1=4, b_l0=4, merge_b0=4)
    run = simulate(*merged, round_machine(), True)
    assert [(e["m"], e["n"], e["k"]) for e in run.events.to_pylist() if e["op"] == "MMAD"] == [(16, 64, 64)]
    assert (run.flops, run.written_bytes) == (2 * 16 * 40 * 64, 4 * 4 * 10 * 2)


def test_streamk_reduces_after_the_barrier():
    """Two slices. Each vector core sums 16 rows of both: 8,192 B in, 1,024 additions and 2,048 B out."""
    sliced = kernel({"m": 64, "n": 64, "k": 128}, TILE, cores=2, branch=STREAM_K, single_core_k=64)
    run = simulate(*sliced, round_machine(write_latency=100, barrier=1000), True)
    written = 2 * 256 + 32 + 64 + 256 + 100
    assert spans(run, "MTE2", "wait", core=1, subcore="AIV1") == [(0, written), (written, written + 1000)]
    assert run.total_ticks == written + 1000 + 64 + 1024 // 128 + 32 + 100


def test_k_slices_of_the_last_round_run_before_the_last_full_round():
    mixed = kernel({"m": 192, "n": 64, "k": 128}, TILE, cores=2, branch=STREAM_K, tail_k_cnt=2)
    run = simulate(*mixed, round_machine(), True)
    stores = [e["bytes"] for e in run.events.to_pylist() if e["op"] == "FIX_L0C_TO_DST" and e["core"] == 0]
    assert stores == [2 * BLOCK, BLOCK]
    assert spans(run, "MTE3", subcore="AIV0")[0][1] < spans(run, "FIXP")[-1][1]


@pytest.mark.parametrize(("k", "ticks"), [(0, 16 + 128), (1, 2 + 2 + 16 + 128)])
def test_k_of_0_and_1_run_on_a_vector_core(k, ticks):
    run = simulate(*kernel({"m": 64, "n": 64, "k": k}, TILE, branch=SPECIAL), round_machine(), True)
    assert (run.total_ticks, run.flops) == (ticks, 0)
    assert set(run.events["subcore"].to_pylist()) == {"AIV0"}


def test_the_engine_gives_the_same_as_plain_python(monkeypatch):
    mixed = kernel({"m": 192, "n": 64, "k": 128, "has_bias": True}, TILE, cores=2, branch=STREAM_K, tail_k_cnt=2)
    expected = simulate(*mixed, DATASHEET, True)
    run_uncompiled(monkeypatch)
    assert simulate(*mixed, DATASHEET, True) == expected
