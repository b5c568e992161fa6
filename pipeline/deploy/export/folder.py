"""Writes an export's files. The folder may be one that CANN or the user writes to as well."""

from pathlib import Path

from pipeline.atomic_file import replacing
from pipeline.errors import InputError
from pipeline.file_guard import will_write
from pipeline.own_files import add_receipts, is_own


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Replaces only files that are still as an earlier export left them."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"-o {folder}: is a file, and export needs a folder")
    will_write(*(folder / name for name in files))
    for path in (folder / name for name in files):
        if path.exists() and not is_own(path, folder):
            raise InputError(f"{path} was not written by export, or has changed since; give -o another folder")
    # The receipts come first, so that an interrupted export can be run again.
    add_receipts(folder, files.values())
    for name, content in files.items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(content)
