"""Keeps a CSV cell such as =1+1 from running in a spreadsheet, in a way that our reader undoes exactly."""

import pyarrow as pa
import pyarrow.compute as pc

FORMULA_MARKS = "-=+@"
_FORMULA = rf"'*\s*[{FORMULA_MARKS}]"  # Apostrophes count, so a cell that already looks guarded is guarded again.
_NUMBER = r"^[+-]\d+(\.\d+)?([eE][+-]?\d+)?$"


def guarded(cells: pa.Array) -> pa.Array:
    risky = pc.match_substring_regex(cells, f"^{_FORMULA}")
    if not pc.any(risky).as_py():
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(risky, pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1"), cells)


def unguarded(cells: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")
