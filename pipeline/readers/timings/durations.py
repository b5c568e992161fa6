"""Which column of a table holds its times, and in which unit."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.readers.sheets.cells import TIME_UNITS, name_key, plain
from pipeline.readers.sheets.sheet import Sheet

_MICROSECONDS = {"us": 1, "ns": 1e-3, "ms": 1e3, "s": 1e6}
_ENDS_IN_UNIT = re.compile(rf"(.*\d)\s*({'|'.join(TIME_UNITS)})")
_ENGLISH = ("measured", "measured_time", "duration", "task_duration", "time", "kernel_time", "latency", "elapsed")
_CHINESE = ("耗时", "时间", "时延", "延迟", "延时", "用时", "性能")
_PLAIN = (*_ENGLISH, "实测", *(kind + word for kind in ("", "实测", "执行", "运行", "算子") for word in _CHINESE))
_MEDIANS = tuple(kind + word for kind in ("median", "profiling_median", "中位") for word in _PLAIN)
_MEANS = tuple(kind + word for kind in ("average", "profiling_average", "avg", "mean", "平均") for word in _PLAIN)
# Of a table with several, the first kind is read.
_UNIT_BY_NAME = [
    {name_key(word + spelling): unit for word in words for spelling, unit in TIME_UNITS.items()}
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
        if bare := unitless_column(sheet):
            return _with_own_units(sheet, bare)
        raise InputError(f"{sheet.origin}: no measured_us column")
    name, *others = sorted(units, key=lambda name: sheet.keys[name] != "measuredus")
    if others and sheet.keys[name] != "measuredus":
        raise InputError(f"{sheet.origin}: both {name} and {others[0]} are times; name the right one measured_us")
    return pc.multiply(sheet.floats(name, units[name]), float(_MICROSECONDS[units[name]]))


def _with_own_units(sheet: Sheet, name: str) -> pa.Array:
    """Cells such as 12.5 us and 3毫秒."""

    def split(text: str) -> tuple[str, float | None]:
        if match := _ENDS_IN_UNIT.fullmatch(plain(text)):
            return match[1], _MICROSECONDS[TIME_UNITS[match[2]]]
        if any(map(str.isdigit, text)):
            raise InputError(f"{name} has no unit; name it measured_us, measured_ms or measured_ns")
        return text, None

    numbers, scales = zip(*(cell or (None, None) for cell in sheet.values(name, split)), strict=True)
    bare = replace(sheet, table=pa.table({name: pa.array(numbers, pa.string())}))
    return pc.multiply(bare.floats(name), pa.array(scales, pa.float64()))
