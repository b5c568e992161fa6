"""Parameter sets: the figures that timing depends on, each with where it came from."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.errors import InputError, did_you_mean
from pipeline.hardware.devices import Device, load_device
from pipeline.hardware.dtypes import RATED_DTYPES, dtype_name, rated_as
from pipeline.resources import config_path, read_config
from pipeline.toml_file import read_toml

FORMAT_VERSION = 1
NAMED_SETS = ("default", "datasheet", "theory")
BF16_FLOPS_PER_TICK = 2 * 16**3


class Parameter(NamedTuple):
    value: float
    status: str  # datasheet, assumed or fitted
    origin: str


Parameters = dict[str, Parameter]

# Rates of the whole chip or of one core. A file written for one SKU scales them to another by the datasheets' ratio.
DEVICE_RATES = {
    "cube_tflops": "Dense bf16 rate of all cube cores",
    "vector_gelems": "fp32 elements a nanosecond, over all vector cores",
    "gm_bandwidth_gbps": "GM bandwidth, shared by reads and writes",
    "l2_bandwidth_gbps": "L2 bandwidth of the chip, for reads and again for writes",
    "core_bandwidth_gbps": "The most that one core reads",
    "write_bandwidth_gbps": "The most that one core writes",
}
MEANINGS = DEVICE_RATES | {
    "l0a_bytes_per_tick": "L1 to L0A rate",
    "l0b_bytes_per_tick": "L1 to L0B rate",
    "launch_us": "From the launch to a core's first transfer",
    "core_start_ns": "A kernel on n cores starts later by this times 1 - 1/n",
    "t_cmd_ns": "T_cmd: the cost of one queued MTE2 command",
    "row_cost_ns": "The least time for one contiguous run of a load",
    "saturation_bytes": "A smaller block uses only its share of GM bandwidth",
    "gm_row_bytes": "A shorter contiguous run takes as much GM bandwidth as one of this length",
    "shared_miss_share": "GM time that each further core adds to a fetch by asking for the same data while it lasts",
    "read_latency_ns": "From issuing a load to its first byte; queued loads overlap it",
    "write_latency_ns": "From a store's last byte to its completion",
    "barrier_ns": "A barrier over all cores",
    "mte1_latency_ticks": "Start-up of an L0 load; queued ones overlap it",
    "mmad_latency_ticks": "Start-up of a cube instruction; queued ones overlap it",
    "fixp_latency_ticks": "Start-up of a FIXP or MTE3 command; queued ones overlap it",
    "vector_latency_ticks": "Start-up of a vector instruction; queued ones overlap it",
    "scalar_issue_ticks": "Scalar time to issue one transfer or compute instruction",
}
# One value for each input type, named like cube_factor.fp8. The last four belong to a timing method.
MEANINGS_BY_DTYPE = {
    "cube_factor": "Cube rate, where bf16 is 1",
    "vector_factor": "Vector rate, where fp32 is 1",
    "method_launch_us": "What a timing method adds to launch_us",
    "l2_dirty_share": "Share of L2 that a timing method leaves dirty",
    "l2_warm_share": "Share of L2 in which a timing method leaves the operands",
    "other_b_copies": "Further copies of B that a timing method rotates through, and that share that room",
}
METHOD_PARAMETERS = ("method_launch_us", "l2_dirty_share", "l2_warm_share", "other_b_copies")
_NAMES = (*MEANINGS, *(f"{group}.{dtype}" for group in MEANINGS_BY_DTYPE for dtype in RATED_DTYPES))
_FILE_KEYS = ("format_version", "device", "base", "parameters", "provenance")


def datasheet_parameters(device: Device) -> Parameters:
    """Published figures, and assumptions where there are none. Nothing here is fitted."""
    device.require("clock_mhz", "l2_size_bytes", "gm_bandwidth_bytes_per_s")
    architecture = device.architecture
    ghz = (device.clock_mhz or 0) / 1000
    published = {
        "cube_tflops": device.cube_core_count * BF16_FLOPS_PER_TICK * ghz / 1000,
        "vector_gelems": device.vector_core_count * architecture["vector_fp32_per_tick"] * ghz,
        "gm_bandwidth_gbps": (device.gm_bandwidth_bytes_per_s or 0) / 1e9,
        "l2_bandwidth_gbps": device.cube_core_count * architecture["l2_bytes_per_tick"] * ghz,
        "core_bandwidth_gbps": architecture["core_bytes_per_tick"] * ghz,
        "write_bandwidth_gbps": architecture["write_bytes_per_tick"] * ghz,
        **{f"cube_factor.{dtype}": k0 / 16 for dtype, k0 in architecture["cube_k0"].items()},
        **_flattened(architecture["datasheet"]),
    }
    assumed = {
        **read_config("architectures.toml")["common"],
        **_flattened(architecture["assumed"]),
        **{f"{group}.{dtype}": 0 for group in METHOD_PARAMETERS for dtype in architecture["cube_k0"]},
        "core_bandwidth_gbps": published["core_bandwidth_gbps"],
    }
    if "gm_bandwidth_bytes_per_s" in device.assumed:
        assumed["gm_bandwidth_gbps"] = published["gm_bandwidth_gbps"]
    return {
        name: Parameter(float(value), status, device.sku)
        for status, values in (("datasheet", published), ("assumed", assumed))
        for name, value in values.items()
    }


def load_parameters(device: Device, source: str = "default") -> Parameters:
    """A named set or a parameter file, for this device."""
    if source == "datasheet":
        return datasheet_parameters(device)
    if source == "default":
        fitted = _shipped_fit(device)
        return _read_parameter_file(fitted, device) if fitted else datasheet_parameters(device)
    if source == "theory":
        return _read_parameter_file(config_path("parameters/theory.toml"), device)
    if not Path(source).exists():
        raise InputError(f"--params {source}: no such file, and not one of {', '.join(NAMED_SETS)}")
    return _read_parameter_file(Path(source), device)


def parse_overrides(assignments: Iterable[str]) -> dict[str, float]:
    """Reads `--set name=value` options."""
    overrides = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        try:
            value = float(text)
        except ValueError:
            raise InputError(f"--set {assignment}: write NAME=NUMBER, such as t_cmd_ns=50") from None
        overrides.update(checked_values({name: value}, "--set"))
    return overrides


def checked_values(values: Mapping[str, Any], where: str) -> dict[str, float]:
    """Parameter values under their own names, or an error that starts with `where`."""
    checked = {}
    for given, value in _flattened(values).items():
        group, dot, dtype = given.strip().lower().partition(".")
        name = f"{group}.{rated_as(dtype_name(dtype))}" if dot and group in MEANINGS_BY_DTYPE else group + dot + dtype
        if name not in _NAMES:
            raise InputError(f"{where}: unknown parameter {given!r}{did_you_mean(name, _NAMES)}")
        is_rate = group in DEVICE_RATES or group.endswith(("_factor", "_per_tick"))
        low, high = (1e-3 if is_rate else 0), (1 if group.endswith("_share") else 1e7)
        if type(value) is bool or not isinstance(value, int | float) or not low <= value <= high:
            raise InputError(f"{where}: {name} must be a number from {low:g} to {high:g}, not {value!r}")
        checked[name] = float(value)
    return checked


def _shipped_fit(device: Device) -> Path | None:
    """configs/parameters/fitted_<series>.toml serves the SKUs whose names start with Ascend<series>.

    The longest such series counts.
    """
    for path in sorted(config_path("parameters").glob("fitted_*.toml"), reverse=True):
        if (device.like or device.sku).startswith("Ascend" + path.stem.removeprefix("fitted_")):
            return path
    return None


def _read_parameter_file(path: Path, device: Device) -> Parameters:
    document = read_toml(path)
    version = document.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: format_version is {version!r}, and this npupipe reads {FORMAT_VERSION}; upgrade it")
    base = document.get("base", "default")
    if base not in NAMED_SETS:
        raise InputError(f"{path}: base must be one of {', '.join(NAMED_SETS)}, not {base!r}")
    for table in ("parameters", "provenance"):
        if not isinstance(document.get(table, {}), dict):
            raise InputError(f"{path}: {table} must be a table, [{table}]")
    # A short file may leave out the [parameters] header.
    given = {key: value for key, value in document.items() if key not in _FILE_KEYS} | document.get("parameters", {})
    provenance = _flattened(document.get("provenance", {}))
    scales = _rate_scales(str(document.get("device", device.sku)), device)
    parameters = load_parameters(device, base)
    for name, value in checked_values(given, str(path)).items():
        status = str(provenance.get(f"{name}.status", "assumed"))
        origin = str(provenance.get(f"{name}.origin", path.stem))
        parameters[name] = Parameter(value * scales.get(name, 1), status, origin)
    return parameters


def _rate_scales(written_for: str, device: Device) -> dict[str, float]:
    if written_for == device.sku:
        return {}
    theirs, ours = datasheet_parameters(load_device(written_for)), datasheet_parameters(device)
    return {name: ours[name].value / theirs[name].value for name in DEVICE_RATES}


def _flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
