"""Translates the vendor's names of pipes and instructions into ours. Every source of events goes through here."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from pipeline.events import MNEMONICS


class Outcome(StrEnum):
    """What became of an event in a file."""

    STORED = "stored"
    METADATA = "metadata"
    FLOW = "flow arrow"
    COUNTER = "counter"
    EMPTY = "empty event"
    ANNOTATION = "not an instruction"
    CLOSING = "end of a begin/end pair"
    OTHER_CORE = "core not selected"
    OTHER_LAUNCH = "another launch"
    UNPAIRED = "begin or end without its partner"
    BAD_TIME = "missing or negative time"
    NO_PIPE = "unknown pipe"
    NO_SUBCORE = "sub-core not named"
    NO_TRACE = "sub-core has no trace"
    COPY = "copy of a richer source"


# These may have been instructions, so the user is told of them.
LOSSES = (Outcome.UNPAIRED, Outcome.BAD_TIME, Outcome.NO_PIPE, Outcome.NO_SUBCORE)


class Site(NamedTuple):
    """What all events of one name on one track share."""

    outcome: Outcome
    core: int = 0
    subcore: str | None = None
    pipe: str | None = None
    unit: str | None = None
    op: str | None = None
    kind: str | None = None
    waits_for: str | None = None
    waits_for_subcore: str | None = None
    launch: str = ""  # Set only in a file that holds several launches.


TRANSFER_PIPES = ("MTE1", "MTE2", "MTE3", "FIXP")
CUBE_SIDE_PIPES = ("CUBE", "MTE1", "FIXP")

_PIPES = {name: name for name in (*TRANSFER_PIPES, "SCALAR", "CUBE", "VECTOR", "FLOWCTRL", "PUSHQ", "ALL")} | {
    "SCALARLDST": "SCALAR",  # msprof files arithmetic here too, so the mnemonic decides.
    "SCALAR_LDST": "SCALAR",
    "S": "SCALAR",
    "VEC": "VECTOR",
    "V": "VECTOR",
    "M": "CUBE",
    "FIX": "FIXP",
    "FIXPIPE": "FIXP",
    "FC": "FLOWCTRL",
    "FLOWCONTROL": "FLOWCTRL",
}
_VECTOR_UNIT = re.compile(r"RVEC(?:EX|LP|SU|ST|LD)|(SIMT\w*|WARP_?\d+)")
_UNITS_BY_MNEMONIC = {
    "RV_VLD": "RVECLD",
    "RV_VST": "RVECST",
    "RV_VLOOP": "RVECLP",
    "RV_S": "RVECSU",
    "RV_": "RVECEX",
    "SIMT_": "SIMT",
    "": "PUSHQ",
}
_MARKS = {"ICACHE_MISS", "ICACHE_REFILL", "DCACHE_MISS", "DCACHE_REFILL", "QUEUE_FULL"}
_MISS_TRACKS = ("CACHEMISS", "ICACHELOAD")
_ANNOTATIONS = re.compile(r"TICK_START_EVENT|CACHE_TIME|CCU_TIME|DFX_REGION.*|[ID]CACHE_HIT|BUBBLE")
_ANNOTATION_TRACKS = re.compile(r"DISPATCH|_TRACE|UTILIZATION|BUBBLES|USERMARK|_EVENTS")
_BARRIER = re.compile("{PIPE_BARRIER_OPS}|{CORE_BARRIER_OPS}".format_map(MNEMONICS))
_WAIT = re.compile(r"H?WAIT_\w+|GET_BUFI?")
_SIGNAL = re.compile(r"H?SET_(?:FLAG|EVENT|INTRA_BLOCK|CROSS_CORE)\w*|RLS_BUFI?|NOP_PIPE")
_VECTOR_FUNCTION = re.compile(MNEMONICS["VECTOR_FUNCTION_OPS"])
_AWAITED = re.compile(r"awaiting (Cube|Vector [01]|\w+)")
_AWAITED_SUBCORES = {"Cube": "AIC", "Vector 0": "AIV0", "Vector 1": "AIV1"}
_REGISTER_MOVE = re.compile(r"MOVE?_?(?:SPR|MASK)\w*|NOP|END_LABEL")


def pipe_name(text: object) -> str | None:
    """Our name for a pipe as operands and sync instructions spell it."""
    return _PIPES.get(str(text).strip().upper().removeprefix("PIPE_"))


def awaited(arrow: str | None) -> str:
    """What the name of a flow arrow says is waited for: a pipe, a sub-core or RLS_BUF."""
    match = _AWAITED.search(arrow or "")
    return _AWAITED_SUBCORES.get(match[1], match[1]) if match else ""


def vector_track(op: str) -> str:
    """The vector unit that a mnemonic runs on, for sources that do not say."""
    return next(unit for prefix, unit in _UNITS_BY_MNEMONIC.items() if op.startswith(prefix))


@lru_cache(1 << 16)
def classify(track: str, op: str) -> Site:
    """The pipe and kind of an event named `op` on a track that the source calls `track`."""
    track, word = track.upper(), op.upper().replace(" ", "_")
    if track in _MISS_TRACKS or word in _MISS_TRACKS:
        word = "ICACHE_MISS"
    if word in _MARKS:
        pipe = pipe_name(track) if word == "QUEUE_FULL" else None
        return Site(Outcome.STORED, pipe="VECTOR" if pipe == "PUSHQ" else pipe or "CACHE", op=word, kind="mark")
    if _ANNOTATIONS.fullmatch(word) or _ANNOTATION_TRACKS.search(track):
        return Site(Outcome.ANNOTATION)
    if vector := _VECTOR_UNIT.fullmatch(track):
        unit = "SIMT" if vector[1] or word.startswith("SIMT") else track
        return _instruction("VECTOR", op, word)._replace(unit=unit)
    pipe = _PIPES.get(track)
    return _instruction(pipe, op, word) if pipe else Site(Outcome.NO_PIPE)


def _instruction(pipe: str, op: str, word: str) -> Site:
    kind, waits_for = "work", None
    if _BARRIER.fullmatch(word):
        kind, waits_for = "wait", "ALL"
    elif _WAIT.fullmatch(word):
        kind, waits_for = "wait", pipe_name(word.removeprefix("WAIT_FLAG_"))
        op = "WAIT_FLAG" if waits_for else op
    elif _SIGNAL.fullmatch(word):
        kind = "sync"
        op = "SET_FLAG" if pipe_name(word.removeprefix("SET_FLAG_")) else op
    if kind != "work":
        pipe = "VECTOR" if pipe == "PUSHQ" else pipe  # Some sources show the vector pipe's flags on its queue.
    elif _VECTOR_FUNCTION.fullmatch(word):
        pipe, kind = "PUSHQ", "sync"
    elif pipe in (*TRANSFER_PIPES, "CUBE", "VECTOR") and _REGISTER_MOVE.fullmatch(word):
        kind = "sync"  # It lasts as long as the work that it is queued behind.
    elif pipe == "SCALAR" and word.startswith(("LD", "ST")):
        pipe = "SCALARLDST"
    return Site(Outcome.STORED, pipe=pipe, op=op, kind=kind, waits_for=waits_for)
