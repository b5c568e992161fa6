"""Writes an export's files. The folder may be one that CANN or the user writes to as well."""

import hashlib
from pathlib import Path

from pipeline.atomic_file import replacing
from pipeline.errors import InputError
from pipeline.file_guard import will_write

RECEIPTS = ".npupipe-export"  # The digest of every file written here, one a line.


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Replaces only files that are still as an earlier export left them."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"-o {folder}: is a file, and export needs a folder")
    will_write(*(folder / name for name in files))
    receipts = folder / RECEIPTS
    ours = set(receipts.read_text(encoding="ascii", errors="replace").split()) if receipts.exists() else set()
    for path in (folder / name for name in files if (folder / name).exists()):
        if path.is_dir() or _digest(path.read_bytes()) not in ours:
            raise InputError(f"{path} was not written by export, or has changed since; give -o another folder")
    # The receipts come first, so that an interrupted export can be run again.
    lines = "".join(f"{digest}\n" for digest in sorted(ours | set(map(_digest, files.values()))))
    for name, content in ({RECEIPTS: lines.encode()} | files).items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
