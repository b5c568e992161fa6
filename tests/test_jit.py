import os

import pytest

from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.compiling import SAMPLE, compile_search, compile_stock_rules
from pipeline.bmm.search.best import stock_plans
from pipeline.bmm.timing.total import time_plans
from pipeline.compile_cache import cache_folder
from pipeline.hardware.machine import load_machine


def test_the_cache_is_found_by_content_and_holds_every_entry_point():
    compile_stock_rules()
    compile_search()
    cached = {path.name.split("-")[0] for path in cache_folder("bmm").glob("*.code")}
    assert cached >= {"best._search_all", "routing._choose_all", "total.time_all", "user_plans._complete_all"}


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="only for `make check-bounds`")
def test_the_bounds_checks_are_compiled_in():
    cases, machine = case_records(case_table(SAMPLE)), load_machine()
    with pytest.raises(IndexError):
        time_plans(cases[:-1], stock_plans(cases, machine), machine)
