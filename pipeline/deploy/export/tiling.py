"""The tiling key and the tiling fields of MatMulV3 and BatchMatMulV3 on the 950."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.bmm.nest import Nest, can_fold, nest_of
from pipeline.bmm.plans import PER_CORE, SPECIAL
from pipeline.bmm.stock.batched import broadcast_of
from pipeline.bmm.stock.limits import NEEDS, iterates, listed
from pipeline.bmm.stock.problem import KNOWN_ARCH, writes_through_ub
from pipeline.bmm.stock.routing import NOT_ACCEPTED, is_accepted
from pipeline.deploy.export.target import Conversion, Rendering, Request, first_refusal, plain_rows
from pipeline.deploy.export.whole_tiles import for_stock_kernels
from pipeline.hardware.arithmetic import ceil_div, padded
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES, FP32, HF32

FILE = "tiling.jsonl"
MAX_FIELD = 2**32 - 1
WORKSPACE_BYTES, SLOT_BYTES = 20 << 20, 256 << 10  # StreamK adds one slot for each core.
FP32_SEGMENT = 1024  # A longer K in true fp32 is summed in segments of this length.

# The parts of the key.
BASIC_API, TENSOR_API = 1, 2
PLAIN_BATCH, ITER_BATCH, MERGE_BATCH, BROADCAST, ITER_BROADCAST_A, ITER_BROADCAST_B = 0, 1, 3, 5, 6, 7
BASIC_MODEL, STREAM_K, SEGMENTED, SEGMENTED_STREAM_K = 0, 1, 6, 7
DIRECT, ONE_VECTOR_CORE, TWO_VECTOR_CORES = range(3)
_KEY_SHIFTS = {"api_level": 0, "trans_a": 4, "trans_b": 6, "batch_mode": 8, "model": 12, "full_load": 16, "output": 20}

Fields = dict[str, int]


def convert(request: Request) -> Conversion:
    cases, chip = request.cases, request.machine.chips[0]
    plans, needs, fits = for_stock_kernels(request, keep_stock=True)
    unequal = (cases.batch_a != cases.batch) | (cases.batch_b != cases.batch) | (cases.bias_batched & (cases.batch > 1))
    falls_back = unequal & ~plans.fold_batch & (plans.hold_a + plans.hold_b == 0)
    refusals = (
        (chip.arch != KNOWN_ARCH, "--to tiling is for the 950; the 910B takes --to bank or --to catlass"),
        (np.array([not is_accepted(case) for case in plain_rows(cases)]), NOT_ACCEPTED),
        (
            (plans.branch == SPECIAL) | request.calls_mul,
            "the vector kernels for K = 0 and K = 1 have no tiling to choose",
        ),
        (~fits, "no stock kernel fits this tile"),
        (np.where(plans.fold_batch, cases.batch, 1) * cases.m > MAX_FIELD, "batch x M does not fit a 32-bit field"),
        (
            falls_back & (cases.dtype_a == FP32) & (cases.k > FP32_SEGMENT),
            "a broadcast in true fp32 with K above 1024 runs a library kernel, whose fields are not public",
        ),
    )
    return Conversion(plans, listed(needs, NEEDS), first_refusal(len(plans), refusals))


def render(request: Request, rows: pa.Table) -> Rendering:
    (chip,) = plain_rows(request.machine.chips)
    entries = [
        {"case_id": name, **_entry(chip, case, plan, request.through_api)}
        for name, case, plan in zip(
            rows["case_id"].to_pylist(), plain_rows(request.cases), plain_rows(request.plans), strict=True
        )
    ]
    text = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)
    return Rendering({FILE: text}, [FILE] * len(entries), [f"line {line + 1}" for line in range(len(entries))])


def _entry(chip: Any, case: Any, plan: Any, through_api: bool) -> dict[str, Any]:
    nest = nest_of(case, plan)
    plain = through_api and can_fold(case) and nest.batch == 1
    kernel = _merged if plan.merge_b0 > 1 else _iterated if iterates(plan, nest) else _tiled
    key, fields = kernel(chip, case, plan, nest, plain)
    key["trans_a"] = int(case.trans_a or (case.given_trans_a and not through_api and plan.merge_b0 == 1))
    key["trans_b"] = int(case.trans_b or (through_api and case.n == 1 and not case.b_nz))
    fields = {"m": nest.m, "n": case.n, "k": case.k} | fields
    fields |= {"mmadParam": int(case.dtype_a == HF32), "l2CacheDisable": plan.bypass_a + 2 * plan.bypass_b}
    return {
        "operator": "MatMulV3" if plain else "BatchMatMulV3",
        "tiling_key": sum(value << _KEY_SHIFTS[part] for part, value in key.items()),
        "key_parts": {part: key.get(part, 0) for part in _KEY_SHIFTS},
        "block_dim": fields["usedCoreNum"] if plain or key.get("full_load") else _launched_cores(chip, plan, nest),
        "workspace_bytes": WORKSPACE_BYTES + _is_sliced(plan, nest) * chip.cube_cores * SLOT_BYTES,
        "fields": fields,
    }


def _launched_cores(chip: Any, plan: Any, nest: Nest) -> int:
    """Cores with no work exit at once, so all are launched unless the plan deals its rounds to fewer."""
    return chip.cube_cores if nest.items <= plan.used_core_num and not plan.spread_tail else plan.used_core_num


def _is_sliced(plan: Any, nest: Nest) -> bool:
    return nest.grid_k > 1 or plan.tail_k_cnt > 1


def _merged(chip: Any, case: Any, plan: Any, nest: Nest, plain: bool) -> tuple[Fields, Fields]:
    fields = {"b": case.batch, **dict.fromkeys(("batchAL1", "batchBL1", "batchL0"), nest.group)}
    return {"api_level": BASIC_API, "batch_mode": MERGE_BATCH}, fields | {"kL1": plan.k_l1, "baseK": plan.base_k}


def _iterated(chip: Any, case: Any, plan: Any, nest: Nest, plain: bool) -> tuple[Fields, Fields]:
    fields = {"b": case.batch, "iterBatchL1": nest.group, "iterBatchL0": min(plan.b_l0, nest.group)}
    fields |= {"baseM": plan.base_m, "baseN": plan.base_n, "baseK": plan.base_k}
    if case.batch_a != case.batch or case.batch_b != case.batch:
        mode = ITER_BROADCAST_A if broadcast_of(case).of_a else ITER_BROADCAST_B
        return {"api_level": TENSOR_API, "batch_mode": mode}, {
            "usedCoreNum": _launched_cores(chip, plan, nest)
        } | fields
    row = case.n * DTYPE_BYTES[case.dtype_a]
    output = TWO_VECTOR_CORES if row > 256 and row % 256 and chip.vector_cores == 2 * chip.cube_cores else DIRECT
    return {"api_level": BASIC_API, "batch_mode": ITER_BATCH, "output": output}, fields


def _tiled(chip: Any, case: Any, plan: Any, nest: Nest, plain: bool) -> tuple[Fields, Fields]:
    """ASW, its full-load variants and StreamK share one struct."""
    key, sliced = _tiled_key(chip, case, plan, nest, plain), _is_sliced(plan, nest)
    slice_k = ceil_div(case.k, plan.tail_k_cnt) if plan.tail_k_cnt > 1 else nest.slice_k
    base_k = min(plan.base_k, slice_k) if nest.grid_k > 1 else plan.base_k
    tile_fits_ub = plan.base_m * plan.base_n * ACCUMULATOR_BYTES <= chip.ub
    fields = {
        "usedCoreNum": _launched_cores(chip, plan, nest)
        if sliced or key["batch_mode"]
        else min(plan.used_core_num, nest.items),
        "mL1": padded(nest.region_m),
        "nL1": padded(nest.region_n),
        "kL1": plan.k_l1 // plan.base_k * base_k,
        "baseM": plan.base_m,
        "baseN": plan.base_n,
        "baseK": base_k,
        "skSingleCoreK": slice_k,
        "mTailCnt": ceil_div(nest.region_m, plan.tail_m_main) if plan.tail_m_main else 1,
        "nTailCnt": ceil_div(nest.region_n, plan.tail_n_main) if plan.tail_m_main else 1,
        # These four even out edge tiles, which no plan does.
        "mBaseTailSplitCnt": 1,
        "nBaseTailSplitCnt": 1,
        "mTailMain": 0,
        "nTailMain": 0,
        "l1BufferNum": 4 if plan.l1_stages >= 4 - case.has_bias and not sliced else 2,
        "l0cDB": 1 if sliced else plan.l0c_stages,
        "ubDB": 2 if tile_fits_ub and not sliced and (plain or plan.hold_a != PER_CORE) else 1,
    }
    return key, fields if plain else fields | {"batchDimAll": nest.batch}


def _tiled_key(chip: Any, case: Any, plan: Any, nest: Nest, plain: bool) -> Fields:
    full_load = (plan.hold_a == PER_CORE) + 2 * (plan.hold_b == PER_CORE)
    segments = case.dtype_a == FP32 and not full_load
    key = {"api_level": TENSOR_API, "batch_mode": PLAIN_BATCH, "full_load": full_load}
    if nest.grid_k > 1:
        odd_rows = case.n > 64 and case.n % 16 > 0 and nest.m > 2 and nest.m * case.n >= 256
        return key | {"model": STREAM_K, "output": TWO_VECTOR_CORES if odd_rows else DIRECT}
    if plan.tail_k_cnt > 1:
        long_slices = segments and ceil_div(case.k, plan.tail_k_cnt) >= 2 * FP32_SEGMENT
        return key | {"model": SEGMENTED_STREAM_K if long_slices else STREAM_K}
    if plain:
        if plan.hold_a != PER_CORE and writes_through_ub(chip, case, nest.m, nest.items):
            return key | {"output": ONE_VECTOR_CORE if DTYPE_BYTES[case.dtype_a] == 2 else TWO_VECTOR_CORES}
        return key | {"model": SEGMENTED if segments and case.k >= 2 * FP32_SEGMENT else BASIC_MODEL}
    if nest.batch > 1 and not full_load and (case.bias_batched or not case.batch_a == case.batch_b == case.batch):
        return key | {"batch_mode": BROADCAST}
    return key | {"api_level": BASIC_API if segments and case.k > FP32_SEGMENT else TENSOR_API}
