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


def expected_us(table: pa.Table, cases: Records, plans: Records, ticks: np.ndarray, machine: Machine) -> np.ndarray:
    """`ticks` are the plans' device times, which stand for a profile, and for a method that the parameters lack."""
    through_method = np.zeros(len(cases), bool)
    for name, parameter in machine.parameters.items():
        if name.startswith(METHOD_PARAMETERS) and parameter.value:
            of_type = np.array([rated_as(dtype) == name.partition(".")[2] for dtype in DTYPES])[cases.dtype_a]
            through_method |= of_type & _timed_by(table, parameter.origin)
    ticks = ticks.copy()
    if through_method.any():
        timed = replace(machine, with_method=True)
        ticks[through_method] = time_plans(cases[through_method], plans[through_method], timed).total
    return ticks / machine.clock_mhz


def _timed_by(table: pa.Table, origin: str) -> np.ndarray | bool:
    """A row that names no method, and a parameter that names none, go with any."""
    if "transposes_assumed" in table.column_names:
        return False
    if "method" not in table.column_names or not origin.startswith(_NAMES_METHOD):
        return True
    return np.asarray(pc.equal(table["method"].cast(pa.string()), origin.removeprefix(_NAMES_METHOD)).fill_null(True))
