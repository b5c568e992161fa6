"""What holds for every plan: the recommended ones, the stock one and random feasible ones."""

import ast
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest

import pipeline.sim
from pipeline.bmm.cases import case_records
from pipeline.bmm.plans import BRANCHES, STREAM_K
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.search.best import best_plans, stock_plans
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.machine import load_machine
from pipeline.sim.engine.event_table import SCHEMA
from pipeline.sim.places import PC_LABELS
from pipeline.sim.replay.verification import verify_plan
from pipeline.sim.simulate import simulate
from tests.bmm.random_plans import random_plans
from tests.sim.kernels import event_bound

CHIPS = [("Ascend950PR_9589", "default"), ("Ascend950PR_9589", "theory"), ("Ascend910B2", "default")]


def sample(machine, count, seed, max_size, max_batch, most_events):
    cases = case_records(random_cases(count, seed, machine.input_dtypes, max_size, max_batch))
    kinds = [best_plans(cases, machine)[0], stock_plans(cases, machine)[:, None], random_plans(cases, machine, 2, seed)]
    plans = np.concatenate(kinds, axis=1).view(np.recarray)
    cases, plans = cases.repeat(plans.shape[1]), plans.ravel()
    quick = event_bound(cases, plans) <= most_events
    assert set(plans.branch[quick]) == set(range(len(BRANCHES)))
    return cases[quick], plans[quick]


def each(cases, plans):
    return ((cases[row : row + 1], plans[row : row + 1]) for row in range(len(cases)))


@pytest.fixture(scope="module", params=CHIPS, ids="-".join)
def runs(request):
    machine = load_machine(*request.param)
    cases, plans = sample(machine, 300, CHIPS.index(request.param), 2048, 512, 30_000)
    return machine, cases, plans, [simulate(*one, machine, False) for one in each(cases, plans)]


def test_work_and_bytes_equal_the_models(runs):
    machine, cases, plans, results = runs
    modelled = time_plans(cases, plans, machine)
    assert [run.flops for run in results] == modelled.cube_flops.tolist()
    read = [run.gm_read_bytes + run.l2_read_bytes for run in results]
    assert read == pytest.approx((modelled.gm_read_bytes + modelled.l2_read_bytes).tolist(), rel=1e-12)
    written, unsliced = np.array([run.written_bytes for run in results]), plans.branch != STREAM_K
    assert written[unsliced] == pytest.approx(modelled.fixpipe_bytes[unsliced], rel=1e-12)


def test_nothing_beats_the_physical_limits(runs):
    machine, cases, _, results = runs
    chip = machine.chips[0]
    for case, run in zip(cases, results, strict=True):
        a, b = case.batch_a * case.m * DTYPE_BYTES[case.dtype_a], case.batch_b * case.n * DTYPE_BYTES[case.dtype_b]
        assert run.gm_read_bytes >= (a + b) * case.k
        limits = (
            run.flops / (2 * 16 * 16) * chip.cube_ticks_per_k[[case.dtype_a, case.dtype_b]].max() / chip.cube_cores,
            (run.gm_read_bytes + max(0, run.written_bytes - chip.l2)) / chip.gm_rate,
            (run.gm_read_bytes + run.l2_read_bytes) / chip.l2_rate,
            run.written_bytes / chip.l2_rate,
        )
        assert run.total_ticks >= chip.launch[case.dtype_a] + max(limits) - 1e-3


def test_the_bound_holds_and_is_tight(runs):
    _, cases, plans, results = runs
    ratios = event_bound(cases, plans) / [run.event_count for run in results]
    assert ratios.min() >= 1
    assert np.median(ratios) < 1.7


def test_events_agree_with_the_totals_and_with_a_rerun(runs):
    machine, cases, plans, results = runs
    for one, timed in zip(each(cases[::5], plans[::5]), results[::5], strict=True):
        run = simulate(*one, machine, True)
        events = run.events
        assert run._replace(events=None) == timed
        assert events.equals(simulate(*one, machine, True).events)
        assert events.schema == SCHEMA
        assert events.num_rows == run.event_count
        start, end = events["start_tick"].to_numpy(), events["end_tick"].to_numpy()
        assert (start.min(), end.max()) == (0, run.total_ticks)
        assert (start <= end).all()
        assert set(events["pc"].unique().to_pylist()) <= PC_LABELS.keys()

        # On its pipe, a wait overlaps nothing, and instructions end in order.
        codes = [events[name].combine_chunks().indices.to_numpy() for name in ("subcore", "pipe")]
        same_pipe = (np.diff([events["core"].to_numpy(), *codes]) == 0).all(axis=0)
        waits = pc.equal(events["kind"].cast("string"), "wait").to_numpy()
        assert (end[1:] >= end[:-1])[same_pipe].all()
        assert (start[1:] >= end[:-1])[same_pipe & (waits[1:] | waits[:-1])].all()
        assert (start < end)[waits].all()


@pytest.mark.parametrize("device", ["Ascend950PR_9589", "Ascend910B2"])
def test_every_plan_computes_the_product(device):
    machine = load_machine(device)
    cases, plans = sample(machine, 110, 7, 200, 80, 1500)
    verdicts = [verify_plan(*one, machine) for one in each(cases, plans)]
    assert [reason for status, _, _, reason in verdicts if status != "passed"] == []


def test_the_simulator_takes_only_records_from_the_model():
    for path in Path(pipeline.sim.__file__).parent.rglob("*.py"):
        if path.name != "verification.py":  # It asks the model which plans to check.
            modules = {
                node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)
            }
            assert {name for name in modules if "bmm" in name} <= {
                f"pipeline.bmm.{x}" for x in ("cases", "layouts", "formats", "groups", "stages", "plans")
            }, path
