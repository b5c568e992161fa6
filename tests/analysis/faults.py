"""Simulated runs with one planted fault each, beside the healthy runs that they were made from."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.analysis.derive import analyze_runs
from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.plans import STREAM_K
from pipeline.bmm.search.best import best_plans
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.devices import DEFAULT_DEVICE
from pipeline.hardware.machine import load_machine
from pipeline.lake.connection import new_connection
from pipeline.sim.simulate import simulate
from tests.sim.kernels import event_bound

# The rules that count as naming each fault.
FAULTS = {
    "single L1": {"l1_single_buffer"},
    "single L0": {"l0_single_buffer"},
    "single L0C": {"l0c_single_buffer"},
    "tiny loads": {"small_loads"},
    "slow FIXP": {"fixp_bound"},
    "slow scalar": {"scalar_bound"},
    "uneven cores": {"uneven_cores", "half_empty_last_round"},
    "barrier": {"cross_core_barrier"},
}
MAX_EVENTS = 60_000
MIN_SLOWDOWN = 1.1
HEALTHY_CUBE_SHARE = 0.85


class Planted(NamedTuple):
    fault: str | None
    events: pa.Table
    lost_ticks: int  # What undoing the fault gains.


def _candidates(random, count, for_stream_k):
    def sizes(low, high):
        return (np.exp(random.uniform(np.log(low), np.log(high), count)) // 16 * 16).astype(int).tolist()

    if for_stream_k:
        batches, shapes = [1] * count, zip(sizes(128, 1024), sizes(128, 1024), sizes(4096, 32768), strict=True)
    else:
        batches = random.choice([1, 1, 2, 4, 8], count).tolist()
        shapes = zip(sizes(768, 4096), sizes(768, 4096), sizes(256, 4096), strict=True)
    rows = [
        {"batch_a": batch, "batch_b": batch, "m": m, "n": n, "k": k, "trans_b": bool(random.random() < 0.5)}
        for batch, (m, n, k) in zip(batches, shapes, strict=True)
    ]
    return case_records(case_table(rows))


def _planted(fault, plan, machine, random):
    plan = plan.copy()
    if fault == "single L1":
        plan["l1_stages"] = 1
    elif fault == "single L0":
        plan["l0_stages"] = 1
    elif fault == "single L0C":
        plan["l0c_stages"], plan["fixpipe_unitflag"] = 1, False
    elif fault == "tiny loads":
        plan["k_l1"] = plan["base_k"] = random.choice([16, 32])
    elif fault == "slow FIXP":
        machine = machine.with_values({"write_bandwidth_gbps": machine["write_bandwidth_gbps"] / random.uniform(4, 24)})
    elif fault == "slow scalar":
        machine = machine.with_values({"scalar_issue_ticks": float(random.integers(100, 600))})
    elif fault == "uneven cores":
        plan["tail_m_main"], plan["tail_n_main"], plan["spread_tail"] = 0, 0, False
        plan["single_core_m"] *= random.integers(1, 4)  # Coarser work items, dealt to the same cores.
    elif fault == "barrier":
        machine = machine.with_values({"barrier_ns": float(random.uniform(2_000, 20_000))})
    return plan, machine


def _cube_share(simulation, plan):
    """A lower bound on how busy the cubes are, from the flops and the peak rate of 8,192 a tick."""
    return simulation.flops / (8192 * int(plan["used_core_num"][0]) * simulation.total_ticks)


def _has_uneven_work(events):
    """Coarser items can also slow a run through L2 alone, which is another fault."""
    mmads = events.select(["core", "m", "n", "k"]).drop_null()
    work = np.bincount(mmads["core"], np.prod([mmads[side].to_numpy() for side in "mnk"], axis=0, dtype=float))
    return work.max() >= MIN_SLOWDOWN * work.mean()


def planted_runs(per_fault, seed):
    """Healthy runs are the model's best plans that keep the cubes busy; their fault is None."""
    random, machine, counts = np.random.default_rng(seed), load_machine(params="datasheet"), Counter()
    while missing := [fault for fault in FAULTS if counts[fault] < per_fault]:
        for_stream_k = missing == ["barrier"]
        cases = _candidates(random, 50, for_stream_k)
        plans = best_plans(cases, machine, 1)[0][:, 0].copy()
        for row in np.flatnonzero(
            (event_bound(cases, plans) < MAX_EVENTS) & ((plans["branch"] == STREAM_K) == for_stream_k)
        ):
            case, plan = cases[row : row + 1], plans[row : row + 1]
            healthy = simulate(case, plan, machine, False)
            if not for_stream_k:
                if _cube_share(healthy, plan) < HEALTHY_CUBE_SHARE:
                    continue
                if counts[None] < 2 * per_fault:
                    counts[None] += 1
                    yield Planted(None, simulate(case, plan, machine, True).events, 0)
            for fault in missing:
                if counts[fault] == per_fault or (fault == "barrier") != for_stream_k:
                    continue
                bad_plan, bad_machine = _planted(fault, plan, machine, random)
                if (
                    time_plans(case, bad_plan, bad_machine).violations[0]
                    or event_bound(case, bad_plan)[0] > 2 * MAX_EVENTS
                ):
                    continue
                bad = simulate(case, bad_plan, bad_machine, True)
                if bad.total_ticks >= MIN_SLOWDOWN * healthy.total_ticks and (
                    fault != "uneven cores" or _has_uneven_work(bad.events)
                ):
                    counts[fault] += 1
                    yield Planted(fault, bad.events, bad.total_ticks - healthy.total_ticks)


def with_run_id(events, run_id):
    return events.append_column("run_id", pa.DictionaryArray.from_arrays(np.zeros(len(events), np.int32), [run_id]))


def findings_of(event_tables, with_flags):
    """Each run's findings, from its events alone: the analysis is told the chip, but not the plan."""
    ids = [str(number) for number in range(len(event_tables))]
    events = pa.concat_tables(map(with_run_id, event_tables, ids))
    if not with_flags:
        events = events.filter(pc.not_equal(events["kind"], "wait"))
    runs = pa.Table.from_pylist([{"run_id": name, "device": DEFAULT_DEVICE, "source": "embedded"} for name in ids])
    with new_connection(1) as connection:
        rows = analyze_runs(connection, {"runs": runs, "events": events})["diagnoses"].to_pylist()
    by_run = defaultdict(list)
    for row in rows:
        by_run[row["run_id"]].append(row)
    return [by_run[run_id] for run_id in ids]


def bound_over_gain(run, findings):
    """The bound of the finding that names a planted fault, over what undoing the fault gains."""
    return next((row["gain_ticks"] / run.lost_ticks for row in findings if row["rule"] in FAULTS[run.fault]), None)


def is_right(fault, findings):
    """A planted fault must come first. A healthy run must be called cube-bound, with no fault at all."""
    if fault is None:
        return "cube_bound" in [row["rule"] for row in findings] and all(row["severity"] != "fault" for row in findings)
    return bool(findings) and findings[0]["rule"] in FAULTS[fault]
