"""The program of a job when the user gives none: a run folder that launches the plan's own kernel once."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.deploy.kernel.refusals import NoKernel
from pipeline.deploy.run_folder import SCRIPT, RunFolder
from pipeline.errors import InputError
from pipeline.hardware.devices import Device
from pipeline.hardware.machine import Machine
from pipeline.hardware.parameters import load_parameters
from pipeline.readers.sweeps.schema import ProgramSettings

_HOME_VARIABLE = "ASCEND_HOME_PATH"
_LIST_MISSING = (
    "import importlib.util as u; print(*(m for m in ('torch', 'torch_npu', 'ptodsl') if not u.find_spec(m)))"
)


class EmittedProgram:
    def __init__(self, fields: Mapping[str, Any], device: Device) -> None:
        """Raises NoKernel if the plan in `fields` has none."""
        self._folder = RunFolder()
        machine = Machine(device, load_parameters(device, "default"), "default")  # No rate changes a kernel.
        (run,) = self._folder.add(pa.Table.from_pylist([dict(fields)]), machine).to_pylist()
        if run["reason"]:
            raise NoKernel(run["reason"])
        self.command = [f"./{SCRIPT}", "--check", run["run"]]

    def write(self, app: Path) -> None:
        (app / "kernels").mkdir()
        for name, content in self._folder.contents().items():
            (app / name).write_bytes(content)
        (app / SCRIPT).chmod(0o750)


def simulator_environment(tool: str, settings: ProgramSettings, device: Device) -> dict[str, str]:
    """Under msprof, PTODSL must link the simulator's runtime. With the real one, a launch waits for a chip."""
    if tool != "msprof":
        return {}
    environment = os.environ | settings.env
    libraries = Path(environment[_HOME_VARIABLE], "tools", "simulator", settings.soc_version or device.sku, "lib")
    folder = environment.get("SIM_LIB_DIR", str(libraries))
    search_path = os.pathsep.join(filter(None, (folder, environment.get("LD_LIBRARY_PATH"))))
    return {"MSPROF_SIMULATOR_MODE": "1", "SIM_LIB_DIR": folder, "LD_LIBRARY_PATH": search_path}


def require_kernel_tools(settings: ProgramSettings) -> None:
    if settings.args or settings.files:
        raise InputError("[backend] args and files are for your own program; give program too, or remove them")
    environment = os.environ | settings.env
    if not environment.get(_HOME_VARIABLE):
        raise InputError(f"building kernels needs {_HOME_VARIABLE}: source the toolkit's set_env.sh")
    asked = subprocess.run(["env", "python3", "-c", _LIST_MISSING], env=environment, capture_output=True, text=True)
    if missing := asked.stdout.split() if asked.returncode == 0 else ["python3"]:
        raise InputError(
            f"emitted kernels run under the python3 on PATH, and need {', '.join(missing)} (ptodsl comes with ptoas); "
            "install that, or set PATH in [backend] env"
        )
