"""Prints a table in one of four formats, or writes it to a CSV, Excel or Parquet file."""

import codecs
import logging
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa

from pipeline.atomic_file import replacing
from pipeline.errors import InputError
from pipeline.own_files import keeping_edits
from pipeline.report.data_formats import csv_chunks, json_chunks
from pipeline.report.text.tables import aligned_chunks, markdown_chunks
from pipeline.report.workbook import write_workbook

Rows: TypeAlias = pa.Table | pa.RecordBatchReader

MAX_TERMINAL_ROWS = 1000  # A pipe or a file gets every row.
_BATCH_ROWS = 4096
_CHINESE = re.compile("[\u2e80-\u9fff\uff00-\uffef\U00020000-\U0003ffff]")

log = logging.getLogger("npupipe")


def emit(table: Rows, format: str, output: Path | None = None, columns: Sequence[str] | None = None) -> None:
    """Writes `output`, or else prints. `columns` picks what the table and markdown formats show, of those present."""
    if output is not None:
        count = write_table(table, output)
        log.info("Wrote %s %s to %s", f"{count:,}", "row" if count == 1 else "rows", output)
        return
    names, batches = table.schema.names, _batches(table)
    if format == "csv":
        _print(csv_chunks(names, batches))
    elif format == "json":
        _print(json_chunks(_distinct(names), batches))
    else:
        if columns is not None:
            names = [name for name in dict.fromkeys(columns) if name in names]
            batches = (batch.select(names) for batch in batches)
        if format == "markdown":
            chunks = markdown_chunks(names, batches)
        elif sys.stdout.isatty():
            chunks = aligned_chunks(names, _first_screens(batches), shutil.get_terminal_size().columns)
        else:
            chunks = aligned_chunks(names, batches, sys.maxsize)
        _print(chunk.encode() for chunk in chunks)


def check_output(path: Path | None) -> None:
    """Refuses a name that `write_table` would, so that a command can do so before its work."""
    if path is None:
        return
    if path.suffix.lower() not in (".csv", ".xlsx", ".parquet"):
        raise InputError(f"-o {path}: the name must end in .xlsx, .csv or .parquet; for JSON use --format json > FILE")
    if path.is_dir():
        raise InputError(f"-o {path}: is a folder")


def write_table(table: Rows, path: Path) -> int:
    """Writes CSV, a workbook or Parquet, by the extension, and returns the number of rows."""
    check_output(path)
    sizes: list[int] = []

    def counted() -> Iterator[pa.RecordBatch]:
        for batch in _batches(table):
            sizes.append(batch.num_rows)
            yield batch

    try:
        with replacing(path) as temporary, temporary.open("w+b") as file:
            if path.suffix.lower() == ".csv":
                write_csv(table.schema.names, counted(), file)
            elif path.suffix.lower() == ".xlsx":
                write_workbook(table.schema.names, counted(), file)
            else:
                _write_parquet(table.schema, counted(), file)
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"cannot write {path}: {error}; cast that column, or write CSV") from None
    except OSError as error:
        if error.errno is None:  # Arrow reports a failure of the query behind a reader this way.
            raise
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return sum(sizes)


def write_result(table: Rows, path: Path) -> None:
    """A table of a results folder."""
    with keeping_edits(path):
        write_table(table, path)


def write_csv(names: Sequence[str], batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    """Excel needs a byte order mark to read Chinese. Other files get none, since it would trip plain CSV readers."""
    is_marked = False
    for chunk in csv_chunks(names, batches):
        if not is_marked and _has_chinese(chunk):
            is_marked = True
            with tempfile.SpooledTemporaryFile(1 << 24) as earlier:
                file.seek(0)
                shutil.copyfileobj(file, earlier)
                file.seek(0)
                file.write(codecs.BOM_UTF8)
                earlier.seek(0)
                shutil.copyfileobj(earlier, file)
        file.write(chunk)


def _has_chinese(utf8: memoryview) -> bool:
    """The micro sign is in nearly every row, so the quick test is for a character of three bytes or more."""
    return np.frombuffer(utf8, np.uint8).max() >= 0xE0 and bool(_CHINESE.search(str(utf8, "utf-8")))


def _write_parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    schema = pa.schema(zip(_distinct(schema.names), schema.types, strict=True))
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_table(pa.table(batch.columns, schema=schema))


def _batches(table: Rows) -> Iterator[pa.RecordBatch]:
    """Non-empty batches of a bounded size. A table's small chunks are joined, so that it is laid out as one."""
    for part in [table] if isinstance(table, pa.Table) else table:
        for start in range(0, part.num_rows, _BATCH_ROWS):
            rows = part.slice(start, _BATCH_ROWS)
            yield from rows.combine_chunks().to_batches() if isinstance(rows, pa.Table) else [rows]


def _first_screens(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """As one batch, so that all rows share a layout."""
    first: list[pa.RecordBatch] = []
    for batch in batches:
        first.append(batch)
        if sum(map(len, first)) > MAX_TERMINAL_ROWS:
            break
    if first:
        yield pa.concat_batches(first).slice(0, MAX_TERMINAL_ROWS)
    if sum(map(len, first)) > MAX_TERMINAL_ROWS:
        log.warning("Only the first %d rows are shown; -o FILE or a pipe gets them all.", MAX_TERMINAL_ROWS)


def _distinct(names: Sequence[str]) -> list[str]:
    """A join can repeat a name, which JSON objects and Parquet files cannot hold."""
    distinct: list[str] = []
    for name in names:
        candidate, number = name, 0
        while candidate in distinct or (number and candidate in names):
            number += 1
            candidate = f"{name}_{number}"
        distinct.append(candidate)
    return distinct


def _print(chunks: Iterable[bytes | memoryview]) -> None:
    """Always UTF-8, whatever the locale."""
    sys.stdout.flush()
    for chunk in chunks:
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
