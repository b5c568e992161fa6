"""Reads what a job left behind: the program's verdict in the logs, and the kernel's trace."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.hardware.devices import Device
from pipeline.readers.discovery import Launch, find_inputs
from pipeline.readers.sweeps.schema import ProgramSettings
from pipeline.readers.traces.launch import NothingToReadError, Tables, assemble, read_parts
from pipeline.readers.traces.msprof.lost_subcores import untraced_note
from pipeline.readers.traces.options import ReadOptions
from pipeline.readers.traces.sites import Outcome

_MATMUL_WORDS = ("matmul", "mat_mul", "gemm", "bmm")
_LAYOUT_FOLDERS = ("report", "results", "simulator")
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


def first_match(logs: Iterable[Path], pattern: str) -> str | None:
    matcher = re.compile(pattern)
    return next((line[:_MOST_CHARS] for log in logs for line in _lines(log) if matcher.search(line)), None)


def last_words(logs: Sequence[Path]) -> str:
    """A suffix for an error: the first error that was printed, and the tool's last line. Its own log comes last."""
    lines = [first_match(logs, r"\[ERROR\]"), *deque(filter(None, _lines(logs[-1])), maxlen=1)]
    return "".join(f": {line[:_MOST_CHARS]}" for line in dict.fromkeys(filter(None, lines)))


def _lines(log: Path) -> Iterator[str]:
    """Without the command that we wrote at its top."""
    with log.open(encoding="utf-8", errors="replace") as file:
        for line in iter(lambda: file.readline(_LINE_LIMIT), ""):
            if not line.startswith("$ "):
                yield line.strip()


def read_output(output: Path, tool: str, settings: ProgramSettings, device: Device, run_id: str) -> Tables:
    """The tables of the kernel's last launch that ran, since earlier ones are warm-ups."""
    ran, nothing = {}, None
    for name, launch in reversed(_kernel_launches(output, settings.kernel)):
        try:
            if name not in ran:
                ran[name] = launch, _read(launch, device, run_id)
        except NothingToReadError as error:
            nothing = error
    if nothing and not ran:
        raise nothing
    if len(ran) > 1:  # The last may be the one that only checks the result.
        raise InputError(f"several kernels could be the one to time; set kernel in [backend] to one of {sorted(ran)}")
    [(last, tables)] = ran.values()
    for row in tables["ingest_accounting"].to_pylist():
        if row["outcome"] == Outcome.NO_TRACE:
            raise InputError(untraced_note(row["file"]))
    if tool == "npusim" and not (last.record or settings.cores):
        figures = {row["key"]: row["value"] for row in tables["vendor_summaries"].to_pylist()}
        if 0 < len(pc.unique(tables["events"]["core"])) < (figures.get("kernel_info.ai_core_active") or 0):
            raise InputError('npusim left no record, and traced only some cores; set cores = "0-31" in [backend]')
    return tables


def require_compute(tables: Tables, case: Mapping[str, Any]) -> None:
    """A kernel that left early is the fastest of all."""
    work = tables["events"].select(["kind", "pipe"]).filter(pc.field("kind") == "work")
    pipes = set(pc.unique(work["pipe"]).to_pylist())
    if pipes and not pipes & {"CUBE", "VECTOR"} and all(case[size] for size in ("batch_a", "batch_b", "m", "n", "k")):
        raise InputError("the trace has no CUBE or VECTOR work: the kernel left early, or the trace is incomplete")


def _kernel_launches(output: Path, kernel: str | None) -> list[tuple[str, Launch]]:
    """Each after its kernel's name, in the order in which they ran."""
    launches = find_inputs([output]).launches
    names = [_kernel_name(launch, output.resolve()) for launch in launches]
    wanted = (kernel.lower(),) if kernel else _MATMUL_WORDS
    named = [index for index, name in enumerate(names) if any(word in name.lower() for word in wanted)]
    kernels = [re.sub(r"^(kernel_)?\d+_|^device\d+/|/\d+$", "", name) for name in names]
    named = [index for index in named if kernels[index] == kernel] or named
    if len(set(kernels)) == 1 and not (kernel and names[0]):  # There is no other kernel, and no name that contradicts.
        named = list(range(len(launches)))
    if not named:
        raise InputError(f"no launch is named like {' or '.join(wanted)}; set kernel in [backend] to one of {names}")
    # Past the tenth launch, msprof's folders do not sort as text.
    named.sort(key=lambda index: [int(number) for number in re.findall(r"\d+", names[index])])
    return [(kernels[index], launches[index]) for index in named]


def _kernel_name(launch: Launch, output: Path) -> str:
    """With the launch's number, or empty. The run folder at the top is named after the program, and does not count."""
    parts = (launch.record.stem,) if launch.record else launch.origin.relative_to(output).parts[1:]
    name = "/".join(part.removesuffix("_reports") for part in parts if part not in _LAYOUT_FOLDERS)
    return "" if re.fullmatch(r"(kernel_)?\d*", name) else name


def _read(launch: Launch, device: Device, run_id: str) -> Tables:
    options = ReadOptions(device)
    parts = read_parts(launch, launch.traces, options)
    try:
        return assemble(launch, parts, options, run_id)
    except InputError:
        if not launch.record:
            raise
        # A report that failed half-way does not spoil the record.
        return assemble(Launch(launch.record, launch.record), parts, options, run_id)
