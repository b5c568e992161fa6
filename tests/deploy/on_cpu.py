"""Runs an emitted kernel through the vendor's front end and CPU model."""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import ml_dtypes
import numpy as np

from pipeline.hardware.dtypes import DTYPES
from tests.deploy.examples import operands, simulated_commands

TOOLCHAIN = Path(__file__).parent / "toolchain"
# For a process that builds kernels, or runs a run folder's script.
ENVIRONMENT = os.environ | {
    "ASCEND_HOME_PATH": str(TOOLCHAIN),
    "PYTHONPATH": os.pathsep.join((str(TOOLCHAIN.with_name("stand_in")), os.environ.get("PYTHONPATH", ""))),
    "OMP_NUM_THREADS": "1",
}
NUMPY_TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32, "int8": np.int8, "int32": np.int32}


class KernelFailure(Exception):
    pass


def launch(source, case, folder, device_templates=False):
    """The output, NumPy's output, and the elements of each command by core and pipe."""
    dtype, output = (NUMPY_TYPES[DTYPES[code]] for code in (case.dtype_a, case.dtype_c))
    a, b, expected = operands(case)
    a.astype(dtype).tofile(folder / "a")
    b.astype(dtype).tofile(folder / "b")
    np.full(expected.shape, 30_000, output).tofile(folder / "c")
    (folder / "kernel.py").write_text(source)
    environment = ENVIRONMENT | {"WATCH_COMMANDS": "1", "DEVICE_TEMPLATES": "1" * device_templates}
    done = subprocess.run(
        [sys.executable, TOOLCHAIN / "launch.py", folder], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise KernelFailure(done.stdout[-300:] + done.stderr[-3000:])
    commands = defaultdict(list)
    for core, pipe, elements in map(str.split, done.stdout.splitlines()):
        commands[int(core), pipe].append(int(elements))
    return np.fromfile(folder / "c", output).reshape(expected.shape), expected.astype(output), commands


def check(source, cases, plans, machine, folder):
    result, expected, commands = launch(source, cases[0], folder)
    np.testing.assert_array_equal(result.astype(np.float64), expected.astype(np.float64))
    simulated = simulated_commands(cases, plans, machine)
    assert commands == simulated
    if machine.device.npu_arch == 2201:
        calls = launch(source, cases[0], folder, device_templates=True)[2]
        assert calls == {key: sizes for key, sizes in simulated.items() if key[1] == "MTE2"}
