"""The time of the stage that a quantised case has on the vector cores. bmm/stages.py describes it."""

from typing import NamedTuple

from pipeline.bmm.cases import Case
from pipeline.bmm.formats import element_bytes
from pipeline.bmm.stages import WEIGHT_SLOTS_IN_UB, through_workspace
from pipeline.bmm.timing.bandwidth import Phase, Transfers, loads_ticks
from pipeline.bmm.timing.item_work import Loads, Work
from pipeline.hardware import costs
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable


class Stage(NamedTuple):
    busy: float  # Ticks an item, at the stage's own pace.
    delay: float  # What it adds to the way of one tile, or of one chunk, through the core.


@jitable
def scaling_stage(chip: Chip, case: Case, work: Work, phase: Phase, fixp: float) -> Stage:
    """UB has one slot, so a tile takes its load or its FIXP, + the scaling + the store, with all their latencies."""
    outputs = float(work.batches) * work.rows * work.columns / work.tiles
    half = outputs * (0.5 if work.rows > 1 else 1.0)
    share, stored = chip.l2_rate / (2 * phase.active), half * DTYPE_BYTES[case.dtype_c]
    store = max(costs.store_ticks(chip, stored, share), phase.gm_writes / work.tiles)
    delay = chip.vector_latency + costs.dequantise_ticks(chip, half) + chip.fixp_latency + store
    if not through_workspace(chip):
        return Stage(work.tiles * (delay + chip.fixp_latency) + fixp, delay)
    delay += chip.read_latency + costs.load_ticks(chip, 1.0, 1.0, half * ACCUMULATOR_BYTES, share, 0.0)
    ring = (delay + 2 * chip.write_latency + chip.fixp_latency + fixp / work.tiles) / 2
    return Stage(work.tiles * max(delay, ring), delay + chip.write_latency)


@jitable
def widening_stage(chip: Chip, case: Case, work: Work, phase: Phase, transfers: Transfers) -> tuple[Stage, float]:
    """A chunk takes max(load, widening, store, their sum with its latencies / UB slots). Then MTE2's time."""
    b, per_chunk = work.b, 1 / work.chunks
    weights = b.size / element_bytes(case, False) / 2
    halved = Loads(b.commands, b.rows / 2, b.size / 2, b.access)
    load = loads_ticks(chip, halved, 2 * phase.active, phase.b, True) * per_chunk
    vector, size = costs.widen_ticks(chip, weights) * per_chunk, weights * DTYPE_BYTES[case.dtype_a] * per_chunk
    own_loads = loads_ticks(chip, work.a, phase.active, phase.a, True) + work.bias.commands * chip.t_cmd
    store, handover = costs.ub_to_l1_ticks(size), 0.0
    if through_workspace(chip):
        store = costs.store_ticks(chip, size, chip.l2_rate / (2 * phase.active))
        reread = costs.load_ticks(chip, 1.0, 1.0, 2 * size, chip.l2_rate / phase.active, 0.0)
        own_loads, handover = own_loads + reread * work.chunks, chip.write_latency + chip.read_latency + reread
    after_load = chip.vector_latency + vector + chip.fixp_latency + store
    period = max(load, vector, store, (transfers.latency + load + after_load) / WEIGHT_SLOTS_IN_UB)
    first = load + after_load + handover - max(period, own_loads * per_chunk)
    return Stage(period * work.chunks, max(first, 0.0)), own_loads
