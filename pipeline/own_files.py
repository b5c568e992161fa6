"""Tells the files that npupipe wrote in a folder, and that nobody has changed since, from all others."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from pipeline.atomic_file import replacing
from pipeline.file_guard import will_write

RECEIPTS = ".npupipe-written"  # The digest of every file written here, one a line.


def is_own(path: Path, folder: Path) -> bool:
    return path.is_file() and _digest(path) in _receipts(folder)


def add_receipts(folder: Path, files: Iterable[Path | bytes]) -> None:
    """For files that are written, or the bytes of those that will be."""
    lines = "".join(f"{digest}\n" for digest in sorted({*_receipts(folder), *map(_digest, files)}))
    with replacing(folder / RECEIPTS) as temporary:
        temporary.write_text(lines, encoding="ascii", errors="replace")


@contextmanager
def keeping_edits(path: Path) -> Iterator[None]:
    """Around the writing of a file whose name the user did not choose, and into which they may have typed timings."""
    will_write(path)
    if path.is_file() and not is_own(path, path.parent):
        kept = path.with_stem(f"{path.stem}.kept-{_digest(path)[:8]}")
        path.rename(kept)
        logging.getLogger("npupipe").warning("%s may hold changes of yours, and is now %s.", path, kept.name)
    yield
    add_receipts(path.parent, [path])


def _receipts(folder: Path) -> list[str]:
    path = folder / RECEIPTS
    return path.read_text(encoding="ascii", errors="replace").split() if path.exists() else []


def _digest(source: Path | bytes) -> str:
    with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
