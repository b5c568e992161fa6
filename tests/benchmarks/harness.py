"""Times commands and functions, and prints each figure as it is measured."""

import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float  # This and cpu_s leave out Dask workers, which are not the command's children.
    out: str


# A child's peak memory starts at its parent's, so a small process in between does the starting and the measuring.
_MEASURE = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ), 0)
figures = time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
print("\\n", os.waitstatus_to_exitcode(status), *figures, file=sys.stderr)
"""


def run_python(*arguments, cwd=None, codes=(0,)):
    """Runs a new interpreter, so that start-up time and peak memory are the ones a user sees."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        command = [sys.executable, "-S", "-c", _MEASURE, *map(str, arguments)]
        subprocess.run(command, cwd=cwd, stdout=out, stderr=err, check=True)
        out.seek(0)
        err.seek(0)
        messages = err.read()
        code, *figures = messages.splitlines()[-1].split()
        assert int(code) in codes, messages
        return Usage(*map(float, figures), out.read())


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
