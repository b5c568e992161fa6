"""Where things are in a lake, which files count, and the format version."""

import json
import os
import re
import uuid
from functools import cache
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from pipeline.errors import InputError
from pipeline.file_guard import LAKE_MARK

FORMAT_VERSION = 1
FORMAT_FILE = LAKE_MARK
MAX_FOLDER_BYTES = 200
# A file with this prefix belongs to the sweep, not to a batch, and counts as soon as it is there.
SWEEP_FILE_PREFIX = "sweep-"
ROW_STEM = f"{SWEEP_FILE_PREFIX}all"  # Of the file with the sweep's row of `sweeps`.
# No name looks like this, since brackets are escaped.
PLACEHOLDER_FOLDER = "sweep=(none)"
CHANGES, INDEX, JOBS, STAGING = "_changes", "_index", "_jobs", "_staging"
PLAN_FILE, NEXT_INDEX_FILE = "change.json", "index.json"  # In the folder of a commit.
LARGE_TABLES = ("events", "bubbles")
_NULL_SPELLINGS = ("NULL", "__HIVE_DEFAULT_PARTITION__")
_OUR_NAME = re.compile(r"([a-z]+-)?[0-9a-f]{16}")

# draft and scratch are lakes of their own that no query sees. The others are decided, and queries see their outcome.
Change = Literal["draft", "scratch", "commit", "prune", "delete"]


@cache
def folder_name(sweep: str) -> str:
    """The hive folder of a sweep. Escaping keeps any name inside the lake, and readers undo it."""
    if not sweep.strip() or not sweep.isprintable() or sweep.upper() in _NULL_SPELLINGS:
        raise InputError(f"{sweep!r} cannot name a sweep: give printable text that does not mean 'no value'")
    folder = "sweep=" + quote(sweep, safe="")
    if len(folder) > MAX_FOLDER_BYTES:  # A Chinese character takes nine bytes escaped, and three as it is.
        folder = "sweep=" + "".join(quote(letter, safe="") if letter.isascii() else letter for letter in sweep)
    if len(folder.encode()) > MAX_FOLDER_BYTES:
        raise InputError(f"the name {sweep[:30]!r}... is too long: the limit is 194 letters, or 64 Chinese characters")
    return folder


def sweep_folder(lake: Path, table: str, sweep: str) -> Path:
    return lake / table / folder_name(sweep)


def sweeps_in(lake: Path, table: str) -> list[str]:
    folders = (name for name in listing(lake / table) if name.startswith("sweep=") and name != PLACEHOLDER_FOLDER)
    return [unquote(name.removeprefix("sweep=")) for name in folders]


def stems_in(folder: Path | str) -> list[str]:
    return [name.removesuffix(".parquet") for name in listing(folder) if name.endswith(".parquet") and name[0] != "."]


def file_stems(lake: Path, table: str, sweep: str) -> list[str]:
    return stems_in(sweep_folder(lake, table, sweep))


def committed_batches(lake: Path, sweep: str) -> list[str]:
    return file_stems(lake, "runs", sweep)


def counts(stem: str, committed: set[str]) -> bool:
    """The commit rule."""
    return stem in committed or stem.startswith(SWEEP_FILE_PREFIX)


def is_our_name(name: str) -> bool:
    """Of a batch or a job. Anything else in a sweep's folders is the user's."""
    return bool(_OUR_NAME.fullmatch(name))


def batch_file(lake: Path, table: str, sweep: str, batch: str) -> Path:
    return sweep_folder(lake, table, sweep) / f"{batch}.parquet"


def index_file(lake: Path, sweep: str) -> Path:
    return sweep_folder(lake, INDEX, sweep) / "files.json"


def change_name(kind: Change, sweep: str) -> str:
    return kind + folder_name(sweep).removeprefix("sweep")


def change_path(lake: Path, kind: Change, sweep: str) -> Path:
    return lake / CHANGES / change_name(kind, sweep)


def staging_root(lake: Path, sweep: str) -> Path:
    return sweep_folder(lake, STAGING, sweep)


def jobs_folder(lake: Path, sweep: str) -> Path:
    """Holds a folder with the output and the log of each job of an outside simulator."""
    return lake / JOBS / folder_name(sweep).removeprefix("sweep=").replace(".", "%2E")


def job_folders(lake: Path, sweep: str) -> list[Path]:
    return [jobs_folder(lake, sweep) / name for name in listing(jobs_folder(lake, sweep)) if is_our_name(name)]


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


def require_lake_or_nothing(lake: Path) -> None:
    """A folder that holds other things is never adopted, since files in a lake get deleted."""
    # Listed first: another command may be making this lake, and it writes the format file before all else.
    held = [name for name in listing(lake) if name[0] != "." and name != "lost+found"]
    if (lake / FORMAT_FILE).exists():
        require_lake(lake)
    elif held:
        raise InputError(
            f"{lake} is no lake, and it holds {held[0]}; give --lake a new or empty folder. "
            f'If it is a lake that lost {FORMAT_FILE}, write {{"format_version": {FORMAT_VERSION}}} into that file'
        )


def create_lake(lake: Path) -> None:
    """Makes the lake if it is not there, and checks its format if it is."""
    require_lake_or_nothing(lake)
    if not (lake / FORMAT_FILE).exists():
        lake.mkdir(parents=True, exist_ok=True)
        draft = lake / f".{uuid.uuid4().hex}"
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")
        draft.replace(lake / FORMAT_FILE)


def listing(folder: Path | str) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 - a Path for each of thousands of files slows every query
    except FileNotFoundError:
        return []
