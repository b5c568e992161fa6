"""Finds the gaps of every lane, each with the instruction that ends it and the last wait before that."""

import numpy as np
import pyarrow as pa

from pipeline.analysis.timeline.intervals import gaps_before, owner_start
from pipeline.columns import nullable

# A place is a key and then a turn. At one key, waits come in the order of their turns, and all else takes the last.
_TURN_BITS, _LAST_TURN = 3, 7
_BATCH_ROWS = 1 << 15  # Their working arrays stay in the cache.


def find_gaps(events: pa.Table, lane_forms: pa.Table, marks: pa.Table, tick_slack: int) -> pa.Table:
    """One row is a gap, in order. `lane_forms` and `marks` are the rows of those files of sql/bubbles."""
    rows, places, ends = _entries(events, lane_forms, marks, tick_slack)
    order = np.argsort(places, kind="stable")
    is_wait = (places.astype(np.uint8) & _LAST_TURN < _LAST_TURN)[order]
    positions = np.flatnonzero(~is_wait)
    intervals = order[positions]
    ordinals, idle_keys = gaps_before(places[intervals] >> _TURN_BITS, ends[intervals])
    after, before = intervals[ordinals], intervals[ordinals - 1]

    # A wait that ends together with the one before it only stood in the queue behind it, so that one stands for it.
    second = np.flatnonzero(is_wait[1:] & is_wait[:-1]) + 1
    queued = second[ends[order[second]] - ends[order[second - 1]] <= tick_slack]
    order[queued] = order[np.maximum.accumulate((queued - 1) * (np.diff(queued, prepend=-1) > 1))]
    last = order[np.maximum(positions[ordinals] - 1, 0)]

    def of_events(name: str, entries: np.ndarray) -> pa.ChunkedArray:
        return events[name].take(nullable(rows[entries]))

    end_keys = places[after] >> _TURN_BITS
    return pa.table(
        {
            "gap": np.arange(1, len(after) + 1, dtype=np.int32),
            "start_key": idle_keys,
            "end_key": end_keys,
            "ordinal": ordinals.astype(np.int32),
            "closes_lane": ends[after] == end_keys,
            "last_wait": lane_forms["wait"].take(of_events("form", last)),
            "wait_end_key": ends[last],
            "pc": of_events("pc", after),
            "op": of_events("op", after),
            "op_before": of_events("op", before),
            "wait_op": of_events("op", last),
        }
    )


def _entries(
    events: pa.Table, lane_forms: pa.Table, marks: pa.Table, tick_slack: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row in `events`, the place and the end of all that lies on a lane. A mark has the row -1.

    A wait is placed at its end, just ahead of the work that it delayed.
    """
    lane_keys, turns, shortest = (lane_forms[name].to_numpy() for name in ("lane_key", "turn", "shortest_ticks"))
    pieces = [
        (np.full(len(marks), -1, np.int32), marks["start_key"].to_numpy() << _TURN_BITS | _LAST_TURN, marks["end_key"])
    ]
    first = 0
    for batch in events.select(["form", "start_tick", "end_tick"]).to_batches(_BATCH_ROWS):
        forms, starts, ends = (column.to_numpy() for column in batch.columns)
        forms = forms.astype(np.intp)
        rows = np.flatnonzero(ends - starts >= shortest[forms])
        keys, its_turns = lane_keys[forms], turns[forms]
        places, ends = keys + starts, keys + ends
        waits = np.flatnonzero(its_turns < _LAST_TURN)
        places[waits] = np.maximum(ends[waits] - tick_slack, owner_start(ends[waits]))
        pieces.insert(-1, (rows.astype(np.int32) + first, (places << _TURN_BITS | its_turns)[rows], ends[rows]))
        first += len(batch)
    rows, places, ends = map(np.concatenate, zip(*pieces, strict=True))
    return rows, places, ends
