"""A core that repeats another is analysed once, and nothing in the results shows it."""

import random

import numpy as np
import pyarrow as pa
import pytest

from pipeline.analysis import cores
from tests.analysis.kernels import analyse, on, work
from tests.analysis.test_bubbles import random_kernel


def cores_read(*kernels):
    """Each kernel is a run, a core and its events as (end_tick, bytes)."""
    runs, numbers, ends, sizes = zip(*((run, core, *e) for run, core, events in kernels for e in events), strict=True)
    columns = {"run": runs, "core": numbers, "kind": [0] * len(ends), "start_tick": [0] * len(ends), "end_tick": ends}
    chosen = cores.Cores(pa.table(columns | {"bytes": sizes, "weight": pa.nulls(len(ends), pa.int64())}))
    return [(row["run"], row["core"]) for _, slots in chosen.slices() for row in slots.to_pylist()]


def test_only_an_exact_repeat_in_the_same_run_is_left_out():
    events = [(10, 64), (20, None)]
    others = [[(10, 32), (20, None)], [(10, 64), (20, 0)], [(11, 64), (19, None)], events[:1]]
    kernels = [(0, core, its_events) for core, its_events in enumerate([events, events, *others, events])]
    assert cores_read(*kernels, (1, 0, events)) == [(0, 0), (0, 2), (0, 3), (0, 4), (0, 5), (1, 0)]


def test_a_core_that_goes_on_later_is_no_repeat():
    assert cores_read((0, 0, [(10, 1)]), (0, 1, [(10, 1)]), (0, 2, [(5, 1)]), (0, 1, [(30, 1)])) == [
        (0, core) for core in range(3)
    ]


@pytest.mark.parametrize("slice_events", [cores.SLICE_EVENTS, 1500])
def test_repeats_get_the_rows_that_their_own_analysis_gives(monkeypatch, slice_events):
    generator, kernels = random.Random(11), {}
    for name in map(str, range(20)):
        vector_call = on("AIV1", work("PUSHQ", 0, 90, op="VF", kind="sync", pc=8), work("VECTOR", 5, 9, unit="RVECEX"))
        forms = [random_kernel(generator) + vector_call for _ in range(3)]
        numbers = generator.sample(range(12), 7)
        kernels[name] = [event | {"core": core} for core in numbers for event in generator.choice(forms)]
    monkeypatch.setattr(cores, "SLICE_EVENTS", slice_events)
    once = analyse(kernels)
    monkeypatch.setattr(cores.Cores, "_find_originals", lambda self: np.arange(len(self._keys)))
    assert analyse(kernels) == once


def test_interleaved_cores_give_the_same_as_grouped_ones(monkeypatch):
    generator = random.Random(5)
    kernels = {str(number): random_kernel(generator) for number in range(30)}
    grouped = analyse({name: sorted(kernel, key=lambda event: event["core"]) for name, kernel in kernels.items()})
    monkeypatch.setattr(cores, "SLICE_EVENTS", 400)
    monkeypatch.setattr(cores, "_SLICE_CORES", 1)
    kernels = dict(list(kernels.items())[:2])
    assert analyse(kernels) == {name: grouped[name] for name in kernels}
