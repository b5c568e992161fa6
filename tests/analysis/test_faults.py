"""A few of the planted faults that tests/benchmarks/test_analysis.py scores by the hundred."""

import pyarrow.compute as pc
import pytest

from pipeline.readers.traces.waits.spans import span_point_waits
from tests.analysis.faults import bound_over_gain, findings_of, is_right, planted_runs


@pytest.fixture(scope="module")
def runs():
    return list(planted_runs(per_fault=2, seed=1))


@pytest.mark.parametrize("with_flags", [True, False])
def test_the_top_finding_names_the_fault_and_bounds_its_gain(runs, with_flags):
    pairs = list(zip(runs, findings_of([run.events for run in runs], with_flags), strict=True))
    assert [run.fault for run, rows in pairs if not is_right(run.fault, rows)] == []
    ratios = sorted(bound_over_gain(run, rows) for run, rows in pairs if run.fault)
    assert ratios[0] >= 1
    assert ratios[len(ratios) // 2] <= 1.5


def test_waits_cut_to_their_last_tick_give_the_same_first_finding(runs):
    def cut(events):
        start = pc.if_else(pc.equal(events["kind"], "wait"), pc.subtract(events["end_tick"], 1), events["start_tick"])
        return events.set_column(events.column_names.index("start_tick"), "start_tick", start)

    whole = [run.events for run in runs]
    findings = findings_of([*whole, *(span_point_waits(cut(events)) for events in whole)], True)
    rules, gains = ([rows[0][name] or 0 for rows in findings] for name in ("rule", "gain_share"))
    assert rules[len(runs) :] == rules[: len(runs)]
    assert gains[len(runs) :] == pytest.approx(gains[: len(runs)], abs=0.001)
