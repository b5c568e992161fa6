"""Writes a calibration as a parameter set."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from pipeline.atomic_file import replacing
from pipeline.calibration.calibrate import Calibration
from pipeline.calibration.kernels import for_dtypes
from pipeline.calibration.unknowns import Estimate
from pipeline.errors import InputError
from pipeline.hardware.parameters import FORMAT_VERSION, METHOD_PARAMETERS, datasheet_parameters

Entry = dict[str, Any]  # A parameter's value, and its provenance.

log = logging.getLogger("npupipe")


def check_destination(path: Path | None) -> None:
    if path is not None and (path.suffix.lower() != ".toml" or path.is_dir()):
        raise InputError(f"-o {path}: name a .toml file for the parameters; --out DIR takes the tables")


def write_calibration(result: Calibration, path: Path, method: str | None = None) -> None:
    dataset, entries = result.dataset, chip_entries(result)
    for chosen, dtypes in _dtypes_by_method(result, method).items():
        for name in for_dtypes(dict.fromkeys(METHOD_PARAMETERS, 0.0), dtypes):
            entries.pop(name, None)  # Those of the method that the assumptions were fitted on.
        for estimate in result.estimates:
            if estimate.determined and estimate.unknown.method == chosen:
                entries |= {
                    f"{estimate.unknown.name}.{dtype}": _entry(estimate, f"method {chosen}") for dtype in dtypes
                }
    caveat = " It comes from the embedded simulator, and says nothing about a chip." * (dataset.source == "embedded")
    write_entries(path, dataset.device, entries, f"Written by `npupipe calibrate`, for --params.{caveat}")


def chip_entries(result: Calibration) -> dict[str, Entry]:
    """What was fitted, and whatever else differs from the datasheet, so that a new default changes no old file."""
    datasheet, dataset = datasheet_parameters(result.assumed.device), result.dataset
    entries: dict[str, Entry] = {
        name: parameter._asdict() | {"value": rounded(parameter.value)}
        for name, parameter in result.assumed.parameters.items()
        if name in datasheet and not math.isclose(parameter.value, datasheet[name].value)
    }
    origin = f"{dataset.source} data of {dataset.device} in {', '.join(dataset.sweeps)}"
    fitted = [estimate for estimate in result.estimates if estimate.determined and not estimate.unknown.method]
    return entries | {estimate.unknown.name: _entry(estimate, origin) for estimate in fitted}


def write_entries(
    path: Path, device: str, entries: Mapping[str, Entry], comment: str, accuracy: Entry | None = None
) -> None:
    document: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "device": device,
        "base": "datasheet",
        "parameters": {name: entry["value"] for name, entry in entries.items()},
        "provenance": {
            name: {key: entry[key] for key in entry if key != "value" and entry[key] is not None}
            for name, entry in entries.items()
        },
    }
    if accuracy:
        document["accuracy"] = accuracy
    with replacing(path) as temporary:
        temporary.write_text(f"# {comment}\n{tomli_w.dumps(document)}", encoding="utf-8")


def rounded(value: float) -> float:
    return float(f"{round(value, 6):.5g}")


def _entry(estimate: Estimate, origin: str) -> Entry:
    value, low, high = map(rounded, (estimate.value, estimate.low or 0.0, estimate.high or 0.0))
    return {"value": value, "status": "fitted", "origin": origin, "low": low, "high": high, "samples": estimate.samples}


def _dtypes_by_method(result: Calibration, wanted: str | None) -> dict[str, list[str]]:
    """A parameter set has room for one method a type: the wanted one, or else the one that timed the most kernels."""
    kernels = result.kernels
    chosen: dict[str, list[str]] = {}
    for dtype in dict.fromkeys(kernels.dtypes.tolist()):
        counts = {method: int((kernels.dtypes[rows] == dtype).sum()) for method, rows in kernels.methods.items()}
        rivals = [method for method, count in counts.items() if count]
        method = wanted if wanted in rivals else max(rivals, key=counts.__getitem__)
        if len(rivals) > 1 and wanted not in rivals:
            log.warning(
                "%d methods time %s. The file has the launch cost and L2 state of %s; --method picks another.",
                *(len(rivals), dtype, method),
            )
        chosen.setdefault(method, []).append(dtype)
    return chosen
