"""Typed records that NumPy stores in arrays and numba reads by attribute."""

from typing import Annotated, Any, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np

Records: TypeAlias = Any  # A numpy.recarray. NumPy's stubs forget that type at every index.

_SCALARS = {int: np.int64, float: np.float64, bool: np.bool_}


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


def zeros(shape: int | tuple[int, ...], dtype: np.dtype) -> Records:
    return np.zeros(shape, dtype).view(np.recarray)
