"""The SQLite database of torch_npu's profiler or of msprof, restated as the op_summary table that it would export."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.readers.sheets.limits import require_within
from pipeline.readers.sheets.sheet import Sheet

# Columns of COMPUTE_TASK_INFO, of which each release has only some. Those of _TEXTS hold ids of STRING_IDS.
_TEXTS = {
    "name": "Op Name",
    "opType": "OP Type",
    "taskType": "Task Type",
    "hf32Eligible": "HF32 Eligible",
    "inputShapes": "Input Shapes",
    "inputDataTypes": "Input Data Types",
    "inputFormats": "Input Formats",
    "outputShapes": "Output Shapes",
    "outputDataTypes": "Output Data Types",
    "outputFormats": "Output Formats",
}
_COUNTS = {
    "blockDim": "Block Dim",
    "blockNum": "Block Dim",
    "mixBlockDim": "Mix Block Dim",
    "mixBlockNum": "Mix Block Dim",
}
_METRIC_NAMES = {"aic_total_time": "aicore_time", "aiv_total_time": "aiv_time"}
_METRICS = "SELECT globalTaskId, name, avg(value) FROM TASK_PMU_INFO GROUP BY globalTaskId, name"


def is_profiler_database(path: Path) -> bool:
    if path.suffix.lower() != ".db":
        return False
    try:
        with _opened(path) as database:
            return bool(_columns(database, "COMPUTE_TASK_INFO"))
    except InputError:
        return False


def has_exported_copy(path: Path) -> bool:
    """The profiler's own folders hold the same kernels in another file, which is read in this one's place."""
    copies = ["kernel_details.csv", "mindstudio_profiler_output/op_summary*.csv"]
    if path.name.startswith("msprof"):
        copies += ["../ASCEND_PROFILER_OUTPUT/kernel_details.csv", "../ASCEND_PROFILER_OUTPUT/ascend_*_profiler*.db"]
    return any(any(path.parent.glob(pattern)) for pattern in copies)


def database_sheet(path: Path) -> Sheet:
    """One row for each run of a compute task, in the order of their starts."""
    with _opened(path) as database:
        present = _columns(database, "COMPUTE_TASK_INFO")
        if not present or not _columns(database, "TASK"):
            raise InputError(
                f"{path}: this database has no table of kernels; give ascend_pytorch_profiler*.db or msprof_*.db"
            )
        require_within(path, database.execute("SELECT count(*) FROM TASK").fetchone()[0], "rows")
        selected = {"Task ID": "globalTaskId", "Task Duration(us)": "(endNs - startNs) / 1000.0"}
        selected |= {name: f"info.{column}" for column, name in (_TEXTS | _COUNTS).items() if column in present}
        rows = database.execute(
            f"SELECT {', '.join(selected.values())} FROM TASK JOIN COMPUTE_TASK_INFO AS info USING (globalTaskId) "
            "ORDER BY startNs"
        ).fetchall()
        if not rows:
            raise InputError(f"{path}: this profile holds no kernels")
        texts = dict(database.execute("SELECT id, CAST(value AS TEXT) FROM STRING_IDS"))
        columns = {
            name: pa.array(map(texts.get, cells), pa.string()) if name in _TEXTS.values() else pa.array(cells)
            for name, cells in zip(selected, zip(*rows, strict=True), strict=True)
        }
        if _columns(database, "TASK_PMU_INFO"):
            columns |= _metrics(database, texts, columns["Task ID"].to_numpy())
    from pipeline.readers.sheets.table_file import memory_sheet  # A trace needs none of the table readers.

    return memory_sheet(str(path), pa.table(columns))


def _metrics(database: sqlite3.Connection, texts: dict[int, str], tasks: np.ndarray) -> dict[str, pa.Array]:
    """A column for each counter. The database's times are in ns."""
    task, metric, value = np.array(database.execute(_METRICS).fetchall(), np.float64).reshape(-1, 3).T
    distinct, task_of_row = np.unique(np.concatenate([tasks, task]), return_inverse=True)
    columns = {}
    for code in np.unique(metric):
        by_task, chosen = np.full(len(distinct), np.nan), metric == code
        by_task[task_of_row[len(tasks) :][chosen]] = value[chosen]
        name, values = texts.get(int(code), ""), by_task[task_of_row[: len(tasks)]]
        if name.endswith("_time"):
            name, values = f"{_METRIC_NAMES.get(name, name)}(us)", values / 1000
        columns[name] = pa.array(values)
    return columns


def _columns(database: sqlite3.Connection, table: str) -> set[str]:
    return {name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", (table,))}


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """As immutable, so that SQLite leaves no file beside the input."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1&mode=ro", uri=True)) as database:
            yield database
    except (sqlite3.Error, pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"{path}: not a readable profiler database: {error}") from None
