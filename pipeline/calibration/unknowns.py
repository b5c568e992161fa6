"""What is being fitted, and what a fit says about it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from pipeline.hardware.machine import Machine
from pipeline.hardware.parameters import DECLARED, datasheet_parameters

MAX_RESOLUTIONS = 10
# The rate that each unit's dtype factors multiply, and the types that may stand for it, best first.
_BASE_RATES = {"cube": ("cube_tflops", ("bf16", "fp16")), "vector": ("vector_gelems", ("fp32",))}


class Unknown(NamedTuple):
    name: str
    method: str  # Empty for a figure of the chip.
    assumed: float
    low: float
    high: float
    spread: float
    resolution: float
    settle: str
    is_cliff: bool = False  # Even a move below the resolution may matter.

    def is_near(self, value: float, distance: float) -> bool:
        return distance <= max(value / 2, MAX_RESOLUTIONS * self.resolution)


class Estimate(NamedTuple):
    unknown: Unknown
    value: float  # The assumed one unless it is determined.
    low: float | None  # The 95% interval; None unless it is determined.
    high: float | None
    samples: int
    evidence: str  # events or kernels
    reason: str  # Why it is undetermined, or a caveat.

    @property
    def determined(self) -> bool:
        return self.low is not None

    @property
    def reach(self) -> float:
        """From the value to the further end of its interval."""
        return math.inf if self.low is None or self.high is None else max(self.value - self.low, self.high - self.value)

    def verdict_on(self, value: float) -> str:
        if self.low is None or self.high is None:
            return "untested"
        slack = max(self.unknown.resolution - (self.high - self.low) / 2, 0)
        if not self.low - slack <= value <= self.high + slack:
            return "refuted"
        furthest = max(value - self.low, self.high - value)
        return "confirmed" if self.unknown.is_near(value, furthest) else "untested"


def group_of(name: str) -> str:
    return name.partition(".")[0]


def unknown(machine: Machine, name: str, method: str = "") -> Unknown:
    fit = DECLARED[group_of(name)]["fit"]
    unit = datasheet_parameters(machine.device)[name].value if fit.get("relative") else 1
    low, high, spread, resolution = (unit * x for x in (*fit["range"], fit["spread"], fit["resolution"]))
    settle = DECLARED[group_of(name)]["settle"].format(dtype=name.partition(".")[2])
    return Unknown(name, method, machine[name], low, high, spread, resolution, settle, fit.get("cliff", False))


def fittable(machine: Machine, by_kernels: bool = False) -> list[str]:
    """Parameter names, in the order in which they are reported."""
    datasheet = datasheet_parameters(machine.device)
    fits = {group: entry["fit"] for group, entry in DECLARED.items() if "fit" in entry}
    groups = [group for group, fit in fits.items() if fit.get("kernels") or not by_kernels]
    # A parameter set may hold factors of types that this chip lacks.
    names = [name for name in machine.parameters if name in datasheet]
    return [name for group in groups for name in names if group_of(name) == group]


def rate_names(unit: str, dtypes: Iterable[str]) -> list[str]:
    """A unit's rate and its dtype factors. The data gives only their products, so one of them has to stay fixed."""
    present = list(dict.fromkeys(dtypes))
    anchor = _anchor(unit, present)
    return [_BASE_RATES[unit][0]] * bool(anchor) + [f"{unit}_factor.{name}" for name in present if name != anchor]


def anchors(machine: Machine, dtypes_by_unit: dict[str, list[str]]) -> pa.Table:
    """For the SQL fits: the type whose factor stays fixed in each unit, if the data has one."""
    rows = []
    for unit, dtypes in dtypes_by_unit.items():
        name, dtype = _BASE_RATES[unit][0], _anchor(unit, dtypes)
        factor = machine[f"{unit}_factor.{dtype}"] if dtype else 1.0
        rows.append({"unit": unit, "parameter": name, "assumed": machine[name], "dtype": dtype, "factor": factor})
    return pa.Table.from_pylist(rows)


def _anchor(unit: str, dtypes: list[str]) -> str:
    return next((dtype for dtype in _BASE_RATES[unit][1] if dtype in dtypes), "")


def determined_values(estimates: Iterable[Estimate], method: str = "") -> dict[str, float]:
    """The chip's fitted figures, and those of one method."""
    return {e.unknown.name: e.value for e in estimates if e.determined and e.unknown.method in ("", method)}


def with_open_rates(machine: Machine, estimates: list[Estimate]) -> list[Estimate]:
    """Data without a unit's base type gives only the product of rate and factor, so the factor takes both doubts."""
    unseen = {estimate.unknown.name for estimate in estimates if not estimate.determined and not estimate.samples}

    def widened(estimate: Estimate) -> Estimate:
        unit, is_factor, _ = estimate.unknown.name.partition("_factor.")
        if not is_factor or estimate.low is None or estimate.high is None or _BASE_RATES[unit][0] not in unseen:
            return estimate
        rate = unknown(machine, _BASE_RATES[unit][0])
        least, most = max(rate.assumed - 4 * rate.spread, rate.low), min(rate.assumed + 4 * rate.spread, rate.high)
        low, high = estimate.low * rate.assumed / most, estimate.high * rate.assumed / least
        return estimate._replace(low=low, high=high, reason=f"only its product with {rate.name} is measured")

    return [widened(estimate) for estimate in estimates]
