"""msprof's op_summary and torch_npu's kernel_details: the distinct matmuls of a whole model, with their times."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.readers.cases.fields import CASE_FIELDS, Given
from pipeline.readers.cases.rules import case_flops, complete_cases
from pipeline.readers.sheets.cells import name_key
from pipeline.readers.sheets.equal_rows import equal_rows
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.timings.coverage import LeftOut, left_out
from pipeline.readers.timings.kernel_tensors import (
    Fields,
    Kernel,
    holds_matmuls,
    is_one_matmul,
    kernel_fields,
    sole_member,
)
from pipeline.readers.timings.profile_chip import chip_figures
from pipeline.readers.timings.repeats import reduce_repeats

OTHER_OPERATOR, OTHER_MATMUL, UNREADABLE = "other_operator", "other_matmul", "unreadable_shapes"
_PIPE_TIMES = {
    "aicore_us": ("aicore_time(us)",),
    "mac_us": ("aic_mac_time(us)", "mac_time(us)"),
    "mte1_us": ("aic_mte1_time(us)", "mte1_time(us)"),
    "mte2_us": ("aic_mte2_time(us)", "mte2_time(us)"),
    "fixp_us": ("aic_fixpipe_time(us)", "fixpipe_time(us)"),
    "scalar_us": ("aic_scalar_time(us)", "scalar_time(us)"),
    "vector_us": ("aiv_vec_time(us)", "vec_time(us)"),
    "mte3_us": ("aiv_mte3_time(us)", "mte3_time(us)"),
}
_DURATION = ("Task Duration(us)", "Duration(us)")
_OPERATOR = ("OP Type", "Type")
_PROFILER_ONLY = (
    "Task Type",
    "Accelerator Core",
    "Task ID",
    "Stream ID",
    "Task Start Time(us)",
    "Start Time(us)",
    "Input Data Types",
)
_TENSORS = ("Input Shapes", "Input Data Types", "Input Formats", "Output Shapes", "Output Data Types", "Output Formats")
PROFILE_NAMES = (*_DURATION, *_OPERATOR, *_PROFILER_ONLY, *_TENSORS)
PIPE_COLUMNS = tuple(_PIPE_TIMES)
PIPE_NAMES = tuple(name for ours, aliases in _PIPE_TIMES.items() for name in (ours, *aliases))

GUESS_COLUMNS = ("transposes_assumed", "assumptions")

log = logging.getLogger("npupipe")


class Profile(NamedTuple):
    kernels: pa.Table  # A case table, with transposes_assumed, block_dim and the reduced timings.
    reasons: Counter[str]  # What became of each row of the file.
    left_out: list[LeftOut]


def is_profile_sheet(sheet: Sheet) -> bool:
    return bool(
        sheet.find(*_DURATION) and sheet.find(*_OPERATOR) and sheet.find(*_PROFILER_ONLY) and not sheet.find("m")
    )


def read_profile(sheet: Sheet, only_certain: bool = False) -> Profile:
    """`only_certain` leaves out the kernels whose case is a guess, such as those of unknown group sizes."""
    matmuls, fused = _matmul_rows(sheet)
    is_read, cases, case_of_row = _readable_rows(matmuls)
    readable, unreadable = matmuls.select(is_read), matmuls.select(~is_read)
    reasons = Counter({OTHER_OPERATOR: len(sheet) - len(matmuls) - len(fused), OTHER_MATMUL: len(fused)})
    reasons[UNREADABLE] = len(unreadable)
    if only_certain:
        is_certain = np.asarray(pc.equal(cases["assumptions"], ""))[case_of_row]
        if not is_certain.any():
            raise InputError(f"{sheet.origin}: no time can be stored, since {cases['assumptions'][0]}")
        readable, case_of_row = readable.select(is_certain), case_of_row[is_certain]
        reasons[OTHER_MATMUL] += int((~is_certain).sum())
    if count := reasons[OTHER_MATMUL]:
        kinds = "fused kernels, or of matmuls that it does not describe in full" if only_certain else "fused kernels"
        log.warning("%s: left out %d calls of %s.", sheet.origin, count, kinds)
    timings = {"measured_us": readable.floats(readable.find(*_DURATION) or "", "us")} | pipe_times(readable)
    if block_dim := readable.find("Block Dim", "Block Num"):
        timings["block_dim"] = readable.floats(block_dim)
    reduced = reduce_repeats(cases.select(["case_id"]).take(case_of_row), case_flops(cases)[case_of_row], timings)
    kernels = cases.take(case_of_row[reduced.first_rows])
    for name, values in reduced.figures.items():
        kernels = kernels.append_column(name, values)
    for name, figure in chip_figures(matmuls).items():
        kernels = kernels.append_column(name, pa.repeat(pa.scalar(figure, pa.int64()), len(kernels)))
    unread = _left_out(fused, "fused with other work") + _left_out(unreadable, "its tensors are not understood")
    return Profile(kernels, reasons + Counter(reduced.reasons), unread)


def _matmul_rows(sheet: Sheet) -> tuple[Sheet, Sheet]:
    """The kernels that are one matmul, and those that hold matmuls among other work."""
    shapes = sheet.find("Input Shapes")
    if not shapes or (len(sheet) and set(sheet.text(shapes).unique().to_pylist()) <= {"N/A", None}):
        raise InputError(
            f"{sheet.origin}: this profile has no tensor shapes, so its matmuls cannot be identified; profile again at "
            "level 1 with shapes (torch_npu: ProfilerLevel.Level1 and record_shapes=True; msprof: --task-time=l1)"
        )

    def rows_where(rows: Sheet, test: Callable[[str], bool]) -> np.ndarray:
        return np.asarray(rows.parsed(rows.find(*_OPERATOR) or "", test, pa.bool_()).fill_null(False))

    holders = sheet.select(rows_where(sheet, holds_matmuls))
    holders = _with_sole_members(holders, rows_where(holders, lambda text: name_key(text) == "superkernel"))
    is_one = rows_where(holders, is_one_matmul)
    if not is_one.any():
        fused = ", ".join(_cells(holders, *_OPERATOR).unique().to_pylist()[:5])
        raise InputError(
            f"{sheet.origin}: none of its {len(sheet)} kernels is one matmul"
            + f"; those inside {fused} cannot be told from the other work" * bool(fused)
        )
    return holders.select(is_one), holders.select(~is_one)


def _with_sole_members(sheet: Sheet, is_super: np.ndarray) -> Sheet:
    """A SuperKernel that is just one matmul takes that operator's name."""
    if not is_super.any():
        return sheet
    cells = (_cells(sheet, *names).filter(is_super).to_pylist() for names in (("Op Name", "Name"), ("Output Shapes",)))
    members = [name if name and is_one_matmul(name) else "SuperKernel" for name in map(cache(sole_member), *cells)]
    column = sheet.find(*_OPERATOR) or ""
    operators = pc.replace_with_mask(sheet.text(column), is_super, pa.array(members))
    return replace(sheet, table=sheet.table.set_column(sheet.table.column_names.index(column), column, operators))


def _left_out(rows: Sheet, why: str) -> list[LeftOut]:
    reasons = pc.binary_join_element_wise(_cells(rows, *_OPERATOR), f"({why})", " ")
    return left_out(reasons, _cells(rows, "Input Shapes"), rows.floats(rows.find(*_DURATION) or "", "us"))


def pipe_times(sheet: Sheet) -> dict[str, pa.Array]:
    """Those that the sheet has, under our names or the profiler's."""
    columns = {name: sheet.find(name, *aliases) for name, aliases in _PIPE_TIMES.items()}
    return {name: sheet.floats(column, "us") for name, column in columns.items() if column}


def _readable_rows(sheet: Sheet) -> tuple[np.ndarray, pa.Table, np.ndarray]:
    """Which rows those are, their cases, and each one's case. One odd kernel is no reason to refuse a whole model."""
    for name in ("Input Data Types", "Output Shapes"):
        if not sheet.find(name):
            raise InputError(f"{sheet.origin}: this profile has no {name} column")
    columns = [_cells(sheet, *names) for names in (_OPERATOR, *zip(_TENSORS), ("HF32 Eligible",))]
    kernels = pa.table(columns, names=Kernel._fields)
    first_rows, group = equal_rows(kernels)
    found, problems = {}, {}
    for row, cells in zip(first_rows.tolist(), kernels.take(first_rows).to_pylist(), strict=True):
        try:
            found[row] = kernel_fields(Kernel(**cells))
        except InputError as problem:
            problems[row] = str(problem)
    cases = list(_valid_cases(list(found.items()), problems)) if found else []
    is_found = ~np.isin(first_rows, list(problems))
    readable = is_found[group]
    if problems:
        first = sheet.error(min(problems), sheet.find("Input Shapes") or "", problems[min(problems)])
        if not cases:
            raise first
        log.warning("%s; left out this and all such calls, %d in all.", first, (~readable).sum())
    return readable, pa.concat_tables(cases).combine_chunks(), (np.cumsum(is_found) - 1)[group[readable]]


def _valid_cases(kernels: list[tuple[int, Fields]], problems: dict[int, str]) -> Iterator[pa.Table]:
    """Halves the kernels until those that are no case stand alone, and adds these to `problems` by their rows."""
    names = dict.fromkeys(name for _, fields in kernels for name in fields)
    table = pa.table({name: [fields.get(name) for _, fields in kernels] for name in names})
    try:
        cases = complete_cases(Given(Sheet("", table), CASE_FIELDS))
    except InputError as problem:
        if half := len(kernels) // 2:
            yield from _valid_cases(kernels[:half], problems)
            yield from _valid_cases(kernels[half:], problems)
        else:
            problems[kernels[0][0]] = str(problem).partition(": ")[2]
        return
    for name in GUESS_COLUMNS:
        cases = cases.append_column(name, table[name])
    yield cases


def _cells(sheet: Sheet, *names: str) -> pa.Array:
    column = sheet.find(*names)
    return sheet.text(column).fill_null("") if column else pa.repeat("", len(sheet))
