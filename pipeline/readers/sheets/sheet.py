"""A table as a user wrote it, and its columns as typed values. Every error names the file, the row and the column."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.readers.sheets.cells import MAX_CELL_CHARS, name_key, number_readings, parse_flag, plain, quoted

Value = TypeVar("Value")

_NOT_MEASURED = ("n/a", "na", "#n/a", "nan", "null", "none", "-", "--", "/", "\u2014", "无", "未测")
# A fraction that cannot be a group of thousands.
_CLEAR_FRACTION = r"^-?(\d+[{0}](\d\d?|\d{{4,}})|(0|\d{{4,}})[{0}]\d+)$"


@dataclass(frozen=True)
class Sheet:
    origin: str  # Starts every message.
    table: pa.Table  # Under the header's names. Text is trimmed, and an empty cell is null.
    lines: np.ndarray | None = None  # Where each row is in its file; None if there is no file.
    separator: str = ","

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @cached_property
    def keys(self) -> dict[str, str]:
        return {name: name_key(name) for name in self.table.column_names}

    def find_all(self, aliases: Iterable[str]) -> list[str]:
        """The columns with one of these names, in the order of the aliases. Case and punctuation do not count."""
        wanted = dict.fromkeys(map(name_key, aliases))
        return [name for alias in wanted for name, key in self.keys.items() if key == alias]

    def find(self, *aliases: str) -> str | None:
        return next(iter(self.find_all(aliases)), None)

    def select(self, keep: np.ndarray) -> "Sheet":
        """The rows where `keep` is true."""
        return replace(self, table=self.table.filter(keep), lines=None if self.lines is None else self.lines[keep])

    def error(self, row: int, name: str, problem: object) -> InputError:
        place = "" if self.lines is None else f", row {self.lines[row]}"
        return InputError(f"{self.origin}{place}, {name}: {problem}")

    def require(self, valid: Any, name: str, problem: Callable[[int], str]) -> None:
        """Refuses the first row where the NumPy or Arrow mask `valid` is false. A null passes."""
        row = pc.index(pa.array(valid) if isinstance(valid, np.ndarray) else valid, False).as_py()
        if row >= 0:
            raise self.error(row, name, problem(row))

    def text(self, name: str) -> pa.Array:
        column = self.table[name].combine_chunks()
        try:
            if isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):  # A shape.
                return pc.binary_join(column.cast(pa.list_(pa.string())), ",")
            return column.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(f"{self.origin}, {name}: holds {column.type}, not text or numbers") from None

    def values(self, name: str, parse: Callable[[str], Value]) -> list[Value | None]:
        """`parse` of every cell that is not empty."""
        distinct, indices = self._parse_distinct(name, parse)
        return [None if index is None else distinct[index] for index in indices.to_pylist()]

    def parsed(self, name: str, parse: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
        distinct, indices = self._parse_distinct(name, parse)
        return pa.array(distinct, kind).take(indices)

    def flags(self, name: str) -> pa.Array:
        return self.parsed(name, parse_flag, pa.bool_())

    def integers(self, name: str) -> pa.Array:
        try:
            return self.text(name).cast(pa.int64())
        except pa.ArrowInvalid:
            read = self._number_reader(name, whole=True)

        def parse(text: str) -> int:
            value = read(text)
            if not _is_whole(value):
                raise InputError(f"{quoted(text)} is not a whole number")
            if abs(value) >= 2**63:
                raise InputError(f"{quoted(text)} is too large")
            return int(value)

        return self.parsed(name, parse, pa.int64())

    def floats(self, name: str, unit: str = "") -> pa.Array:
        """N/A is null. The column's `unit` may follow a number."""
        if self.separator == ",":
            try:
                return self.text(name).cast(pa.float64())
            except pa.ArrowInvalid:
                pass
        read = self._number_reader(name, whole=False, unit=unit)

        def parse(text: str) -> float | None:
            if plain(text) in _NOT_MEASURED:
                return None
            return math.inf if plain(text) in ("inf", "infinity") else float(read(text))

        return self.parsed(name, parse, pa.float64())

    def _parse_distinct(self, name: str, parse: Callable[[str], Value]) -> tuple[list[Value], pa.Array]:
        encoded = self.text(name).dictionary_encode()
        distinct: list[Value] = []
        try:
            for text in encoded.dictionary.to_pylist():
                if len(text) > MAX_CELL_CHARS:
                    raise InputError(f"longer than the limit of {MAX_CELL_CHARS} characters")
                distinct.append(parse(text))
        except InputError as problem:
            raise self.error(pc.index(encoded.indices, len(distinct)).as_py(), name, problem) from None
        return distinct, encoded.indices

    def _number_reader(self, name: str, whole: bool, unit: str = "") -> Callable[[str], Decimal]:
        """Reads 1,024 and 1.024 by the decimal mark that other cells show, and refuses them if none does."""

        def readings(text: str) -> dict[str, Decimal]:
            found = number_readings(text, unit)
            if whole and self.separator != ",":
                return {mark: value for mark, value in found.items() if _is_whole(value)} or found
            return found

        def sole_mark(text: str) -> str | None:
            try:
                marks = readings(text)
            except InputError:
                return None
            return next(iter(marks)) if len(marks) == 1 else None

        in_column = set(self._parse_distinct(name, sole_mark)[0]) - {None}

        def read(text: str) -> Decimal:
            found = readings(text)
            if len(set(found.values())) == 1:
                return next(iter(found.values()))
            marks = in_column or ({"."} if whole and self.separator == "," else self._decimal_marks)
            if not marks and "." in text and self.separator != ";":
                marks = {"."}
            if len(marks) != 1:
                low, high = sorted(found.values())
                raise InputError(
                    f"{quoted(text)} may mean {float(low):g} or {high:f}; "
                    "write it without a thousands mark, and with other than three decimals"
                )
            return found[str(next(iter(marks)))]

        return read

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that the file's cells clearly use for decimals. One that is much rarer than the other is text."""
        columns = [self.table[name] for name, key in self.keys.items() if "shape" not in key]
        texts = [column for column in columns if column.type == pa.string()]
        uses = {
            mark: sum(
                bool(pc.any(pc.match_substring_regex(text, _CLEAR_FRACTION.format(mark))).as_py()) for text in texts
            )
            for mark in ".,"
        }
        return {mark for mark, count in uses.items() if 3 * count > max(uses.values())}


def _is_whole(value: Decimal) -> bool:
    return value == value.to_integral_value()
