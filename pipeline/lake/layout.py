"""Where things are in a lake, which files count, and the format version."""

import json
import os
import uuid
from pathlib import Path
from urllib.parse import quote, unquote

from pipeline.errors import InputError

FORMAT_VERSION = 1
FORMAT_FILE = "npupipe-lake.json"
MAX_FOLDER_BYTES = 200
# A file with this prefix belongs to the sweep, not to a batch, and counts as soon as it is there.
SWEEP_FILE_PREFIX = "sweep-"
# No name looks like this, since brackets are escaped.
PLACEHOLDER_FOLDER = "sweep=(none)"
_NULL_SPELLINGS = ("NULL", "__HIVE_DEFAULT_PARTITION__")


def folder_name(sweep: str) -> str:
    """The hive folder of a sweep. Escaping keeps any name inside the lake, and readers undo it."""
    if not sweep.strip() or not sweep.isprintable() or sweep.upper() in _NULL_SPELLINGS:
        raise InputError(f"{sweep!r} cannot name a sweep: give printable text that does not mean 'no value'")
    folder = "sweep=" + quote(sweep, safe="")
    if len(folder) > MAX_FOLDER_BYTES:
        raise InputError(f"the name {sweep[:30]!r}... is too long: the limit is {MAX_FOLDER_BYTES} bytes once escaped")
    return folder


def sweep_folder(lake: Path, table: str, sweep: str) -> Path:
    return lake / table / folder_name(sweep)


def sweeps_in(lake: Path, table: str) -> list[str]:
    folders = (name for name in _listing(lake / table) if name.startswith("sweep=") and name != PLACEHOLDER_FOLDER)
    return [unquote(name.removeprefix("sweep=")) for name in folders]


def file_stems(lake: Path, table: str, sweep: str) -> list[str]:
    names = _listing(sweep_folder(lake, table, sweep))
    return [name.removesuffix(".parquet") for name in names if name.endswith(".parquet") and name[0] != "."]


def committed_batches(lake: Path, sweep: str) -> list[str]:
    return file_stems(lake, "runs", sweep)


def counts(stem: str, committed: set[str]) -> bool:
    """The commit rule."""
    return stem in committed or stem.startswith(SWEEP_FILE_PREFIX)


def batch_file(lake: Path, table: str, sweep: str, batch: str) -> Path:
    return sweep_folder(lake, table, sweep) / f"{batch}.parquet"


def jobs_folder(lake: Path, sweep: str) -> Path:
    """Holds a folder with the output and the log of each job of an outside simulator."""
    return lake / "_jobs" / folder_name(sweep).removeprefix("sweep=").replace(".", "%2E")


def require_lake(lake: Path) -> None:
    """Refuses a folder that is no lake, or a lake of a later format."""
    path = lake / FORMAT_FILE
    if not path.is_file():
        raise InputError(f"no lake at {lake}: `npupipe sweep demo` makes one, and --lake DIR names another")
    try:
        version = int(json.loads(path.read_bytes())["format_version"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f'{path} is damaged: it should read like {{"format_version": {FORMAT_VERSION}}}') from None
    if version > FORMAT_VERSION:
        raise InputError(f"{lake} has format {version}, and this npupipe reads up to {FORMAT_VERSION}; upgrade it")


def create_lake(lake: Path) -> None:
    """Makes the lake if it is not there, and checks its format if it is."""
    if not (lake / FORMAT_FILE).exists():
        lake.mkdir(parents=True, exist_ok=True)
        draft = lake / f".{uuid.uuid4().hex}"
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")
        draft.replace(lake / FORMAT_FILE)
    require_lake(lake)


def _listing(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 - a Path for each of thousands of files slows every query
    except FileNotFoundError:
        return []
