"""Cuts each track into segments of one state, and adds up the segments of each bubble."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.analysis.settings import codes
from pipeline.analysis.timeline.intervals import longest_labels, sweep


def find_segments(idle_spans: pa.Table) -> pa.Table:
    """One row is a stretch of a track in which no lane changes, in order. `bubble` is the main pipe's gap, or 0."""
    swept, state_bits = sweep(idle_spans), codes()["STATE_BITS"]
    bits = swept["bits"].to_numpy()
    columns = {"state": bits & (1 << state_bits) - 1, "bubble": (bits >> state_bits).astype(np.int32)}
    return pa.table({"key": swept["key"], "ticks": swept["ticks"]} | columns)


def main_gaps(gaps: pa.Table, segments: pa.Table, state_roots: pa.Table) -> pa.Table:
    """The gaps of main pipes, each with the cause that holds most of it, and the ticks of that and of all its causes.

    `seen` has a bit for each lane that was busy at some time in the gap.
    """
    idle = np.flatnonzero(segments["bubble"].to_numpy() > 0)
    bubbles, states, ticks = (segments[name].to_numpy()[idle] for name in ("bubble", "state", "ticks"))
    roots = pc.index_in(states, state_roots["state"].combine_chunks()).to_numpy().astype(np.intp)
    causes, busy = (state_roots[name].to_numpy()[roots] for name in ("cause", "busy"))
    opens = np.diff(bubbles, prepend=0) > 0
    firsts = np.flatnonzero(opens)
    sums = longest_labels(np.cumsum(opens) - 1, causes, ticks, len(firsts))
    columns = dict(zip(("cause", "cause_ticks", "explained_ticks"), sums, strict=True))
    columns |= {"seen": np.bitwise_or.reduceat(busy, firsts), "releaser": state_roots["releaser"].take(roots[firsts])}
    found = gaps.take(bubbles[firsts] - 1)
    return pa.table(dict(zip(found.column_names, found.columns, strict=True)) | columns)
