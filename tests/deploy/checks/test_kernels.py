"""Recommended plans through the vendor's front end and CPU model. KERNEL_SEED draws other cases."""

import os
from functools import cache
from itertools import product

import numpy as np
import pytest

from pipeline.bmm.plans import ASW, ASW_REDUCED, ITER_BATCH, MERGE_BATCH, STREAMED, TO_MATMUL
from pipeline.bmm.search.best import best_plans
from pipeline.deploy.kernel.emit import emit_kernel
from pipeline.deploy.kernel.nearest import nearest_plans
from pipeline.deploy.kernel.refusals import NoKernel
from pipeline.hardware import dtypes
from pipeline.hardware.machine import load_machine
from tests.deploy.examples import CHIPS, DTYPES, plain_cases, planned
from tests.deploy.on_cpu import KernelFailure, check

SEED = int(os.environ.get("KERNEL_SEED", 0))
KINDS = ("streamed", "resident", "ToMatmul", "IterBatch", "MergeBatch")


@cache
def recommended(chip):
    machine, cases = load_machine(chip), plain_cases(20_000, SEED, most_work=1.5e8, max_size=2048)
    return machine, cases, nearest_plans(cases, best_plans(cases, machine)[0][:, 0])


def of_kind(plans, kind):
    tiled, holds = np.isin(plans.branch, (ASW, ASW_REDUCED)), (plans.hold_a != STREAMED) | (plans.hold_b != STREAMED)
    branches = {"ToMatmul": TO_MATMUL, "IterBatch": ITER_BATCH, "MergeBatch": MERGE_BATCH}
    return plans.branch == branches[kind] if kind in branches else tiled & (holds == (kind == "resident"))


@pytest.mark.parametrize(("chip", "kind", "dtype"), list(product(CHIPS, KINDS, DTYPES)))
def test_a_recommended_plan_gives_numpys_numbers_with_the_simulators_commands(chip, kind, dtype, tmp_path):
    machine, cases, plans = recommended(chip)
    turn = CHIPS.index(chip) + KINDS.index(kind) + DTYPES.index(dtype)
    rows = np.flatnonzero(of_kind(plans, kind) & (cases.dtype_a == dtypes.DTYPES.index(dtype)))
    # Each pair of transposes takes its turn, and ragged edges go first.
    other_layout = (cases.trans_a != bool(turn & 1)) | (cases.trans_b != bool(turn & 2))
    whole_sides = sum(cases[side] % 16 == 0 for side in "mnk")
    for row in rows[np.lexsort((whole_sides[rows], other_layout[rows]))]:
        one = cases[row : row + 1], plans[row : row + 1], machine
        try:
            source = emit_kernel(*one).source
        except NoKernel:
            continue
        return check(source, *one, tmp_path)
    pytest.fail("no such plan has a kernel")


@pytest.mark.parametrize("trans_b", [False, True])
def test_merged_batches_that_fill_l0c(trans_b, tmp_path):
    machine, row = load_machine(CHIPS[1]), {"batch_a": 14, "batch_b": 14, "m": 8, "n": 128, "k": 96, "trans_b": trans_b}
    cases, plans = planned(row | {"plan_merge_b0": 4, "plan_used_core_num": 2, "plan_l0c_stages": 2}, machine)
    one = cases, nearest_plans(cases, plans), machine
    check(emit_kernel(*one).source, *one, tmp_path)


SMALL = {"m": 64, "n": 32, "k": 256, "plan_branch": "ASW_Basic", "plan_used_core_num": 1, "plan_base_m": 16}
SMALL |= {"plan_base_n": 32, "plan_k_l1": 64, "plan_base_k": 32, "plan_l1_stages": 2, "plan_l0c_stages": 2}


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("    for name, slot in slots:\n        wait_free(name, slot)\n", "", "leaves a flag set"),
        ('wait_ready("B", source, first_step)', "pass", "can read too early from L1"),
        ('set_ready("L0", slot)', "pass", "waits for a flag that is never set"),
        ('    wait_free("A", slot)', "    pass", "can set a flag twice"),
        ('pto.pipe_barrier("M")', "pass", "small tile with no barrier"),
        ("'final' if last else 'partial'", "'partial'", "unit flag does not match"),
        ("accumulator(slot * 2048", "accumulator(slot * 262144", "byteOffset . numel"),
        ("left(slot * 1024", "left(slot * 65536", "byteOffset . numel"),
        ("4096 + slot * 4096", "2048 + slot * 4096", "too early"),
    ],
)
def test_a_dropped_flag_and_an_overflowed_buffer_are_caught(right, wrong, complaint, tmp_path):
    machine = load_machine(CHIPS[0])
    one = *planned(SMALL, machine), machine
    source = emit_kernel(*one).source
    assert right in source
    with pytest.raises(KernelFailure, match=complaint):
        check(source.replace(right, wrong), *one, tmp_path)


def test_a_ragged_tile_that_is_not_compact_is_caught_by_the_device_code(tmp_path):
    machine = load_machine(CHIPS[1])
    one = *planned(SMALL | {"m": 36, "plan_base_m": 32}, machine), machine
    with pytest.raises(KernelFailure, match="another pitch"):
        check(emit_kernel(*one).source.replace('"Normal"', '"Null"'), *one, tmp_path)
