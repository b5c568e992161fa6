"""Output never lands on input. While a command runs, this knows the files that it reads and those that it writes.

Every command is `guarded`, and `atomic_file.replacing` asks here, so a command has only two things to declare:
`reads` for a file that no argument names, and `will_write` for those of a folder, to be refused before the work.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import InputError

LAKE_MARK = "npupipe-lake.json"
_OUTPUT_OPTIONS = ("output", "out")


class _Files(NamedTuple):
    """Paths by device and inode, which links and other spellings share."""

    inputs: dict[tuple[int, int], Path]
    outputs: dict[tuple[int, int], Path]


_current: ContextVar[_Files | None] = ContextVar("files", default=None)


@contextmanager
def guarded(arguments: Mapping[str, object]) -> Iterator[None]:
    """Around a command. Any argument that names a file is an input, except `output` and `out`."""
    token = _current.set(_current.get() or _Files({}, {}))
    try:
        for name, value in arguments.items():
            paths = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str | Path)]
            (will_write if name in _OUTPUT_OPTIONS else reads)(*paths)
        yield
    finally:
        _current.reset(token)


def reads(*paths: str | Path) -> None:
    if files := _current.get():
        _add(files, files.inputs, paths)


def will_write(*paths: str | Path) -> None:
    for path in paths:
        for folder in (real := Path(os.path.realpath(path)), *real.parents):
            is_stored = folder.name.startswith("sweep=") or folder.parent.name == "_jobs"
            if folder.name == LAKE_MARK or (is_stored and (folder.parent.parent / LAKE_MARK).exists()):
                raise InputError(f"cannot write {path}: {folder} is a part of a lake; write somewhere else")
        if os.path.isfile(real) and not real.stat().st_mode & 0o222:  # noqa: PTH113 - as below
            raise InputError(f"cannot write {path}: it is read-only; write somewhere else")  # A rename would not care.
    if files := _current.get():
        _add(files, files.outputs, paths)


def _add(files: _Files, side: dict[tuple[int, int], Path], paths: tuple[str | Path, ...]) -> None:
    for path in paths:
        if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on text that is too long for a name
            status = Path(path).stat()
            side[key := (status.st_dev, status.st_ino)] = Path(path)
            if key in files.inputs and key in files.outputs:
                output, source = files.outputs[key], files.inputs[key]
                raise InputError(f"cannot write {output}: it would replace the input {source}; write somewhere else")
