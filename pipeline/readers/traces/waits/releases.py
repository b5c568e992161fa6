"""Finds the pipe behind waits whose operands do not name it: buffer locks and signals between sub-cores."""

import numpy as np
import pyarrow as pa

from pipeline.events import KINDS, PIPES, SUBCORES, coded

ROUNDING_TICKS = 2  # Times in microseconds come back a tick off, so a signal may seem to end after its wait.


def resolve_waits(events: pa.Table) -> pa.Table:
    """Gives each wait the pipe and sub-core of the last signal on its channel, and drops the `channel` column."""
    channels, events = events["channel"], events.drop_columns("channel")
    if channels.null_count == len(channels):
        return events
    rows = np.flatnonzero(channels.is_valid().to_numpy())
    is_wait = codes_of(events, "kind")[rows] == KINDS.index("wait")
    channel = channels.drop_null().to_numpy()
    order = np.lexsort((is_wait, events["end_tick"].to_numpy()[rows] + ROUNDING_TICKS * is_wait, channel))
    rows, is_wait, channel = rows[order], is_wait[order], channel[order]

    signal = _nearest_signal(is_wait, channel)
    released = is_wait & (signal >= 0)
    waits, signals = rows[released], rows[signal[released]]
    subcore, waits_for, other = (codes_of(events, name) for name in ("subcore", "waits_for", "waits_for_subcore"))
    waits_for[waits] = np.where(waits_for[waits] < 0, codes_of(events, "pipe")[signals], waits_for[waits])
    other[waits] = np.where(subcore[signals] == subcore[waits], other[waits], subcore[signals])
    for name, column in (("waits_for", coded(waits_for, PIPES)), ("waits_for_subcore", coded(other, SUBCORES))):
        events = events.set_column(events.column_names.index(name), name, column)
    return events


def _nearest_signal(is_wait: np.ndarray, channel: np.ndarray) -> np.ndarray:
    """For rows sorted by channel and time, the position of the last signal so far on the same channel, or -1."""
    last = np.maximum.accumulate(np.where(is_wait, -1, np.arange(len(is_wait))))
    return np.where((last >= 0) & (channel[last] == channel), last, -1)


def codes_of(events: pa.Table, name: str) -> np.ndarray:
    return np.concatenate([chunk.indices.fill_null(-1).to_numpy() for chunk in events[name].chunks])
