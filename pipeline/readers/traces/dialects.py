"""The dialects of instruction trace. To add one, add an entry; a new `args` key also goes in chrome.stream.Args."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pipeline.readers.traces.chrome.stream import Event
from pipeline.readers.traces.sites import Outcome, classify

VECTOR_SIDE = "?"  # A track that mixes the vector units and their queue.


class Track(NamedTuple):
    pid: int | str | None
    tid: int | str | None
    lane: object  # args.task_id
    process: str  # The names that metadata events give.
    thread: str


class Position(NamedTuple):
    track: str  # The pipe, as the dialect spells it.
    subcore: str | None = None
    core: int | None = None
    launch: str = ""


@dataclass(frozen=True)
class Dialect:
    name: str
    backend: str
    recognises: Callable[[Event], bool]  # The first entry that recognises an event wins.
    locate: Callable[[Track], Position]
    time: Literal["ticks", "npusim_us", "msprof_us"]
    pc_key: str = "pc"
    text_key: str = "arguments"
    source_key: str = "source"
    names_subcores: bool = True
    mnemonic_in_text: bool = False


_SUBCORE_FOLDER = re.compile(r"core(\d{1,4})[._](cubecore0|veccore[01])", re.IGNORECASE)
_SUBCORES = {"cubecore0": "AIC", "veccore0": "AIV0", "veccore1": "AIV1"}
_MERGED_PID = re.compile(r"(?:(CHIP\d+\.KERNEL\d+)\.)?CORE(\d{1,4})\.(AIC|AIV[01])")
_NPUSIM_NAME = re.compile(r"(?:(AIC|AIV[01])_)?(?:\d+_)?(?:[A-Z0-9]+INSTR_)?(.*?)(?:_SLOT\d+)?(?: \(.*)?", re.DOTALL)
_LANE = re.compile(r"\w+_SLOT\d+")
_OLD_PROCESS = re.compile(r"\d\d?_[A-Z]\w+")
_OLD_PIDS = {1: "SCALAR", 2: "SCALARLDST", 3: "MTE1", 4: "MTE2", 5: "VEC", 6: "CUBE", 7: "MTE3", 10: "PUSHQ"}
_OLD_PIDS |= {11: "RVECSU", 12: "RVECEX", 13: "RVECLD", 14: "RVECST", 15: "FLOWCTRL", 17: "FIXP", 18: "RVECLP"}
_MSPROF_PIDS = {10: "SCALAR", 20: "SCALARLDST", 30: "VECTOR", 40: "CUBE", 50: "MTE1", 60: "MTE2", 70: "MTE3"}
_MSPROF_PIDS |= {80: "FIXP", 90: "FLOWCTRL", 100: "ALL", 110: "CACHEMISS", 120: "USERMARK", 0: VECTOR_SIDE}


def named_subcore(text: str) -> tuple[int, str] | None:
    """The core and sub-core in a name such as core0.veccore1."""
    match = _SUBCORE_FOLDER.fullmatch(text)
    return (int(match[1]), _SUBCORES[match[2].lower()]) if match else None


def _split_name(name: object) -> Position:
    match = _NPUSIM_NAME.fullmatch(str(name or "")[:200])
    return Position(match[2], match[1]) if match else Position("")


def _process_name(event: Event) -> str:
    return str(event.args.name) if event.ph == "M" and event.name == "process_name" else ""


def _is_npusim(event: Event) -> bool:
    process = _split_name(_process_name(event))
    names_a_pipe = process.subcore is not None and classify(process.track, "").outcome is Outcome.STORED
    return names_a_pipe or bool(_LANE.fullmatch(str(event.args.task_id)))


def _is_npusim_lite(event: Event) -> bool:
    return isinstance(event.tid, str) and _is_npusim(event)


def _locate_npusim(track: Track) -> Position:
    process, thread = _split_name(track.process), _split_name(track.thread or track.tid)
    name = thread.track if process.track == "QUEUE_EVENTS" else process.track or _split_name(track.lane).track
    return Position(name, process.subcore or thread.subcore)


def _locate_merged(track: Track) -> Position:
    match = _MERGED_PID.fullmatch(str(track.pid))
    name = _split_name(track.lane).track if track.lane else "MERGED_TRACE"  # Only instructions have a lane.
    return Position(name, match[3], int(match[2]), match[1] or "") if match else Position(name)


def _locate_old(track: Track) -> Position:
    return Position(_split_name(track.process).track or _OLD_PIDS.get(_number(track.pid), ""))


def _locate_msprof_subcore(track: Track) -> Position:
    pid = _number(track.pid)
    if pid == 0:  # On the Ascend 950 every vector unit gets this pid, under the name of one of them.
        return Position(VECTOR_SIDE)
    return Position(track.process or _MSPROF_PIDS.get(pid, ""))


def _locate_by_strings(track: Track) -> Position:
    core, subcore = named_subcore(str(track.pid)) or (None, None)
    return Position(str(track.tid), subcore, core)


def _number(pid: int | str | None) -> int:
    return pid if isinstance(pid, int) else -1


def _has_subcore_pid(event: Event, separator: str) -> bool:
    return isinstance(event.pid, str) and separator in event.pid and named_subcore(event.pid) is not None


def _is_msprof_subcore(event: Event) -> bool:
    return event.args.pc_addr is not None or _process_name(event) == _MSPROF_PIDS.get(_number(event.pid))


DIALECTS = (
    Dialect(
        "npusim_merged",
        "npusim",
        lambda event: bool(_MERGED_PID.fullmatch(str(event.pid))),
        _locate_merged,
        "npusim_us",
    ),
    Dialect("npusim_lite", "npusim", _is_npusim_lite, _locate_npusim, "npusim_us"),
    Dialect("npusim_full", "npusim", _is_npusim, _locate_npusim, "npusim_us"),
    Dialect(
        "cannsim",
        "cannsim",
        lambda event: bool(_OLD_PROCESS.fullmatch(_process_name(event))),
        _locate_old,
        "ticks",
        text_key="detail",
        names_subcores=False,
    ),
    Dialect(
        "dump2trace",
        "dump2trace",
        lambda event: _has_subcore_pid(event, "_"),
        _locate_by_strings,
        "ticks",
        pc_key="addr",
        text_key="detail",
        mnemonic_in_text=True,
    ),
    Dialect(
        "msprof_all_cores",
        "msprof",
        lambda event: _has_subcore_pid(event, "."),
        _locate_by_strings,
        "msprof_us",
        pc_key="pc_addr",
        text_key="detail",
        source_key="code",
    ),
    Dialect(
        "msprof_subcore",
        "msprof",
        _is_msprof_subcore,
        _locate_msprof_subcore,
        "msprof_us",
        pc_key="pc_addr",
        text_key="detail",
        source_key="code",
        names_subcores=False,
    ),
)


def detect(events: Sequence[Event]) -> Dialect | None:
    """The dialect of the first event that some dialect recognises."""
    return next((dialect for event in events for dialect in DIALECTS if dialect.recognises(event)), None)
