"""From the events of cores to their metrics, bubbles and periodicity: the order of the steps."""

from typing import cast

import pyarrow as pa

from pipeline.analysis.inputs import CodedEvents
from pipeline.analysis.steps import audit
from pipeline.analysis.timeline.forms import with_forms
from pipeline.analysis.timeline.gaps import find_gaps
from pipeline.analysis.timeline.intervals import sweep
from pipeline.analysis.timeline.segments import find_segments, main_gaps
from pipeline.analysis.two_threads import Aside
from pipeline.lake.steps import Steps

# Steps in one tuple run as one statement.
_FIRST_STEPS = ("intervals/run_windows", "metrics/op_roles", "audits/windows_fit")
_LANE_STEPS = ("metrics/instruction_counts", "intervals/tracks", Aside("bubbles/lane_marks"), "bubbles/lane_forms")
_STATE_STEPS = ("intervals/state_ticks", "bubbles/state_roots")
_IDLE_SPANS = ("bubbles/flagged_gaps", "bubbles/released_gaps", "intervals/idle_spans")
_BUBBLE_STEPS = (
    Aside("metrics/quiet_spans"),
    Aside("metrics/vector_calls"),
    ("bubbles/bubble_roots", "bubbles/sibling_roots", "bubbles/labelled_bubbles"),
    Aside("periodicity/stalls"),
    Aside("periodicity/instruction_loops"),
    Aside("periodicity/loop_levels"),
    "bubbles/bubbles",
)
# Where a run skips ahead, these come next, and replace tables of its stored time with those of the whole run.
_WEIGHT_STEPS = (
    *("weights/track_stretches", "weights/state_ticks", "weights/labelled_bubbles", "weights/bubbles"),
    *("weights/instruction_counts", "weights/tracks"),
)
_SUM_STEPS = (
    "bubbles/bubble_totals",
    "metrics/busy_patterns",
    "metrics/pipe_metrics",
    ("metrics/cube_vector_overlap", "metrics/core_metrics"),
    Aside("periodicity/periodicity"),
)
USUAL_STEPS = (*_FIRST_STEPS, *_LANE_STEPS, _IDLE_SPANS, *_STATE_STEPS, *_BUBBLE_STEPS, *_SUM_STEPS)
# Each has the columns `run` and `core`.
_RESULTS = (
    *("instruction_counts", "vector_calls", "quiet_spans", "bubble_totals"),
    *("core_metrics", "pipe_metrics", "bubbles", "periodicity"),
)


def analyze_cores(steps: Steps, events: CodedEvents, run_ids: pa.Array) -> dict[str, pa.Table]:
    """The tables of _RESULTS, and run_windows. None of them is left in the session."""
    steps.provide(events.small_tables())
    steps.build(*_FIRST_STEPS)
    audit(steps, "windows_fit", run_ids)
    pieces = [_analyze_slice(steps, *inputs) for inputs in events.cores.slices()]
    if len(events.stretches):
        steps.build("weights/run_windows")
    results = {name: events.cores.with_twins(pa.concat_tables(piece[name] for piece in pieces)) for name in _RESULTS}
    results["run_windows"] = steps.select("FROM run_windows")
    steps.execute("".join(f"DROP TABLE {name};" for name in results))
    return results


def _analyze_slice(steps: Steps, events: pa.Table, slots: pa.Table) -> dict[str, pa.Table]:
    events, forms = with_forms(events)
    steps.provide({"events": events, "forms": forms, "slots": slots})
    steps.build(*_LANE_STEPS)
    lane_forms, marks = steps.select("FROM lane_forms"), steps.select("FROM lane_marks")
    gaps = find_gaps(events, lane_forms, marks, cast(int, steps.constants["tick_slack"]))
    steps.provide({"gaps": gaps})
    segments = find_segments(steps.rows(_IDLE_SPANS))
    steps.provide({"segments": segments})
    steps.build(*_STATE_STEPS)
    steps.provide({"main_gaps": main_gaps(gaps, segments, steps.select("FROM state_roots"))})
    steps.build(*_BUBBLE_STEPS)
    is_weighted = events["weight"].null_count < len(events)
    if is_weighted:
        steps.execute(steps.sql("weights/macros"))
        steps.build(*_WEIGHT_STEPS)
    steps.build("metrics/vector_pairs")
    steps.provide({"swept_pairs": sweep(steps.rows("metrics/paired_bubbles"))})
    steps.build(*_SUM_STEPS)
    if is_weighted:
        steps.build("weights/periodicity")
    for name in ("events", "gaps", "segments", "main_gaps"):
        steps.connection.unregister(name)  # Frees them before the next are made.
    return {name: steps.select(f"FROM {name}") for name in _RESULTS}
