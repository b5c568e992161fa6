"""Leaves out the rows that people add for the eye: comments, units, totals and repeated headers."""

import logging
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.readers.sheets.cells import TIME_UNITS, name_key, plain, quoted
from pipeline.readers.sheets.sheet import Sheet

_TOTAL = r"(grand ?|sub ?)?totals?|sum|[合总小] *计|总和|汇总"
_AVERAGE = "average|avg|mean|平均值?|均值"
_DASHES = r"^[-/\x{2014}]+$"
_LABEL_COLUMNS = 3  # An index may come before the names.
_ROUNDING = 0.005
_OTHER_UNITS = {"", "unit", "units", "单位", "elements", "elems", "元素", "count", "个", "次", "bytes", "字节"}
_OTHER_UNITS |= {"cycles", "ticks", "tflops", "gflops", "gbs"}
_UNIT_OF_NAME = re.compile(rf"(?<![a-z])({'|'.join(TIME_UNITS)})\W*$")


def data_rows(sheet: Sheet) -> Sheet:
    for tidy in (_without_comments, _without_headers, _without_units, _without_summaries):
        if len(sheet) and sheet.table.num_columns:
            sheet = tidy(sheet)
    return sheet


def _without_comments(sheet: Sheet) -> Sheet:
    """And without empty rows."""
    filled = np.zeros(len(sheet), bool)
    for column in sheet.table.columns[1:]:
        filled |= np.asarray(column.is_valid())
    if filled.all():
        return sheet
    first = sheet.text(sheet.table.column_names[0])
    return sheet.select(filled | _mask(pc.invert(pc.starts_with(first, "#"))))


def _without_headers(sheet: Sheet) -> Sheet:
    """Files that were joined have one each."""
    repeats = np.full(len(sheet), sheet.table.num_columns > 1)
    for name in sheet.table.column_names:
        if sheet.table[name].type != pa.string() or not repeats.any():
            return sheet
        repeats &= _mask(pc.is_in(sheet.table[name], pa.array([name, f"\ufeff{name}"])))
    return sheet.select(~repeats)


def _without_units(sheet: Sheet) -> Sheet:
    """A unit of time moves up into its column's name."""
    if any(column.type != pa.string() and column[0].is_valid for column in sheet.table.columns):
        return sheet
    cells = sheet.table.slice(0, 1).to_pylist()[0]
    words = {name: name_key(str(cell)) for name, cell in cells.items() if cell not in (None, name)}
    is_units = set(words.values()) <= {*TIME_UNITS, *_OTHER_UNITS}
    if not (is_units and len(sheet) > 1 and len(cells) > 1):
        return sheet
    names = {name: name for name in cells}
    for name, word in words.items():
        stated = _UNIT_OF_NAME.search(plain(name))
        if word in TIME_UNITS and not stated:
            names[name] = f"{name}_{TIME_UNITS[word]}"
        elif stated and TIME_UNITS[stated[1]] != TIME_UNITS.get(word or stated[1]):
            raise sheet.error(0, name, f"the unit {quoted(cells[name])} is not the one in the column's name")
    if len(set(names.values())) < len(names):
        return sheet
    return replace(sheet, table=sheet.table.rename_columns(list(names.values()))).select(np.arange(len(sheet)) > 0)


def _without_summaries(sheet: Sheet) -> Sheet:
    """A case or a kernel may be named Sum too, so the row's figures must be the sums or means of other rows."""
    for name in sheet.table.column_names[:_LABEL_COLUMNS]:
        if sheet.table[name].type != pa.string() or not (labelled := _says(sheet, name, f"{_TOTAL}|{_AVERAGE}")).any():
            continue
        summaries = labelled & (not labelled.all() and sheet.table.num_columns > 1)
        for other in sheet.table.column_names:
            if other != name and summaries.any():
                summaries &= _is_blank_or_sums_up(sheet, other, labelled)
        is_first = name == sheet.table.column_names[0]
        if is_first and len(sheet) > 1 and _says(sheet, name, _TOTAL)[-1] and not summaries[-1]:
            label = quoted(sheet.table[name][-1].as_py())
            raise sheet.error(-1, name, f"{label} looks like a totals row, but is not the sum; delete or rename it")
        if summaries.any():
            label = quoted(sheet.table[name][int(summaries.argmax())].as_py())
            message = "%s: left out the rows that only sum up others, such as %s: %d in all."
            logging.getLogger("npupipe").warning(message, sheet.origin, label, summaries.sum())
            return sheet.select(~summaries)
    return sheet


def _is_blank_or_sums_up(sheet: Sheet, name: str, labelled: np.ndarray) -> np.ndarray:
    """For each labelled row. It may sum up all the others, or those since the last labelled row."""
    holds = _mask(sheet.table[name].is_null())
    with suppress(InputError):
        holds = holds | _mask(pc.match_substring_regex(sheet.text(name), _DASHES))
        values = sheet.floats(name).to_numpy(zero_copy_only=False)
        counted = ~labelled & np.isfinite(values)
        sums, counts = np.cumsum(np.where(counted, values, 0)), np.cumsum(counted)
        starts = np.maximum.accumulate(np.where(labelled & ~np.roll(labelled, -1), np.arange(len(values)), -1))
        before = np.concatenate([[-1], starts[:-1]])
        group = (np.where(before < 0, running, running - running[before]) for running in (sums, counts))
        for total, count in ((sums[-1], counts[-1]), group):
            for figure in (total, total / np.maximum(count, 1)):
                holds |= np.isclose(values, figure, rtol=_ROUNDING)
    return holds


def _says(sheet: Sheet, name: str, words: str) -> np.ndarray:
    return _mask(pc.match_substring_regex(sheet.table[name], rf"^({words}) *[:\x{{ff1a}}]?$", ignore_case=True))


def _mask(flags: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(flags.fill_null(False))
