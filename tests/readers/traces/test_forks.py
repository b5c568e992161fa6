"""Reading in copies of the process. Each test has a new process, since pytest's has threads."""

import subprocess
import sys

import pytest

import pipeline
from pipeline.report.text.diagnosis import diagnosis_text
from tests.readers.traces import writers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks only there")

START = """
import os, sys, time
from functools import partial
from pipeline.readers.traces import forks
forks.core_count = lambda: 2
"""


def run(program, *arguments):
    command = [sys.executable, "-c", START + program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def command(*arguments):
    return run("from pipeline.cli.main import main; main()", *arguments)


def test_results_come_in_order_from_other_processes_and_only_where_allowed():
    done = run("""
tasks = [partial(lambda number: (number, os.getpid(), bytes(3 << 20)), number) for number in range(5)]
for allowed in False, True:
    forks.is_own_process.set(allowed)
    numbers, processes, _ = zip(*forks.in_forks(tasks, [partial(print, "meanwhile")]))
    print(numbers, len(set(processes) - {os.getpid()}))
""")
    assert (done.stdout, done.stderr) == ("(0, 1, 2, 3, 4) 0\nmeanwhile\n(0, 1, 2, 3, 4) 2\n", "")


@pytest.mark.parametrize(("task", "error"), [("1 / 0", "ZeroDivisionError"), ("os._exit(9)", "was killed")])
def test_a_failure_is_raised_and_stops_the_other_copy(task, error):
    # The sleeper would hold the output open past the timeout.
    done = run(f"forks.is_own_process.set(True); list(forks.in_forks([lambda: {task}, lambda: time.sleep(99)], []))")
    assert done.returncode == 1 and error in done.stderr


def test_the_command_says_what_the_function_does(tmp_path):
    for core in range(3):
        writers.write_npusim(tmp_path, list(writers.cube_kernel(6 + core)), core=core)
    (kernel,) = pipeline.diagnose(tmp_path).kernels
    assert kernel.metrics["active_cores"] == 3
    assert command("diagnose", tmp_path).stdout == diagnosis_text(kernel) + "\n"

    (trace,) = tmp_path.rglob("trace_core1.json")
    trace.write_bytes(trace.read_bytes()[:-200])
    done = command("diagnose", tmp_path)
    assert (done.returncode, done.stderr) == (
        2,
        f"error: {trace}: truncated: the file ends in the middle of its JSON\n",
    )
