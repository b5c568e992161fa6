"""Timed kernels: cases with the plan that ran and the time that it took."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import CASES, case_records, require_supported
from pipeline.bmm.search.best import stock_plans
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.bmm.timing.total import TIMING, time_all, time_plans
from pipeline.hardware.dtypes import DTYPES, rated_as
from pipeline.hardware.machine import Machine
from pipeline.hardware.parameters import METHOD_PARAMETERS
from pipeline.jit import compiled
from pipeline.lake.steps import Steps
from pipeline.records import Records

PIPE_COLUMNS = ("mte2_us", "mte1_us", "mac_us", "fixp_us")
_COLUMNS = (*CASES.arrow.names, "family", "method", "measured_us", *PIPE_COLUMNS)
_RATED = np.array([rated_as(name) for name in DTYPES])
_SIZES_PER_DOUBLING = 4
_UNSTEADY = 0.2  # Of a measurement, as the spread of its repeats.

ValuesOf = Callable[[str], Mapping[str, float]]  # The parameter values that hold under a method.


@dataclass(frozen=True)
class Kernels:
    """Sorted by method. `table` has _COLUMNS, `traced`, and `spread_us` or else a trace's `run` and `is_stock`."""

    table: pa.Table
    cases: Records
    plans: Records

    def __len__(self) -> int:
        return len(self.cases)

    def take(self, rows: np.ndarray) -> "Kernels":
        rows = np.sort(rows)
        return Kernels(self.table.take(rows), self.cases[rows], self.plans[rows])

    def sample(self, most: int) -> "Kernels":
        """At most about this many. Each method gets an equal part, so that a small one is not lost."""
        if len(self) <= most:
            return self
        random, each = np.random.default_rng(0), max(most // len(self.methods), 8)
        picks = [random.permutation(np.arange(len(self))[rows])[:each] for rows in self.methods.values()]
        return self.take(np.concatenate(picks))

    @cached_property
    def measured_us(self) -> np.ndarray:
        return self.table["measured_us"].to_numpy()

    @cached_property
    def spreads(self) -> np.ndarray:
        """How far each kernel's repeats lie from their median, as a share of it."""
        return self.table["spread_us"].fill_null(0).to_numpy() / self.measured_us

    @cached_property
    def methods(self) -> dict[str, slice]:
        counts = pc.value_counts(self.table["method"]).to_pylist()
        ends = np.cumsum([count["counts"] for count in counts]).tolist()
        return {count["values"]: slice(end - count["counts"], end) for count, end in zip(counts, ends, strict=True)}

    @cached_property
    def dtypes(self) -> np.ndarray:
        """The type of A, under the name that its parameters have."""
        return _RATED[self.cases.dtype_a]

    @cached_property
    def shapes(self) -> np.ndarray:
        """A number that kernels of one case share."""
        fields = [self.cases[name] for name in ("batch_a", "batch_b", "m", "n", "k", "dtype_a", "trans_a", "trans_b")]
        return np.unique(np.column_stack(fields), axis=0, return_inverse=True)[1]

    @cached_property
    def sizes(self) -> np.ndarray:
        """A number that kernels of nearly one shape share: K = 2048, 2049 and 2050 are no three points on a line."""
        lengths = [self.cases[name] for name in ("batch_a", "batch_b", "m", "n", "k")]
        steps = np.round(_SIZES_PER_DOUBLING * np.log2(np.maximum(lengths, 1)))
        return np.unique(np.column_stack([*steps, self.cases.dtype_a]), axis=0, return_inverse=True)[1]

    def is_traced(self, method: str) -> bool:
        return bool(self.table["traced"][self.methods[method].start].as_py())

    def timings(self, machine: Machine, values_of: ValuesOf) -> Records:
        # Plain arrays are much quicker to slice than record arrays.
        cases, plans, timings = np.asarray(self.cases), np.asarray(self.plans), np.zeros(len(self), TIMING)
        for method, rows in self.methods.items():
            compiled(time_all)(machine.chips_with(values_of(method)), cases[rows], plans[rows], timings[rows])
        return timings.view(np.recarray)


def for_dtypes(values: Mapping[str, float], dtypes: list[str]) -> dict[str, float]:
    """A fit names a method's parameters without a type; a parameter set holds them by type."""
    spelt = {name: value for name, value in values.items() if name not in METHOD_PARAMETERS}
    return spelt | {f"{name}.{dtype}": values[name] for name in METHOD_PARAMETERS if name in values for dtype in dtypes}


def load_kernels(steps: Steps, machine: Machine) -> Kernels:
    """Measurements of the stock operator and of stated plans, and runs whose plan is known."""
    tables, plans = [], []
    for traced in (False, True):
        table = steps.rows("calibration/traced_kernels" if traced else "calibration/measured_kernels")
        require_supported(table, machine)
        if not traced:
            _warn_of_unsteady_repeats(table)
        table, ran = _timed_plans(table, traced, machine)
        plans.append(ran)
        table = table.select([*_COLUMNS, *(("run", "is_stock") if traced else ("spread_us",))])
        tables.append(table.append_column("traced", pa.repeat(traced, len(table))))
    table = pa.concat_tables(tables, promote_options="permissive")
    order = pc.sort_indices(table["method"]).to_numpy()
    table = table.take(order).combine_chunks()
    return Kernels(table, case_records(table), np.concatenate(plans).view(np.recarray)[order])


def _timed_plans(measurements: pa.Table, traced: bool, machine: Machine) -> tuple[pa.Table, Records]:
    """The plan that each row states, or else the stock operator's. One that breaks a limit has no modelled time."""
    cases = case_records(measurements)
    stated = np.ones(len(cases), bool) if traced else measurements["has_plan"].fill_null(False).to_numpy()
    plans = stock_plans(cases, machine)
    if stated.any():
        plans[stated] = plan_records(measurements.filter(stated), cases[stated], machine)
    usable = time_plans(cases, plans, machine).total > 0
    if not usable.all():
        logging.getLogger("npupipe").warning(
            "Left out %d timed plans that break a limit of the model, such as one of case %s; "
            "`npupipe evaluate` on their file says which limit.",
            *((~usable).sum(), measurements["case_id"][int(usable.argmin())]),
        )
    return measurements.filter(usable), plans[usable]


def _warn_of_unsteady_repeats(measurements: pa.Table) -> None:
    if unsteady := len(measurements.filter(pc.field("spread_us") > pc.field("measured_us") * _UNSTEADY)):
        logging.getLogger("npupipe").warning(
            "The repeats of %d of %d measurements scatter by over %d%%, which widens the intervals. "
            "If they were timed in different ways, tell them apart with a `method` column.",
            *(unsteady, len(measurements), 100 * _UNSTEADY),
        )
