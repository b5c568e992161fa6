"""Cases, plans and a chip with round numbers, for the simulator's tests."""

from functools import partial

from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.plans import ASW, PLAN
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import load_machine
from pipeline.records import zeros
from pipeline.sim.lower.program_size import program_sizes

DATASHEET = load_machine(params="datasheet")
_GHZ = 1.65


def round_machine(gm=64, l2=1024, core=128, write=64, launch=0, **others):
    """Rates are bytes a tick and times are ticks. Every fixed cost that is not named is 0."""
    rates = {"gm": gm, "l2": l2, "core": core, "write": write}
    values = {f"{name}_bandwidth_gbps": rate * _GHZ for name, rate in rates.items()}
    for name in ("t_cmd", "row_cost", "read_latency", "write_latency", "barrier"):
        values[f"{name}_ns"] = others.pop(name, 0) / _GHZ
    for name in ("mte1_latency", "mmad_latency", "fixp_latency", "vector_latency", "scalar_issue"):
        values[f"{name}_ticks"] = others.pop(name, 0)
    values |= {"launch_us": launch / _GHZ / 1000, "saturation_bytes": 0, "gm_row_bytes": 0, "l2_clean_share": 0}
    return DATASHEET.with_values(values | others)


def kernel(case, tile, cores=1, **fields):
    """A case and a feasible ASW plan whose items are single L0 tiles, but for `fields`."""
    cases, plans = case_records(case_table([case])), zeros(1, PLAN)
    m, n, k = tile
    given = {
        "branch": ASW,
        "used_core_num": cores,
        **dict.fromkeys(("b_l1", "b_l0", "merge_b0", "l0c_stages", "tail_k_cnt"), 1),
        "single_core_m": m,
        "single_core_n": n,
        "single_core_k": max(case["k"], 1),
        "base_m": m,
        "base_n": n,
        "base_k": k,
        "k_l1": k,
        "l1_stages": 2,
        "l0_stages": 2,
    }
    for name, value in (given | fields).items():
        plans[name] = value
    assert time_plans(cases, plans, DATASHEET).violations[0] == 0
    return cases, plans


def spans(simulation, pipe, kind="work", core=0, subcore="AIC"):
    wanted = {"pipe": pipe, "kind": kind, "core": core, "subcore": subcore}
    return [(e["start_tick"], e["end_tick"]) for e in simulation.events.to_pylist() if wanted.items() <= e.items()]


def run_uncompiled(monkeypatch):
    for module in ("lowering", "program_size"):
        monkeypatch.setattr(f"pipeline.sim.lower.{module}.compiled_if", lambda _, function: function)
    for module in ("state", "event_table"):
        monkeypatch.setattr(f"pipeline.sim.engine.{module}.compiled", lambda function: function)
    monkeypatch.setattr("pipeline.sim.engine.clock.bound", partial)


def event_bound(cases, plans):
    """For each feasible plan, its events if every wait were to block."""
    return program_sizes(cases, plans)[:, 1]
