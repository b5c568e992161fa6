"""What the lake's tables hold, for `npupipe tables` and for the manual.

`python -m pipeline.report.text.catalog > docs/tables.md` writes the manual's page.
"""

import sys
from collections.abc import Iterator

import pyarrow as pa

from pipeline.columns import Column, TableSchema
from pipeline.errors import InputError, did_you_mean
from pipeline.lake.connection import sql_type
from pipeline.lake.tables.registry import TABLES
from pipeline.report.text.tables import markdown_chunks

SWEEP = Column("sweep", pa.string(), "The sweep, from the folder's name")

_INTRODUCTION = """\
# Tables

<!-- Written by `python -m pipeline.report.text.catalog > docs/tables.md`. Edit the schemas, not this page. -->

A table is the folder `LAKE/<table>/sweep=<name>/` of Parquet files, and a view of that name in [`npupipe sql`](sql.md).
Two sweeps can share a `run_id`, so join on `(sweep, run_id)`. `case_key` matches a case across sweeps. A tick is one
cycle of the run's `clock_mhz`. A column with no unit holds a name, a flag, a count or a ratio.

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
    rows = [
        {"column": column.name, "type": sql_type(column.type), "unit": column.unit, "meaning": column.meaning}
        for column in (SWEEP, *table.columns)
    ]
    return pa.Table.from_pylist(rows)


def manual_page() -> Iterator[str]:
    yield _INTRODUCTION + "| Table | One row is |\n| --- | --- |\n"
    yield from (f"| [{name}](#{name}) | {table.grain} |\n" for name, table in TABLES.items())
    for name, table in TABLES.items():
        columns = list_columns(table)
        yield f"\n## {name}\n\nOne row is {table.grain}.\n\n"
        yield from markdown_chunks(columns.column_names, columns.to_batches())


if __name__ == "__main__":
    sys.stdout.buffer.write("".join(manual_page()).encode())
