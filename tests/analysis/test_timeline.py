"""The scans of the timeline, on literal intervals and against a count of single ticks."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from pipeline.analysis.timeline.forms import FORM, with_forms
from pipeline.analysis.timeline.intervals import gaps_before, longest_labels, sweep
from tests.analysis.kernels import analyse, gap, mark, work

OWNER = 1 << 40


def test_nested_and_touching_intervals_leave_no_gap_and_each_owner_starts_idle():
    starts, ends = np.array([(0, 10), (2, 4), (10, 12), (15, 20), (OWNER + 3, OWNER + 5)]).T
    rows, idle = gaps_before(starts, ends)
    assert (rows.tolist(), idle.tolist()) == ([3, 4], [12, OWNER])


@pytest.mark.parametrize("seed", range(5))
def test_a_sweep_gives_each_tick_the_bits_of_the_spans_that_cover_it(seed):
    generator = np.random.default_rng(seed)
    starts = generator.integers(0, 3, 20) * OWNER + generator.integers(0, 40, 20)
    ends, bits = starts + generator.integers(0, 15, 20), 1 << np.arange(20)
    expected = Counter()
    for start, end, bit in zip(starts, ends, bits, strict=True):
        expected.update(dict.fromkeys(range(start, end), bit))
    swept = sweep(pa.table({"start_key": starts, "end_key": ends, "bits": bits})).to_pylist()
    assert max(row["ticks"] for row in swept) < 55  # None reaches from one owner to the next.
    assert +Counter({row["key"] + tick: row["bits"] for row in swept for tick in range(row["ticks"])}) == expected


def test_the_longest_label_is_summed_over_its_pieces_and_the_highest_wins_a_tie():
    groups, labels, ticks = np.array([(0, 1, 3), (0, 2, 5), (0, 1, 3), (0, -1, 9), (1, -1, 4), (2, 7, 2), (2, 0, 2)]).T
    found = longest_labels(groups, labels, ticks, 3)
    assert [column.tolist() for column in found] == [[1, -1, 7], [6, 0, 2], [11, 0, 4]]


@pytest.mark.parametrize("values", [2, 120])  # Twelve columns of 120 values do not fit one integer.
def test_events_share_a_form_only_if_they_agree_in_all_its_columns(values):
    generator = np.random.default_rng(3)
    codes = generator.integers(-1, values, (300, len(FORM)))[generator.integers(0, 300, 1000)]
    types = dict.fromkeys(FORM, pa.int8()) | {"op": pa.int32(), "weight": pa.int64()}
    columns = {name: pa.array(own, types[name], mask=own < 0) for name, own in zip(FORM, codes.T, strict=True)}
    events, forms = with_forms(pa.table(columns).slice(3))
    assert len(forms) == len(np.unique(codes[3:], axis=0))
    assert forms.take(events["form"]).equals(events)


def test_a_run_of_marks_alone_changes_no_other():
    kernel = gap(500, work("MTE2", 1000, 1500))
    assert analyse({"marks": [mark("ICACHE_MISS", 0, 5)], "own": kernel})["own"] == analyse({"own": kernel})["own"]
