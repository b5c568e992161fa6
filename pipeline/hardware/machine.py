"""A device under a parameter set, and the same figures in ticks for compiled code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from pipeline.errors import InputError
from pipeline.hardware.devices import DEFAULT_DEVICE, Device, load_device
from pipeline.hardware.doubts import Doubt, doubts_of, trial_values
from pipeline.hardware.dtypes import DTYPES, rated_as
from pipeline.hardware.parameters import (
    BY_DTYPE,
    DECLARED,
    METHOD_PARAMETERS,
    Parameter,
    Parameters,
    checked_values,
    load_parameters,
)
from pipeline.records import Records, record_dtype

PerDtype = Annotated[np.ndarray, float, len(DTYPES)]


class Chip:
    """Sizes are bytes, times are ticks and rates are bytes a tick. Each declared parameter is a field too."""

    arch: int
    cube_cores: int
    vector_cores: int
    l1: int
    l0a: int
    l0b: int
    l0c: int
    ub: int
    bt: int
    l2: int
    fetch_bytes: int  # What a core draws from GM at least, in one piece.
    ticks_per_us: float
    ini_ddr_rate: float  # These two steer only the stock operator's tile search.
    ini_l2_rate: float
    cube_k0: Annotated[np.ndarray, int, len(DTYPES)]  # A power of two; 0 where the chip lacks the type.
    cube_ticks_per_k: PerDtype  # For one 16 x 16 block of the output.
    vector_rate: PerDtype  # Elements a tick on one vector core.
    launch: PerDtype  # By the type of A, as is all that belongs to a timing method.

    def __getattr__(self, parameter: str) -> Any: ...


_FIELDS = {name: entry.get("field", re.sub("_(ns|ticks)$", "", name)) for name, entry in DECLARED.items()}
Chip.__annotations__ |= {field: PerDtype if name in BY_DTYPE else float for name, field in _FIELDS.items()}
CHIP = record_dtype(Chip)


@dataclass(frozen=True)
class Machine:
    device: Device
    parameters: Parameters
    parameter_set: str  # The name or file that the parameters were loaded from.
    given: frozenset[str] = frozenset()  # The parameters that the user set for this command.
    with_method: bool = True  # Times include the launch cost and the L2 state of the set's timing method.

    def __getitem__(self, name: str) -> float:
        return self.parameters[name].value

    @property
    def clock_mhz(self) -> int:
        return self.device.clock_mhz or 0

    @property
    def input_dtypes(self) -> tuple[str, ...]:
        return tuple(name for name in DTYPES if rated_as(name) in self.device.architecture["cube_k0"])

    @cached_property
    def rated_dtypes(self) -> list[str]:
        """The input types that have parameters of their own."""
        return list(self.device.architecture["cube_k0"])

    def with_values(self, values: Mapping[str, float], where: str = "--set") -> "Machine":
        changed = {name: Parameter(value, "assumed", where) for name, value in checked_values(values, where).items()}
        for name in changed.keys() - self.parameters.keys():
            raise InputError(f"{where}: {self.device.sku} has no {name}")
        return replace(self, parameters=self.parameters | changed, given=self.given | changed.keys())

    def on_device(self) -> "Machine":
        """Gives times as a profiler reports them, whatever harness the parameters were fitted through."""
        return replace(self, with_method=False)

    @cached_property
    def doubts(self) -> list[Doubt]:
        return doubts_of(self.parameters, self.given)

    @cached_property
    def doubtful_chips(self) -> Records:
        """A Chip for each of `trial_values`."""
        return np.concatenate([self.chips_with(values) for values in trial_values(self.doubts)]).view(np.recarray)

    @cached_property
    def slow_chips(self) -> Records:
        """One Chip with every doubt at its slow end."""
        return self.chips_with({doubt.parameter: doubt.slow for doubt in self.doubts})

    @cached_property
    def chips(self) -> Records:
        """An array of one Chip, which is how a compiled entry point takes it."""
        return self.chips_with({})

    def chips_with(self, changes: Mapping[str, float]) -> Records:
        """The same with other values, which are not checked: a fit tries thousands."""
        values, device, ghz = {**self._values, **changes}, self.device, self.clock_mhz / 1000
        figures: dict[str, Any] = {
            "arch": device.npu_arch,
            "cube_cores": device.cube_core_count,
            "vector_cores": device.vector_core_count,
            "l1": device.l1_size,
            "l0a": device.l0a_size,
            "l0b": device.l0b_size,
            "l0c": device.l0c_size,
            "ub": device.ub_size,
            "bt": device.bt_size_bytes or 1024,  # The smallest on any chip.
            "l2": device.l2_size_bytes,
            "fetch_bytes": device.architecture["fetch_bytes"],
            "ticks_per_us": self.clock_mhz,
            "ini_ddr_rate": device.ini_ddr_rate or values["gm_bandwidth_gbps"] / ghz / device.cube_core_count,
            "ini_l2_rate": device.ini_l2_rate or device.architecture["core_bytes_per_tick"],
        }
        for name, field in _FIELDS.items():
            if name in BY_DTYPE:
                figures[field] = [values[f"{name}.{rated}"] if rated else 0.0 for rated in self._rated_by_code]
            else:
                value = values[name]
                figures[field] = value * ghz if name.endswith("_ns") else value / ghz if "_gbps" in name else value
        flops_per_tick = values["cube_tflops"] * 1000 / ghz / device.cube_core_count
        fp32_per_tick = values["vector_gelems"] / ghz / device.vector_core_count
        figures |= {
            "cube_k0": [device.architecture["cube_k0"].get(rated, 0) for rated in self._rated_by_code],
            "cube_ticks_per_k": [2 * 16 * 16 / (flops_per_tick * (x or np.inf)) for x in figures["cube_factor"]],
            "vector_rate": [fp32_per_tick * (factor or 1.0) for factor in figures["vector_factor"]],
            "launch": [(values["launch_us"] + extra) * self.clock_mhz for extra in figures["method_launch_us"]],
        }
        return np.array([tuple(figures[name] for name in CHIP.names or ())], CHIP).view(np.recarray)

    @cached_property
    def _values(self) -> dict[str, float]:
        ignored = () if self.with_method else METHOD_PARAMETERS
        return {name: 0.0 if name.startswith(ignored) else given.value for name, given in self.parameters.items()}

    @cached_property
    def _rated_by_code(self) -> list[str]:
        """For each dtype code, the type whose parameters it takes; empty where the chip lacks it."""
        return [rated_as(name) if name in self.input_dtypes else "" for name in DTYPES]


def load_machine(
    device: str = DEFAULT_DEVICE, params: str = "default", overrides: Mapping[str, float] | None = None
) -> Machine:
    chosen = load_device(device)
    return Machine(chosen, load_parameters(chosen, params), params).with_values(overrides or {})
