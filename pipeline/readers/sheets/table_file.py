"""The one table reader: delimited text as people and spreadsheets save it, gzipped or not, and Parquet."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.readers.sheets.cells import name_key, quoted
from pipeline.readers.sheets.formula_guard import unguarded
from pipeline.readers.sheets.sheet import Sheet

MAX_TABLE_BYTES = 1 << 30  # After decompression.
MAX_TABLE_ROWS = 10_000_000
MAX_TABLE_COLUMNS = 1000
MAX_TITLE_LINES = 100  # Above the header.

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20
_CHUNK_ROWS = 8192
_COMMENT_MARKS = ("#", "```")
_TOTAL_LABELS = ("total", "totals", "grandtotal", "sum", "合计", "总计")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


class _Header(NamedTuple):
    names: list[str]
    separator: str
    line: int  # From 1.
    end: int  # The offset of the first row.


def read_sheet(path: Path | GivenTable, known: Iterable[str]) -> Sheet:
    """The header is the early line, under the separator, that holds most of the `known` column names."""
    if isinstance(path, GivenTable):
        return memory_sheet(path.name, path.table)
    with _explained(path):
        if path.suffix.lower() == ".parquet":
            return memory_sheet(str(path), _read_parquet(path))
        data = _read_bytes(path)
        header = _find_header(path, data[:_HEAD_BYTES], known)
        data[: header.end].decode()  # Only now, so that a file in another encoding is still known by its header.
        columns, lines = _split_regular(data, header) or _split_irregular(path, data, header)
        return _tidied(str(path), header.names, columns, lines, header.separator)


def memory_sheet(origin: str, table: pa.Table) -> Sheet:
    """A table with typed columns, such as a data frame's. Its rows count from 1."""
    columns = [_plain_column(column) for column in table.columns]
    return _tidied(origin, table.column_names, columns, np.arange(table.num_rows) + 1, ",")


def read_header(path: Path, known: Iterable[str]) -> Sheet:
    """A sheet with no rows, from the start of the file alone."""
    with _explained(path):
        if path.suffix.lower() == ".parquet":
            import pyarrow.parquet as pq

            names = pq.read_schema(path).names
        else:
            with _open(path) as file:
                names = _find_header(path, file.read(_HEAD_BYTES), known).names
    return Sheet(str(path), pa.table({name: pa.nulls(0) for name in names}))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path}: a workbook cannot be read; save the sheet as CSV UTF-8")
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8 (a gzipped file must end in .gz)") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a whole gzip file: {error}") from None
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _within(path: Path, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"{path}: more than the limit of {limit:,} {unit} for a table; split the file")


def _read_parquet(path: Path) -> pa.Table:
    import pyarrow.parquet as pq

    with path.open("rb") as source:
        file = pq.ParquetFile(source)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _within(path, file.metadata.num_rows, MAX_TABLE_ROWS, "rows")
        _within(path, file.metadata.num_columns, MAX_TABLE_COLUMNS, "columns")
        _within(path, sum(group.total_byte_size for group in groups), MAX_TABLE_BYTES, "bytes")
        batches, size = [], 0
        for batch in file.iter_batches(_CHUNK_ROWS, use_threads=False):  # Repeated values grow when decoded.
            batches.append(batch)
            _within(path, size := size + batch.nbytes, MAX_TABLE_BYTES, "bytes")
    return pa.Table.from_batches(batches, file.schema_arrow)


def _plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):  # pandas writes an empty cell as NaN.
        return pc.if_else(pc.is_nan(column), None, column)
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view()) else column


def _open(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _read_bytes(path: Path) -> bytes:
    with _open(path) as file:
        if isinstance(file, gzip.GzipFile):  # Measured first, so that a refusal takes no memory.
            _within(path, file.seek(MAX_TABLE_BYTES + 1), MAX_TABLE_BYTES, "bytes")
            file.seek(0)
        _within(path, path.stat().st_size, MAX_TABLE_BYTES, "bytes")
        pieces = iter(lambda: file.read(_HEAD_BYTES), b"")  # A pipe has no size, and may have no end.
        data = b"".join(islice(pieces, MAX_TABLE_BYTES // _HEAD_BYTES + 1))
    _within(path, len(data), MAX_TABLE_BYTES, "bytes")
    _within(path, max(data.count(b"\n"), data.count(b"\r")), MAX_TABLE_ROWS, "rows")
    return data


def _find_header(path: Path, head: bytes, known: Iterable[str]) -> _Header:
    keys = set(map(name_key, known))
    lines = head.splitlines(keepends=True)
    candidates, end = [], 0
    for number, raw in enumerate(lines[: min(MAX_TITLE_LINES + 1, len(lines) - (len(head) == _HEAD_BYTES))], 1):
        end += len(raw)
        text = raw.decode("utf-8-sig", "replace").rstrip("\r\n")
        if "\0" in text:
            raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8")
        for separator in _SEPARATORS:
            _within(path, text.count(separator), 10 * MAX_TABLE_COLUMNS, "separators in a line")
            cells = next(csv.reader([text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
            if any(names := [cell.strip() for cell in cells]):
                candidates.append(_Header(names, separator, number, end))
    if not candidates:
        raise InputError(f"{path}: no header line; the file is empty or is not a table")

    def score(header: _Header) -> tuple[int, int]:
        matches = len(keys.intersection(map(name_key, header.names)))
        return matches, 0 if matches > 1 else sum(map(bool, header.names))

    header = max(candidates, key=score)
    _within(path, len(header.names), MAX_TABLE_COLUMNS, "columns")
    for above in candidates:
        setting = list(filter(None, above.names))
        if above.line < header.line and len(setting) == 2 and name_key(setting[0]) in keys and setting[0][0] != "#":
            raise InputError(f"{path}, row {above.line}: {setting[0]} is set above the header; make it a column")
    return header


def _split_regular(data: bytes, header: _Header) -> tuple[list[pa.ChunkedArray], np.ndarray] | None:
    """Arrow's reader, for the usual file in which every line is one full row."""
    if f'{header.separator} "'.encode() in data:
        return None
    names = [str(index) for index in range(len(header.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data).slice(header.end)),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    # Fewer rows than lines: empty lines, or a quote that swallowed the lines after it.
    empty_at_end = data[-1000:].removeprefix(data[-1000:].rstrip()).count(b"\n")
    if table.num_rows != data.count(b"\n", header.end) + 1 - empty_at_end:
        return None
    return table.columns, np.arange(table.num_rows) + header.line + 1


def _split_irregular(path: Path, data: bytes, header: _Header) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    chunks: list[list[pa.Array]] = [[] for _ in header.names]
    lines: list[int] = []
    rows = _irregular_rows(path, data, header)
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        lines += [line for line, _ in chunk]
        for column, cells in zip(chunks, zip(*(row for _, row in chunk), strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in chunks], np.array(lines, np.int64)


def _irregular_rows(path: Path, data: bytes, header: _Header) -> Iterator[tuple[int, list[str]]]:
    source = io.BytesIO(data)
    source.seek(header.end)
    text = io.TextIOWrapper(source, "utf-8", newline="")
    reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True, strict=True)
    width = len(header.names)
    named = max(index for index, name in enumerate(header.names) if name) + 1
    next_line = header.line + 1
    try:
        for row in reader:
            line, next_line = next_line, header.line + reader.line_num + 1
            if len(row) == width:
                yield line, row
            elif "".join(row).strip() and not row[0].startswith(_COMMENT_MARKS):
                # Padding a short row would put its values under the wrong names if a middle cell was left out.
                if len(row) < named or "".join(row[width:]).strip():
                    cause = "is it cut off?" if len(row) < named else f"quote a cell that holds {header.separator!r}"
                    raise InputError(f"{path}, row {line}: has {len(row)} cells and the header has {named}; {cause}")
                yield line, (row + [""] * width)[:width]
    except csv.Error as error:
        raise InputError(f"{path}, row {next_line}: a quote is misplaced or a cell is too long ({error})") from None


def _tidied(origin: str, names: list[str], columns: list[pa.ChunkedArray], lines: np.ndarray, separator: str) -> Sheet:
    """Trims the cells, and drops what holds no data: empty rows, comments and unnamed empty columns."""
    place = Sheet(origin, pa.table({}), lines)
    kept: dict[str, pa.Array] = {}
    for index, (name, chunked) in enumerate(
        zip(unguarded(pa.array(names, pa.string())).to_pylist(), columns, strict=True)
    ):
        column = chunked.combine_chunks()
        if column.type == pa.string():
            column = pc.utf8_trim_whitespace(column)
            column = unguarded(pc.if_else(pc.equal(column, ""), None, column))
        if not name and column.null_count == len(column):
            continue
        if not any(names[index:]):
            place.require(column.is_null(), f"column {index + 1}", lambda _: "has a value but no name in the header")
        name = name or f"column_{index + 1}"
        if not kept.setdefault(name, column).equals(column):
            raise InputError(f"{origin}: two different columns are named {quoted(name)}")
    sheet = Sheet(origin, pa.table(kept), lines, separator)
    return _data_rows(sheet) if kept and len(sheet) else sheet


def _data_rows(sheet: Sheet) -> Sheet:
    first, *others = (column.combine_chunks() for column in sheet.table.columns)
    filled = np.zeros(len(sheet), bool)
    for column in others:
        filled |= np.asarray(column.is_valid())
    if not filled.all():
        name = sheet.table.column_names[0]
        filled |= np.asarray(pc.invert(pc.starts_with(sheet.text(name), "#")).fill_null(False))
        sheet = sheet.select(filled)
    last = sheet.table[0][-1].as_py() if len(sheet) > 1 and first.type == pa.string() else None
    if last and name_key(last) in _TOTAL_LABELS:
        raise sheet.error(
            -1, sheet.table.column_names[0], f"{quoted(last)} looks like a totals row; delete or rename it"
        )
    return sheet
