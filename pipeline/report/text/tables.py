"""Tables for people: aligned columns and Markdown. Floats are rounded, and nothing is ever cut off."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import pyarrow as pa

from pipeline.report.data_formats import as_text, is_number

_GAP = 2
_PROSE_WIDTH = 32  # A text column with spaces may be wrapped, but to no less than this.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"[\\|*`<\[~&]|(?<![^\W_])_|_(?![^\W_])")


class _Column(NamedTuple):
    name: str
    cells: list[str]
    numeric: bool
    width: int

    @property
    def least_width(self) -> int:
        return _PROSE_WIDTH if self.width > _PROSE_WIDTH and any(" " in cell for cell in self.cells) else self.width


def aligned_chunks(names: Sequence[str], batches: Iterable[pa.RecordBatch], width: int) -> Iterator[str]:
    """One header. Rows stream, so a column widens where a later batch needs it, and never narrows again."""
    widths = [0] * len(names)
    for index, columns in enumerate(_column_batches(names, batches)):
        widths = [max(column.width, least) for column, least in zip(columns, widths, strict=True)]
        blocks = _blocks([column._replace(width=wide) for column, wide in zip(columns, widths, strict=True)], width)
        yield "\n".join(_laid_out(block, width, has_header=index == 0 or len(blocks) > 1) for block in blocks)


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


def _span(widths: Iterable[int]) -> int:
    return sum(width + _GAP for width in widths) - _GAP


def _blocks(columns: list[_Column], width: int) -> list[list[_Column]]:
    """rich would shorten cells that do not fit, so a wide table is cut into blocks that do."""
    blocks = [columns[:1]]
    for column in columns[1:]:
        if len(blocks[-1]) > 1 and _span(each.least_width for each in (*blocks[-1], column)) > width:
            blocks.append(columns[:1])  # It names the row in every block.
        blocks[-1].append(column)
    return blocks


def _laid_out(columns: list[_Column], width: int, has_header: bool) -> str:
    header, *rows = zip(*([column.name, *column.cells] for column in columns), strict=True)
    if _span(column.width for column in columns) <= width:
        # Nothing wraps. rich takes 50 µs a cell, which is too slow for a pipe that gets a million rows.
        parts = (part for row in rows for part in zip_longest(*(cell.split("\n") for cell in row), fillvalue=""))
        rule = tuple("-" * column.width for column in columns)
        lines = [(" " * _GAP).join(map(_padded, columns, row)) for row in (header, rule, *parts)]
    else:
        from rich.console import Console
        from rich.rule import Rule
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, _GAP))
        for column in columns:
            wraps = column.least_width < column.width
            table.add_column(justify="right" if column.numeric else "left", no_wrap=not wraps, overflow="fold")
        table.add_row(*map(Text, header))
        table.add_row(*[Rule(characters="-")] * len(columns))
        for row in rows:
            table.add_row(*map(Text, row))
        console = Console(width=max(width, _span(column.least_width for column in columns)))
        lines = ["".join(part.text for part in line) for line in console.render_lines(table, pad=False)]
    return "".join(f"{line.rstrip()}\n" for line in lines[0 if has_header else 2 :])


def _padded(column: _Column, cell: str) -> str:
    padding = " " * (column.width - _width(cell))
    return padding + cell if column.numeric else cell + padding
