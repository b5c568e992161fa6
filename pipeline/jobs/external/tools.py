"""What differs between the vendor's two simulators: the command line, and what counts as a report."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.hardware.devices import Device
from pipeline.readers.sweeps.schema import ProgramSettings
from pipeline.readers.traces.core_list import parse_cores

TOOLKIT_VARIABLE = "ASCEND_TOOLKIT_HOME"
_NPUSIM_ARCH, _NPUSIM_CORES = 3510, 32


class Tool(NamedTuple):
    # From the settings, the device, the output folder and the program with its arguments.
    arguments: Callable[[ProgramSettings, Device, Path, list[str]], list[str]]
    reports: tuple[str, ...]  # A run has a report if a file of its output matches one of these.
    env: dict[str, str]


def _npusim_arguments(settings: ProgramSettings, device: Device, output: Path, program: list[str]) -> list[str]:
    if not (os.environ | settings.env).get(TOOLKIT_VARIABLE):
        raise InputError(
            f"npusim needs {TOOLKIT_VARIABLE}: source the toolkit's set_env.sh, or put it in [backend] env"
        )
    if not settings.soc_version and (device.npu_arch, device.cube_core_count) != (_NPUSIM_ARCH, _NPUSIM_CORES):
        raise InputError(
            f"npusim models only an Ascend 950 with {_NPUSIM_CORES} cores, which {device.sku} is not; "
            "choose another device, or set soc_version in [backend]"
        )
    soc = settings.soc_version or ("Ascend950DT" if "950DT" in device.sku else "Ascend950")
    cores = _core_list(settings, ",") or "all"  # Without -n, the report covers core 0 alone.
    options = [f"--user-option={shlex.join(program[1:])}"] if program[1:] else []
    return [
        "record",
        shlex.quote(program[0]),
        "-s",
        soc,
        "-o",
        str(output),
        "-g",
        "-n",
        cores,
        *options,
        *settings.tool_args,
    ]


def _msprof_arguments(settings: ProgramSettings, device: Device, output: Path, program: list[str]) -> list[str]:
    options = [f"--soc-version={settings.soc_version or device.sku}", f"--output={output}"]
    if cores := _core_list(settings, "|"):
        options.append(f"--core-id={cores}")
    return ["op", "simulator", *options, *settings.tool_args, *program]


def _core_list(settings: ProgramSettings, separator: str) -> str:
    try:
        return separator.join(map(str, sorted(parse_cores(settings.cores or "all") or ())))
    except InputError as problem:
        raise InputError(str(problem).replace("--cores", "[backend] cores")) from None


TOOLS = {
    "npusim": Tool(_npusim_arguments, ("summary.json", "trace_core*.json*"), {"NPUSIM_NO_DELAY": "1"}),
    "msprof": Tool(_msprof_arguments, ("trace.json",), {}),
}
