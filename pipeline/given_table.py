"""A table that a Python caller gives in place of a file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.errors import InputError


@dataclass(frozen=True, eq=False)
class GivenTable:
    name: str  # Stands where a file's path would, in messages and in the lake.
    table: Any  # An Arrow table.

    def __str__(self) -> str:
        return self.name


def given_table(name: str, value: Any) -> GivenTable:
    import pyarrow as pa

    try:
        if isinstance(value, Mapping) and all(
            isinstance(cell, str) or not isinstance(cell, Iterable) for cell in value.values()
        ):
            value = [value]
        if isinstance(value, list):  # from_pylist would drop the keys that the first row lacks.
            keys = dict.fromkeys(key for row in value for key in row)
            value = {key: [row.get(key) for row in value] for key in keys}
        elif hasattr(value, "reset_index"):  # pandas: an index with a name is a column, and any other only counts rows.
            value = value.reset_index([level for level in value.index.names if level], allow_duplicates=True)
        if not hasattr(value, "items"):
            return GivenTable(name, pa.table(value))
        columns = list(value.items())
        return GivenTable(name, pa.table([_column(cells) for _, cells in columns], [str(key) for key, _ in columns]))
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a file, a list of dicts, an Arrow table or a data frame: {error}") from None


def _column(cells: Any) -> Any:
    """Cells of several types become text, as they would in a file."""
    import pyarrow as pa

    try:
        return cells if isinstance(cells, pa.ChunkedArray) else pa.array(cells, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        empty = (None, "nan", "<NA>", "NaT")
        texts = (None if cell is None else str(cell) for cell in cells)
        return pa.array([None if text in empty else text for text in texts], pa.string())
