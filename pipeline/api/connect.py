from collections.abc import Iterable
from pathlib import Path

import duckdb

from pipeline.lake import connection
from pipeline.lake.sweeps import resolve_name


def connect(lake: str | Path = "lake", sweeps: str | Iterable[str] | None = None) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with a view of every table, over the runs that are committed by now.

    `sweeps` narrows the views to one name or several; latest and previous are names too.
    """
    folder = Path(lake).expanduser()
    names = [sweeps] if isinstance(sweeps, str) else sweeps
    resolved = None if names is None else {resolve_name(folder, name) for name in names}
    return connection.connect(folder, resolved, for_users=True)
