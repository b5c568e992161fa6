"""How large a table may be."""

from pathlib import Path

from pipeline.errors import InputError

MOST = {"bytes": 1 << 30, "rows": 10_000_000, "columns": 1000, "separators in a line": 10_000}  # Once decompressed.
MOST |= {"cells": 50_000_000, "bytes of JSON": 256 << 20}  # Workbooks and JSON are read value by value.
MAX_TITLE_LINES = 100  # Above the header.


def require_within(path: Path, count: int, unit: str) -> None:
    if count > MOST[unit]:
        raise InputError(f"{path}: more than the limit of {MOST[unit]:,} {unit} for a table; split the file")
