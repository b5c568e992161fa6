"""Why a branch has no plan for a case."""

from pipeline.bmm import plans
from pipeline.bmm.cases import GROUPED, Case
from pipeline.bmm.constraints import can_slice_k, template, type_violations
from pipeline.bmm.formats import stacked_columns, stacked_rows
from pipeline.bmm.stages import NO_STAGE, stage_of
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPES
from pipeline.hardware.machine import Chip


def why_no_plan(chip: Chip, case: Case, branch: int) -> str:
    if (mask := type_violations(chip, case)) and branch != plans.SPECIAL:
        dtypes = {"dtype_a": DTYPES[case.dtype_a], "dtype_b": DTYPES[case.dtype_b], "dtype_c": DTYPES[case.dtype_c]}
        return template(mask).format_map(dtypes)
    name = plans.BRANCHES[branch]
    if branch == plans.SPECIAL:
        return f"Special takes only K = 0 or 1, and K is {case.k}"
    if case.k == 0:
        return f"{name} needs K of at least 1; K = 0 takes only Special"
    if case.operator == GROUPED and branch in (plans.ITER_BATCH, plans.MERGE_BATCH, plans.STREAM_K):
        return f"{name} cannot take a GroupedMatmul, whose groups' sizes are known only when it runs"
    if stage_of(chip, case) != NO_STAGE and branch in (plans.MERGE_BATCH, plans.STREAM_K):
        return f"{name} has no place for this case's stage on the vector cores"
    if branch in (plans.ITER_BATCH, plans.MERGE_BATCH) and case.batch == 1:
        return f"{name} needs a batch of 2 or more"
    if branch == plans.TO_MATMUL:
        cause = (
            "A is transposed" if case.trans_a else "the bias is batched" if case.bias_batched else "rows have a pitch"
        )
        return f"ToMatmul cannot fold the batch into M: {f'batch_b is {case.batch_b}' if case.batch_b > 1 else cause}"
    if branch == plans.MERGE_BATCH:
        if case.has_bias or not case.batch_a == case.batch_b == case.batch:
            return "MergeBatch takes no bias" if case.has_bias else "MergeBatch needs equal batches in A and B"
        rows, columns = padded(stacked_rows(case, 2)), stacked_columns(case, 2)
        needed = int(rows) * int(columns) * ACCUMULATOR_BYTES
        buffer = f"needs {needed:,} B of L0C's {chip.l0c:,}" if needed > chip.l0c else "does not fit L0A and L0B twice"
        return f"two merged batches make a tile of {rows} x {columns}, which {buffer}"
    if branch == plans.STREAM_K:
        if not can_slice_k(chip, case):
            return "StreamK needs out_nd, deterministic_level < 2 and two vector cores a cube core"
        if case.k <= case.k_unit:
            return f"StreamK cannot slice a K of {case.k}"
        return f"StreamK needs fewer tiles than the {chip.cube_cores} cores, or a last round that leaves half idle"
    tiles = int(case.batch) * int(ceil_div(case.m, FRACTAL)) * int(ceil_div(case.n, FRACTAL))
    if branch == plans.ASW:
        return f"no useful tile gives work to all {chip.cube_cores} cores ({tiles:,} tiles of 16 x 16); " + (
            "try ASW_Basic_ReducedCores"
        )
    return f"{name} has no plan that fits this chip"
