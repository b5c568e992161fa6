"""A device under a parameter set, and the same figures in ticks for compiled code."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from pipeline.errors import InputError
from pipeline.hardware.devices import DEFAULT_DEVICE, Device, load_device
from pipeline.hardware.dtypes import DTYPES, rated_as
from pipeline.hardware.parameters import Parameter, Parameters, checked_values, load_parameters
from pipeline.records import Records, record_dtype, zeros

PerDtype = Annotated[np.ndarray, float, len(DTYPES)]


class Chip:
    """Sizes are bytes, times are ticks and rates are bytes a tick."""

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
    ticks_per_us: float
    ini_ddr_rate: float  # These two steer only the stock operator's tile search.
    ini_l2_rate: float
    gm_rate: float  # Whole chip.
    l2_rate: float  # Whole chip.
    core_read_rate: float
    core_write_rate: float
    l0a_rate: float
    l0b_rate: float
    t_cmd: float
    row_cost: float
    saturation_bytes: float
    read_latency: float
    write_latency: float
    barrier: float
    mte1_latency: float
    mmad_latency: float
    fixp_latency: float
    vector_latency: float
    scalar_issue: float
    cube_k0: Annotated[np.ndarray, int, len(DTYPES)]  # A power of two; 0 where the chip lacks the type.
    cube_ticks_per_k: PerDtype  # For one 16 x 16 block of the output.
    vector_rate: PerDtype  # Elements a tick on one vector core.
    launch: PerDtype  # This and the next two go by the type of A, since a timing method does.
    l2_dirty_share: PerDtype
    l2_warm_share: PerDtype


CHIP = record_dtype(Chip)


@dataclass(frozen=True)
class Machine:
    device: Device
    parameters: Parameters
    parameter_set: str  # The name or file that the parameters were loaded from.

    def __getitem__(self, name: str) -> float:
        return self.parameters[name].value

    @property
    def clock_mhz(self) -> int:
        return self.device.clock_mhz or 0

    @property
    def input_dtypes(self) -> tuple[str, ...]:
        return tuple(name for name in DTYPES if rated_as(name) in self.device.architecture["cube_k0"])

    def with_values(self, values: Mapping[str, float], where: str = "--set") -> "Machine":
        changed = {name: Parameter(value, "assumed", where) for name, value in checked_values(values, where).items()}
        for name in changed.keys() - self.parameters.keys():
            raise InputError(f"{where}: {self.device.sku} has no {name}")
        return Machine(self.device, self.parameters | changed, self.parameter_set)

    @cached_property
    def chips(self) -> Records:
        """An array of one Chip, which is how a compiled entry point takes it."""
        device, ghz = self.device, self.clock_mhz / 1000
        figures = {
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
            "ticks_per_us": self.clock_mhz,
            "ini_ddr_rate": device.ini_ddr_rate or self["gm_bandwidth_gbps"] / ghz / device.cube_core_count,
            "ini_l2_rate": device.ini_l2_rate or device.architecture["core_bytes_per_tick"],
            "gm_rate": self["gm_bandwidth_gbps"] / ghz,
            "l2_rate": self["l2_bandwidth_gbps"] / ghz,
            "core_read_rate": self["core_bandwidth_gbps"] / ghz,
            "core_write_rate": self["write_bandwidth_gbps"] / ghz,
            "l0a_rate": self["l0a_bytes_per_tick"],
            "l0b_rate": self["l0b_bytes_per_tick"],
            "saturation_bytes": self["saturation_bytes"],
        }
        for name in ("t_cmd", "row_cost", "read_latency", "write_latency", "barrier"):
            figures[name] = self[f"{name}_ns"] * ghz
        for name in ("mte1_latency", "mmad_latency", "fixp_latency", "vector_latency", "scalar_issue"):
            figures[name] = self[f"{name}_ticks"]
        chips = zeros(1, CHIP)
        for name, value in figures.items():
            chips[name] = value
        self._fill_dtype_rates(chips[0], ghz)
        return chips

    def _fill_dtype_rates(self, chip: Chip, ghz: float) -> None:
        flops_per_tick = self["cube_tflops"] * 1000 / ghz / chip.cube_cores
        fp32_per_tick = self["vector_gelems"] / ghz / chip.vector_cores
        chip.vector_rate[:] = fp32_per_tick
        for name in self.input_dtypes:
            code, rated = DTYPES.index(name), rated_as(name)
            chip.cube_k0[code] = self.device.architecture["cube_k0"][rated]
            chip.cube_ticks_per_k[code] = 2 * 16 * 16 / (flops_per_tick * self[f"cube_factor.{rated}"])
            chip.vector_rate[code] = fp32_per_tick * self[f"vector_factor.{rated}"]
            chip.launch[code] = (self["launch_us"] + self[f"method_launch_us.{rated}"]) * self.clock_mhz
            chip.l2_dirty_share[code] = self[f"l2_dirty_share.{rated}"]
            chip.l2_warm_share[code] = self[f"l2_warm_share.{rated}"]


def load_machine(
    device: str = DEFAULT_DEVICE, params: str = "default", overrides: Mapping[str, float] | None = None
) -> Machine:
    chosen = load_device(device)
    return Machine(chosen, load_parameters(chosen, params), params).with_values(overrides or {})
