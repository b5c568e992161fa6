"""Reads a user's TOML file: a sweep, a parameter set or a device."""

import tomllib
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.file_guard import reads
from pipeline.unread_files import naming_mistaken

MAX_TOML_BYTES = 4 << 20


def read_toml(path: Path) -> dict[str, Any]:
    reads(path)
    with naming_mistaken(path, holds_cases=True):
        return _parsed(path)


def _parsed(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TOML_BYTES >> 20} MiB for a TOML file")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
