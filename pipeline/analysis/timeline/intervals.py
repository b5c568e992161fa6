"""Operations on intervals of packed keys, which sql/intervals/macros.sql describes.

Events come nearly in order. NumPy's stable sort gains from that, and these scans take a fifth of the time of SQL's.
"""

import numpy as np
import pyarrow as pa

_TICK_BITS, _LABEL_BITS = 40, 6


def owner_start(keys: np.ndarray) -> np.ndarray:
    starts: np.ndarray = keys & (-1 << _TICK_BITS)
    return starts


def gaps_before(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of intervals in order of their starts: those that end a gap of their owner, and where each such gap starts.

    Nested, repeated and touching intervals leave no gap.
    """
    idle = owner_start(starts)
    np.maximum(idle[1:], np.maximum.accumulate(ends[:-1]), out=idle[1:])
    rows = np.flatnonzero(starts > idle)
    return rows, idle[rows]


def sweep(spans: pa.Table) -> pa.Table:
    """From (start_key, end_key, bits), a row for each stretch of an owner in which no span starts or ends, in order.

    Each span flips its bits at both ends, so a running XOR gives the bits of the spans that cover the stretch.
    """
    keys = pa.chunked_array(spans["start_key"].chunks + spans["end_key"].chunks, pa.int64()).to_numpy()
    order = np.argsort(keys, kind="stable")
    keys, bits = keys[order], np.bitwise_xor.accumulate(spans["bits"].to_numpy().take(order, mode="wrap"))
    ticks = np.diff(keys)
    rows = np.flatnonzero((ticks > 0) & (owner_start(keys[1:]) <= keys[:-1]))
    return pa.table({"key": keys[rows], "ticks": ticks[rows], "bits": bits[rows]})


def longest_labels(groups: np.ndarray, labels: np.ndarray, ticks: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """For each of `count` groups: the label with the most ticks, those ticks, and the ticks of all its labels.

    A label of -1 is none, and the highest label wins a tie.
    """
    rows = np.flatnonzero(labels >= 0)
    pairs = groups[rows] << _LABEL_BITS | labels[rows]
    order = np.argsort(pairs, kind="stable")
    pairs = pairs[order]
    lasts = np.flatnonzero(np.diff(pairs, append=-1) != 0)
    sums, pairs = np.diff(np.cumsum(ticks[rows[order]])[lasts], prepend=0), pairs[lasts]
    best, totals, mask = np.zeros(count, np.int64), np.zeros(count, np.int64), (1 << _LABEL_BITS) - 1
    np.maximum.at(best, pairs >> _LABEL_BITS, sums << _LABEL_BITS | pairs & mask)
    np.add.at(totals, pairs >> _LABEL_BITS, sums)
    return np.where(totals > 0, best & mask, -1).astype(np.int8), best >> _LABEL_BITS, totals
