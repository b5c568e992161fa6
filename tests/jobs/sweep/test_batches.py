import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.bmm.cases import case_table
from pipeline.jobs.sweep.batches import MAX_BATCH_COST, cut_batches
from pipeline.jobs.sweep.candidates import case_keys


@given(st.lists(st.lists(st.integers(1, 2 * MAX_BATCH_COST), min_size=1, max_size=30), max_size=3), st.integers(1, 64))
def test_every_case_is_in_one_batch_and_only_a_lone_case_exceeds_the_cap(groups, workers):
    costs = [np.array(group, float) for group in groups]
    batches = cut_batches(costs, workers)
    seen = sorted((group, row) for group, rows in batches for row in rows)
    assert seen == [(group, row) for group in range(len(costs)) for row in range(len(costs[group]))]
    assert all(len(rows) == 1 or costs[group][rows].sum() <= MAX_BATCH_COST for group, rows in batches)


def test_two_workers_that_take_batches_in_turn_end_together():
    costs = np.random.default_rng(0).lognormal(9, 1.5, 10_000)
    clocks = [0.0, 0.0]
    for _, rows in cut_batches([costs], 2):
        clocks[np.argmin(clocks)] += costs[rows].sum()
    assert max(clocks) < 1.01 * costs.sum() / 2


def test_a_key_follows_the_shape_and_variant_not_the_name_or_position():
    small, large = {"m": 1, "n": 2, "k": 3}, {"m": 1, "n": 2, "k": 30}
    tonight = case_keys(case_table([small, large, small, small | {"trans_b": True}]), "").to_pylist()
    assert len(set(tonight)) == 4
    assert case_keys(case_table([large | {"case_id": "new"}, small]), "").to_pylist() == [tonight[1], tonight[0]]
    assert case_keys(case_table([small]), "t_cmd_ns=50").to_pylist() != tonight[:1]
