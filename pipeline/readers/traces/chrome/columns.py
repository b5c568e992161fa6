"""Reduces each trace event to a few numbers, so that all further work is on arrays or on distinct values."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import InputError
from pipeline.readers.traces.chrome.stream import EPOCH_WRAP, Event, event_batches
from pipeline.readers.traces.dialects import Dialect, Track, detect
from pipeline.readers.traces.normalize import UNKNOWN, Codes, require_few_enough
from pipeline.readers.traces.operands import stable_texts
from pipeline.readers.traces.sites import Outcome, awaited, classify, pipe_name

_UNRECOGNISED_LIMIT = 200_000  # Events that may come before the first one that shows the dialect.

# The keys of `args` that describe operands, under the names that operands.from_fields takes.
OPERAND_KEYS = {
    "processed_bytes": "processed_bytes",
    "process_bytes": "processed_bytes",
    "n": "burst_number",
    "burst_number": "burst_number",
    "matrix_dim_m": "m",
    "matrix_dim_n": "n",
    "matrix_dim_k": "k",
    "matrix_a_dtype": "matrix_a_dtype",
    "ub_bank_conflicts_read": "read_conflicts",
    "ub_bank_conflicts_write": "write_conflicts",
    "target_pipe": "target_pipe",
    "sync_buffer_id": "buf_id",
}
FLOW_PHASES = ("s", "t", "f")
_OPERAND_FIELDS = attrgetter(*OPERAND_KEYS)
_SET_ASIDE = {"M": Outcome.METADATA, "C": Outcome.COUNTER, "": Outcome.EMPTY} | dict.fromkeys(FLOW_PHASES, Outcome.FLOW)

# What has to be taken from the events of one shape.
_KEEP, _OPERANDS, _ID, _NAMES_A_TRACK, _MNEMONIC = 1, 2, 4, 8, 16


class Shape(NamedTuple):
    """The parts of an event that repeat."""

    phase: str
    name: str | None
    pid: int | str | None
    tid: int | str | None
    lane: Any


class TraceColumns:
    """The events of one trace, which may be in several files. Codes index the dictionaries of the same name."""

    def __init__(self, paths: Sequence[Path], from_epoch: bool = False) -> None:
        self.paths, self._from_epoch = paths, from_epoch
        self.dialect: Dialect | None = None
        self.shapes, self.pcs, self.texts = Codes(), Codes(), Codes({"": 0})
        self.fields = Codes({(None,) * len(OPERAND_KEYS): 0})
        self.sources: dict[Any, str] = {}  # By program counter, as the file spells it.
        self.events_read: list[int] = []  # This and the next two have an item for each file.
        self.kept: list[int] = []
        self.set_aside: list[Counter[Outcome]] = []
        self._names: dict[tuple[Any, ...], str] = {}
        self._needs = bytearray()
        self._dropped: list[Outcome | None] = []
        self._batches: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        for path in paths:
            self._read(path)
        self.columns = {name: np.concatenate(self._batches.pop(name)) for name in list(self._batches)}

    def track(self, shape: Shape) -> Track:
        process, thread = self._names.get((shape.pid,), ""), self._names.get((shape.pid, shape.tid), "")
        return Track(shape.pid, shape.tid, shape.lane, process, thread)

    def _read(self, path: Path) -> None:
        self.events_read.append(0)
        self.kept.append(0)
        self.set_aside.append(Counter())
        waiting: list[Event] = []
        for events in event_batches(path, self._from_epoch):
            self.events_read[-1] += len(events)
            self.dialect = self.dialect or detect(events)
            if self.dialect:
                self._add(waiting + events if waiting else events, self.dialect, path)
                require_few_enough(sum(self.kept), path)
                waiting = []
            elif len(waiting := waiting + events) > _UNRECOGNISED_LIMIT:
                break
        if any(event.ph not in _SET_ASIDE and event.name != "TICK_START_EVENT" for event in waiting):
            raise InputError(
                f"{path}: not an instruction trace of npusim, cannsim or msprof op simulator. If it is a whole "
                "model's timeline (trace_view.json), ingest the kernel_details or op_summary table beside it"
            )
        self.set_aside[-1].update(_SET_ASIDE.get(event.ph, Outcome.ANNOTATION) for event in waiting)

    def _add(self, events: list[Event], dialect: Dialect, path: Path) -> None:
        known = len(self.shapes)
        keys = [(event.ph, event.name, event.pid, event.tid, event.args.task_id) for event in events]
        shape = self.shapes.of(keys, len(events), path)
        new = [Shape(*keys[index]) for index in _first_rows(shape, known)] if len(self.shapes) > known else []
        if any(item.phase == "M" for item in new):
            self._name_tracks(events)
        for item in new:
            self._plan(item, dialect)
        needs = np.frombuffer(self._needs, np.uint8)[shape]
        if not (keep := needs & _KEEP > 0).all():
            self._name_tracks(_chosen(events, needs & _NAMES_A_TRACK > 0))
            for code, count in zip(*np.unique(shape[~keep], return_counts=True), strict=True):
                self.set_aside[-1][self._dropped[code] or Outcome.ANNOTATION] += int(count)
            events, shape, needs = _chosen(events, keep), shape[keep], needs[keep]
        args = [event.args for event in events]
        self.kept[-1] += len(events)
        columns = {
            "shape": shape,
            "ts": np.fromiter([event.ts for event in events], np.float64),
            "dur": np.fromiter([event.dur for event in events], np.float64),
            "wait_time": np.fromiter([item.wait_time for item in args], np.float64),
            "pc": self._pc_codes(args, dialect, path),
            "id": _where(needs & _ID > 0, events, _id_hashes, np.int64, UNKNOWN),
        }
        has_operands = needs & _OPERANDS > 0
        text_of = attrgetter(dialect.text_key)
        columns["text"] = _where(
            has_operands, args, lambda some: self._text_codes(map(text_of, some), path), np.int32, 0
        )
        if (mnemonic_only := needs & _MNEMONIC > 0).any():  # A scalar instruction's operands differ every time.
            heads = (" ".join(str(text_of(item) or "").split(None, 3)[:3]) for item in _chosen(args, mnemonic_only))
            columns["text"][mnemonic_only] = self._text_codes(heads, path)
        columns["fields"] = _where(
            has_operands, args, lambda some: self.fields.of(map(_OPERAND_FIELDS, some), len(some), path), np.int32, 0
        )
        for name, values in columns.items():
            self._batches[name].append(values)

    def _name_tracks(self, events: list[Event]) -> None:
        for event in events:
            if event.ph == "M" and event.name in ("process_name", "thread_name"):
                key = (event.pid,) if event.name == "process_name" else (event.pid, event.tid)
                self._names[key] = str(event.args.name or "")

    def _plan(self, shape: Shape, dialect: Dialect) -> None:
        """Decides what to take from events of a new shape. Its track may be named later, so doubt means everything."""
        dropped, needs = _SET_ASIDE.get(shape.phase), 0
        if shape.phase in ("X", "i", "I", "B", "E"):
            site = classify(dialect.locate(self.track(shape)).track, shape.name or "")
            is_plain = site.kind == "work" and site.pipe in ("SCALAR", "SCALARLDST", "FLOWCTRL")
            if site.outcome is not Outcome.ANNOTATION:
                needs = (
                    _KEEP
                    | (_OPERANDS if not is_plain else 0 if shape.name else _MNEMONIC)
                    | (_ID if shape.phase in "BE" else 0)
                )
        elif dropped is Outcome.FLOW and (what := awaited(shape.name)):
            needs = _KEEP | (0 if pipe_name(what) else _ID)  # Without a pipe's name, only the other end can tell.
        elif dropped is Outcome.METADATA:
            needs = _NAMES_A_TRACK
        self._needs.append(needs)
        self._dropped.append(dropped)

    def _pc_codes(self, args: list[Any], dialect: Dialect, path: Path) -> np.ndarray:
        known, pc_of = len(self.pcs), attrgetter(dialect.pc_key)
        codes = self.pcs.of(map(pc_of, args), len(args), path)
        if len(self.pcs) > known:
            for index in _first_rows(codes, known):
                stack = json.loads(bytes(args[index].stack).decode(errors="replace"), strict=False)
                frames = [getattr(args[index], dialect.source_key), *(stack if isinstance(stack, list) else [stack])]
                if source := "\n".join(frame for frame in frames if isinstance(frame, str)):
                    self.sources[pc_of(args[index])] = source
        return codes

    def _text_codes(self, raw_texts: Iterable[Any], path: Path) -> np.ndarray:
        texts = [json.dumps(text) if type(text) is dict else text for text in raw_texts]
        if not any(texts):
            return np.zeros(len(texts), np.int32)
        stable = stable_texts(texts)
        return self.texts.of(stable.dictionary.to_pylist(), len(stable.dictionary), path)[stable.indices.to_numpy()]


def read_columns(paths: Sequence[Path]) -> TraceColumns:
    """A trace whose times count from 1970 is read a second time, without their leading digits."""
    read = TraceColumns(paths)
    times = read.columns.get("ts", np.empty(0))
    if 2 * np.count_nonzero(times > 10 * EPOCH_WRAP) <= len(times):
        return read
    read = TraceColumns(paths, from_epoch=True)
    times = read.columns["ts"]
    if (times > 0.99 * EPOCH_WRAP).any():  # It may span the wrap.
        times[times < 0.01 * EPOCH_WRAP] += EPOCH_WRAP
    return read


def _first_rows(codes: np.ndarray, lowest: int) -> list[int]:
    """Where each code from `lowest` up first occurs, in the order of the codes."""
    rows = np.flatnonzero(codes >= lowest)
    return list(rows[np.unique(codes[rows], return_index=True)[1]].tolist())


def _chosen(items: list[Any], mask: np.ndarray) -> list[Any]:
    return list(compress(items, mask.tobytes()))


def _where(
    mask: np.ndarray, items: list[Any], convert: Callable[[list[Any]], np.ndarray], dtype: type, otherwise: int
) -> np.ndarray:
    values: np.ndarray = np.full(len(mask), otherwise, dtype)
    if mask.any():
        values[mask] = convert(_chosen(items, mask))
    return values


def _id_hashes(events: list[Event]) -> np.ndarray:
    """Ids are text or integers of any size, and only their equality matters. Merging puts `<pid>_` before them."""
    return np.fromiter([hash(str(event.id).rpartition("_")[2]) for event in events], np.int64)
