import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from pipeline.bmm.cases import case_table
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.hardware.machine import load_machine
from pipeline.jobs.sweep.batches import MAX_BATCH_CASES, MAX_BATCH_COST, cut_batches
from pipeline.jobs.sweep.candidates import case_keys, group_cases, list_candidates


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


def test_a_part_of_the_candidates_equals_a_search_of_those_cases_alone():
    cases = random_cases(40, 3).append_column("family", pa.repeat("", 40))
    group, rows = group_cases(cases, load_machine(), "")[0], np.array([31, 2, 17, 3])
    part, alone = list_candidates(group, 3).take(rows), list_candidates(group.take(rows), 3)
    assert part.as_table() == alone.as_table()
    assert part.as_table()["case_id"].unique().to_pylist() == ["case_32", "case_3", "case_18", "case_4"]


def test_a_plan_has_one_run_id_whether_it_is_searched_or_read_from_a_result_file():
    group = group_cases(random_cases(300, 4).append_column("family", pa.repeat("", 300)), load_machine(), "")[0]
    candidates = list_candidates(group, 3)
    cases, plans = candidates.programs()
    assert (cases.k == 0).any()
    assert plan_records(candidates.as_table(), cases, group.machine).tolist() == plans.tolist()


def test_cheap_cases_do_not_make_a_batch_of_any_length():
    lengths = [len(rows) for _, rows in cut_batches([np.ones(2 * MAX_BATCH_CASES + 1)], 1)]
    assert lengths == [MAX_BATCH_CASES, MAX_BATCH_CASES, 1]
