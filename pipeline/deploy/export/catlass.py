"""CATLASS's template arguments for each plan: tile shapes, dispatch policy and swizzle."""

import csv
import io
import re
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import CASE, is_dense_bmm
from pipeline.bmm.nest import Nest, nest_of
from pipeline.bmm.plans import ITER_BATCH, SPECIAL, STREAM_K, l1_slots
from pipeline.bmm.stock.limits import listed
from pipeline.bmm.stock.problem import KNOWN_ARCH
from pipeline.bmm.timing.total import time_plans
from pipeline.deploy.export.catlass_kernels import LOSSES, NO_FIT, convert_all
from pipeline.deploy.export.target import Conversion, Rendering, Request, first_refusal, plain_rows
from pipeline.hardware.dtypes import BF16, DTYPES, FP16, FP32, HF32, INT8, INT32
from pipeline.jit import MANY_PLANS, compiled_if
from pipeline.readers.cases.tuner import BASIC_KERNEL, basic_description
from pipeline.records import Records, zeros

HEADER, TUNER_ROWS = "catlass_plans.hpp", "mstuner.csv"
MAX_FIELD = 2**32 - 1
ARCH_TAGS = {2201: "AtlasA2", 3510: "Ascend950"}
_ELEMENTS = {FP16: "half", BF16: "bfloat16_t", FP32: "float", HF32: "float", INT8: "int8_t", INT32: "int32_t"}
_TUNER_HEADER = ("case_id", "task_duration(us)", "device_id", "operation", "description", "m", "n", "k", "A", "B", "C")
_SHORT_LAYOUTS = {"RowMajor": "row", "ColumnMajor": "column"}
# A description cannot hold these, and without them it stands for BASIC_KERNEL on all cores.
_TUNER_EXTRAS = (
    "l1_stages",
    "l1_stages_a",
    "l1_stages_b",
    "l0_stages",
    "l0c_stages",
    "fixpipe_unitflag",
    "used_core_num",
)
_PREAMBLE = """// Written by npupipe export. Build with CATLASS_ARCH={arch}.
#pragma once

#include "catlass/arch/arch.hpp"
#include "catlass/catlass.hpp"
#include "catlass/gemm/block/block_swizzle.hpp"
#include "catlass/gemm/dispatch_policy.hpp"
#include "catlass/gemm_coord.hpp"
#include "catlass/layout/layout.hpp"
#include "tla/layout.hpp"

namespace npupipe {{
"""


def convert(request: Request) -> Conversion:
    cases, machine = request.cases, request.machine
    (with_flag, flag_losses), (with_stages, stage_losses) = _converted(request, True), _converted(request, False)
    flag_ticks, stage_ticks = (time_plans(cases, plans, machine).total for plans in (with_flag, with_stages))
    drops_flag = (stage_losses != NO_FIT) & (stage_ticks < 0.99 * flag_ticks)
    plans = with_flag
    plans[drops_flag] = with_stages[drops_flag]
    losses = np.where(drops_flag, stage_losses, flag_losses)
    floats = np.isin(cases.dtype_a, (FP16, BF16, FP32, HF32)) & np.isin(cases.dtype_c, (FP16, BF16, FP32, HF32))
    typed = (cases.dtype_a == cases.dtype_b) & (floats | ((cases.dtype_a == INT8) & (cases.dtype_c == INT32)))
    batched = (cases.batch > 1) & ~plans.fold_batch
    strided = np.all([(count == 1) | (count == cases.batch) for count in (cases.batch_a, cases.batch_b)], axis=0)
    refusals = (
        (machine.device.npu_arch not in ARCH_TAGS, "CATLASS is for the 910B, the 910_93 and the 950"),
        (~typed | ~cases.out_nd, "CATLASS's plain kernels take one float type or int8 to int32, with an ND output"),
        (~np.array([*map(is_dense_bmm, plain_rows(cases))], bool), "groups, pitches and scales need other kernels"),
        (plans.branch == SPECIAL, "CATLASS has no vector kernel for K = 0 or K = 1"),
        (batched & ~strided, "CATLASS's batched kernels have one stride an operand, unlike this broadcast"),
        (batched & cases.has_bias, "no batched kernel of CATLASS is known to add a bias"),
        (losses == NO_FIT, "this tile does not fit when CATLASS reserves all of it"),
        (np.where(plans.fold_batch, cases.batch, 1) * cases.m > MAX_FIELD, "batch x M does not fit a 32-bit field"),
    )
    return Conversion(plans, listed(losses.clip(0), LOSSES), first_refusal(len(plans), refusals))


def _converted(request: Request, keep_flag: bool) -> tuple[Records, np.ndarray]:
    plans, losses = request.plans.copy(), np.zeros(len(request.plans), np.int64)
    run = compiled_if(len(plans) > MANY_PLANS, convert_all)
    run(request.machine.chips, request.cases, plans, keep_flag, losses, zeros(1, CASE))
    return plans, losses


def render(request: Request, rows: pa.Table) -> Rendering:
    arch = request.machine.device.npu_arch
    # A case's name is the user's text, so only its letters and digits reach the code.
    words = (re.sub("[^0-9A-Za-z]+", "_", name).strip("_")[:64] for name in rows["case_id"].to_pylist())
    names = [f"Plan{number}_{word}" for number, word in enumerate(words, 1)]
    structs, tuner_rows = [], []
    for name, case, plan in zip(names, plain_rows(request.cases), plain_rows(request.plans), strict=True):
        nest = nest_of(case, plan)
        structs.append(_struct(name, arch, case, plan, nest))
        if nest.batch == 1 and plan.branch != STREAM_K and not case.has_bias and case.dtype_a != HF32:
            tuner_rows.append(_tuner_row(name, arch, case, plan, nest))
    table = io.StringIO()
    device = request.machine.device
    lines = [(*_TUNER_HEADER, *_TUNER_EXTRAS, "device"), *((*row, device.like or device.sku) for row in tuner_rows)]
    csv.writer(table, lineterminator="\n").writerows(lines)
    files = {HEADER: "\n".join([_PREAMBLE.format(arch=arch), *structs, "}  // namespace npupipe\n"])}
    return Rendering(files | {TUNER_ROWS: table.getvalue()}, [HEADER] * len(names), names)


def _struct(name: str, arch: int, case: Any, plan: Any, nest: Nest) -> str:
    # The 910B's first kernels have fixed stages. The TLA kernels, on both chips, take them as arguments.
    stages = {"l0_stages": {plan.l0_stages}, "l0c_stages": {plan.l0c_stages}, "l1_stages": set(_l1_stages(plan))}
    fixed = all(counts == {BASIC_KERNEL[f"plan_{level}"]} for level, counts in stages.items())
    tla = arch == KNOWN_ARCH or not fixed or case.has_bias or case.dtype_a == HF32
    kernel, scheduler = _kernel(nest, plan, tla)
    types = {
        "ArchTag": f"Catlass::Arch::{ARCH_TAGS[arch]}",
        **{f"Element{side.upper()}": _ELEMENTS[getattr(case, f"dtype_{side}")] for side in "abc"},
        **{f"Layout{side}": f"Catlass::layout::{layout}" for side, layout in zip("ABC", _layouts(case), strict=True)},
        "L1TileShape": _shape(tla, plan.base_m, plan.base_n, plan.k_l1),
        "L0TileShape": _shape(tla, plan.base_m, plan.base_n, plan.base_k),
        "DispatchPolicy": f"Catlass::Gemm::{_policy(case, plan, tla)}",
        "BlockScheduler": "Catlass::Gemm::Block::{}<{}, {}>".format(scheduler, *_swizzle(plan, nest)),
    }
    counts = {"batch": nest.batch, "m": nest.m, "n": case.n, "k": case.k, "blockNum": plan.used_core_num}
    lines = [f"using {alias} = {value};" for alias, value in types.items()]
    lines.append(f"static constexpr uint32_t {', '.join(f'{size} = {value}' for size, value in counts.items())};")
    head = f"// For Catlass::Gemm::Kernel::{kernel}{', with a bias' * case.has_bias}.\nstruct {name} {{\n"
    return head + "".join(f"    {line}\n" for line in lines) + "};\n"


def _kernel(nest: Nest, plan: Any, tla: bool) -> tuple[str, str]:
    if nest.grid_k > 1:
        return "MultiCoreSplitkMatmulTla" if tla else "SplitkMatmul", "SplitkGemmIdentityBlockSwizzle"
    if plan.tail_k_cnt > 1:
        return "TailMultiCoreSplitkMatmulTla", "TailSplitkGemmIdentityBlockSwizzle"
    return ("BatchedMatmul" if nest.batch > 1 else "BasicMatmul") + "Tla" * tla, "GemmIdentityBlockSwizzle"


def _policy(case: Any, plan: Any, tla: bool) -> str:
    flag, hf32 = (str(value).lower() for value in (plan.fixpipe_unitflag, case.dtype_a == HF32))
    if plan.branch == ITER_BATCH:
        return f"MmadMultiBatch<ArchTag, {hf32}, {plan.l0c_stages}>"
    if not tla:
        return f"MmadAtlasA2Pingpong<{flag}>"
    stages = ", ".join(map(str, (*_l1_stages(plan), plan.l0_stages, plan.l0_stages)))
    return f"MmadPingpong<ArchTag, {flag}, {hf32}, {plan.l0c_stages}, false, {stages}>"


def _l1_stages(plan: Any) -> tuple[int, int]:
    return l1_slots(plan, True), l1_slots(plan, False)


def _shape(tla: bool, *sides: int) -> str:
    if tla:
        return f"tla::Shape<{', '.join(f'tla::Int<{side}>' for side in sides)}>"
    return f"Catlass::GemmShape<{', '.join(map(str, sides))}>"


def _swizzle(plan: Any, nest: Nest) -> tuple[int, int]:
    """Row-major order is one band of all the columns."""
    return (plan.swizzle_w, 0) if plan.swizzle_w else (nest.n_cnt, 1)


def _layouts(case: Any) -> tuple[str, str, str]:
    layout_b = ("zN", "nZ") if case.b_nz else ("RowMajor", "ColumnMajor")
    return "ColumnMajor" if case.trans_a else "RowMajor", layout_b[case.trans_b], "RowMajor"


def _tuner_row(name: str, arch: int, case: Any, plan: Any, nest: Nest) -> list[object]:
    """As msTuner would write it, but for the time."""
    dtypes = (DTYPES[case.dtype_a], DTYPES[case.dtype_b], DTYPES[case.dtype_c])
    operands = list(zip(dtypes, _layouts(case), strict=True))
    tiles = [(plan.base_m, plan.base_n, depth) for depth in (plan.k_l1, plan.base_k)]
    description = basic_description(arch == KNOWN_ARCH, operands, tiles, _swizzle(plan, nest))
    short = (f"{dtype}:{_SHORT_LAYOUTS.get(layout, layout)}" for dtype, layout in operands)
    extras = (int(getattr(plan, extra)) for extra in _TUNER_EXTRAS)
    return [name, 0, 0, "Gemm", description, nest.m, case.n, case.k, *short, *extras]
