"""Describes a table once: for Arrow, for `npupipe tables` and for the manual."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa


class Column(NamedTuple):
    name: str
    type: pa.DataType
    meaning: str
    unit: str = ""  # Empty for names, flags, counts and ratios.
    default: Any = None  # What an absent column or an empty cell of an input file means.


@dataclass(frozen=True)
class TableSchema:
    name: str
    grain: str  # Completes "One row is ...".
    columns: tuple[Column, ...]

    @cached_property
    def arrow(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])

    def conform(self, table: pa.Table) -> pa.Table:
        """These columns, in this order and of these types. An absent one is null; any other is dropped."""
        present = set(table.column_names)
        arrays = [
            table[field.name].cast(field.type) if field.name in present else pa.nulls(table.num_rows, field.type)
            for field in self.arrow
        ]
        return pa.Table.from_arrays(arrays, schema=self.arrow)


def nullable(values: np.ndarray) -> pa.Array:
    """A negative value is null. Several times faster than pa.array(mask=...), which walks the mask bit by bit."""
    validity = pa.py_buffer(np.packbits(values >= 0, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(values)])


def blank(length: int, kind: pa.DataType, is_null: bool) -> pa.Array:
    """Nulls or zeros of a number type. Such arrays share their memory, so that a long one costs nothing."""
    zeros = _zeros(1 << (length * kind.byte_width).bit_length())
    return pa.Array.from_buffers(kind, length, [zeros if is_null else None, zeros], length * is_null)


@cache
def _zeros(size: int) -> pa.Buffer:
    return pa.py_buffer(np.zeros(size, np.uint8))
