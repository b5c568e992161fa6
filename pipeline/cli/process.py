"""Tunes a process that runs one command and ends. A Python caller's process gets none of this."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from pipeline.jobs.worker_environment import environment_kept
from pipeline.threads import is_own_process


@contextmanager
def own_process() -> Iterator[None]:
    """If the block exits with a status, the process ends without freeing its objects and libraries one by one."""
    gc.set_threshold(200_000)  # Imports make most of the objects, and these never become garbage.
    is_own_process.set(True)
    statuses: list[int] = []
    atexit.register(_end, statuses)  # Before the command's own exit handlers, so that it runs after them.
    try:
        yield
    except SystemExit as stop:
        statuses += [stop.code] if isinstance(stop.code, int) else []
        raise


def load_numpy() -> None:
    """With one BLAS thread. No command gains from more, and they keep the other cores busy for their first 0.1 s."""
    with environment_kept():
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        import_module("numpy")


def _end(statuses: list[int]) -> None:
    for status in statuses:
        with suppress(OSError, ValueError):  # The usual exit tries again, and reports it.
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status)
