"""Runs one command under a time limit, and leaves none of its processes behind.

The command runs below a small process of ours. That process outlives a worker that is killed or interrupted, sees
its pipe close, and ends the command; a thread in the worker could not.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

GRACE_SECONDS = 7.0  # npusim gives its program 5 s between SIGTERM and SIGKILL.
_POLL_SECONDS = 0.02
_PR_SET_CHILD_SUBREAPER = 36


def run_supervised(command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path, timeout_s: float) -> str:
    """Why the command failed, or nothing if it exited with 0. `env` is its whole environment."""
    order = {"command": command, "cwd": str(cwd), "env": env, "timeout_s": timeout_s, "grace_s": GRACE_SECONDS}
    with (
        log.open("ab") as output,
        subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            text=True,
            start_new_session=True,
        ) as supervisor,
    ):
        assert supervisor.stdin and supervisor.stdout
        print(json.dumps(order), file=supervisor.stdin, flush=True)
        return supervisor.stdout.read() or ("lost its supervising process" if supervisor.wait() else "")


def _supervise(command: list[str], cwd: str, env: dict[str, str], timeout_s: float, grace_s: float) -> str:
    if sys.platform == "linux":  # A process whose parent has ended becomes our child, so it can still be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in (signal.SIGINT, signal.SIGTERM):  # This also keeps the command from inheriting an ignored SIGINT.
        signal.signal(number, signal.default_int_handler)
    try:
        tool = subprocess.Popen(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    except OSError as error:
        return f"could not start: {error.strerror}"
    try:
        deadline = time.monotonic() + timeout_s
        while (code := tool.poll()) is None:
            if time.monotonic() > deadline:
                return f"timed out after {timeout_s:g} s"
            if select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
                return "was cancelled"
        return "" if code == 0 else f"exited with {code}" if code > 0 else f"was ended by signal {-code}"
    finally:
        _end_tree(tool, grace_s)


def _end_tree(tool: "subprocess.Popen[bytes]", grace_s: float) -> None:
    """SIGINT first, since npusim then stops the program that it started in a process group of its own."""
    left = psutil.Process().children(recursive=True)
    tool.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        tool.wait(grace_s)
    for _ in range(3):  # One may have forked since the list was made.
        left += psutil.Process().children(recursive=True)
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        _, left = psutil.wait_procs(left, timeout=1)


if __name__ == "__main__":
    outcome = _supervise(**json.loads(sys.stdin.readline()))
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), outcome.encode())
