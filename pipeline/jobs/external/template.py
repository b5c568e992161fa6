"""The arguments of the user's program, with {field} standing for a column of the case or the plan."""

import math
import shlex
from collections.abc import Mapping
from string import Formatter
from typing import Any

from pipeline.bmm.cases import CASES
from pipeline.bmm.tables.plan_columns import PLAN_COLUMNS
from pipeline.errors import InputError, did_you_mean
from pipeline.readers.cases.tensors import broadcast
from pipeline.readers.sheets.cells import parse_shape, quoted

_COLUMN_BY_NAME = {column.name.removeprefix("plan_"): column.name for column in PLAN_COLUMNS}
_COLUMN_BY_NAME |= {name: name for name in (*_COLUMN_BY_NAME.values(), *CASES.arrow.names, "batch", "device", "run_id")}


def checked_template(arguments: list[str] | str) -> tuple[str, ...]:
    """A string is split as a shell would, before any value is put in, so a value is always part of one argument."""
    try:
        words = shlex.split(arguments) if isinstance(arguments, str) else arguments
        parts = [part for word in words for part in Formatter().parse(word)]
    except ValueError as error:
        raise InputError(f"[backend] args: {str(error).lower()}; a literal brace is written twice") from None
    for _, name, spec, conversion in parts:
        if name is not None and name not in _COLUMN_BY_NAME:
            raise InputError(f"[backend] args: unknown field {quoted(name)}{did_you_mean(name, _COLUMN_BY_NAME)}")
        if spec or conversion:
            raise InputError(f"[backend] args: write {{{name}}} with no format after the name")
    return tuple(words)


def names_plan(template: tuple[str, ...]) -> bool:
    names = (name for word in template for _, name, _, _ in Formatter().parse(word) if name)
    return any(_COLUMN_BY_NAME[name].startswith("plan_") for name in names)


def filled(template: tuple[str, ...], row: Mapping[str, Any]) -> list[str]:
    """Flags become 1 and 0."""
    axes = (parse_shape(row[f"batch_shape_{side}"]) or (row[f"batch_{side}"],) for side in "ab")
    row = {**row, "batch": math.prod(broadcast(*axes))}
    values = {name: row.get(column) for name, column in _COLUMN_BY_NAME.items()}
    texts = {
        name: int(value) if isinstance(value, bool) else "" if value is None else value
        for name, value in values.items()
    }
    return [word.format_map(texts) for word in template]
