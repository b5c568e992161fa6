"""Runs the files of sql/compare/ and sql/report/."""

from pathlib import PurePosixPath

import duckdb
import pyarrow as pa

from pipeline.hardware.dtypes import DTYPES, rated_as
from pipeline.resources import read_sql


class Steps:
    """Each file is one query. Its rows become a table of the file's name, which later files can read."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, **values: object) -> None:
        self.connection, self.values = connection, values
        connection.register("dtypes", pa.table({"dtype": DTYPES, "rated_as": [rated_as(name) for name in DTYPES]}))

    def build(self, *names: str) -> None:
        for name in names:
            create = f"CREATE OR REPLACE TEMP TABLE {PurePosixPath(name).name} AS {read_sql(f'{name}.sql')}"
            [statement] = self.connection.extract_statements(create)
            self.connection.execute(statement, {key: self.values[key] for key in statement.named_parameters})

    def rows(self, name: str) -> pa.Table:
        self.build(name)
        return self.connection.table(PurePosixPath(name).name).to_arrow_table()
