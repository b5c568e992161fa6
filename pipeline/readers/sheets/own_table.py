"""A user's own CSV or Parquet file as a typed table to join with the lake."""

from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.lake.tables.registry import TABLES
from pipeline.readers.sheets.cells import name_key, number_readings
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.sheets.table_file import read_sheet
from pipeline.unread_files import naming_mistaken


def read_own_table(path: Path) -> pa.Table:
    """A column that the lake also has takes the lake's spelling, so that `Case ID` joins with USING (case_id)."""
    known = {name_key(column.name): column for table in TABLES.values() for column in table.columns}
    with naming_mistaken(path):
        sheet = read_sheet(path, known)
    columns = {}
    for name, key in sheet.keys.items():
        ours = known.get(key)
        is_name = ours is not None and ours.type == pa.string() and key.endswith(("id", "key", "family", "sweep"))
        spelling = ours.name if ours and len(sheet.find_all([name])) == 1 else name
        columns[spelling] = sheet.text(name) if is_name else _typed(sheet, name)
    return pa.table(columns)


def _typed(sheet: Sheet, name: str) -> pa.Array | pa.ChunkedArray:
    column = sheet.table[name]
    if column.type != pa.string() or pc.any(pc.match_substring_regex(column, r"^0\d")).as_py():
        return column  # 007 is a name.
    for read in (sheet.integers, sheet.floats, sheet.flags):
        with suppress(InputError):
            return read(name)
    try:
        sheet.values(name, number_readings)
    except InputError:
        return column
    return sheet.floats(name)  # Numbers, but ambiguous ones: this says why.
