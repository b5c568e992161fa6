"""Which kernel each row of a table of times ran: the stock operator, a stated plan, or one known only by name."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import CASES
from pipeline.readers.cases.plan_fields import PLAN_FIELDS, has_plan, plan_names
from pipeline.readers.sheets.cells import name_key, plain
from pipeline.readers.sheets.equal_rows import equal_rows

# A result keeps its input's measured_us beside other plans, so this column says whose time that is.
MEASURED_KERNEL, STOCK = "measured_kernel", "stock"

_NAMES_KERNEL = re.compile(r"kernel(name|type)?|impl(ementation)?|provider|lib(rary)?|(算子)?实现(方式)?|内核|核函数")
# These may also describe the stock operator, but that has one tiling for a case.
_TELLS_KERNELS_APART = re.compile(
    r"til(e|ing)|block[mnk]|^l[01]|swizzle|stage|splitk|config|^(kernel|backend|variant|version|algo)|方案|版本|分块|切分|配置"
)
_MEANS_STOCK = re.compile(
    r"(stock|vendor|aclnn|torch|pytorch|cann|builtin|官方|原生|内置).*|(quant)?(batch|b)?(matmul|mm)(v\d)?"
)
_COUNTS_REPEATS = re.compile(
    r"(run|rep|repeat|repetition|iter|iteration|trial|sample|round|step|loop|call|task|row)(id|idx|index|no|num|number)?"
    r"|i|id|idx|index|no|seed|date|datetime|time|pid|column\d+|unnamed\d+|.*(timestamp|starttime|endtime).*"
    r"|序号|编号|次数|轮次|第.次|重复(次数)?|迭代|日期|时间戳?"
)
_FIGURE = re.compile(
    r"(^|[^a-z])([num]?s|pct|[gt]b/?s|gbps|mfu|std|err|error|temp|power)($|[^a-z])"
    r"|flops|cycles|ticks|ratio($|[^n])|bandwidth|throughput|util|speedup|%|秒|耗时|带宽|算力|利用率|加速比"
)
_FRACTION = r"^-?\d*[.,]\d+([eE][-+]?\d+)?$"
_OURS = {*CASES.arrow.names, *PLAN_FIELDS, "family", "device", "source", "method", "measured_us", MEASURED_KERNEL}


class KernelNames(NamedTuple):
    kernel: pa.Array  # Null for the stock operator.
    has_plan: np.ndarray  # The row's plan columns describe what was timed.
    labels: pa.Array  # The row's other cells that could name a kernel; null if it has none.


def kernel_names(cases: pa.Table, scored: np.ndarray | bool = False) -> KernelNames:
    """`scored` marks the rows of a result whose plans are known to be those that were timed."""
    labels = [name for name in cases.column_names if name not in _OURS and _could_name_kernel(name, cases[name])]
    naming = [name for name in labels if _NAMES_KERNEL.fullmatch(name_key(name))]
    telling = [name for name in labels if name not in naming and _TELLS_KERNELS_APART.search(name_key(name))]
    planned = has_plan(cases)
    is_other = _differ_within_case(cases, telling) & ~_any_cell(cases, [*naming, *telling], stock=True)
    is_other |= _any_cell(cases, naming, stock=False) & ~_any_cell(cases, naming, stock=True)
    kernel = pc.if_else(is_other, _words(cases, [*naming, *telling]), None)
    kernel = pc.if_else(planned, _words(cases, [*naming, *plan_names(cases)]), kernel)
    if "transposes_assumed" in cases.column_names and "calls" in cases.column_names:  # The result for a profile.
        kernel, planned = pa.nulls(len(cases), pa.string()), np.zeros(len(cases), bool)
    elif MEASURED_KERNEL in cases.column_names:
        marks = cases[MEASURED_KERNEL].combine_chunks().cast(pa.string())
        is_stock = np.asarray(pc.equal(pc.utf8_lower(marks), STOCK).fill_null(False))
        planned &= ~is_stock & (np.asarray(pc.equal(marks, kernel).fill_null(True)) | scored)
        kernel = pc.if_else(is_stock, None, pc.coalesce(marks, kernel))
    return KernelNames(kernel, planned, _words(cases, labels))


def error_pct(stated: pa.Table, result: pa.Table) -> pa.Array:
    """How far the expected time is above the measured one, where that is a time of the row's own plan."""
    is_own = pc.and_(kernel_names(stated).has_plan, pc.greater(result["measured_us"], 0))
    return pc.if_else(
        is_own, pc.multiply(pc.subtract(pc.divide(result["expected_us"], result["measured_us"]), 1), 100), None
    )


def _could_name_kernel(name: str, column: pa.ChunkedArray) -> bool:
    """Any column could, but for counts of repeats and further figures of the same run."""
    key = name_key(name)
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type) or _COUNTS_REPEATS.fullmatch(key):
        return False
    if _FIGURE.search(plain(name)):
        return False
    is_fractional = pc.any(pc.match_substring_regex(column.cast(pa.string()), _FRACTION)).as_py()
    return not is_fractional or bool(_TELLS_KERNELS_APART.search(key)) or "version" in key


def _any_cell(cases: pa.Table, names: list[str], stock: bool) -> np.ndarray:
    """For each row, whether one of these columns names the stock operator, or else something other."""
    found = np.zeros(len(cases), bool)
    for name in names:
        cells = cases[name].cast(pa.string())
        texts = cells.unique().drop_null().to_pylist()
        chosen = [text for text in texts if bool(_MEANS_STOCK.fullmatch(name_key(text))) == stock]
        found |= pc.is_in(cells, pa.array(chosen, pa.string())).to_numpy()
    return found


def _differ_within_case(cases: pa.Table, names: list[str]) -> np.ndarray:
    """The rows that fill a column which, for some one case on one chip, holds several values."""
    shared = [*CASES.arrow.names[1:], *(name for name in ("device", "source", "method") if name in cases.column_names)]
    differ = np.zeros(len(cases), bool)
    for name in names:
        if len(equal_rows(cases.select([*shared, name]))[0]) > len(equal_rows(cases.select(shared))[0]):
            differ |= cases[name].is_valid().to_numpy()
    return differ


def _words(cases: pa.Table, names: list[str]) -> pa.Array:
    """Such as `branch=IterBatch k_l1=256`."""
    words = pa.repeat("", len(cases))
    for name in names:
        cells = cases[name].combine_chunks().cast(pa.string())
        word = pc.binary_join_element_wise(f" {name.removeprefix('plan_')}=", cells, "").fill_null("")
        words = pc.binary_join_element_wise(words, word, "")
    return pc.if_else(pc.equal(words, ""), None, pc.utf8_ltrim_whitespace(words))
