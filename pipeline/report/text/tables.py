"""Tables for people: aligned columns and Markdown. Floats are rounded, and nothing is ever cut off.

rich's tables shorten cells that do not fit and need all rows at once, so only its measure of text is used.
"""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import pyarrow as pa

from pipeline.report.data_formats import as_text, is_number

_GAP = "  "
_PROSE_WIDTH = 32  # A text column with spaces may be wrapped, but to no less than this.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"[\\|*`<\[~&]|(?<![^\W_])_|_(?![^\W_])")


class _Column(NamedTuple):
    name: str
    cells: list[str]
    numeric: bool
    width: int

    @property
    def is_prose(self) -> bool:
        return self.width > _PROSE_WIDTH and any(" " in cell for cell in self.cells)


def aligned_chunks(names: Sequence[str], batches: Iterable[pa.RecordBatch], width: int) -> Iterator[str]:
    for columns in _column_batches(names, batches):
        yield "\n".join(_block(*block) for block in _fitted(columns, width))


def markdown_chunks(names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        escaped = (_MARKUP.sub(r"\\\g<0>", cell).replace("\n", "<br>") for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    for index, columns in enumerate(_column_batches(names, batches)):
        if index == 0:
            yield line(column.name for column in columns)
            yield line("---:" if column.numeric else "---" for column in columns)
        yield "".join(map(line, zip(*(column.cells for column in columns), strict=True)))


def _column_batches(names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> Iterator[list[_Column]]:
    """At least one batch, so that a table with no rows still has its header."""
    empty = True
    for batch in batches:
        empty = False
        yield [_column(name, values) for name, values in zip(names, batch.columns, strict=True)]
    if empty:
        yield [_column(name, pa.array([], pa.string())) for name in names]


def _column(name: str, values: pa.Array) -> _Column:
    if pa.types.is_floating(values.type):
        cells = _rounded(values.to_pylist())
    else:
        cells = [printable(cell or "") for cell in as_text(values).to_pylist()]
    name = printable(name).replace("\n", " ")
    width = max(_width(line) for cell in {name, *cells} for line in cell.split("\n"))
    return _Column(name, cells, is_number(values.type), width)


def printable(text: str) -> str:
    """A control character from a user's file must not steer the terminal."""
    return text if text.isprintable() else _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _rounded(values: list[float | None]) -> list[str]:
    """The same decimals down a column: enough for three digits of its smallest fraction, from two to four."""
    fractions = [abs(value) for value in values if value and math.isfinite(value) and value != round(value)]
    decimals = min(max(2 - math.floor(math.log10(min(fractions))), 2), 4) if fractions else 0

    def text(value: float) -> str:
        return f"{value:.{decimals}f}" if value == 0 or 1e-3 <= abs(value) < 1e18 else f"{value:.3g}"

    return ["" if value is None else text(value) for value in values]


def _span(columns: Sequence[_Column]) -> int:
    return sum(column.width for column in columns) + len(_GAP) * (len(columns) - 1)


def _fitted(columns: list[_Column], width: int) -> list[tuple[list[_Column], list[_Column]]]:
    """Blocks of (columns side by side, prose under each row) that fit the width."""
    if _span(columns) <= width:
        return [(columns, [])]
    prose = [column for column in columns if column.is_prose]
    share = (width - _span(columns) + sum(column.width for column in prose)) // max(len(prose), 1)
    if share >= _PROSE_WIDTH or len(prose) == len(columns):
        return [([_wrapped(column, max(share, _PROSE_WIDTH)) if column.is_prose else column for column in columns], [])]
    first, *others = [column for column in columns if not column.is_prose]
    blocks = [[first]]
    for column in others:
        if len(blocks[-1]) > 1 and _span([*blocks[-1], column]) > width:
            blocks.append([first])  # It names the row in every block.
        blocks[-1].append(column)
    labelled = [column._replace(cells=[cell and f"{column.name}: {cell}" for cell in column.cells]) for column in prose]
    below = [_wrapped(column, max(width - 2 * len(_GAP), _PROSE_WIDTH)) for column in labelled]
    return [(block, below if block is blocks[-1] else []) for block in blocks]


def _wrapped(column: _Column, width: int) -> _Column:
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    cells = ["\n".join(map(wrapper.fill, cell.split("\n"))) for cell in column.cells]
    return _column(column.name, pa.array(cells, pa.string()))


def _block(columns: list[_Column], below: list[_Column]) -> str:
    def line(cells: Iterable[str]) -> str:
        padded = []
        for column, cell in zip(columns, cells, strict=True):
            padding = " " * (column.width - _width(cell))
            padded.append(padding + cell if column.numeric else cell + padding)
        return _GAP.join(padded).rstrip()

    lines = [line(column.name for column in columns), line("-" * column.width for column in columns)]
    for row, cells in enumerate(zip(*(column.cells for column in columns), strict=True)):
        lines += map(line, zip_longest(*(cell.split("\n") for cell in cells), fillvalue=""))
        lines += [textwrap.indent(column.cells[row], 2 * _GAP) for column in below if column.cells[row]]
    return "\n".join(lines) + "\n"
