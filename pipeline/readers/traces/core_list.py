"""Parses a list of cores, such as 0-2,5."""

import re

from pipeline.errors import InputError
from pipeline.readers.traces.limits import MAX_CORE

_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")


def parse_cores(text: str) -> frozenset[int] | None:
    """The cores that the text selects; None for all. npusim separates them with commas and msprof with bars."""
    if text.strip().lower() == "all":
        return None
    cores: set[int] = set()
    for item in dict.fromkeys(re.split("[,|]", text)):
        match = _RANGE.fullmatch(item)
        if not match:
            raise InputError(f"--cores: {item[:40]!r} is not a core or a range; write a list such as 0-2,5, or all")
        first, last = int(match[1]), int(match[2] or match[1])
        if not first <= last <= MAX_CORE:
            raise InputError(f"--cores: {first}-{last} must run upwards and end at core {MAX_CORE} or below")
        cores.update(range(first, last + 1))
    return frozenset(cores)
