"""The one table reader: delimited text as people and spreadsheets save it, workbooks, JSON and Parquet."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.readers.open_bytes import open_bytes
from pipeline.readers.sheets.cells import name_key, quoted
from pipeline.readers.sheets.data_rows import data_rows
from pipeline.readers.sheets.formula_guard import unguarded
from pipeline.readers.sheets.header import Header, best_header
from pipeline.readers.sheets.json_rows import json_table
from pipeline.readers.sheets.limits import MAX_TITLE_LINES, MOST, require_within
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.sheets.workbook import WORKBOOK_SUFFIXES, read_workbook
from pipeline.unread_files import not_text_error

_ENCODINGS = ["utf_8", "gb18030", "utf_16"]  # The first that fits. GB 18030 includes GBK.
_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20
_CHUNK_ROWS = 8192
_COMMENT_MARKS = ("#", "```")


def read_sheet(path: Path | GivenTable, known: Iterable[str]) -> Sheet:
    """The header is the early line, under the separator, that holds most of the `known` column names."""
    if isinstance(path, GivenTable):
        return memory_sheet(path.name, path.table)
    keys = set(map(name_key, known))
    with _explained(path):
        if path.suffix.lower() == ".parquet":
            return memory_sheet(str(path), _read_parquet(path))
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            header, columns = read_workbook(path, keys)
            return _tidied(str(path), header.names, columns, np.arange(len(columns[0])) + header.line + 1, ",")
        data = _as_utf8(_read_bytes(path))
        if path.name.lower().endswith((".json", ".json.gz")):
            return memory_sheet(str(path), json_table(path, data))
        header = _find_header(path, data[:_HEAD_BYTES], keys)
        data[: header.end].decode()  # Only now, so that a file in another encoding is still known by its header.
        columns, lines = _split_regular(data, header) or _split_irregular(path, data, header)
        return _tidied(str(path), header.names, columns, lines, header.separator)


def memory_sheet(origin: str, table: pa.Table) -> Sheet:
    """A table with typed columns, such as a data frame's. Its rows count from 1."""
    columns = [_plain_column(column) for column in table.columns]
    return _tidied(origin, table.column_names, columns, np.arange(table.num_rows) + 1, ",")


def read_header(path: Path, known: Iterable[str]) -> Sheet:
    """A sheet with no rows, from the start of the file alone."""
    keys = set(map(name_key, known))
    with _explained(path):
        if path.suffix.lower() == ".parquet":
            import pyarrow.parquet as pq

            names = pq.read_schema(path).names
        elif path.suffix.lower() in WORKBOOK_SUFFIXES:
            names = read_workbook(path, keys, header_only=True)[0].names
        else:
            with open_bytes(path) as file:
                head = file.read(_HEAD_BYTES)
            if len(head) == _HEAD_BYTES:  # Whole lines, and an even length, leave no character cut in half.
                head = head[: (head.rfind(b"\n") + 1) // 2 * 2]
            names = _find_header(path, _as_utf8(head), keys).names
    return Sheet(str(path), pa.table({name: pa.nulls(0) for name in names}))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise not_text_error(path) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a whole gzip file: {error}") from None
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _read_parquet(path: Path) -> pa.Table:
    import pyarrow.parquet as pq

    with path.open("rb") as source:
        file = pq.ParquetFile(source)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        require_within(path, file.metadata.num_rows, "rows")
        require_within(path, file.metadata.num_columns, "columns")
        require_within(path, sum(group.total_byte_size for group in groups), "bytes")
        batches, size = [], 0
        for batch in file.iter_batches(_CHUNK_ROWS, use_threads=False):  # Repeated values grow when decoded.
            batches.append(batch)
            require_within(path, size := size + batch.nbytes, "bytes")
    return pa.Table.from_batches(batches, file.schema_arrow)


def _plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        kind = pa.string() if column.type.value_type == pa.string_view() else column.type.value_type
        column = pa.chunked_array([chunk.dictionary.cast(kind).take(chunk.indices) for chunk in column.chunks], kind)
    if pa.types.is_duration(column.type):  # With its unit, since the bare count may be of any.
        nanoseconds = column.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.binary_join_element_wise(pc.divide(nanoseconds, 1000).cast(pa.string()), "us", " ")
    if pa.types.is_floating(column.type):  # pandas writes an empty cell as NaN.
        return pc.if_else(pc.is_nan(column), None, column)
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view()) else column


def _read_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        if isinstance(file, gzip.GzipFile):  # Measured first, so that a refusal takes no memory.
            require_within(path, file.seek(MOST["bytes"] + 1), "bytes")
            file.seek(0)
        require_within(path, path.stat().st_size, "bytes")
        pieces = iter(lambda: file.read(_HEAD_BYTES), b"")  # A pipe has no size, and may have no end.
        data = b"".join(islice(pieces, MOST["bytes"] // _HEAD_BYTES + 1))
    require_within(path, len(data), "bytes")
    require_within(path, max(data.count(b"\n"), data.count(b"\r")), "rows")
    return data


def _as_utf8(data: bytes) -> bytes:
    """Bytes that fit none of the encodings come back as they are."""
    from charset_normalizer import from_bytes

    # Its scores are not used, since they take some UTF-8, such as a lone µ, for GBK.
    fits = from_bytes(data, steps=1, threshold=float("inf"), cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    best = min(fits, key=lambda fit: _ENCODINGS.index(fit.encoding), default=None)
    return data if best is None or best.encoding == "utf_8" else str(best).encode()


def _find_header(path: Path, head: bytes, keys: set[str]) -> Header:
    lines = head.splitlines(keepends=True)
    candidates, end = [], 0
    for number, raw in enumerate(lines[: min(MAX_TITLE_LINES + 1, len(lines) - (len(head) == _HEAD_BYTES))], 1):
        end += len(raw)
        text = raw.decode("utf-8-sig", "replace").rstrip("\r\n")
        if "\0" in text:
            raise not_text_error(path)
        for separator in _SEPARATORS:
            require_within(path, text.count(separator), "separators in a line")
            cells = next(csv.reader([text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
            if any(names := [cell.strip() for cell in cells]):
                candidates.append(Header(names, number, separator, end))
    return best_header(path, candidates, keys)


def _split_regular(data: bytes, header: Header) -> tuple[list[pa.ChunkedArray], np.ndarray] | None:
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


def _split_irregular(path: Path, data: bytes, header: Header) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    chunks: list[list[pa.Array]] = [[] for _ in header.names]
    lines: list[int] = []
    rows = _irregular_rows(path, data, header)
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        lines += [line for line, _ in chunk]
        for column, cells in zip(chunks, zip(*(row for _, row in chunk), strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in chunks], np.array(lines, np.int64)


def _irregular_rows(path: Path, data: bytes, header: Header) -> Iterator[tuple[int, list[str]]]:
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


def _trimmed(chunked: pa.ChunkedArray) -> pa.Array:
    column = chunked.combine_chunks()
    if column.type != pa.string():
        return column
    column = pc.utf8_trim_whitespace(column)
    is_empty = pc.equal(column, "")
    return unguarded(pc.if_else(is_empty, None, column) if pc.any(is_empty).as_py() else column)


def _tidied(origin: str, names: list[str], columns: list[pa.ChunkedArray], lines: np.ndarray, separator: str) -> Sheet:
    """Trims the cells, and drops what holds no data: empty rows, comments and unnamed empty columns."""
    place = Sheet(origin, pa.table({}), lines)
    kept: dict[str, pa.Array] = {}
    plain_names = unguarded(pa.array(names, pa.string())).to_pylist()
    for index, (name, column) in enumerate(zip(plain_names, map(_trimmed, columns), strict=True)):
        if not name and column.null_count == len(column):
            continue
        if not any(names[index:]):
            place.require(column.is_null(), f"column {index + 1}", lambda _: "has a value but no name in the header")
        name = name or f"column_{index + 1}"
        if not kept.setdefault(name, column).equals(column):
            raise InputError(f"{origin}: two different columns are named {quoted(name)}")
    return data_rows(Sheet(origin, pa.table(kept), lines, separator))
