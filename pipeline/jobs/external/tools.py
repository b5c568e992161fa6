"""What differs between the vendor's two simulators: the command line, and what counts as a report."""

import os
import re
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
_MSPROF_LAUNCHES = 5000  # The most that it takes.


class Tool(NamedTuple):
    # From the settings, the device, the output folder and the program with its arguments.
    arguments: Callable[[ProgramSettings, Device, Path, list[str]], list[str]]
    reports: tuple[str, ...]  # A run has a report if a file of its output matches one of these.
    env: dict[str, str]
    false_timing: dict[str, str]  # Options that give a time that is not the kernel's, each with why.
    failure_pattern: str | None = None  # Of a line in its log, where its exit code hides the program's.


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
    # Without -n the record, which is what we read, has all cores, and the report only the trace of core 0.
    options = ["-n", cores] if (cores := _core_list(settings, ",")) else []
    options += [f"--user-option={shlex.join(program[1:])}"] if program[1:] else []
    return ["record", shlex.quote(program[0]), "-s", soc, "-o", str(output), "-g", *options, *settings.tool_args]


def _msprof_arguments(settings: ProgramSettings, device: Device, output: Path, program: list[str]) -> list[str]:
    options = [f"--soc-version={settings.soc_version or device.sku}", f"--output={output}"]
    if cores := _core_list(settings, "|"):
        options.append(f"--core-id={cores}")
    # Without these two it collects the first launch alone, which is often a set-up kernel.
    if "--kernel-name" not in own_options(settings):
        options.append("--kernel-name=" + re.sub(r"[^A-Za-z0-9_]+", "*", f"*{settings.kernel or ''}"))
        options += [] if "--launch-count" in own_options(settings) else [f"--launch-count={_MSPROF_LAUNCHES}"]
    return ["op", "simulator", *options, *settings.tool_args, *program]


def own_options(settings: ProgramSettings) -> set[str]:
    return {word.partition("=")[0] for word in settings.tool_args}


def _core_list(settings: ProgramSettings, separator: str) -> str:
    try:
        return separator.join(map(str, sorted(parse_cores(settings.cores or "all") or ())))
    except InputError as problem:
        raise InputError(str(problem).replace("--cores", "[backend] cores")) from None


TOOLS = {
    "npusim": Tool(
        _npusim_arguments,
        ("*.db", "summary.json", "trace_core*.json*"),
        {"NPUSIM_NO_DELAY": "1"},
        {"--pv": "runs without accurate timing"},
    ),
    "msprof": Tool(
        _msprof_arguments,
        ("trace.json",),
        {},
        {"--timeout": "cuts the kernel short and reports the part that ran; use timeout_s"},
        r"Child process (exited with return value -?[1-9]|killed by signal)|Running task failed",
    ),
}
