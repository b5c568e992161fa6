"""A JSON list of objects as a table of text."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.readers.sheets.limits import require_within


def json_table(path: Path, data: bytes) -> pa.Table:
    """A list or an object inside a row stays JSON."""
    require_within(path, len(data), "bytes of JSON")
    try:
        rows = json.loads(data)
        if isinstance(rows, dict) and rows.keys() & {"architectures", "model_type"}:
            raise InputError(
                f"{path}: this is a model's config; give it to `recommend` with --tokens, such as --tokens 1,16,64, "
                "or to a family of a sweep file as `model`"
            )
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise ValueError("it must be a list with one object for each row")
        names = dict.fromkeys(name for row in rows for name in row)
        require_within(path, len(names), "columns")
        require_within(path, len(names) * len(rows), "cells")
        return pa.table({name: pa.array([_text(row.get(name)) for row in rows], pa.string()) for name in names})
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a table in JSON: {error}") from None


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
