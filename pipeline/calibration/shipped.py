"""Rebuilds configs/parameters/fitted_*.toml: python -m pipeline.calibration.shipped MEASUREMENTS_FOLDER [OUT_FOLDER]"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from pipeline.calibration.calibrate import calibrate
from pipeline.calibration.datasets import Dataset
from pipeline.calibration.parameter_file import chip_entries, write_entries
from pipeline.hardware.machine import Machine, load_machine
from pipeline.hardware.parameters import datasheet_parameters
from pipeline.lake.store import write_sweep_tables
from pipeline.readers.timings.measurements import read_measurements
from pipeline.resources import config_path

_COMMENT = "Rebuilt by `make parameters`; do not edit. It holds no timing method's launch cost or L2 state."
# The instruction set fixes these, and the data confirms them. A fit would only hide other costs in them.
_PEAKS = ("cube_tflops", "cube_factor.fp4", "cube_factor.int8")


class Step(NamedTuple):
    series: str
    measurements: str
    starts_from: str = ""  # The series whose fit gives the assumptions, but for GM's bandwidth.


# Simulator times show the fixed costs, which a wall clock hides; silicon shows the memory system.
STEPS = (
    Step("950PR_957b", "950pr_vendor_sim"),
    Step("950PR", "950pr_silicon_wallclock", "950PR_957b"),
    Step("950PR_957b", "950pr_vendor_sim", "950PR"),
    Step("950DT", "950dt_vendor_sim", "950PR_957b"),
    Step("910B", "910b_silicon"),
)


def rebuild(measurements: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        lake = Path(scratch) / "lake"
        for step in STEPS:
            tables = read_measurements(measurements / f"{step.measurements}.csv", None)
            write_sweep_tables(lake, step.measurements, tables)
            device, source = (tables["measurements"][name][0].as_py() for name in ("device", "source"))
            dataset = Dataset(device, source, "", (step.measurements,), with_unnamed=False)
            result = calibrate(lake, dataset, _assumptions(step, device, out), folds=0, fixed=_PEAKS)
            write_entries(out / f"fitted_{step.series}.toml", device, chip_entries(result), _COMMENT)


def _assumptions(step: Step, device: str, out: Path) -> Machine:
    if not step.starts_from:
        return load_machine(device, "datasheet")
    earlier = load_machine(device, str(out / f"fitted_{step.starts_from}.toml"))
    kept = {name: value for name, value in earlier.parameters.items() if name != "gm_bandwidth_gbps"}
    return Machine(earlier.device, datasheet_parameters(earlier.device) | kept, earlier.parameter_set)


if __name__ == "__main__":
    rebuild(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else config_path("parameters"))
