"""Writes a table as an Excel workbook. Text is stored as text, so it never becomes a formula, a link or a date."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.report.data_formats import as_text, is_number

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARS = 1_048_575, 16_384, 32_767  # Excel's own, less the header.
_EXACT = 10**15  # Excel rounds a whole number with more digits.


def write_workbook(names: Sequence[str], batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    import xlsxwriter

    _require(len(names), MAX_COLUMNS, "columns")
    with (
        tempfile.TemporaryDirectory() as folder,
        xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book,
    ):
        sheet, row = book.add_worksheet(), 0
        sheet.freeze_panes(1, 1)
        for column, name in enumerate(names):
            sheet.set_column(column, column, max(len(name) + 2, 10))
            _write_cell(sheet, 0, column, name)
        for batch in batches:
            _require(row + batch.num_rows, MAX_ROWS, "rows")
            for cells in zip(*map(_values, batch.columns), strict=True):
                row += 1
                for column, value in enumerate(cells):
                    if value is not None:
                        _write_cell(sheet, row, column, value)


def _values(column: pa.Array) -> list[Any]:
    is_typed = is_number(column.type) or pa.types.is_boolean(column.type)
    return list((column if is_typed else as_text(column)).to_pylist())


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    if isinstance(value, str):
        _require(len(value), MAX_CELL_CHARS, "characters in a cell")
        if value.startswith("<r>") and value.endswith("</r>"):  # The library would take this for its own markup.
            sheet.write_rich_string(row, column, value[0], value[1], value[2:])
        else:
            sheet.write_string(row, column, value)
    elif isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif math.isfinite(value) if isinstance(value, float) else abs(value) < _EXACT:
        sheet.write_number(row, column, value)
    else:
        sheet.write_string(row, column, str(value))


def _require(count: int, most: int, unit: str) -> None:
    if count > most:
        raise InputError(f"a workbook holds at most {most:,} {unit}; write .csv or .parquet instead")
