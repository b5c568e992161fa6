"""Columns that users' SQL sees and no file holds, so that every lake has them: `batch`, and each swept parameter."""

import re
from collections.abc import Iterable

from pipeline.lake.tables.registry import TABLES

_SWEPT = re.compile(r"(?:^|[ ,])([a-z][\w.]*)=", re.ASCII)  # In a variant such as "Ascend910B2 t_cmd_ns=50,...".
_AXES = "list_reverse(string_split(coalesce(nullif(batch_shape_{0}, ''), batch_{0}::VARCHAR), 'x'))::BIGINT[]"
_BATCH = (
    "CASE WHEN concat(batch_shape_a, batch_shape_b) = '' THEN greatest(batch_a, batch_b) ELSE list_product("
    f"list_transform(list_zip({_AXES.format('a')}, {_AXES.format('b')}), lambda pair: greatest(pair[1], pair[2]))"
    ")::BIGINT END AS batch"
)
_LEFT_OUT = {"weight": "1", "skips_ahead": "false"}  # What files leave empty.


def with_plain_columns(table: str, select: str, variants: Iterable[str | None]) -> str:
    """A swept parameter is null in a sweep that did not cross its cases with it."""
    stored = TABLES[table].arrow.names
    added = [_BATCH] if "batch_shape_a" in stored and "batch" not in stored else []
    swept = {name for variant in variants for name in _SWEPT.findall(variant or "")} - set(stored)
    for name in sorted(swept) if table == "recommendations" else ():
        added.append(
            f"TRY_CAST(regexp_extract(variant, '(?:^|[ ,]){re.escape(name)}=([^,]*)', 1) AS DOUBLE) AS \"{name}\""
        )
    filled = [f"coalesce({name}, {value}) AS {name}" for name, value in _LEFT_OUT.items() if name in stored]
    columns = [f"* REPLACE ({', '.join(filled)})" if filled else "*", *added]
    return f"SELECT {', '.join(columns)} FROM ({select})" if added or filled else select
