"""The replay passes right programs and finds each kind of planted fault."""

import dataclasses

import numpy as np
import pytest

from pipeline.bmm.plans import ITER_BATCH, MERGE_BATCH, PER_CORE, PER_ITEM, SPECIAL, STREAM_K, TO_MATMUL
from pipeline.hardware.dtypes import DTYPES
from pipeline.sim import places
from pipeline.sim.lower.lowering import lower
from pipeline.sim.replay.hazards import ReplayError
from pipeline.sim.replay.number_formats import rounded
from pipeline.sim.replay.reference import check_program
from pipeline.sim.replay.run import replay
from tests.sim.kernels import DATASHEET, kernel, run_uncompiled

TILE = (16, 16, 16)
BATCHED = {"batch_a": 5, "batch_b": 5, "m": 5, "n": 9, "k": 20}
BROADCAST = {"batch_a": 2, "batch_b": 6, "batch_shape_a": "2x1", "batch_shape_b": "2x3", "m": 20, "n": 9, "k": 20}
BIAS = {"has_bias": True}
KERNELS = {
    "ragged": ({"m": 40, "n": 20, "k": 40} | BIAS, {"cores": 2, "k_l1": 32, "swizzle_w": 2, "l0c_stages": 2}),
    "cut": ({"m": 40, "n": 16, "k": 20}, {"cores": 2, "tail_m_main": 5, "tail_n_main": 9}),
    "folded": (BATCHED | {"batch_b": 1}, {"branch": TO_MATMUL, "fold_batch": True, "hold_b": PER_CORE}),
    "held": (
        BROADCAST | BIAS | {"bias_batched": True},
        {"branch": ITER_BATCH, "b_l1": 3, "b_l0": 2, "single_core_m": 20, "hold_a": PER_ITEM, "hold_b": PER_ITEM},
    ),
    "merged": (
        BATCHED | {"trans_a": True},
        {"branch": MERGE_BATCH, "cores": 2, "b_l1": 2, "b_l0": 2, "merge_b0": 2, "spread_tail": True},
    ),
    "sliced": ({"m": 5, "n": 9, "k": 40} | BIAS, {"branch": STREAM_K, "cores": 3, "single_core_k": 14}),
    "sliced tail": ({"m": 40, "n": 9, "k": 20}, {"branch": STREAM_K, "cores": 2, "tail_k_cnt": 2}),
    "k=1": (BROADCAST | BIAS | {"k": 1}, {"branch": SPECIAL, "cores": 3, "b_l1": 2}),
    "k=0": (BATCHED | {"k": 0}, {"branch": SPECIAL}),
}


def program_of(name, machine=DATASHEET):
    case, fields = KERNELS[name]
    return lower(*kernel(case, TILE, **fields), machine)


def changed(program, index, **fields):
    code = program.instructions.copy()
    for name, value in fields.items():
        code[name][index] = value
    return program._replace(instructions=code)


def smaller(**sizes):
    return dataclasses.replace(DATASHEET, device=dataclasses.replace(DATASHEET.device, **sizes))


def at_place(program, place):
    return np.flatnonzero(program.instructions["place"] == place)


@pytest.mark.parametrize("name", KERNELS)
def test_passes_with_at_most_a_last_bit_of_bf16_between(name):
    assert check_program(program_of(name), DATASHEET) <= 2**-7


@pytest.mark.parametrize("name", KERNELS)
def test_dropping_any_one_wait_or_set_fails(name):
    program, dropped = program_of(name), 0
    for field in ("waits", "sets"):
        for index, mask in enumerate(program.instructions[field].tolist()):
            for flag in (1 << bit for bit in range(places.FLAG_COUNT) if mask >> bit & 1):
                dropped += 1
                with pytest.raises(ReplayError):
                    check_program(changed(program, index, **{field: mask ^ flag}), DATASHEET)
    assert dropped >= 20


@pytest.mark.parametrize(
    ("place", "flag", "message"),
    [
        (places.LOAD_CHUNK_A, places.A_FREE, "'K chunk: load A' can overwrite slot 0 of L1 A before it is read"),
        (places.MOVE_B, places.B_READY, "can read slot 0 of L1 B before it is written"),
        (places.MMAD, places.L0C_FREE, "can overwrite slot 0 of L0C before it is read"),
    ],
)
def test_a_flag_dropped_on_both_sides_fails_as_a_hazard(place, flag, message):
    program = program_of("ragged")
    code = program.instructions.copy()
    for field in ("waits", "sets"):
        code[field] &= 0xFFFF ^ 1 << flag
    with pytest.raises(ReplayError, match=message) as error:
        check_program(program._replace(instructions=code), DATASHEET)
    assert places.PLACES[place].label in str(error.value)


def test_dropping_a_tile_fails():
    program = lower(*kernel({"m": 48, "n": 16, "k": 16}, TILE), DATASHEET)
    two_tiles = at_place(program, places.STORE_TILE)[1] + 1
    with pytest.raises(ReplayError, match=r"output \[0, 32, 0\] is never written"):
        check_program(program._replace(starts=program.starts.clip(max=two_tiles)), DATASHEET)


def test_a_tile_dealt_twice_fails():
    program = lower(*kernel({"m": 48, "n": 16, "k": 16}, TILE, cores=3), DATASHEET)
    program.boxes["row"][2] = 16
    with pytest.raises(ReplayError, match=r"core 2 AIC .* writes output \[0, 16, 0\] twice"):
        check_program(program, DATASHEET)


@pytest.mark.parametrize("dtype_c", ["bf16", "fp8"])
def test_a_step_on_the_wrong_data_fails_on_the_numbers(dtype_c):
    program = lower(*kernel({"m": 16, "n": 16, "k": 32, "dtype_c": dtype_c}, TILE, k_l1=32), DATASHEET)
    with pytest.raises(ReplayError, match=r"output \[0, 0, 0\] is .*, and should be"):
        check_program(changed(program, at_place(program, places.MOVE_A)[1], k0=0), DATASHEET)


@pytest.mark.parametrize(
    ("name", "size", "needed"),
    [
        ("ragged", "l1_size", 2 * 2 * 16 * 32 * 2 + 2 * 16 * 2 - 1024),  # Each operand's second chunk is half as long.
        ("ragged", "l0a_size", 2 * 16 * 16 * 2),
        ("ragged", "l0c_size", 2 * 16 * 16 * 4),
        ("k=0", "ub_size", 2 * 5 * 9 * 2),
    ],
)
def test_a_buffer_one_byte_short_overflows(name, size, needed):
    check_program(program_of(name), smaller(**{size: needed}))
    with pytest.raises(ReplayError, match=f"overflows {size[:-5].upper()}: {needed:,} B of {needed - 1:,}"):
        check_program(program_of(name), smaller(**{size: needed - 1}))


def test_a_reduction_takes_as_many_passes_as_ub_needs():
    """Four vector cores take four rows each, and UB holds three rows of both slices."""
    machine = smaller(ub_size=3 * 2 * 16 * 4)
    sliced = kernel({"m": 16, "n": 16, "k": 32}, TILE, cores=2, branch=STREAM_K, single_core_k=16)
    program = lower(*sliced, machine)
    assert len(at_place(program, places.LOAD_SLICES)) == 4 * 2
    check_program(program, machine)


@pytest.mark.parametrize(("fields", "total"), [({}, 0), ({"cores": 2, "branch": STREAM_K, "single_core_k": 32}, 1)])
def test_sums_are_fp32_in_the_plans_order(fields, total):
    """The four steps give 1, 0, 2^24 and -2^24. The 1 survives only if the last two are added first."""
    a = np.zeros((1, 1, 64), np.float32)
    a[0, 0, ::16] = 1, 0, 2**24, -(2**24)
    program = lower(*kernel({"m": 1, "n": 1, "k": 64}, TILE, **fields), DATASHEET)
    assert replay(program, DATASHEET, a, np.ones_like(a), np.zeros((1, 1, 0))).item() == total


@pytest.mark.parametrize("name", KERNELS)
def test_the_plain_lowering_writes_the_same_program(name, monkeypatch):
    expected = program_of(name)
    run_uncompiled(monkeypatch)
    plain = program_of(name)
    assert (plain.instructions == expected.instructions).all()
    assert plain.starts.tolist() == expected.starts.tolist()


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("bf16", [1 + 2**-8, 1 + 3 * 2**-8], [1, 1 + 2**-6]),
        ("hf32", [1 + 2**-11, 1 + 3 * 2**-11, 0], [1, 1 + 2**-9, 0]),
        ("fp8", [17, 1000], [16, 448]),
        ("fp4", [0.7, 2.4, -100], [0.5, 2, -6]),
        ("hif8", [1.1, 21, 700, 1e9, 1e-9], [1.125, 20, 768, 32768, 0]),
        ("int8", [2.5, -300], [2, -128]),
    ],
)
def test_rounding(dtype, values, expected):
    assert rounded(np.array(values, np.float32), DTYPES.index(dtype)).tolist() == expected
