"""A few of the planted faults that tests/benchmarks/test_analysis.py scores by the hundred."""

import pytest

from tests.analysis.faults import findings_of, is_right, planted_runs


@pytest.fixture(scope="module")
def runs():
    return list(planted_runs(per_fault=1, seed=1))


@pytest.mark.parametrize("with_flags", [True, False])
def test_the_top_finding_names_the_fault(runs, with_flags):
    findings = findings_of([events for _, events in runs], with_flags)
    assert [fault for (fault, _), rows in zip(runs, findings, strict=True) if not is_right(fault, rows)] == []
