"""A quantised case may need the vector cores: after the cube, to scale its sums, or before it, to widen its weights.

Each of a cube core's two vector cores takes half of every tile, or of every K chunk of B. On the 950 the halves pass
straight between UB and the cube core's buffers. Before it, they pass through a workspace that stays in L2.
"""

from pipeline.bmm.cases import GROUPED, PER_TENSOR, PER_TOKEN, Case
from pipeline.bmm.formats import is_quantised, scales_output, sums_integers
from pipeline.hardware.dtypes import BF16, DTYPE_BYTES, FP32
from pipeline.hardware.limits import ARCH_950
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

NO_STAGE, SCALES_SUMS, WIDENS_WEIGHTS = range(3)
WEIGHT_SLOTS_IN_UB = 2


@jitable
def stage_of(chip: Chip, case: Case) -> int:
    if not is_quantised(case) or chip.any_types or chip.vector_cores < 2 * chip.cube_cores:
        return NO_STAGE
    if case.narrow_weights:
        return WIDENS_WEIGHTS
    if not scales_output(case):
        return NO_STAGE
    only_on_950 = case.dtype_c == BF16 or (case.operator == GROUPED and DTYPE_BYTES[case.dtype_c] == 2)
    beyond_fixp = sums_integers(case) and (case.dtype_c == FP32 or (only_on_950 and chip.arch != ARCH_950))
    return SCALES_SUMS if beyond_fixp or case.scale_kind == PER_TOKEN else NO_STAGE


@jitable
def through_workspace(chip: Chip) -> bool:
    return chip.arch != ARCH_950


@jitable
def tile_slots(chip: Chip) -> int:
    """Tiles that a cube core may have handed over, and that are not yet stored."""
    return 2 if through_workspace(chip) else 1


@jitable
def fills_scale_buffer(chip: Chip, case: Case) -> bool:
    """FIXP applies a scale for each column."""
    return scales_output(case) and case.scale_kind != PER_TENSOR and stage_of(chip, case) != SCALES_SUMS


@jitable
def operator_ticks(chip: Chip, case: Case) -> float:
    """What the case's operator takes to start, beyond a plain matmul's launch."""
    own = chip.grouped_launch_us if case.operator == GROUPED else chip.quantised_launch_us * is_quantised(case)
    return (own + chip.stage_launch_us * (stage_of(chip, case) != NO_STAGE)) * chip.ticks_per_us
