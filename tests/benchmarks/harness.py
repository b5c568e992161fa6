"""Times commands and functions, and prints each figure as it is measured."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float  # Of the largest single process.
    out: str


def run_python(*arguments, cwd=None, codes=(0,)):
    """Runs a new interpreter, so that start-up time and peak memory are the ones a user sees."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=cwd, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        assert process.returncode in codes, err.read()
        return Usage(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, out.read())


def run_command(*arguments, cwd=None, codes=(0,)):
    return run_python("-m", "pipeline", *arguments, cwd=cwd, codes=codes)


def best_seconds(function, repeats=3):
    """The least CPU time of a few calls."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return min(times)


def show(name, value, unit="", target=""):
    """Prints one figure. `value` is a number or a Usage."""
    if isinstance(value, Usage):
        text = f"{value.wall_s:.2f} s wall, {value.cpu_s:.2f} s CPU, {value.peak_mb:.0f} MB"
    else:
        text = f"{value:,.4g} {unit}"
    print(f"\nBENCH {name}: {text}" + (f" (target: {target})" if target else ""), end="", flush=True)
