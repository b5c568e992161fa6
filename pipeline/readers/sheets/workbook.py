"""The table in an Excel workbook, as the text that its cells hold."""

import logging
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.readers.sheets.header import Header, best_header
from pipeline.readers.sheets.limits import MAX_TITLE_LINES, require_within

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")

_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d+)"')


class _Page(NamedTuple):
    worksheet: Any
    candidates: list[Header]
    known: int  # The most known names in any of them.


def read_workbook(path: Path, keys: set[str], header_only: bool = False) -> tuple[Header, list[pa.ChunkedArray]]:
    """The first visible sheet that holds such a table, and the columns under its header."""
    import python_calamine as calamine

    try:
        _check_size(path)
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            pages = [
                _page(path, book.get_sheet_by_name(sheet.name, load_merged_cells=True), keys)
                for sheet in book.sheets_metadata
                if sheet.typ == calamine.SheetTypeEnum.WorkSheet and sheet.visible == calamine.SheetVisibleEnum.Visible
            ]
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a workbook, or a damaged or encrypted one ({error})") from None
    enough = min(3, max((page.known for page in pages), default=0))
    tables = [page for page in pages if page.candidates and page.known >= enough]
    header = best_header(path, tables[0].candidates if tables else [], keys)
    if header_only:
        return header, []
    first, *others = (page.worksheet for page in tables)
    if others:
        names = ", ".join(repr(other.name) for other in others)
        logging.getLogger("npupipe").warning("%s: read only the sheet %r, and not %s.", path, first.name, names)
    rows = _rows(first, None, header.line)[header.line :]
    columns = zip(*rows, strict=True) if rows else [()] * len(header.names)
    return header, [pa.chunked_array([pa.array(cells, pa.string())]) for cells in columns]


def _check_size(path: Path) -> None:
    """Before the library unpacks a sheet, and makes room for every cell up to its last."""
    require_within(path, path.stat().st_size, "bytes")
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        require_within(path, sum(member.file_size for member in archive.infolist()), "bytes")
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(name) as member:
                if last := _LAST_CELL.search(member.read(4096)):
                    width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(last[1][::-1]))
                    require_within(path, width * int(last[2]), "cells")


def _page(path: Path, worksheet: Any, keys: set[str]) -> _Page:
    last_row, last_column = worksheet.end or (0, 0)
    require_within(path, (last_row + 1) * (last_column + 1), "cells")
    rows = _rows(worksheet, MAX_TITLE_LINES + 1, MAX_TITLE_LINES + 1)
    candidates = [Header([cell.strip() for cell in row], line) for line, row in enumerate(rows, 1) if any(row)]
    return _Page(worksheet, candidates, max((header.known(keys) for header in candidates), default=0))


def _rows(worksheet: Any, count: int | None, heading_rows: int) -> list[list[str]]:
    """A merged cell counts in each of its rows. Among the headings, it does not spread sideways."""
    values = worksheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
    rows = [[cell if type(cell) is str else _text(cell) for cell in row] for row in values]
    for (top, left), (bottom, right) in worksheet.merged_cell_ranges or ():
        for row in rows[top : bottom + 1]:
            for column in range(left, min((left if top < heading_rows else right) + 1, len(row))):
                row[column] = rows[top][left]
    return rows


def _text(cell: Any) -> str:
    if type(cell) is float:
        return f"{cell:.15g}"  # The digits that a spreadsheet keeps, so that 0.1 * 640 is 64.
    return str(cell).lower() if type(cell) is bool else str(getattr(cell, "value", cell))
