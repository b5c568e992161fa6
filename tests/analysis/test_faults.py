"""A few of the planted faults that tests/benchmarks/test_analysis.py scores by the hundred."""

import pyarrow.compute as pc
import pytest

from pipeline.readers.traces.waits.spans import span_point_waits
from tests.analysis.faults import findings_of, is_right, planted_runs


@pytest.fixture(scope="module")
def runs():
    return list(planted_runs(per_fault=1, seed=1))


@pytest.mark.parametrize("with_flags", [True, False])
def test_the_top_finding_names_the_fault(runs, with_flags):
    findings = findings_of([events for _, events in runs], with_flags)
    assert [fault for (fault, _), rows in zip(runs, findings, strict=True) if not is_right(fault, rows)] == []


def test_waits_cut_to_their_last_tick_give_the_same_first_finding(runs):
    def cut(events):
        start = pc.if_else(pc.equal(events["kind"], "wait"), pc.subtract(events["end_tick"], 1), events["start_tick"])
        return events.set_column(events.column_names.index("start_tick"), "start_tick", start)

    whole = [events for _, events in runs]
    findings = findings_of([*whole, *(span_point_waits(cut(events)) for events in whole)], True)
    rules, gains = ([rows[0][name] or 0 for rows in findings] for name in ("rule", "gain_share"))
    assert rules[len(runs) :] == rules[: len(runs)]
    assert gains[len(runs) :] == pytest.approx(gains[: len(runs)], abs=0.001)
