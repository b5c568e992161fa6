"""Writes a fit as the parameter files of its architecture, each with its intervals and its cross-validated error."""

from pathlib import Path

import numpy as np

from pipeline.calibration.parameter_file import Entry, rounded, write_entries
from pipeline.calibration.shipped.architectures import ASCEND_910B, ASCEND_950, FILES
from pipeline.calibration.shipped.fit import Fit
from pipeline.calibration.shipped.kernels import TimedKernels
from pipeline.hardware.machine import load_machine
from pipeline.hardware.parameters import DEVICE_RATES, Accuracy, fitted_series

_COMMENT = "Rebuilt by `make parameters`; do not edit. It holds no timing method's launch cost or L2 state."
_ORIGINS = {"t_cmd_ns": "the vendor's copies of one row by the vector cores, whose loop it includes"}


def rebuild(data: Path, out: Path) -> None:
    fits = [Fit(architecture, data) for architecture in (ASCEND_950, ASCEND_910B)]
    held_out = [(fit, fit.held_out_us()) for fit in fits]
    # Only one shape has been timed under several tilings on the 950, which is too few for a figure of its own.
    ratio_errors = [_ratio_errors(fit, times, name) for fit, times in held_out for name in set(fit.tilings_of) - {""}]
    speedup_error = np.expm1(np.quantile(np.concatenate(ratio_errors), 0.9))
    for fit, held_out_us in held_out:
        values = fit.best()
        low, high = fit.intervals(values)
        for series, (architecture, sku) in FILES.items():
            if architecture is fit.architecture:
                entries, accuracy = (
                    _entries(fit, sku, values, low, high),
                    _accuracy(fit, held_out_us, series, speedup_error),
                )
                write_entries(out / f"fitted_{series}.toml", sku, entries, _COMMENT, accuracy._asdict())


def _entries(fit: Fit, sku: str, *value_low_high: np.ndarray) -> dict[str, Entry]:
    machine, entries = load_machine(sku, "datasheet"), {}
    for index, (scope, name) in enumerate(fit.keys):
        if scope in ("", sku):
            scale = machine[name] / fit.machine[name] if name in DEVICE_RATES else 1.0
            value, low, high = (rounded(scale * figures[index]) for figures in value_low_high)
            sources = {part.source.title: None for part in fit.parts if part.machine.device.sku == scope}
            origin = (
                f"{', '.join(sources)} of {sku}" if scope else f"all timings of architecture {machine.device.npu_arch}"
            )
            entries[name] = {
                "value": value,
                "status": "fitted",
                "origin": _ORIGINS.get(name, origin),
                "low": low,
                "high": high,
            }
    return entries


def _accuracy(fit: Fit, held_out_us: np.ndarray, series: str, speedup_error: float) -> Accuracy:
    """On the kernels of the SKUs that the file serves: their device times, or for want of those the simulator's."""
    own = [isinstance(part, TimedKernels) and fitted_series(part.machine.device) == series for part in fit.parts]
    own = [mine and part.source.plain for mine, part in zip(own, fit.parts, strict=True)]
    on_device = [mine and not part.source.method for mine, part in zip(own, fit.parts, strict=True)]
    chosen = on_device if any(on_device) else own
    errors = np.abs(held_out_us / fit.measured_us - 1)[fit.by_row(chosen)]
    titles = {part.source.title: None for part, taken in zip(fit.parts, chosen, strict=True) if taken}
    percentages = (errors.mean(), np.quantile(errors, 0.9), speedup_error)
    mean, p90, speedup_p90 = (round(100 * float(share), 1) for share in percentages)
    return Accuracy(mean, p90, speedup_p90, len(errors), ", ".join(titles))


def _ratio_errors(fit: Fit, held_out_us: np.ndarray, name: str) -> np.ndarray:
    """The logarithmic error of each ratio of two tilings of one shape. A gain beyond 2 times needs no range."""
    rows = fit.tilings_of == name
    measured, modelled = np.log(fit.measured_us[rows]), np.log(held_out_us[rows])
    first, second = np.triu_indices(len(measured), 1)
    gaps = measured[first] - measured[second]
    return np.abs(modelled[first] - modelled[second] - gaps)[np.abs(gaps) < np.log(2)]
