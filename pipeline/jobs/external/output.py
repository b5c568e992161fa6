"""Reads what a job left behind: the program's verdict in the logs, and the kernel's trace."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.hardware.devices import Device
from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.launch import assemble, read_parts
from pipeline.readers.traces.options import ReadOptions

_MATMUL_WORDS = ("matmul", "mat_mul", "gemm", "bmm")
_MOST_CHARS = 200  # Of a log's line in a table.
_LINE_LIMIT = 1 << 16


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
    """The tables of the kernel's last launch, since earlier ones are warm-ups."""
    launches = find_inputs([output]).launches
    # A launch's folder or database is named after its kernel; the run folder above it is named after the program.
    places = ["/".join(launch.origin.relative_to(output.resolve()).parts[1:]) for launch in launches]
    wanted = (kernel.lower(),) if kernel else _MATMUL_WORDS
    named = [index for index, place in enumerate(places) if any(word in place.lower() for word in wanted)]
    if len(launches) != 1 and not named:
        raise InputError(
            f"no launch is named like {' or '.join(wanted)}; set kernel in [backend] to tell {places} apart"
        )
    # Past the tenth launch, msprof's folders do not sort as text.
    last = max(named, key=lambda index: [int(number) for number in re.findall(r"\d+", places[index])], default=0)
    options = ReadOptions(device)
    return assemble(launches[last], read_parts(launches[last], launches[last].traces, options), options, run_id)
