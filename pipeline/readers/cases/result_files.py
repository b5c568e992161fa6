"""Columns that a result would write over: an earlier result's are out of date, and the user's own must survive."""

from collections.abc import Sequence

import numpy as np

from pipeline.bmm.tables.result_columns import RESULT_COLUMNS
from pipeline.readers.sheets.sheet import Sheet

_WRITTEN = {
    *(column.name for column in RESULT_COLUMNS),
    *(f"best_{column.name.removeprefix('plan_')}" for column in RESULT_COLUMNS),
    "slowdown_vs_best",
    "not_followed",
    *("stock_error_pct", "saving_us", "saving_low_us", "saving_high_us", "excess_us"),
    "dispatch_rule",
    "error_pct",
}
# These are of the plan that a sweep ran, which may not be the new row's.
_SIMULATED: tuple[str, ...] = ("sim_us", "vendor_sim_us", "sim_speedup_vs_vendor", "is_pick", "is_user_plan")
_SIMULATED += ("is_measured", "timed_us", "vendor_timed_us", "sim_speedup_low", "sim_speedup_high")


def is_result(sheet: Sheet) -> bool:
    return "speedup_vs_vendor" in sheet.keys and "is_vendor" in sheet.keys


def scored_rows(sheet: Sheet) -> np.ndarray:
    """Of a result of `evaluate`, the rows whose measured time is that of their own plan."""
    if is_result(sheet) and "error_pct" in sheet.keys:
        return np.asarray(sheet.text("error_pct").is_valid())
    return np.zeros(len(sheet), bool)


def carried_names(sheet: Sheet, others: Sequence[str]) -> dict[str, str]:
    """The name under which each of the columns `others` is carried through, if it is."""
    is_our_result = is_result(sheet)
    names = {}
    for name in others:
        if name in _WRITTEN and is_our_result:
            continue
        names[name] = name
        if name in _WRITTEN or (name in _SIMULATED and is_our_result):
            while names[name] in sheet.table.column_names:
                names[name] = f"input_{names[name]}"
    return names
