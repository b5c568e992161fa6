"""The chips: bundled SKUs, and a user's own from a TOML file."""

import csv
import re
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.errors import InputError, did_you_mean
from pipeline.resources import config_path, read_config
from pipeline.toml_file import read_toml

DEFAULT_DEVICE = "Ascend950PR_9589"


@dataclass(frozen=True)
class Device:
    """Sizes are bytes. None is a figure that nobody has published or estimated."""

    sku: str
    ai_core_count: int
    cube_core_count: int
    vector_core_count: int
    ub_size: int
    l1_size: int
    l0a_size: int
    l0b_size: int
    l0c_size: int
    ub_align_size: int
    l1_align_size: int
    l0c_align_size: int
    minimal_d_cache_size: int
    maximum_d_cache_size: int
    arch: str
    npu_arch: int
    clock_mhz: int | None = None
    l2_size_bytes: int | None = None
    gm_bandwidth_bytes_per_s: int | None = None
    gm_size_bytes: int | None = None
    bt_size_bytes: int | None = None
    ini_ddr_rate: int | None = None
    ini_l2_rate: int | None = None
    assumed: tuple[str, ...] = ()  # The fields that hold an estimate, or a user's own figure.
    like: str | None = None  # The SKU that a user's chip is derived from, whose fitted parameters it takes.

    @property
    def architecture(self) -> dict[str, Any]:
        return read_config("architectures.toml")[str(self.npu_arch)]

    def require(self, *figures: str) -> None:
        missing = [name for name in figures if getattr(self, name) is None]
        if missing:
            raise InputError(
                f'{self.sku} has no published {", ".join(missing)}: write a file with like = "{self.sku}" and '
                f"{', '.join(f'{name} = ...' for name in missing)}, and pass it as --device FILE.toml"
            )


_FIGURES = tuple(field.name for field in fields(Device) if field.name not in ("assumed", "like"))
SPEC_FIELDS = _FIGURES[1 : _FIGURES.index("arch") + 1]  # The 14 that the compiler knows.
_TEXT_FIELDS = ("sku", "arch")
# Bounds on a user's chip: wide of any real one, and narrow enough for every plan search to end with a plan.
_RANGES = {"_count": (1, 1024), "align_size": (1, 4096), "d_cache_size": (0, 1 << 30), "bt_size_bytes": (512, 1 << 20)}
_RANGES |= {"_size": (16 << 10, 16 << 20), "clock_mhz": (10, 20_000), "_per_s": (10**8, 10**15)}
_RANGES |= {"size_bytes": (1 << 16, 10**15), "": (1, 10**6)}
# Real chips with another kind of AI Core. A similar name among our SKUs would be a different chip.
_NOT_MODELLED = re.compile(r"310(p.*)?|910(a|pro[ab]?|premiuma?)?|61[05].*|bs9sx.*|(hi3|sd3|kirin).*")


@cache
def bundled_devices() -> dict[str, Device]:
    with config_path("devices.csv").open(encoding="utf-8") as file:
        rows = [{name.lower(): cell for name, cell in row.items() if cell} for row in csv.DictReader(file)]
    devices = {}
    for row in rows:
        assumed = tuple(row.pop("assumed", "").split())
        figures: dict[str, Any] = {name: cell if name in _TEXT_FIELDS else int(cell) for name, cell in row.items()}
        devices[row["sku"]] = Device(**figures, assumed=assumed)
    return devices


def load_device(name: str) -> Device:
    """A SKU in any letter case, with or without "Ascend", or the path of a device file."""
    if name.lower().endswith(".toml"):
        return _read_device_file(Path(name))
    return _bundled_device(name)


def _bare_name(name: str) -> str:
    """Tools differ in letter case and separators: Ascend910B4-1 is also ascend910b4_1."""
    return re.sub(r"[\s_-]", "", name.lower()).removeprefix("ascend")


def _bundled_device(name: str) -> Device:
    wanted = _bare_name(name)
    for sku, device in bundled_devices().items():
        if _bare_name(sku) == wanted:
            return device
    if _NOT_MODELLED.fullmatch(wanted):
        raise InputError(
            f"{name.strip()} is a known chip that npupipe does not model; `npupipe devices` lists those it does"
        )
    series = [sku for sku in bundled_devices() if _bare_name(sku).startswith(wanted)] if len(wanted) >= 3 else []
    if series:
        listed = ", ".join(series[:5]) + (", ..." if series[5:] else "")
        raise InputError(f"unknown device {name!r}: name one SKU, such as {listed}; `npupipe devices` lists them all")
    hint = did_you_mean(f"Ascend{wanted}", bundled_devices())
    raise InputError(
        f"unknown device {name!r}{hint}; `npupipe devices` lists the SKUs, and --device also takes a device file"
    )


def _read_device_file(path: Path) -> Device:
    entries = {key.lower(): value for key, value in read_toml(path).items()}
    like = entries.pop("like", None)
    figures = {key: _checked_figure(path, key, value) for key, value in entries.items()}
    if like is not None:
        model = _bundled_device(str(like))
        if "ai_core_count" in figures:
            cores = figures["ai_core_count"]
            vectors = cores * model.vector_core_count // model.ai_core_count
            figures = {"cube_core_count": cores, "vector_core_count": vectors} | figures
        assumed = tuple(dict.fromkeys((*model.assumed, *(name for name in figures if name != "sku"))))
        # It takes a name of its own, so that its results are never pooled with the real chip's.
        figures.setdefault("sku", path.stem)
        device = replace(model, **figures, assumed=assumed, like=model.sku)
    else:
        missing = [name for name in ("sku", *SPEC_FIELDS, "npu_arch") if name not in figures]
        if missing:
            raise InputError(f'{path}: missing {", ".join(missing)}; give them, or start from a SKU with like = "..."')
        device = Device(**figures)
    known = [name for name in read_config("architectures.toml") if name.isdigit()]
    if str(device.npu_arch) not in known:
        raise InputError(f"{path}: npu_arch must be one of {', '.join(known)}")
    return device


def _checked_figure(path: Path, key: str, value: Any) -> Any:
    if key not in _FIGURES:
        raise InputError(f"{path}: unknown key {key!r}{did_you_mean(key, _FIGURES)}")
    if key in _TEXT_FIELDS:
        return str(value)
    low, high = next(bounds for suffix, bounds in _RANGES.items() if key.endswith(suffix))
    if type(value) not in (int, float) or not low <= value <= high or value != int(value):
        raise InputError(f"{path}: {key} must be a whole number from {low} to {high}, not {value!r}")
    return int(value)
