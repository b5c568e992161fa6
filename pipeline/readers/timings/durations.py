"""Which column of a table holds its times, and in which unit."""

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.readers.sheets.cells import CHINESE_UNITS, name_key
from pipeline.readers.sheets.sheet import Sheet

_MICROSECONDS = {"us": 1, "ns": 1e-3, "ms": 1e3, "s": 1e6}
_UNITS = {unit: unit for unit in _MICROSECONDS} | CHINESE_UNITS
_ENGLISH = ("measured", "measured_time", "duration", "task_duration", "time", "kernel_time", "latency", "elapsed")
_CHINESE = ("耗时", "时间", "时延", "延迟", "延时", "用时")
_PLAIN = (*_ENGLISH, "实测", *(kind + word for kind in ("", "实测", "执行", "运行", "算子") for word in _CHINESE))
_MEDIANS = tuple(kind + word for kind in ("median", "profiling_median", "中位") for word in _PLAIN)
_MEANS = tuple(kind + word for kind in ("average", "profiling_average", "avg", "mean", "平均") for word in _PLAIN)
# Of a table with several, the first kind is read.
_UNIT_BY_NAME = [
    {name_key(word + spelling): unit for word in words for spelling, unit in _UNITS.items()}
    for words in (("measured",), _PLAIN, _MEDIANS, _MEANS)
]
DURATION_KEYS = frozenset(name for names in _UNIT_BY_NAME for name in names)


def duration_columns(sheet: Sheet) -> dict[str, str]:
    """The unit of each column that may be the time."""
    found = ({name: units[key] for name, key in sheet.keys.items() if key in units} for units in _UNIT_BY_NAME)
    return next(filter(None, found), {})


def unitless_column(sheet: Sheet) -> str | None:
    return sheet.find(*_PLAIN)


def durations(sheet: Sheet) -> pa.Array:
    """In µs."""
    units = duration_columns(sheet)
    if not units:
        bare = unitless_column(sheet)
        cause = f"{bare} has no unit; name it measured_us, measured_ms or measured_ns"
        raise InputError(f"{sheet.origin}: {cause if bare else 'no measured_us column'}")
    name, *others = sorted(units, key=lambda name: sheet.keys[name] != "measuredus")
    if others and sheet.keys[name] != "measuredus":
        raise InputError(f"{sheet.origin}: both {name} and {others[0]} are times; name the right one measured_us")
    return pc.multiply(sheet.floats(name, units[name]), float(_MICROSECONDS[units[name]]))
