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
    low: float | None = None  # The 95% interval of a fitted value.
    high: float | None = None


class Accuracy(NamedTuple):
    """The model's error under a shipped fit, on kernels whose shapes that fit had not seen."""

    mean_error_pct: float
    p90_error_pct: float  # Nine in ten are below it.
    p90_speedup_error_pct: float  # The same for the ratio of two tilings of a shape, if below 2, over all chips.
    kernels: int
    origin: str


Parameters = dict[str, Parameter]

DECLARED = read_config("parameters.toml")
DEVICE_RATES, _FACTORS, METHOD_PARAMETERS = (
    tuple(name for name, entry in DECLARED.items() if entry.get("kind") == kind)
    for kind in ("device_rate", "by_dtype", "method")
)
BY_DTYPE = _FACTORS + METHOD_PARAMETERS
_NAMES = [name for name in DECLARED if name not in BY_DTYPE] + [f"{g}.{t}" for g in BY_DTYPE for t in RATED_DTYPES]
_FILE_KEYS = ("format_version", "device", "base", "parameters", "provenance", "accuracy")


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
        **{name: entry["assumed"] for name, entry in DECLARED.items() if "assumed" in entry},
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


def shipped_accuracy(device: Device) -> Accuracy | None:
    """That of `default`; None for a chip that nothing was fitted on."""
    fitted = _shipped_fit(device)
    return Accuracy(**read_toml(fitted)["accuracy"]) if fitted else None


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
        name = f"{group}.{rated_as(dtype_name(dtype))}" if dot and group in BY_DTYPE else group + dot + dtype
        if name not in _NAMES:
            raise InputError(f"{where}: unknown parameter {given!r}{did_you_mean(name, _NAMES)}")
        low, high = (1e-3 if is_rate(group) else 0), (1 if group.endswith("_share") else 1e7)
        if type(value) is bool or not isinstance(value, int | float) or not low <= value <= high:
            raise InputError(f"{where}: {name} must be a number from {low:g} to {high:g}, not {value!r}")
        checked[name] = float(value)
    return checked


def is_rate(name: str) -> bool:
    """More of it is faster, and none of it is impossible."""
    return name in DEVICE_RATES or name.endswith(("_factor", "_per_tick", "core_gm_share"))


def fitted_series(device: Device) -> str:
    """The longest of its architecture's series that the SKU's name starts with, or else the first. Empty if none."""
    series: list[str] = device.architecture["fitted"]
    named = [name for name in series if (device.like or device.sku).startswith(f"Ascend{name}")]
    return max(named, key=len, default=series[0] if series else "")


def _shipped_fit(device: Device) -> Path | None:
    series = fitted_series(device)
    return config_path(f"parameters/fitted_{series}.toml") if series else None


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
        scale, ends = scales.get(name, 1), (provenance.get(f"{name}.{end}") for end in ("low", "high"))
        low, high = (end * scale if isinstance(end, int | float) else None for end in ends)
        parameters[name] = Parameter(value * scale, status, origin, low, high)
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
