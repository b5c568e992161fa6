"""What the lake's tables hold, for `npupipe tables` and for the manual.

`python -m pipeline.report.text.catalog > docs/tables.md` writes the manual's page.
"""

import sys
from collections.abc import Iterable, Iterator

import pyarrow as pa

from pipeline.bmm.cases import CASES
from pipeline.bmm.tables.plan_columns import PLAN_COLUMNS
from pipeline.bmm.tables.result_columns import FOOTPRINT_COLUMNS, TIMING_COLUMNS, VERDICT_COLUMNS
from pipeline.columns import Column, TableSchema
from pipeline.errors import InputError, did_you_mean
from pipeline.lake.connection import sql_type
from pipeline.lake.tables.registry import TABLES
from pipeline.report.text.tables import markdown_chunks

SWEEP = Column("sweep", pa.string(), "The sweep, from the folder's name")
# The manual describes these once, and not in each table that has them.
_SHARED = {
    "case": CASES.columns,
    "plan": PLAN_COLUMNS,
    "model": (*TIMING_COLUMNS, *FOOTPRINT_COLUMNS, *VERDICT_COLUMNS),
}

_INTRODUCTION = """\
# Tables

<!-- Written by `python -m pipeline.report.text.catalog > docs/tables.md`. Edit the schemas, not this page. -->

A table is the folder `LAKE/<table>/sweep=<name>/` of Parquet files, and a view of that name in [`npupipe sql`](sql.md).
Every table has the text column `sweep`, from that folder's name. Two sweeps can share a `run_id`, so join on
`(sweep, run_id)`. `case_key` matches a case across sweeps. A tick is one cycle of the run's `clock_mhz`. A column with
no unit holds a name, a flag, a count or a ratio. The [glossary](glossary.md) explains the terms.

```console
$ npupipe tables
$ npupipe tables runs
```

"""


def list_tables() -> pa.Table:
    rows = [{"table": name, "columns": len(t.columns) + 1, "one_row_is": t.grain} for name, t in TABLES.items()]
    return pa.Table.from_pylist(rows)


def find_table(name: str) -> TableSchema:
    if name.lower() not in TABLES:
        raise InputError(f"no table {name!r}{did_you_mean(name, TABLES)}; `npupipe tables` lists them")
    return TABLES[name.lower()]


def list_columns(table: TableSchema) -> pa.Table:
    return _described((SWEEP, *table.columns))


def _described(columns: Iterable[Column]) -> pa.Table:
    rows = [
        {"column": column.name, "type": sql_type(column.type), "unit": column.unit, "meaning": column.meaning}
        for column in columns
    ]
    return pa.Table.from_pylist(rows)


def manual_page() -> Iterator[str]:
    yield _INTRODUCTION + "| Table | One row is |\n| --- | --- |\n"
    yield from (f"| [{name}](#{name}) | {table.grain} |\n" for name, table in TABLES.items())
    for group, columns in _SHARED.items():
        users = [f"[{name}](#{name})" for name, table in TABLES.items() if group in _groups_of(table)]
        yield from _section(f"{group.capitalize()} columns", f"These are in {_listed(users)}.", columns)
    for name, table in TABLES.items():
        groups = _groups_of(table)
        opening = f"One row is {table.grain}."
        if groups:
            opening += f" It also has the {_listed([f'[{group}](#{group}-columns)' for group in groups])} columns."
        shared = {column for group in groups for column in _SHARED[group]}
        yield from _section(name, opening, [column for column in table.columns if column not in shared])


def _groups_of(table: TableSchema) -> list[str]:
    return [group for group, columns in _SHARED.items() if set(columns) <= set(table.columns)]


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _section(title: str, opening: str, columns: Iterable[Column]) -> Iterator[str]:
    described = _described(columns)
    yield f"\n## {title}\n\n{opening}\n\n"
    yield from markdown_chunks(described.column_names, described.to_batches())


if __name__ == "__main__":
    sys.stdout.buffer.write("".join(manual_page()).encode())
