"""Reads in copies of this process. Parsing JSON holds Python's lock, so threads would gain nothing."""

import atexit
import fcntl
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from operator import call
from typing import Any, BinaryIO, NoReturn

from pipeline.threads import Result, core_count, is_own_process


def in_forks(tasks: Sequence[Callable[[], Result]], meanwhile: Sequence[Callable[[], object]]) -> Iterator[Result]:
    """The tasks' results, in order. Each copy is at most one result ahead.

    This process spends its wait on `meanwhile`, which is left out where it must do the tasks itself.
    """
    # A Python caller's other threads could hold a lock that a copy needs.
    if not is_own_process.get() or sys.platform != "linux" or core_count() == 1 or not tasks:
        yield from map(call, tasks)
        return
    count = min(core_count(), len(tasks))
    with ExitStack() as stack:
        pipes: list[BinaryIO] = []
        for first in range(count):
            reading, writing = os.pipe()
            pipes.append(stack.enter_context(os.fdopen(reading, "rb")))
            _widen(writing)
            with os.fdopen(writing, "wb") as pipe:
                if not (child := os.fork()):
                    _send(map(call, tasks[first::count]), pipe, pipes)
            stack.callback(_stop, child)
        for work in meanwhile:
            work()
        for index in range(len(tasks)):
            yield _receive(pipes[index % count])


def _send(results: Iterator[object], pipe: BinaryIO, inherited: list[BinaryIO]) -> NoReturn:
    """The copy's whole life. With the reading ends closed, it ends at its next result if its parent has gone."""
    try:
        for other in inherited:
            other.close()
        try:
            for result in results:
                pickle.dump(result, pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()
        except Exception as error:
            error.add_note(traceback.format_exc())
            pickle.dump(error, pipe)
            pipe.flush()
    finally:
        os._exit(0)


def _receive(pipe: BinaryIO) -> Any:
    try:
        result = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        raise ChildProcessError("a process that read the trace was killed, perhaps for lack of memory") from None
    if isinstance(result, Exception):
        raise result
    return result


def _stop(child: int) -> None:
    with suppress(ProcessLookupError):  # Where SIGCHLD is ignored, it may be gone already.
        os.kill(child, signal.SIGKILL)
        atexit.register(_reap, child)  # Freeing its memory takes a while.


def _reap(child: int) -> None:
    with suppress(ChildProcessError):
        os.waitpid(child, 0)


def _widen(pipe: int) -> None:
    """Fewer turns between the two processes. The system may limit it."""
    with suppress(PermissionError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
