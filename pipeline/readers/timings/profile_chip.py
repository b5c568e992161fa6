"""A profile does not name its chip, but its counters give the cube cores and the clock."""

import logging

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.hardware.devices import Device, bundled_devices
from pipeline.readers.sheets.sheet import Sheet

# Columns of a profile's cases, with one value in all rows; null where the profile does not tell.
CHIP_COLUMNS = ("profiled_cores", "profiled_least_cores", "profiled_clock_mhz")
_SAME_CLOCK = 0.01
_NEAR_CLOCK = 0.03  # Less than the model's error.


def chip_figures(matmuls: Sheet) -> dict[str, int | None]:
    """aicore_time = cycles / (clock x blocks) x rounds, and cube_utilization = cycles / (clock x cores x duration)."""

    def figures(*names: str) -> np.ndarray:
        column = matmuls.find(*names)
        values = matmuls.floats(column, "us").to_numpy(zero_copy_only=False) if column else np.zeros(len(matmuls))
        return np.where(np.isfinite(values) & (values > 0), values, np.nan)

    cycles, blocks = figures("aic_total_cycles"), figures("Block Dim", "Block Num")
    most = max(device.cube_core_count for device in bundled_devices().values())
    on_cube = ~np.isnan(cycles) if np.isfinite(cycles).any() else ~_on_vector_cores(matmuls)
    blocks = np.where(on_cube & (blocks <= most), blocks, np.nan)
    clocks = cycles / figures("aicore_time(us)") / blocks
    # A kernel with more blocks than cores takes several rounds, and shows half the clock or less.
    several_rounds = clocks < 0.6 * np.nanquantile(np.append(clocks, 0), 0.75, method="higher")
    clock = _median(clocks[~several_rounds])
    least = int(np.nanmax(np.append(blocks[~several_rounds], 0)))
    duration = figures("Task Duration(us)", "Duration(us)")
    cores = _median(100 * cycles / (figures("cube_utilization(%)") * duration)) / clock
    is_whole = cores >= least - 0.5 and abs(cores - np.rint(cores)) < 0.02 * cores
    values = round(cores) if is_whole else None, least or None, None if np.isnan(clock) else int(round(clock, -1))
    return dict(zip(CHIP_COLUMNS, values, strict=True))


def no_chip_error(origin: object, remedy: str, kernels: pa.Table | None = None) -> InputError:
    shown = "" if kernels is None or not (text := _described(kernels)) else f". It shows {text}, {_fitting(kernels)}"
    return InputError(f"{origin}: a profile does not name its chip; {remedy}{shown}")


def require_profiled_chip(kernels: pa.Table, device: Device, origin: object) -> None:
    """Against another chip's figures, every error and saving would be wrong."""
    if _fits(kernels, device, _SAME_CLOCK):
        return
    problem = f"{origin}: the profile shows {_described(kernels)}, {_fitting(kernels)}; "
    problem += f"{device.sku} has {device.cube_core_count} at {device.clock_mhz} MHz"
    if not _fits(kernels, device, _NEAR_CLOCK):
        raise InputError(f"{problem}. Give a --device that fits, or a device file with these figures")
    logging.getLogger("npupipe").warning("warning: %s.", problem)


def fitting_devices(kernels: pa.Table) -> list[Device]:
    return [device for device in bundled_devices().values() if _fits(kernels, device, _SAME_CLOCK)]


def _on_vector_cores(matmuls: Sheet) -> np.ndarray:
    column = matmuls.find("Task Type", "Accelerator Core")
    if column is None:
        return np.zeros(len(matmuls), bool)
    on_vectors = matmuls.parsed(column, lambda text: "AIV" in text.upper() or "VECTOR" in text.upper(), pa.bool_())
    return np.asarray(on_vectors.fill_null(False))


def _median(values: np.ndarray) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else np.nan


def _shown(kernels: pa.Table) -> list[int]:
    """In the order of CHIP_COLUMNS; 0 is unknown."""
    return [kernels[name][0].as_py() or 0 for name in CHIP_COLUMNS]


def _fits(kernels: pa.Table, device: Device, tolerance: float) -> bool:
    cores, least, clock = _shown(kernels)
    has_clock = not clock or abs((device.clock_mhz or 0) / clock - 1) <= tolerance
    return has_clock and cores in (0, device.cube_core_count) and least <= device.cube_core_count


def _described(kernels: pa.Table) -> str:
    cores, least, clock = _shown(kernels)
    count = f"{cores} cube cores" if cores else f"at least {least} cube cores" if least else ""
    return f"{count} at {clock} MHz" if clock else count


def _fitting(kernels: pa.Table) -> str:
    skus = [device.sku for device in fitting_devices(kernels)]
    more = f" and {len(skus) - 8} more" * (len(skus) > 8)
    return f"which fits {', '.join(skus[:8]) or 'no known SKU'}{more}"
