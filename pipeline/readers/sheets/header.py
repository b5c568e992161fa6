"""Finds the header among a table's first lines."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.readers.sheets.cells import name_key
from pipeline.readers.sheets.limits import require_within


class Header(NamedTuple):
    names: list[str]
    line: int  # From 1.
    separator: str = ","
    end: int = 0  # In a text file, the offset of the first row.

    def known(self, keys: set[str]) -> int:
        return len(keys.intersection(map(name_key, self.names)))


def best_header(path: Path, candidates: Sequence[Header], keys: set[str]) -> Header:
    """The line that holds most of the known column names, or else the fullest."""
    if not candidates:
        raise InputError(f"{path}: no header line; the file is empty or is not a table")

    def score(header: Header) -> tuple[int, int]:
        matches = header.known(keys)
        return matches, 0 if matches > 1 else sum(map(bool, header.names))

    header = max(candidates, key=score)
    require_within(path, len(header.names), "columns")
    for above in candidates:
        setting = list(filter(None, above.names))
        is_setting = len(setting) == 2 and name_key(setting[0]) in keys and name_key(setting[1]) not in keys
        if above.line < header.line and is_setting and setting[0][0] != "#":
            raise InputError(f"{path}, row {above.line}: {setting[0]} is set above the header; make it a column")
    return header
