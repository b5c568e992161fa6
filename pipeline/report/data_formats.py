"""CSV and JSON, a batch at a time. Every number is written so that it reads back to the same value."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.readers.sheets.formula_guard import FORMULA_MARKS, guarded
from pipeline.threads import in_threads

_QUOTED = '",;\t\r\n'  # A spreadsheet that splits at semicolons or tabs could otherwise find a formula.


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def as_text(column: pa.Array) -> pa.Array:
    """Any column as strings; lists and structs become JSON."""
    if pa.types.is_nested(column.type):
        encode = _json_encoder().encode
        return pa.array([None if value is None else encode(value) for value in column.to_pylist()], pa.string())
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Blobs and intervals.
        return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())


def csv_chunks(names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> Iterator[memoryview]:
    """Arrow's own writer quotes every string. DuckDB's is slower, and cannot quote just the cells with a semicolon."""
    yield _csv_lines([pa.array([name]) for name in names])
    yield from in_threads(_csv_lines, (batch.columns for batch in batches if batch.num_rows))


def json_chunks(names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """One array with an object on each line. NaN and infinity, which JSON lacks, become null."""
    encode = _json_encoder().encode
    before = b"[\n"
    for batch in batches:
        rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
        yield before + b",\n".join([encode(dict(zip(names, row, strict=True))) for row in rows])
        before = b",\n"
    yield b"[]\n" if before == b"[\n" else b"\n]\n"


def _json_encoder() -> Any:
    import msgspec

    return msgspec.json.Encoder(decimal_format="number", enc_hook=str)


def _csv_lines(columns: Sequence[pa.Array]) -> memoryview:
    cells = [_csv_cells(column) for column in columns]
    if len(cells) == 1:  # Readers skip an empty line.
        cells = [pc.if_else(pc.equal(cells[0], ""), '""', cells[0]).fill_null('""')]
    cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "", null_handling="replace")
    return _characters(pc.binary_join_element_wise(*cells, ",", null_handling="replace"))


def _characters(texts: pa.Array) -> memoryview:
    """The bytes of all cells, one after another."""
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return memoryview(data or b"")[ends[0] : ends[-1]]


def _csv_cells(column: pa.Array) -> pa.Array:
    if is_number(column.type) or pa.types.is_boolean(column.type):
        return as_text(column)
    texts = as_text(column)
    characters = _characters(texts).tobytes()
    if not any(mark in characters for mark in (_QUOTED + FORMULA_MARKS).encode()):
        return texts
    encoded = texts.dictionary_encode()  # Most text columns hold a few values.
    cells = guarded(encoded.dictionary)
    special = pc.match_substring_regex(cells, f"[{_QUOTED}]")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(special, quoted, cells).take(encoded.indices)
