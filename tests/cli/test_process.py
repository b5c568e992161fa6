"""The command ends its process early, and loses nothing by it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import atexit, sys
from pipeline.cli.process import own_process
with own_process():
    atexit.register(print, "handler")
    print("buffered")
    {ending}
"""


def run(ending, stdout=subprocess.PIPE):
    command = [sys.executable, "-c", PROGRAM.format(ending=ending)]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=environment, text=True, timeout=60)


@pytest.mark.parametrize(("ending", "status"), [("sys.exit(0)", 0), ("sys.exit(3)", 3), ("1 / 0", 1), ("pass", 0)])
def test_output_exit_handlers_and_status_are_kept(ending, status):
    done = run(ending)
    assert (done.stdout, done.returncode) == ("buffered\nhandler\n", status)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_that_cannot_be_written_is_no_success():
    with Path("/dev/full").open("w") as full:
        done = run("sys.exit(0)", full)
    assert done.returncode and "No space left" in done.stderr
