"""Transposed, quantised and grouped matmul: their terms by arithmetic, and what holds for all their plans."""

import numpy as np
import pyarrow.compute as pc
import pytest
from pytest import approx

import pipeline
from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.group_sizes import MAX_RUNS, as_runs, group_rows
from pipeline.bmm.search.best import best_plans, stock_plans
from pipeline.bmm.tables.results import evaluate, recommend
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import load_machine
from pipeline.sim import places
from pipeline.sim.lower.lowering import lower
from pipeline.sim.replay.hazards import ReplayError
from pipeline.sim.replay.reference import check_program
from pipeline.sim.replay.verification import verify_plan
from pipeline.sim.simulate import simulate
from tests.bmm.random_operators import OPERATORS, operator_cases
from tests.bmm.recount import broken_limits
from tests.sim.kernels import event_bound, kernel, round_machine, spans

DEVICES = ("950PR_9589", "910B2")
INT8 = {"dtype_a": "int8", "dtype_b": "int8"}
STEP = (128, 128, 64)


def best_and_stock(cases, machine):
    plans = np.concatenate([best_plans(cases, machine).plans[:, 0], stock_plans(cases, machine)]).view(np.recarray)
    return np.concatenate([cases, cases]).view(np.recarray), plans


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("device", DEVICES)
def test_picks_are_sound_and_read_back(device, operator):
    machine = load_machine(device)
    result = recommend(operator_cases(operator, 250, 5, machine), machine, with_stock=True)
    assert pc.all(result["feasible"]).as_py() and broken_limits(result, machine.device) == {}
    total, roofline, speedup = (result[name].to_numpy() for name in ("t_total", "t_roofline", "speedup_vs_vendor"))
    terms = sum(result[name].to_numpy() for name in ("t_launch", "t_fill", "t_steady", "t_stall", "t_drain"))
    assert terms == approx(total) and (total >= roofline).all()
    assert (speedup[result["rank"].is_valid().to_numpy()] >= 1 - 1e-9).all()
    assert evaluate(result, machine)["t_total"] == result["t_total"]


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("device", DEVICES)
def test_the_simulator_does_the_models_work_in_about_its_time(device, operator):
    machine = load_machine(device)
    cases, plans = best_and_stock(case_records(operator_cases(operator, 80, 6, machine)), machine)
    quick = event_bound(cases, plans) < 20_000
    cases, plans = cases[quick], plans[quick]
    model, runs = time_plans(cases, plans, machine), [simulate(c, p, machine, False) for c, p in each(cases, plans)]
    assert [run.flops for run in runs] == model.cube_flops.tolist()
    assert [run.gm_read_bytes + run.l2_read_bytes for run in runs] == approx(model.gm_read_bytes + model.l2_read_bytes)
    assert (event_bound(cases, plans) >= [run.event_count for run in runs]).all()
    assert np.abs(model.total / [run.total_ticks for run in runs] - 1).mean() < 0.07


def each(cases, plans):
    return ((cases[row : row + 1], plans[row : row + 1]) for row in range(len(cases)))


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("device", DEVICES)
def test_every_plan_computes_the_product(device, operator):
    machine = load_machine(device)
    cases, plans = best_and_stock(case_records(operator_cases(operator, 16, 7, machine, 200, 40)), machine)
    assert {verify_plan(*one, machine)[::3] for one in each(cases, plans)} == {("passed", "")}


@pytest.mark.parametrize("flag", [places.TILE_READY, places.WEIGHTS_TAKEN, places.AIV0_STORED, places.AIV1_STORED])
@pytest.mark.parametrize("device", DEVICES)
def test_verify_finds_a_missing_flag_between_the_cores(device, flag):
    machine, found = load_machine(device), 0
    for types in (INT8 | {"scale_kind": "per_token"}, {"dtype_b": "int8"}):
        program = lower(*kernel({"m": 128, "n": 32, "k": 128} | types, (32, 32, 32)), machine, in_bulk=False)
        if (program.instructions["waits"] >> flag & 1).any():
            for field in ("waits", "sets"):
                program.instructions[field] &= ~np.uint32(1 << flag)
            with pytest.raises(ReplayError, match="before it is"):
                check_program(program, machine)
            found += 1
    assert found


def test_rows_with_a_pitch_are_runs_of_their_own():
    machine = round_machine(row_cost=10)
    dense, pitched = (kernel({"m": 128, "n": 128, "k": 64, "pitch_a": pitch}, STEP) for pitch in (0, 512))
    assert time_plans(*pitched, machine).mte2[0] - time_plans(*dense, machine).mte2[0] == approx(1280 - 16384 / 64)
    assert simulate(*pitched, machine, False).total_ticks - simulate(*dense, machine, False).total_ticks == 1024


def test_tiles_are_dealt_on_across_groups_and_empty_ones_read_nothing():
    case = {"batch_b": 4, "m": 400, "n": 128, "k": 64, "group_sizes": "300 0 16 32"}
    plan, machine = kernel(case, STEP, cores=2), round_machine()
    run = simulate(*plan, machine, True)
    mmads = run.events.filter(pc.field("m").is_valid()).select(["core", "m"]).to_pydict()
    assert mmads == {"core": [0, 0, 0, 1, 1], "m": [128, 44, 32, 128, 16]}
    assert run.gm_read_bytes == time_plans(*plan, machine).gm_read_bytes[0] == (348 + 3 * 128) * 64 * 2


def test_per_token_scales_follow_the_cube_on_the_vector_cores():
    # Two loads of 8,192 B, B's L0 load, MMAD and FIXP. Each vector core then scales 8,192 sums and stores them.
    plan, machine = kernel({"m": 128, "n": 128, "k": 64, "scale_kind": "per_token"} | INT8, STEP), round_machine()
    to_ub, scaling, store = 256 + 32 + 128 + 256, 8192 * 4 / 128, 16384 / 64
    run = simulate(*plan, machine, True)
    assert spans(run, "VECTOR", subcore="AIV1") == [(to_ub, to_ub + scaling)]
    assert run.total_ticks == to_ub + scaling + store
    assert time_plans(*plan, machine).total[0] == approx(run.total_ticks + 32)  # It does not overlap A's L0 load.


@pytest.mark.parametrize(
    ("device", "types", "handed_over"),
    [
        ("910B2", INT8 | {"dtype_c": "bf16"}, 4 * 128 * 128),
        ("910B2", INT8 | {"dtype_c": "fp16"}, 0),
        ("950PR_9589", INT8 | {"dtype_c": "bf16"}, 0),
        ("910B2", {"dtype_b": "int8"}, 2 * 64 * 128),
        ("950PR_9589", {"dtype_b": "int8"}, 0),
    ],
)
def test_only_the_910b_hands_over_through_a_workspace(device, types, handed_over):
    timing = time_plans(*kernel({"m": 128, "n": 128, "k": 64} | types, STEP), load_machine(device))[0]
    assert (timing.l2_read_bytes, timing.fixpipe_bytes) == (handed_over, handed_over + 2 * 128 * 128)


def test_a_routing_gives_its_typical_groups():
    # With 48 rows over 32 groups, a group is empty with probability (31 / 32) ** 48.
    sizes = group_rows("uniform rows 48", 32, 384)
    assert sizes.sum() == 48 and np.count_nonzero(sizes) == approx(32 * (1 - (31 / 32) ** 48), abs=1)
    assert group_rows("even", 4, 10).tolist() == [3, 3, 2, 2]
    assert group_rows("zipf 1", 2, 3000).tolist() == approx([2000, 1000], abs=15)


def test_many_distinct_groups_keep_their_count_and_nearly_their_rows():
    sizes = np.random.default_rng(0).integers(1, 2000, 256)
    rows, counts = as_runs(sizes)
    assert len(rows) <= MAX_RUNS and counts.sum() == 256 and (rows * counts).sum() == approx(sizes.sum(), rel=1e-3)


def test_the_stock_core_counts_of_profiled_int8_kernels():
    cases = [{"m": 4, "n": n, "k": 1024, "b_nz": True} | INT8 for n in (3072, 8192, 32768)]
    assert stock_plans(case_records(case_table(cases)), load_machine("910B2")).used_core_num.tolist() == [12, 16, 22]


def test_narrowing_the_inputs_pays_for_quantising_a():
    # With N = 16, reading A once more costs more than its narrower copy saves.
    tall, square = pipeline.recommend([{"m": 65536, "n": n, "k": 4096, "b_nz": True} for n in (16, 8192)])["advice"]
    assert "fp8" not in tall.as_py() and "fp8" in square.as_py()


def test_both_kinds_of_core_have_their_bubbles(npupipe, tmp_path):
    (tmp_path / "c.csv").write_text("m,n,k,dtype,scale_kind\n2048,2048,256,int8,per_token\n")
    assert npupipe("sweep", "c.csv", "--device", "910B2", "--top", "1", "--workers", "1").code == 0
    found = npupipe("sql", "SELECT DISTINCT subcore, subtype FROM bubbles", "--format", "csv").out
    assert "AIV0,CV_CUBE_WAIT" in found.replace('"', "") and "AIC," in found.replace('"', "")
