"""Chooses the cores whose events the SQL must read, a few at a time, and gives the others their results."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline.events import KINDS

SLICE_EVENTS = 3 << 20  # Bounds the memory of the timeline steps. A slice holds whole cores.
_SLICE_CORES = 1 << 14  # Keeps a slice's lanes within a packed key.
_SMALL_CHUNK = 2048  # DuckDB is so slow on shorter chunks that a copy pays.
_NO_TICK = np.iinfo(np.int64).max


class Cores:
    """A slot numbers a core of a run. A twin has the very events of an earlier core of its run, its original.

    This works on stretches of events of one slot, of which there are few, since events come grouped.
    """

    def __init__(self, events: pa.Table) -> None:
        """`events` has the columns `run` and `core`."""
        self._events = events.drop_columns(["run", "core"])
        found = [_stretches(batch) for batch in events.to_batches() if len(batch)]
        keys, lengths, self._sums, firsts, lasts = np.concatenate([np.empty((5, 0), np.int64), *found], axis=1)
        self._offsets = np.r_[0, np.cumsum(lengths)]
        self._keys, self._slots = np.unique(keys, return_inverse=True)
        extents = pa.table({"run": (keys >> 16).astype(np.int32), "first_tick": firsts, "last_tick": lasts})
        self.extents = extents.filter(firsts < _NO_TICK)
        self._originals = self._find_originals()

    def _find_originals(self) -> np.ndarray:
        """For each slot. A core is compared only if its events lie together, with the first that looks alike.

        Cores of a run that skips ahead may differ in what was skipped, so they have no twins.
        """
        originals = np.arange(len(self._keys))
        batches = self._events.to_batches()
        batch_offsets = np.cumsum([0, *map(len, batches)])
        is_weighted = [batch["weight"].null_count < len(batch) for batch in batches]
        stretches = np.flatnonzero(np.bincount(self._slots)[self._slots] == 1)
        slots, starts = self._slots[stretches], self._offsets[stretches]
        numbers = np.searchsorted(batch_offsets, starts, "right") - 1
        looks = np.c_[self._keys[slots] >> 16, self._offsets[stretches + 1] - starts, self._sums[stretches]]
        places = np.c_[slots, numbers, starts - batch_offsets[numbers]]
        seen: dict[tuple[int, ...], tuple[int, int, int]] = {}
        for (slot, number, start), (run, length, tick_sum) in zip(places.tolist(), looks.tolist(), strict=True):
            first, its_number, its_start = seen.setdefault((run, length, tick_sum), (slot, number, start))
            if first != slot:
                own = batches[number].slice(start, length)
                if not is_weighted[number] and own.equals(batches[its_number].slice(its_start, length)):
                    originals[slot] = first
        return originals

    def slices(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Events without twins, and their slots; at least one slice, even with no events."""
        lengths = np.diff(self._offsets)
        wanted = np.unique(self._originals)
        sizes = np.bincount(self._slots, lengths)[wanted].clip(SLICE_EVENTS // _SLICE_CORES)
        for slots in np.split(wanted, np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // SLICE_EVENTS)) + 1):
            chosen = np.isin(self._slots, slots)
            numbers = np.repeat(np.searchsorted(slots, self._slots[chosen]).astype(np.int32), lengths[chosen])
            keys = self._keys[slots]
            names = {"run": (keys >> 16).astype(np.int32), "core": keys.astype(np.int16)}
            yield (
                self._events_of(chosen).append_column("slot", pa.array(numbers)),
                pa.table({"slot": np.arange(len(slots), dtype=np.int32)} | names),
            )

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


def _stretches(events: pa.RecordBatch) -> np.ndarray:
    """The key, length and sum of end ticks of each, and the first and last tick of its instructions."""
    runs, cores, kinds, starts, ends = (
        events[name].to_numpy() for name in ("run", "core", "kind", "start_tick", "end_tick")
    )
    firsts = np.flatnonzero(np.append(True, (runs[1:] != runs[:-1]) | (cores[1:] != cores[:-1])))
    sums = np.add.reduceat(ends, firsts)
    if (is_mark := kinds == KINDS.index("mark")).any():
        starts, ends = np.where(is_mark, _NO_TICK, starts), np.where(is_mark, -_NO_TICK, ends)
    extents = np.minimum.reduceat(starts, firsts), np.maximum.reduceat(ends, firsts)
    return np.array([_slot_keys(runs[firsts], cores[firsts]), np.diff(firsts, append=len(runs)), sums, *extents])


def _slot_keys(runs: np.ndarray, cores: np.ndarray) -> np.ndarray:
    keys: np.ndarray = runs.astype(np.int64) << 16 | cores.astype(np.uint16)
    return keys
