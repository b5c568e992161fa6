"""The embedded simulator: a plan in, its time and its events out."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.plans import ASW, PLAN
from pipeline.hardware.machine import Machine, load_machine
from pipeline.records import zeros
from pipeline.sim.engine.clock import execute
from pipeline.sim.engine.event_table import event_table
from pipeline.sim.engine.state import count_events, tick
from pipeline.sim.engine.stream import Stream
from pipeline.sim.lower.lowering import lower
from pipeline.sim.program import WHOLE, Program
from pipeline.source_digest import source_digest


class Simulation(NamedTuple):
    total_ticks: int  # From the launch until the last store is complete.
    event_count: int  # The same whether or not the events were kept.
    events: pa.Table | None  # The columns of EVENTS but run_id.
    instructions: int
    flops: int
    gm_read_bytes: float  # Reads that missed L2 or bypassed it.
    l2_read_bytes: float  # All other reads.
    written_bytes: float


def simulate(case: np.ndarray, plan: np.ndarray, machine: Machine, events: bool) -> Simulation:
    """Times a feasible plan. `case` and `plan` are arrays of one record."""
    return run_program(lower(case, plan, machine), machine, events)


def run_program(program: Program, machine: Machine, events: bool) -> Simulation:
    state = execute(program, machine, events)
    ended, flops, gm_read_bytes, l2_read_bytes, written_bytes, *_ = state.totals.item()
    return Simulation(
        tick(ended),
        count_events(state),
        event_table(program, state) if events else None,
        len(program.instructions),
        flops,
        gm_read_bytes,
        l2_read_bytes,
        written_bytes,
    )


def warm_up() -> None:
    """Compiles the simulator, or loads it from the cache."""
    plan = zeros(1, PLAN)
    for name in PLAN.names or ():
        plan[name] = 1
    plan.branch, plan.spread_tail = ASW, False
    kernel = case_records(case_table([{"m": 1, "n": 1, "k": 1}])), plan, load_machine(params="datasheet")
    simulate(*kernel, events=True)
    Stream(*kernel, WHOLE.turns, ring=1)


def version() -> str:
    """Changes whenever the simulator's results might."""
    return source_digest("hardware", "sim")
