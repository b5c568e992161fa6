"""What an item's transfers cost while all active cores share L2 and GM."""

from typing import NamedTuple

from pipeline.bmm.plans import PER_ITEM, Plan
from pipeline.bmm.timing.item_work import Loads, Work
from pipeline.hardware import costs
from pipeline.hardware.machine import Chip
from pipeline.jit import inlined, jitable

MOST_DRIFT = 0.7  # Chosen against the simulator, not measured on a chip.


class Phase(NamedTuple):
    """`rounds` like items on each of `active` cores."""

    rounds: float
    active: float
    gm_a: float  # These three are ticks of GM time in one round, for the whole chip.
    gm_b: float
    gm_writes: float
    drift: float  # From 0, where the cores run in step, to MOST_DRIFT.


class Transfers(NamedTuple):
    load: float  # Ticks for all loads of one item.
    held: float  # The part of it that is loaded once an item, and not chunk by chunk.
    write_rate: float  # Bytes a tick.


@jitable
def loads_ticks(chip: Chip, loads: Loads, active: float, gm_ticks: float) -> float:
    """Cores that run in step load one operand together, at bytes / max(bytes x cores / L2 rate, GM time)."""
    if loads.size == 0:
        return 0.0
    rate = loads.size / max(loads.size * active / chip.l2_rate, gm_ticks)
    return costs.load_ticks(chip, loads.commands, loads.rows, loads.size, rate)


@inlined
def transfers_of(chip: Chip, plan: Plan, work: Work, phase: Phase) -> Transfers:
    """load = (A + B + bias) x (1 - drift x the share of it that cores would save by taking turns at GM)."""
    a, b = loads_ticks(chip, work.a, phase.active, phase.gm_a), loads_ticks(chip, work.b, phase.active, phase.gm_b)
    bias = loads_ticks(chip, work.bias, phase.active, 0.0)
    load, relief = a + b + bias, 1.0
    if phase.drift > 0 and load > phase.gm_a + phase.gm_b:
        apart = loads_ticks(chip, work.a, phase.active, 0.0) + loads_ticks(chip, work.b, phase.active, 0.0) + bias
        relief = 1 - phase.drift * (1 - min(max(apart, phase.gm_a + phase.gm_b + chip.t_cmd) / load, 1.0))
    held = bias * relief + a * relief * (plan.hold_a == PER_ITEM) + b * relief * (plan.hold_b == PER_ITEM)
    write_rate = work.written / max(work.written * phase.active / chip.l2_rate, phase.gm_writes)
    return Transfers(load * relief, held, write_rate)
