"""Large tables are scored in parts, and their texts are made a column at a time."""

import numpy as np
import pytest

from pipeline.bmm.sampling import random_cases
from pipeline.bmm.tables import results
from pipeline.bmm.tables.texts import microseconds
from pipeline.hardware.machine import load_machine

MACHINE = load_machine()


@pytest.mark.parametrize("options", [{"top": 3, "with_stock": True}, {"branch": "IterBatch", "deployable": True}])
def test_parts_give_the_same_table_as_the_whole(monkeypatch, options):
    cases = random_cases(300, 11, MACHINE.input_dtypes, any_pair=True)
    whole = results.recommend(cases, MACHINE, **options)
    plans = whole.filter(whole["feasible"]).drop_columns("case_row")
    scored = results.evaluate(plans, MACHINE)
    monkeypatch.setattr(results, "_PART_ROWS", 17)
    assert results.recommend(cases, MACHINE, **options) == whole
    assert results.evaluate(plans, MACHINE) == scored and len(plans) > 17


def test_times_have_three_digits_or_whole_microseconds():
    times = {0: "0", 0.012345: "0.0123", 1: "1", 9.996: "10", 45.67: "45.7", 99.96: "100", 3e12 + 0.3: "3000000000000"}
    assert microseconds(np.array(list(times))).to_pylist() == [f"{text} µs" for text in times.values()]
