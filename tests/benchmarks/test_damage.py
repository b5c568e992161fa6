"""Each table's file emptied, zeroed inside or removed."""

import pytest

from tests.lake.scenes import run, seen
from tests.lake.test_damage import HARMS, check_remedy, harm, made, stored_files

__all__ = ["harm", "made"]


@pytest.mark.parametrize("state", HARMS)
def test_other_sweeps_work_and_the_remedy_mends_it(npupipe, harm, state):
    whole = seen()
    for sweep, table in stored_files():
        check_remedy(npupipe, harm, state, sweep, table)
    assert seen() == whole
    for sweep, table in stored_files():
        harm(state, sweep, table)
    assert [run(command) for command in ("report --name best", "compare good best", "diagnose c2")] == [0] * 3
