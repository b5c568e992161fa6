import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.errors import InputError
from pipeline.given_table import GivenTable

if TYPE_CHECKING:
    from pipeline.analysis.diagnosis import Diagnoses


@command
def diagnose(
    kernel: Annotated[
        str | GivenTable, Option("Simulator or profiler output; or a run id, its start, or a case id.", "PATH|RUN_ID")
    ],
    *,
    name: Annotated[str | None, Option("The sweep to look in. Default: the newest that has the run.", "N")] = None,
    device: Annotated[str | None, Option("The chip of a PATH; or which chip's run of a case.", "SKU")] = None,
    cores: Annotated[str, Option("The cores of a PATH to read, such as 0-2,5.", "LIST")] = "all",
    op: Annotated[
        str | None, Option("A profile's kernels whose type or name holds this. Default: its matmuls.", "TEXT")
    ] = None,
    top: Annotated[int, Option("How many of a profile's kernels, by total time.", "N", min=1)] = 5,
    clock_mhz: options.Clock = None,
    thresholds: options.Thresholds = None,
    lake: options.Lake = options.DEFAULT_LAKE,
) -> "Diagnoses":
    """What limits a kernel: the table `findings`, and the `failures` of launches that could not be read."""
    from pipeline.analysis.diagnose import diagnose_path
    from pipeline.analysis.settings import load_thresholds
    from pipeline.hardware.devices import load_device
    from pipeline.readers.traces.core_list import parse_cores
    from pipeline.readers.traces.options import ReadOptions

    # Path.exists raises on a case id that is too long for a file.
    if isinstance(kernel, GivenTable) or (name is None and os.path.exists(kernel)):  # noqa: PTH110
        reading = ReadOptions(load_device(device) if device else None, parse_cores(cores), clock_mhz)
        if isinstance(kernel, GivenTable):
            from pipeline.analysis.diagnose_profiles import diagnose_profiles

            return diagnose_profiles([kernel], reading, load_thresholds(thresholds), op, top)
        return diagnose_path(Path(kernel), reading, load_thresholds(thresholds), op, top)
    if thresholds or clock_mhz or op or cores != "all":
        raise InputError(
            f"{kernel}: no such file or folder, and --thresholds, --clock-mhz, --op and --cores apply to a PATH"
        )
    from pipeline.analysis.diagnose_stored import diagnose_stored
    from pipeline.analysis.diagnosis import Diagnoses

    return Diagnoses([diagnose_stored(lake, kernel, name, device)], [])
