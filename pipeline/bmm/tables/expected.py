"""What a timing method would report. No other time of a result holds its launch cost or its L2 state."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.dtypes import DTYPES, rated_as
from pipeline.hardware.machine import Machine
from pipeline.hardware.parameters import METHOD_PARAMETERS
from pipeline.records import Records

_NAMES_METHOD = "method "  # How the origin of a fitted method's parameter starts.
# A method that ends in this word loops on the same tensors. Half of L2 holds them: one such loop on a 910B gives 0.45.
_WARM_LOOP, WARM_LOOP_SHARE = "(?i)(^|[^a-z])warm$", 0.5


def expected_us(table: pa.Table, cases: Records, plans: Records, ticks: np.ndarray, machine: Machine) -> np.ndarray:
    """`ticks` are the plans' device times, which stand for a profile, and for a method that the parameters lack."""
    through_method, warm = np.zeros(len(cases), bool), _loops_warm(table)
    for name, (value, _, origin, *_) in machine.parameters.items():
        is_stated = name.startswith("l2_warm_share") and (value or name in machine.given)
        settles_l2 = is_stated or origin.startswith(_NAMES_METHOD)
        if name.startswith(METHOD_PARAMETERS) and (value or settles_l2):
            of_type = np.array([rated_as(dtype) == name.partition(".")[2] for dtype in DTYPES])[cases.dtype_a]
            applies = of_type & _timed_by(table, origin)
            through_method |= applies & bool(value)
            warm = warm & ~(applies & bool(settles_l2))
    warm_l2 = {f"l2_warm_share.{dtype}": WARM_LOOP_SHARE for dtype in machine.rated_dtypes}
    no_method = {name: 0.0 for name in machine.parameters if name.startswith(METHOD_PARAMETERS)}
    ticks = ticks.copy()
    for rows, values in (
        (through_method & ~warm, {}),
        (through_method & warm, warm_l2),
        (~through_method & warm, no_method | warm_l2),
    ):
        if rows.any():
            timed = replace(machine, with_method=True).with_values(values)
            ticks[rows] = time_plans(cases[rows], plans[rows], timed).total
    return ticks / machine.clock_mhz


def _loops_warm(table: pa.Table) -> np.ndarray:
    if "method" not in table.column_names:
        return np.zeros(len(table), bool)
    return np.asarray(pc.match_substring_regex(table["method"].cast(pa.string()), _WARM_LOOP).fill_null(False))


def _timed_by(table: pa.Table, origin: str) -> np.ndarray | bool:
    """A row that names no method, and a parameter that names none, go with any."""
    if "transposes_assumed" in table.column_names:
        return False
    if "method" not in table.column_names or not origin.startswith(_NAMES_METHOD):
        return True
    return np.asarray(pc.equal(table["method"].cast(pa.string()), origin.removeprefix(_NAMES_METHOD)).fill_null(True))
