"""Identifies code by what it does: comments, docstrings and empty lines do not count."""

import re
import tomllib
from functools import cache
from pathlib import Path

from pipeline.short_hash import short_hash

PACKAGE = Path(__file__).parent
# Parsing the source would add a tenth of a second to every command. Group 1 is a string, which is kept whole.
_NOTES = {
    ".py": re.compile(r'''("""(?:[^"\\]+|\\.|"(?!""))*+"""|"(?:[^"\\]+|\\.)*+"|'(?:[^'\\]+|\\.)*+')|\#[^\n]*''', re.S),
    ".sql": re.compile(r"""('[^']*'|"[^"]*")|--[^\n]*|/\*.*?\*/""", re.S),
}
_DOCSTRING = re.compile(r'(\A|:\n) *r?""".*?"""(?:\n|\Z)', re.S)


def without_notes(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".toml":
        return repr(tomllib.loads(text))
    lines = _NOTES[path.suffix].sub(r"\1", text).splitlines()
    return _DOCSTRING.sub(r"\1", "".join(f"{line}\n" for line in map(str.rstrip, lines) if line))


def source_digest(*parts: str) -> str:
    """Of the Python code in these folders and files of the package."""
    return short_hash(*map(_part_digest, parts))


@cache
def _part_digest(part: str) -> str:
    paths = [PACKAGE / part] if part.endswith(".py") else sorted((PACKAGE / part).rglob("*.py"))
    return short_hash(*map(without_notes, paths))
