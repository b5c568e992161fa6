"""Gives back their span to waits that the vendor's tools record as one tick, at their end."""

import numpy as np
import pyarrow as pa

from pipeline.events import KINDS, PIPES, SUBCORES
from pipeline.readers.traces.waits.releases import ROUNDING_TICKS, codes_of

_RELEASE_TICKS = 30  # A signal, or an instruction on its way to an idle pipe, arrives within this.
_WORK, _WAIT, _MARK = map(KINDS.index, ("work", "wait", "mark"))
_SCALAR, _ALL = map(PIPES.index, ("SCALAR", "ALL"))
# What blocks one of these pipes blocks the scalar unit, which issues everything. So they are one lane.
_ISSUING_PIPES = ("SCALAR", "SCALARLDST", "FLOWCTRL", "ALL")
_LANE_OF = np.array([_SCALAR if pipe in _ISSUING_PIPES else code for code, pipe in enumerate(PIPES)], np.int8)
_LANE_TICKS = 1 << 46


def span_point_waits(events: pa.Table) -> pa.Table:
    """A wait that blocked starts at its dispatch or at the end of the instruction before it, whichever is later.

    One tick may also be the truth: the flag was set already, and the scalar unit was late. So a wait blocked only if
    it was dispatched long before, or if its producer's work ended just then, or if it held the scalar unit itself.
    """
    start, end, kind = events["start_tick"].to_numpy(), events["end_tick"].to_numpy(), codes_of(events, "kind")
    points = _point_waits(events, np.flatnonzero(kind == _WAIT), start, end)
    if not len(points):
        return events
    core, subcore = events["core"].to_numpy().astype(np.int64), codes_of(events, "subcore")
    pipe, first_tick = _LANE_OF[codes_of(events, "pipe")], start[kind != _MARK].min()
    ends = _keys(core, subcore, pipe, end - first_tick)

    producer, other = codes_of(events, "waits_for")[points], codes_of(events, "waits_for_subcore")[points]
    releases = _keys(
        core[points], np.where(other < 0, subcore[points], other), producer.clip(0), end[points] - first_tick
    )
    since_produced = _ticks_since(ends[kind == _WORK], releases + ROUNDING_TICKS)
    is_released = (producer >= 0) & (since_produced <= _RELEASE_TICKS)

    # Of waits that end together only one held the pipe: the first in this order.
    order = np.lexsort((~is_released, ends[points]))
    points, is_released = points[order], is_released[order]
    is_other = kind != _MARK
    is_other[points] = False
    since_wait = _within_lane(np.append(-1, ends[points][:-1]), ends[points])
    idle = np.minimum(_ticks_since(ends[is_other], ends[points]), since_wait)

    dispatch = events["dispatch_tick"].take(points).fill_null(-1).to_numpy()
    since = np.maximum(np.maximum(end[points] - idle, dispatch), first_tick)
    holds_scalar = (pipe[points] == _SCALAR) & (idle < _LANE_TICKS)
    was_held = np.where(dispatch >= 0, end[points] - since > _RELEASE_TICKS, holds_scalar)
    blocked = (is_released | was_held) & (since < start[points])
    # A barrier at the kernel's end holds nothing back, and would hide the pipe that drains under it.
    last_queued = np.zeros((core.max() + 1, len(SUBCORES)), np.int64)
    is_queued = (kind == _WORK) & (pipe != _SCALAR)
    np.maximum.at(last_queued, (core[is_queued], subcore[is_queued]), end[is_queued])
    blocked &= (codes_of(events, "pipe")[points] != _ALL) | (last_queued[core[points], subcore[points]] > end[points])
    start = start.copy()
    start[points[blocked]] = since[blocked]
    return events.set_column(events.column_names.index("start_tick"), "start_tick", pa.array(start))


def _point_waits(events: pa.Table, waits: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Where any wait of the same mnemonic has a span, only a dispatch time can show that one was cut."""
    is_point = end[waits] - start[waits] <= 1
    if not is_point.any():
        return waits[is_point]
    found = events.select(["op", "dispatch_tick"]).take(waits).unify_dictionaries().combine_chunks()
    op = codes_of(found, "op")
    has_spans = np.isin(op, np.unique(op[end[waits] - start[waits] > 1 + ROUNDING_TICKS]))
    return waits[is_point & (~has_spans | found["dispatch_tick"].is_valid().to_numpy())]


def _keys(core: np.ndarray, subcore: np.ndarray, pipe: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """One number that sorts by lane, and then by time."""
    return ((core * len(SUBCORES) + subcore) * len(PIPES) + pipe) * _LANE_TICKS + ticks.clip(0, _LANE_TICKS // 2)


def _ticks_since(keys: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """From the last of the keys up to each asked one."""
    keys = np.sort(np.append(keys, -1))
    return _within_lane(keys[np.searchsorted(keys, asked, "right") - 1], asked)


def _within_lane(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The ticks between keys, or _LANE_TICKS if they are on different lanes."""
    return np.where(earlier // _LANE_TICKS == later // _LANE_TICKS, later - earlier, _LANE_TICKS)
