import numpy as np
import pytest

from pipeline.deploy.kernel import emit
from pipeline.deploy.kernel.emit import emit_kernel
from pipeline.deploy.kernel.nearest import nearest_plans
from pipeline.deploy.kernel.refusals import NoKernel
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.machine import load_machine
from pipeline.sim import places
from tests.deploy.examples import CHIPS, operands, planned, simulated_commands, varied_plans
from tests.deploy.kernel.plain_core import run_plainly


def assert_follows(cases, plans, machine):
    case, source = cases[0], emit_kernel(cases, plans, machine).source
    a, b, expected = operands(case)
    result = np.full(expected.size, np.nan)
    commands = run_plainly(source, int(DTYPE_BYTES[case.dtype_a]), a.ravel(), b.ravel(), result)
    np.testing.assert_array_equal(result, expected.ravel())
    assert commands == simulated_commands(cases, plans, machine)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_kernel_computes_the_product_with_the_simulators_commands(chip):
    machine, followed = load_machine(chip), 0
    for cases, plans in varied_plans(machine, count=25, seed=3, most_work=2e6):
        try:
            assert_follows(cases, plans, machine)
            followed += 1
        except NoKernel as refusal:
            assert "regular loops" not in str(refusal)
    assert followed >= 10  # Tiles drawn at random often start inside a block.


MERGED = {"batch_a": 70, "batch_b": 70, "m": 5, "n": 32, "k": 96, "plan_branch": "MergeBatch", "plan_merge_b0": 4}


@pytest.mark.parametrize("changes", [{"trans_b": True}, {"n": 27}, {"trans_a": True, "plan_k_l1": 32}])
def test_merged_batches_in_groups_of_several_sizes(changes):
    machine = load_machine(CHIPS[0])
    cases, plans = planned(MERGED | {"plan_used_core_num": 8} | changes, machine)
    assert_follows(cases, nearest_plans(cases, plans), machine)


@pytest.mark.parametrize(("trans_a", "trans_b"), [(False, False), (True, True), (False, True)])
def test_fp32_operands_whose_k_is_padded_differently(trans_a, trans_b):
    machine, row = load_machine(CHIPS[0]), {"m": 20, "n": 20, "k": 21, "trans_a": trans_a, "trans_b": trans_b}
    row |= {"dtype_a": "fp32", "dtype_b": "fp32", "dtype_c": "fp32", "plan_branch": "ASW_Basic", "plan_base_k": 32}
    assert_follows(*planned(row, machine), machine)


def test_large_matrices_on_the_910b_take_a_load_each():
    machine = load_machine(CHIPS[1])
    row = {"batch_a": 4, "batch_b": 4, "m": 16, "n": 48, "k": 512, "trans_b": True, "plan_branch": "IterBatch"}
    row |= {"plan_b_l1": 2, "plan_used_core_num": 2, "plan_resident": "a+b", "plan_l2_policy_in": "allocate"}
    cases, plans = planned(row, machine)
    assert not plans[0].apart_b
    assert_follows(cases, plans, machine)


def test_the_nearest_plan_splits_only_the_loads_that_pto_cannot_stack():
    machine = load_machine(CHIPS[0])
    for changes, split in (({}, (False, True)), ({"trans_b": True}, (False, False)), ({"trans_a": True}, (True, True))):
        cases, plans = planned(MERGED | {"plan_l2_policy_in": "non_allocate"} | changes, machine)
        nearest = nearest_plans(cases, plans)[0]
        assert (nearest.apart_a, nearest.apart_b, nearest.bypass_a, nearest.bypass_b) == (*split, False, False)


def test_the_size_of_a_kernel_does_not_grow_with_its_loops():
    machine = load_machine(CHIPS[0])
    row = {"m": 64, "n": 64, "plan_base_m": 64, "plan_base_n": 64, "plan_k_l1": 128, "plan_base_k": 32}
    short, long = (emit_kernel(*planned(row | {"k": k}, machine), machine).source for k in (512, 51_200))
    assert short.count("\n") == long.count("\n")
    assert "in loop(400):" in long


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"has_bias": True}, "a bias is unchecked"),
        ({"b_nz": True}, "NZ format"),
        ({"dtype_a": "hf32", "dtype_b": "hf32"}, "hf32 x hf32 is unchecked"),
        ({"dtype_a": "int8", "dtype_b": "int8"}, "int8 to bf16 needs a scale"),
        ({"k": 1, "plan_branch": "Special"}, "Special needs the vector cores"),
        ({"plan_branch": "StreamK", "plan_grid_k": 2}, "StreamK needs the vector cores"),
        ({"plan_l2_policy_in": "non_allocate_b"}, "cannot bypass L2"),
        ({"plan_l2_policy_out": "direct_gm"}, "cannot bypass L2"),
        ({"k": 70_000}, "a row of A has 70,000 elements"),
        ({"m": 1024, "n": 1024, "k": 1030}, "convert an operand"),
        (MERGED, "a load for each matrix of B"),
        (MERGED | {"trans_b": True, "n": 20}, "N to be a multiple of 16"),
        (MERGED | {"trans_b": True, "plan_fixpipe_unitflag": True}, "the unit flag"),
    ],
)
def test_what_is_unchecked_is_refused_with_the_reason(changes, reason):
    machine = load_machine(CHIPS[1])
    with pytest.raises(NoKernel, match=reason):
        emit_kernel(*planned({"m": 64, "n": 64, "k": 256, "plan_branch": "ASW_Basic"} | changes, machine), machine)


@pytest.mark.parametrize("field", ["k0", "waits", "slot"])
def test_a_program_that_no_loop_gives_is_refused(monkeypatch, field):
    machine, lower = load_machine(CHIPS[0]), emit.lower

    def with_one_odd_load(*arguments, **options):
        program = lower(*arguments, **options)
        odd = np.flatnonzero(program.instructions["place"] == places.LOAD_CHUNK_A)[3]
        program.instructions[field][odd] = 0
        return program

    monkeypatch.setattr(emit, "lower", with_one_odd_load)
    row = {"m": 16, "n": 16, "k": 1024, "plan_k_l1": 128, "plan_l1_stages": 2, "plan_branch": "ASW_Basic"}
    with pytest.raises(NoKernel, match="regular loops"):
        emit_kernel(*planned(row, machine), machine)
