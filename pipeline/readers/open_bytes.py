"""Opens an input that may be gzipped."""

import gzip
from io import BufferedIOBase
from pathlib import Path


def open_bytes(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
