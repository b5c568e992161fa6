"""Reads what a job left behind: the program's verdict in the logs, and the kernel's trace."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from pipeline.hardware.devices import Device

_MOST_CHARS = 200  # Of a log's line in a table.
_LINE_LIMIT = 1 << 16


class JobFailure(Exception):
    """The job ended well, but its output holds no usable run."""


class Verdict(NamedTuple):
    line: str | None
    is_wrong: bool


def accuracy_verdict(logs: Iterable[Path], pattern: str) -> Verdict:
    """The first line whose match says "fail", or else the last that matches."""
    matcher, last = re.compile(pattern), None
    for log in logs:
        for line in _lines(log):
            if match := matcher.search(line):
                last = line[:_MOST_CHARS]
                if "fail" in match[0].lower():
                    return Verdict(last, True)
    return Verdict(last, False)


def last_words(log: Path) -> str:
    """A suffix for an error: the last thing that the tool printed."""
    return "".join(f": {line[:_MOST_CHARS]}" for line in deque(filter(None, _lines(log)), maxlen=1))


def _lines(log: Path) -> Iterator[str]:
    """Without the command that we wrote at its top."""
    with log.open(encoding="utf-8", errors="replace") as file:
        for line in iter(lambda: file.readline(_LINE_LIMIT), ""):
            if not line.startswith("$ "):
                yield line.strip()


def read_output(output: Path, kernel: str | None, device: Device, run_id: str) -> dict[str, pa.Table]:
    from pipeline.readers.discovery import find_inputs
    from pipeline.readers.launch import read_launch

    return read_launch(find_inputs([output]).launches[-1], device)
