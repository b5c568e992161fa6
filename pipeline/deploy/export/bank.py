"""Lines of MatMulV3's knowledge bank, which override its tiling on the 910B and 910_93 with no rebuild."""

import json
import struct
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.bmm.nest import can_fold, nest_of
from pipeline.bmm.plans import SPECIAL
from pipeline.bmm.search.seeds import DEFAULT_SWIZZLE
from pipeline.bmm.stock.limits import NEEDS, listed
from pipeline.bmm.stock.older_chips import SLICE_UNIT_BYTES, SLICED_SIDE
from pipeline.bmm.stock.routing import NOT_ACCEPTED, is_accepted
from pipeline.deploy.export.target import Conversion, Rendering, Request, first_refusal, plain_rows
from pipeline.deploy.export.whole_tiles import for_stock_kernels
from pipeline.hardware.arithmetic import ceil_div, padded, round_up
from pipeline.hardware.dtypes import DTYPE_BYTES

BANK_ARCH = 2201
MAX_FIELD = 2**32 - 1
ND, NZ = 2, 29
BASE_KERNEL, SLICED_KERNEL = 0, 3
SLICE_STEPS = 3  # The kernel that shares K among cores takes this many K steps, and tile rows, at a time.
PANEL_SHARE = 100 / 192  # Of L2, as the operator has it.
_KEY = struct.Struct("<11q4f6i7?6Q")


def convert(request: Request) -> Conversion:
    cases, chip = request.cases, request.machine.chips[0]
    plans, needs, fits = for_stock_kernels(request, keep_stock=False)
    rows = list(plain_rows(cases))
    keys = [_info(case) for case in rows]
    refusals = (
        (chip.arch != BANK_ARCH, "only the 910B and 910_93 have a knowledge bank; the 950 takes --to tiling"),
        (np.array([not is_accepted(case) for case in rows]), NOT_ACCEPTED),
        (np.array([not can_fold(case) for case in rows]), "the bank sets no tiling of BatchMatMulV3; use --to catlass"),
        (plans.branch == SPECIAL, "the bank has no entry for the vector kernels of K = 0 and K = 1"),
        (
            np.array([not key["k_align_flag"] for key in keys]),
            "K is not aligned, so the entry would also match other K and sum them over the wrong length",
        ),
        (~fits, "no stock kernel fits this tile"),
        (cases.batch * cases.m > MAX_FIELD, "batch x M does not fit a 32-bit field"),
    )
    slots = [tuple(key.values()) for key in keys]
    return Conversion(plans, listed(needs, NEEDS), first_refusal(len(plans), refusals), slots)


def render(request: Request, rows: pa.Table) -> Rendering:
    device, (chip,) = request.machine.device, plain_rows(request.machine.chips)
    path = f"unified_bank/{device.like or device.sku}_{device.cube_core_count}_AiCore_MatMulV3_runtime_kb.json"
    lines = [
        {
            "id": key_id(info),
            "info_dict": info,
            "knowledge": _knowledge(chip, case, plan),
            "op": "MatMulV3",
            "version": 0,
        }
        for case, plan in zip(plain_rows(request.cases), plain_rows(request.plans), strict=True)
        for info in (_info(case),)
    ]
    text = "".join(json.dumps(line, separators=(",", ":"), sort_keys=True) + "\n" for line in lines)
    return Rendering({path: text}, [path] * len(lines), [f"id {line['id']}" for line in lines])


def _info(case: Any) -> dict[str, Any]:
    """The key, in the order in which it is packed. A batch is folded into M, as the API does."""
    wide = DTYPE_BYTES[case.dtype_a] == 4
    sizes = {"m": case.batch * case.m, "k": case.k, "n": case.n}
    rounded = {"m": padded(sizes["m"]), "k": round_up(case.k, 8 if wide else 16), "n": padded(case.n)}
    return {
        **rounded,
        **{f"batch_{side}{axis}": 1 for side in "ab" for axis in range(1, 5)},
        "l1_fused_num": 0.0,
        "aub_double_num": 1.0,
        "bub_double_num": 1.0,
        "fused_double_operand_num": 0.0,
        "a_dtype": int(not wide),
        "b_dtype": int(not wide),
        "out_dtype": int(DTYPE_BYTES[case.dtype_c] != 4),
        "a_format": ND,
        "b_format": NZ if case.b_nz else ND,
        "out_format": ND,
        "trans_a_flag": case.trans_a,
        "trans_b_flag": case.trans_b or (case.n == 1 and not case.b_nz),
        "bias_flag": case.has_bias,
        "reserved_bool": False,
        **{f"{side}_align_flag": sizes[side] == rounded[side] for side in sizes},
        **{f"reserved_params{index}": 0 for index in range(1, 7)},
    }


def key_id(info: dict[str, Any]) -> int:
    """The bank's hash. It takes the three bytes after the last whole word from the key's start, not from its end."""
    packed = _KEY.pack(*info.values())
    value = 271828
    for word in (*struct.unpack_from(f"<{len(packed) // 4}I", packed), int.from_bytes(packed[:3], "little")):
        value ^= (word + 0x9E3779B9 + (value << 6) + (value >> 2)) & MAX_FIELD
    value ^= len(packed)
    return value ^ value >> 16


def _knowledge(chip: Any, case: Any, plan: Any) -> dict[str, int]:
    nest = nest_of(case, plan)
    steps = plan.k_l1 // plan.base_k
    fields = {
        "usedCoreNum": plan.used_core_num,
        "tilingEnable": BASE_KERNEL,
        "singleCoreM": plan.base_m,
        "singleCoreN": plan.base_n,
        "singleCoreK": case.k,
        "baseM": plan.base_m,
        "baseN": plan.base_n,
        "baseK": plan.base_k,
        "stepKa": steps,
        "stepKb": steps,
        "stepM": 1,
        "stepN": 1,
        "iterateOrder": 0,
        "depthA1": steps * (plan.l1_stages_a or plan.l1_stages),
        "depthB1": steps * (plan.l1_stages_b or plan.l1_stages),
        "dbL0A": plan.l0_stages,
        "dbL0B": plan.l0_stages,
        "dbL0C": plan.l0c_stages,
        **_panels(chip, case, nest.m_cnt, nest.n_cnt, nest.grid_k == 1),
    }
    return fields | _sliced_kernel(chip, case) if nest.grid_k > 1 else fields


def _panels(chip: Any, case: Any, down: int, across: int, may_split: bool) -> dict[str, int]:
    """One L2 panel if the data fits; else panels of one round, which the kernel walks as the sliding window does."""
    m = case.batch * case.m
    size = (m + case.n) * case.k * DTYPE_BYTES[case.dtype_a] + m * case.n * DTYPE_BYTES[case.dtype_c]
    rows, columns = down, across
    if may_split and size > PANEL_SHARE * chip.l2:
        rows, columns = min(down, DEFAULT_SWIZZLE), min(across, max(chip.cube_cores // DEFAULT_SWIZZLE, 1))
    counts = {"l2MTileCnt": ceil_div(down, rows), "l2NTileCnt": ceil_div(across, columns)}
    return counts | {"l2MTileBlock": rows, "l2NTileBlock": columns, "l2IterateOrder": 0}


def _sliced_kernel(chip: Any, case: Any) -> dict[str, int]:
    """This kernel has one tiling, which is the operator's own."""
    slice_k = int(SLICE_UNIT_BYTES // DTYPE_BYTES[case.dtype_a])
    return {
        "usedCoreNum": min(chip.cube_cores, ceil_div(case.k, slice_k)),
        "tilingEnable": SLICED_KERNEL,
        "singleCoreM": SLICE_STEPS * SLICED_SIDE,
        "singleCoreN": case.n,
        "singleCoreK": slice_k,
        "baseM": SLICED_SIDE,
        "baseN": SLICED_SIDE,
        "baseK": slice_k // SLICE_STEPS,
        "stepKa": SLICE_STEPS,
        "stepKb": SLICE_STEPS,
        "stepM": SLICE_STEPS,
        "iterateOrder": 1,
        "depthA1": SLICE_STEPS * SLICE_STEPS,
        "depthB1": 2 * SLICE_STEPS,
        "dbL0A": 2,
        "dbL0B": 2,
        "dbL0C": 2,
    }
