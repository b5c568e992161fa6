"""Special runs on the vector cores: an item is loaded into one UB stage, computed in one go, and stored."""

from pipeline.bmm.cases import Case
from pipeline.bmm.formats import element_bytes
from pipeline.bmm.nest import group_shares
from pipeline.bmm.plans import Plan
from pipeline.bmm.timing.bandwidth import Transfers
from pipeline.bmm.timing.item_work import Loads, Work, bias_loads
from pipeline.bmm.timing.pace import Pace
from pipeline.hardware import costs
from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.machine import Chip
from pipeline.hardware.rows import plain_access
from pipeline.jit import jitable


@jitable
def vector_work(chip: Chip, case: Case, plan: Plan, batches: int, rows: int, columns: int, k: int) -> Work:
    """K is 0 or 1, and so is an operand's count of commands. A load into UB is one run, and wastes no bandwidth."""
    size_a = (1 if group_shares(case, plan, True) else batches) * rows * k * element_bytes(case, True)
    size_b = (1 if group_shares(case, plan, False) else batches) * columns * k * element_bytes(case, False)
    a, b = Loads(float(k), float(k), size_a, plain_access()), Loads(float(k), float(k), size_b, plain_access())
    bias, outputs = bias_loads(chip, case, batches, columns), float(batches) * rows * columns
    vector = costs.vector_ticks(chip, costs.slower_dtype(chip, case.dtype_a, case.dtype_b), outputs)
    return Work(
        a, b, bias, batches, rows, columns, tiles=1.0, chunks=1.0, steps=1.0, first_chunk=1.0, mte1=0.0, cube=vector,
        first_mmad=0.0, last_mmad=0.0, barrier=0.0,
        written=outputs * DTYPE_BYTES[case.dtype_c], instructions=2.0 + 2 * k + bias.commands,
    )  # fmt: skip


@jitable
def vector_pace(chip: Chip, plan: Plan, work: Work, transfers: Transfers) -> Pace:
    """period = max(vector time, (vector latency + vector time + store) / UB stages)."""
    store = costs.store_ticks(chip, work.written, transfers.write_rate)
    write_tail = chip.fixp_latency + store
    in_use = chip.vector_latency + work.cube + write_tail
    period = max(work.cube, in_use / plan.l1_stages)
    return Pace(
        latency=transfers.latency if transfers.load > 0 else 0.0, first_load=transfers.load,
        start_up=chip.vector_latency, period=period, idle=period - work.cube, first_tile=work.cube,
        last_chunk=work.cube, fixp=store, write_tail=write_tail, slots=float(plan.l1_stages), slot_in_use=in_use,
        tile_stall=0.0,
    )  # fmt: skip
