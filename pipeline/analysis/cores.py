"""Chooses the cores whose events the SQL must read, a few at a time, and gives the others their results."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

SLICE_EVENTS = 1 << 21  # Bounds the memory of the timeline steps. A slice holds whole cores.
_SLICE_CORES = 1 << 14  # Keeps a slice's lanes within a packed key.
_SMALL_CHUNK = 2048  # DuckDB is so slow on shorter chunks that a copy pays.


class Cores:
    """A slot numbers a core of a run. A twin has the very events of an earlier core of its run, its original.

    This works on stretches of events of one slot, of which there are few, since events come grouped.
    """

    def __init__(self, events: pa.Table, runs: np.ndarray, cores: np.ndarray) -> None:
        self._events = events
        starts = np.flatnonzero(np.r_[len(runs) > 0, (runs[1:] != runs[:-1]) | (cores[1:] != cores[:-1])])
        self._offsets = np.r_[starts, len(runs)]
        self._keys, self._slots = np.unique(_slot_keys(runs[starts], cores[starts]), return_inverse=True)
        self._originals = self._find_originals()

    def _find_originals(self) -> np.ndarray:
        """For each slot. A core is compared only if its events lie together, with the first that looks alike.

        Cores of a run that skips ahead may differ in what was skipped, so they have no twins.
        """
        originals = np.arange(len(self._keys))
        batches = self._events.to_batches()
        batch_offsets = np.cumsum([0, *map(len, batches)])
        stretches = np.flatnonzero(np.bincount(self._slots)[self._slots] == 1)
        starts, ends = self._offsets[stretches], self._offsets[stretches + 1]
        numbers = np.searchsorted(batch_offsets, starts, "right") - 1
        places = np.c_[self._slots[stretches], numbers, starts - batch_offsets[numbers], ends - starts]
        end_ticks = [batch["end_tick"].to_numpy() for batch in batches]
        seen: dict[tuple[int, ...], tuple[int, pa.RecordBatch]] = {}
        for slot, number, start, length in places[ends <= batch_offsets[numbers + 1]].tolist():
            own = batches[number].slice(start, length)
            looks = self._keys[slot] >> 16, length, end_ticks[number][start : start + length].sum()
            first, its_events = seen.setdefault(looks, (slot, own))
            if first != slot and own["weight"].null_count == length and own.equals(its_events):
                originals[slot] = first
        return originals

    def slices(self) -> Iterator[dict[str, pa.Table]]:
        """Tables `events` and `slots`, without twins; at least one slice, even with no events."""
        lengths = np.diff(self._offsets)
        wanted = np.unique(self._originals)
        sizes = np.bincount(self._slots, lengths)[wanted].clip(SLICE_EVENTS // _SLICE_CORES)
        for slots in np.split(wanted, np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // SLICE_EVENTS)) + 1):
            chosen = np.isin(self._slots, slots)
            numbers = np.repeat(np.searchsorted(slots, self._slots[chosen]).astype(np.int32), lengths[chosen])
            keys = self._keys[slots]
            names = {"run": (keys >> 16).astype(np.int32), "core": keys.astype(np.int16)}
            yield {
                "events": self._events_of(chosen).append_column("slot", pa.array(numbers)),
                "slots": pa.table({"slot": np.arange(len(slots), dtype=np.int32)} | names),
            }

    def _events_of(self, is_chosen: np.ndarray) -> pa.Table:
        """Those of some stretches."""
        edges = self._offsets[np.flatnonzero(np.diff(is_chosen, prepend=False, append=False))]
        if len(edges) > 2 * _SLICE_CORES:  # The cores' events are interleaved.
            return self._events.filter(np.repeat(is_chosen, np.diff(self._offsets)))
        pieces = [self._events.slice(start, end - start) for start, end in edges.reshape(-1, 2).tolist()]
        events = pa.concat_tables(pieces or [self._events])
        return events.combine_chunks() if len(events) < _SMALL_CHUNK * events.column(0).num_chunks else events

    def with_twins(self, rows: pa.Table) -> pa.Table:
        """From the rows of the originals, those of every core, by run and core. A core's rows keep their order."""
        if not len(rows) or np.array_equal(self._originals, np.arange(len(self._keys))):
            return rows
        keys = _slot_keys(rows["run"].to_numpy(), rows["core"].to_numpy())
        order = np.argsort(keys, kind="stable")
        firsts, ends = (np.searchsorted(keys[order], self._keys[self._originals], side) for side in ("left", "right"))
        counts = ends - firsts
        rows = rows.take(order[np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())])
        cores = pa.array(np.repeat(self._keys.astype(np.int16), counts))
        return rows.set_column(rows.column_names.index("core"), "core", cores)


def _slot_keys(runs: np.ndarray, cores: np.ndarray) -> np.ndarray:
    keys: np.ndarray = runs.astype(np.int64) << 16 | cores.astype(np.uint16)
    return keys
