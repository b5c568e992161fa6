"""The Python API, for notebooks and scripts. Bad input raises InputError."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pipeline.errors import InputError, did_you_mean

if TYPE_CHECKING:
    import duckdb


def connect(
    lake: str | PathLike[str] = "lake", sweeps: str | Iterable[str] | None = None
) -> "duckdb.DuckDBPyConnection":
    """A DuckDB connection with a view of every table, over the runs that are committed by now.

    `sweeps` narrows the views to one name or several; latest and previous are names too.

    >>> connect("lake", "latest").sql("FROM recommendations WHERE is_pick").to_arrow_table()
    """
    from pipeline.lake import connection
    from pipeline.lake.sweeps import resolve_name

    folder = Path(lake).expanduser()
    names = [sweeps] if isinstance(sweeps, str) else sweeps
    return connection.connect(folder, None if names is None else {resolve_name(folder, name) for name in names})


def recommend(
    cases: Any = None,
    *,
    shape: str | Sequence[int] | None = None,
    device: str | PathLike[str] | None = None,
    params: str | PathLike[str] = "default",
    overrides: Mapping[str, float] | None = None,
    top: int = 1,
    branch: str | None = None,
    **columns: object,
) -> pa.Table:
    """The `top` fastest plans for each case, from the model alone: the table of `npupipe recommend --format csv`.

    `cases` is a file, a list of dicts, an Arrow table or a data frame, with the columns of a case file.
    Or give one `shape` as (B, M, N, K), with any other case columns as keywords.

    >>> recommend(shape=(128, 8, 128, 512), dtype="fp16", trans_b=True, top=3)
    >>> recommend("cases.csv", device="Ascend910B4", overrides={"t_cmd_ns": 50})
    """
    from pipeline.bmm.tables import results
    from pipeline.hardware.devices import DEFAULT_DEVICE
    from pipeline.hardware.machine import load_machine
    from pipeline.readers.cases.read import is_profile

    if (cases is None) == (shape is None) or (cases is not None and columns):
        raise InputError("give either cases, or shape=(B, M, N, K) with keywords such as dtype")
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"top must be a whole number of 1 or more, not {top!r}")
    # NumPy's scalars, as a loop over np.arange gives them, are no int or float.
    values = {name: value.item() if hasattr(value, "item") else value for name, value in (overrides or {}).items()}
    table = _case_table(cases) if shape is None else _shape_table(shape, columns)
    if is_profile(table) and device is None:
        raise InputError(f"{cases}: a profile does not name its chip; give device")
    result = results.for_each_device(
        table,
        None if device is None else str(device),
        lambda sku: load_machine(sku or DEFAULT_DEVICE, str(params), values),
        lambda rows, machine: results.recommend(rows, machine, top, branch),
    )
    return (results.by_time_saved(result) if is_profile(table) else result).drop_columns("case_row")


def _shape_table(shape: str | Sequence[int], columns: dict[str, Any]) -> pa.Table:
    from pipeline.bmm.cases import CASES
    from pipeline.readers.cases.read import shape_cases

    known = ["dtype", *CASES.arrow.names]
    for name in columns.keys() - known:  # A file's unknown column is carried along; a keyword is a slip.
        raise InputError(f"{name} is not a case column{did_you_mean(name, known)}")
    is_text = isinstance(shape, str) or not isinstance(shape, Iterable)
    return shape_cases([str(shape) if is_text else ",".join(map(str, shape))], **columns)


def _case_table(cases: Any) -> pa.Table:
    from pipeline.readers.cases.read import read_cases, sheet_cases
    from pipeline.readers.sheets.table_file import memory_sheet

    if isinstance(cases, str | PathLike):
        return read_cases(Path(cases).expanduser())
    try:
        if isinstance(cases, list):  # from_pylist would drop the keys that the first row lacks.
            names = dict.fromkeys(name for row in cases for name in row)
            cases = {name: [row.get(name) for row in cases] for name in names}
        table = pa.table(cases)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"cases must be a file, a list of dicts, an Arrow table or a data frame: {error}") from None
    return sheet_cases(memory_sheet("cases", table))
