"""What is known of an instruction before it runs: its pipe's latency, and its time unless it is a transfer."""

from pipeline.bmm.cases import Case
from pipeline.bmm.formats import l0_bytes
from pipeline.bmm.plans import Plan
from pipeline.hardware import costs
from pipeline.hardware.dtypes import DTYPE_BYTES, FP32
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.sim import places
from pipeline.sim.operands import cube_shape
from pipeline.sim.program import Box


@jitable
def latency_of(chip: Chip, action: int) -> float:
    if action <= places.READ_SLICES:
        return chip.read_latency
    if action <= places.WRITE_UB or action == places.TO_UB or action == places.TO_L1:
        return chip.fixp_latency
    if action <= places.TO_BIAS_TABLE:
        return chip.mte1_latency
    if action == places.CUBE:
        return chip.mmad_latency
    return 0.0 if action == places.NO_WORK else chip.vector_latency


@jitable
def duration_of(chip: Chip, case: Case, plan: Plan, action: int, box: Box, k: int) -> float:
    rows, columns = cube_shape(case, plan, box)
    if action == places.TO_L0A:
        return costs.l0_load_ticks(chip, True, l0_bytes(case, True, rows, k))
    if action == places.TO_L0B:
        return costs.l0_load_ticks(chip, False, l0_bytes(case, False, columns, k))
    if action == places.TO_BIAS_TABLE:
        return (box.batches if case.bias_batched else 1) * costs.bias_table_ticks(box.columns)
    dtype = working_dtype(chip, case, action)
    if action == places.CUBE:
        return costs.mmad_ticks(chip, dtype, rows, columns, k)
    if action == places.TO_UB:
        return costs.fixp_ticks(chip, box.batches, box.rows, box.columns, 0.0, 1.0)
    if action == places.TO_L1:
        return costs.ub_to_l1_ticks(box.columns * k * DTYPE_BYTES[case.dtype_a])
    elements = vector_elements(action, box, k)
    if action == places.SCALE:
        return costs.dequantise_ticks(chip, elements)
    if action == places.WIDEN:
        return costs.widen_ticks(chip, elements)
    return 0.0 if action == places.NO_WORK else costs.vector_ticks(chip, dtype, elements)


@jitable
def vector_elements(action: int, box: Box, k: int) -> int:
    return box.columns * (k if action == places.WIDEN else box.batches * box.rows)


@jitable
def working_dtype(chip: Chip, case: Case, action: int) -> int:
    """The type whose rate a cube or vector instruction has."""
    if action == places.VECTOR_SUM or action == places.SCALE:
        return FP32
    return costs.slower_dtype(chip, case.dtype_a, case.dtype_b)
