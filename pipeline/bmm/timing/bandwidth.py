"""What an item's transfers cost while all active cores share L2 and GM."""

from typing import NamedTuple

from pipeline.bmm.plans import PER_ITEM, Plan
from pipeline.bmm.timing.item_work import Loads, Work
from pipeline.hardware import costs
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

MOST_DRIFT = 0.7  # Chosen against the simulator, not measured on a chip.


class Demand(NamedTuple):
    """What the loads of one operand ask of the whole chip in one round."""

    missed: float  # Bytes that come from GM.
    rivals: float  # Further cores that ask for the same data at the same time.
    evicting: float  # Ticks of GM time for the dirty data that has to leave first.


class Phase(NamedTuple):
    """`rounds` like items on each of `active` cores."""

    rounds: float
    active: float
    a: Demand
    b: Demand
    gm_reads: float  # These three are ticks of GM time in one round, for the whole chip.
    gm_writes: float
    gm_unseen: float  # Write-backs that no transfer waits for.
    drift: float  # From 0, where the cores run in step, to 1, where GM never waits for them.


class Transfers(NamedTuple):
    load: float  # Ticks for all loads of one item, with the pause before them.
    held: float  # The part of it that is loaded once an item, and not chunk by chunk.
    write_rate: float  # Bytes a tick.
    latency: float  # Of a load.


@jitable
def gm_ticks(chip: Chip, loads: Loads, demand: Demand) -> float:
    """missed bytes x (1 + shared miss x rivals) / (efficiency x GM rate) + evictions."""
    asked = demand.missed * (1 + chip.shared_miss_share * demand.rivals)
    return asked / (loads.access.gm_efficiency * chip.gm_rate) + demand.evicting


@jitable
def loads_ticks(chip: Chip, loads: Loads, active: float, demand: Demand, in_step: bool) -> float:
    """Bytes move at the least of the core's share of L2, its own rate from GM and, if cores run in step, GM's."""
    if loads.size == 0:
        return 0.0
    access = loads.access
    from_l2 = loads.size * access.l2_bytes * (1 + chip.shared_read_share * demand.rivals) * active / chip.l2_rate
    from_gm = costs.fetch_ticks(chip, demand.missed * (1 + demand.rivals) * access.fetched / active, demand.rivals)
    if from_gm > 0:  # The loads that hit come between those that wait, and take their own time.
        from_gm += (1 - _share_that_waits(loads, active, demand)) * max(from_l2, loads.size / chip.core_read_rate)
    shared = max(from_l2, from_gm, gm_ticks(chip, loads, demand) if in_step else 0.0)
    split = loads.size * access.split_ticks
    return costs.shared_load_ticks(chip, loads.commands, loads.rows, loads.size, shared, split)


@jitable
def _share_that_waits(loads: Loads, active: float, demand: Demand) -> float:
    """Of an operand's loads, those that miss or that find their data still on its way."""
    return min(1.0, demand.missed * (1 + demand.rivals) / max(loads.size * active, 1e-9))


@jitable
def transfers_of(chip: Chip, plan: Plan, work: Work, phase: Phase, pause: float) -> Transfers:
    """load = (A + B + bias) x (1 - drift x the share of it that cores would save by taking turns at GM) + pause."""
    active = phase.active
    a, b = loads_ticks(chip, work.a, active, phase.a, True), loads_ticks(chip, work.b, active, phase.b, True)
    bias = loads_ticks(chip, work.bias, active, Demand(0.0, 0.0, 0.0), True)
    load, relief, gm = a + b + bias, 1.0, phase.gm_reads - pause  # GM serves the others while one core pauses.
    if phase.drift > 0 and load > max(gm, 0.0):
        apart = loads_ticks(chip, work.a, active, phase.a, False) + loads_ticks(chip, work.b, active, phase.b, False)
        relief = 1 - phase.drift * (1 - min(max(apart + bias, gm + chip.t_cmd) / load, 1.0))
    held = bias * relief + a * relief * (plan.hold_a == PER_ITEM) + b * relief * (plan.hold_b == PER_ITEM)
    write_rate = work.written / max(work.written * active / chip.l2_rate, phase.gm_writes) if work.written else 1.0
    # The operand that is loaded more often sets the pace of the L1 ring.
    waiting_a, waiting_b = _share_that_waits(work.a, active, phase.a), _share_that_waits(work.b, active, phase.b)
    most = max(work.a.commands, work.b.commands, 1.0)
    waiting = max(waiting_a * work.a.commands / most, waiting_b * max(work.b.commands, work.bias.commands) / most)
    return Transfers(load * relief + pause, held + pause, write_rate, chip.read_latency + chip.miss_latency * waiting)
