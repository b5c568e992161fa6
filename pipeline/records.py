"""Typed records that NumPy stores in arrays and numba reads by attribute."""

from typing import Annotated, Any, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np

Records: TypeAlias = Any  # A numpy.recarray. NumPy's stubs forget that type at every index.

_SCALARS = {int: np.int64, float: np.float64, bool: np.bool_, np.int32: np.int32}


def record_dtype(layout: type) -> np.dtype:
    """The dtype of a class of annotations. `Annotated[np.ndarray, float, 4]` is an array of four floats."""
    fields: list[Any] = []
    for name, hint in get_type_hints(layout, include_extras=True).items():
        if get_origin(hint) is Annotated:
            _, element, length = get_args(hint)
            fields.append((name, _SCALARS[element], (length,)))
        else:
            fields.append((name, _SCALARS[hint]))
    return np.dtype(fields, align=True)


class _QuickRecord(np.void):  # type: ignore[misc]
    __getattr__, __setattr__ = np.void.__getitem__, np.void.__setitem__


def quick_to_read(value: Any) -> Any:
    """NumPy's records find a field in Python, which takes half of the plain model's time. These find it in C."""
    return np.asarray(value).view((_QuickRecord, value.dtype)) if isinstance(value, np.recarray) else value


def copied(records: Records) -> Records:
    """`take` and `compress` move whole records, where `copy` and indexing go field by field, several times slower."""
    return records.take(np.arange(len(records)))


def zeros(shape: int | tuple[int, ...], dtype: np.dtype) -> Records:
    return np.zeros(shape, dtype).view(np.recarray)
