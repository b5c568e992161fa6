"""The results of CATLASS's msTuner: one shape under many tilings, each named in a `description`."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.tables.plan_columns import L2_POLICIES_IN
from pipeline.errors import InputError
from pipeline.readers.sheets.cells import quoted
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.timings.durations import duration_columns, durations

# What CATLASS's BasicMatmul does whatever its tiles.
BASIC_KERNEL = {
    "plan_branch": "ASW_Basic",
    "plan_resident": "none",
    "plan_l1_stages": 2,
    "plan_l0_stages": 2,
    "plan_l0c_stages": 1,
    "plan_fixpipe_unitflag": True,
    "plan_tail_strategy": "A0",
}

_OPERAND, _TILE = r"_([a-z0-9]+)x([a-z]+)", r"_(\d+)x(\d+)x(\d+)"
_DESCRIPTION = re.compile(rf"catlass_gemm_(\w+?){_OPERAND * 3}{_TILE * 2}_(?:swizzle(\d+)x([01]))?", re.IGNORECASE)
_BASIC = re.compile(r"(\d+_)?(ascend950_)?basic_matmul(_tla)?")
_BYPASSES = re.compile(r"catlass_gemm_(43_|\w*ascend950|\w*_tla_)")
# Its case_id counts tilings, and its B is the operand's type.
_CONSUMED = ("case_id", "device_id", "operation", "description", "A", "B", "C")


def is_tuner_sheet(sheet: Sheet) -> bool:
    name = sheet.find("description")
    return bool(name and pc.any(pc.starts_with(sheet.text(name), "catlass_gemm_")).as_py())


def plain_matmul_rows(sheet: Sheet) -> Sheet:
    grouped = np.asarray(pc.match_substring(sheet.text(sheet.find("description") or ""), "grouped").fill_null(False))
    if grouped.all():
        raise InputError(f"{sheet.origin}: holds only grouped matmuls, whose group sizes msTuner does not record")
    if grouped.any():
        logging.getLogger("npupipe").warning("%s: left out %d rows of grouped matmuls.", sheet.origin, grouped.sum())
    return sheet.select(~grouped)


def with_tuner_columns(sheet: Sheet) -> Sheet:
    """Restates the description as case and plan columns."""
    name = sheet.find("description") or ""
    sheet.require(sheet.text(name).is_valid(), name, lambda _: "is empty")
    rows = [dict(row or {}) for row in sheet.values(name, kernel_fields)]
    if (m := sheet.find("m")) and (n := sheet.find("n")):
        for row, *sizes in zip(rows, sheet.integers(m).to_pylist(), sheet.integers(n).to_pylist(), strict=True):
            if "plan_branch" in row and _BYPASSES.match(row["kernel"]) and all(sizes):
                row["plan_l2_policy_in"] = _l2_policy(row, *sizes)
    fields = dict.fromkeys(field for row in rows for field in row)
    # An export adds columns for what a description cannot say.
    stated = [field for field in BASIC_KERNEL if sheet.find(field, field.removeprefix("plan_"))]
    columns = {field: pa.array([row.get(field) for row in rows]) for field in fields if field not in stated}
    if times := list(duration_columns(sheet)):
        time = durations(sheet)
        columns["measured_us"] = pc.if_else(pc.equal(time, 0), None, time)  # A tiling that did not run.
    table = sheet.table.drop_columns([*sheet.find_all(_CONSUMED), *times])
    for field, values in columns.items():
        table = table.append_column(f"<{field}>" if field in table.column_names else field, values)
    return replace(sheet, table=table)


def kernel_fields(description: str) -> dict[str, Any]:
    """Only the basic kernel is our loop nest. The others pad, preload or add a vector stage, and so get no plan."""
    match = _DESCRIPTION.fullmatch(description)
    if not match:
        raise InputError(f"{quoted(description)} does not end in the types, tiles and swizzle of a CATLASS kernel")
    kernel, dtype_a, layout_a, dtype_b, layout_b, dtype_c, layout_c, *tiles, width, direction = match.groups()
    fields = {
        "kernel": description,
        "dtype_a": dtype_a,
        "dtype_b": dtype_b,
        "dtype_c": dtype_c,
        "trans_a": _is_transposed(layout_a),
        "trans_b": _is_transposed(layout_b),
        "b_nz": not layout_b.endswith("Major"),
        "out_nd": layout_c.endswith("Major"),
    }
    if not _BASIC.fullmatch(kernel):
        return fields
    names = ("single_core_m", "single_core_n", "k_l1", "base_m", "base_n", "base_k")
    plan = {f"plan_{name}": int(size) for name, size in zip(names, tiles, strict=True)}
    # Direction 1 walks bands of columns with N fastest. Row-major order is the nearest that a plan can say.
    return fields | BASIC_KERNEL | plan | {"plan_swizzle_w": int(width) if direction == "0" else 0}


def basic_description(
    on_950: bool, operands: Sequence[tuple[str, str]], tiles: Sequence[Sequence[int]], swizzle: tuple[int, int]
) -> str:
    """What `kernel_fields` reads, from the type and layout of A, B and C, and the L1 and L0 tiles."""
    kernel = "43_ascend950_basic_matmul" if on_950 else "00_basic_matmul"
    parts = ("x".join(map(str, part)) for part in (*operands, *tiles))
    return f"catlass_gemm_{kernel}_{'_'.join(parts)}_swizzle{swizzle[0]}x{swizzle[1]}"


def _is_transposed(layout: str) -> bool:
    return layout.endswith("ColumnMajor") or layout in ("nZ", "nN")


def _l2_policy(plan: dict[str, Any], m: int, n: int) -> str:
    """The 950's kernel bypasses L2 for an operand that is read once."""
    once = (n <= plan["plan_single_core_n"]) + 2 * (m <= plan["plan_single_core_m"])
    return L2_POLICIES_IN[once]
