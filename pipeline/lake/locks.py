"""The two locks of a sweep. The system frees them when their process dies."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import locket

from pipeline.errors import InputError
from pipeline.lake import layout


@contextmanager
def driver_lock(lake: Path, sweep: str) -> Iterator[None]:
    """Held for a whole command. A second one is refused."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_held(lake, layout.folder_name(sweep).replace("=", "-", 1), 0))
        except locket.LockError:
            raise InputError(
                f"another npupipe is writing {sweep!r} in {lake}; wait for it, or give another --name"
            ) from None
        yield


@contextmanager
def commit_lock(lake: Path, sweep: str) -> Iterator[None]:
    """Held while committed files or the index change. A second command waits."""
    with _held(lake, layout.change_name("commit", sweep), None):
        yield


@contextmanager
def if_there_is_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise


@contextmanager
def _held(lake: Path, name: str, timeout: int | None) -> Iterator[None]:
    with ExitStack() as stack:
        with if_there_is_room():  # No one holds a lock whose file cannot be made, and prune must go on.
            (lake / layout.STAGING).mkdir(exist_ok=True)
            stack.enter_context(locket.lock_file(str(lake / layout.STAGING / f"{name}.lock"), timeout=timeout))
        yield
