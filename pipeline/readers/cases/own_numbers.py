"""A column of the user's own, such as `calls`, as amounts. The case reader carries it along as text."""

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.readers.sheets.cells import name_key, number_readings


def own_numbers(cases: pa.Table, name: str, origin: str) -> np.ndarray | None:
    """NaN for an empty cell, and None if all are."""
    values = np.full(len(cases), np.nan)
    column = next((given for given in cases.column_names if name_key(given) == name_key(name)), None)
    for row, cell in enumerate(cases[column].to_pylist() if column else ()):
        try:
            values[row] = _number(cell)
        except InputError as problem:
            raise InputError(f"{origin}, case {cases['case_id'][row]}, {column}: {problem}") from None
    return None if np.isnan(values).all() else values


def _number(cell: object) -> float:
    if cell is None or not str(cell).strip():
        return np.nan
    value, *others = [cell] if isinstance(cell, int | float) else set(number_readings(str(cell)).values())
    if others:
        raise InputError(f"{cell!r} can be read in two ways; write it with no separator")
    if value < 0 or value > 1e18:
        raise InputError(f"{cell!r} is not from 0 to 1e18")
    return float(value)
