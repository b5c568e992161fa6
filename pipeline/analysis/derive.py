"""From events to metrics, bubbles, periodicity and findings. The logic is in sql/; this is the order of its steps."""

from collections.abc import Mapping, Sequence

import duckdb
import pyarrow as pa

from pipeline.analysis import settings
from pipeline.analysis.cores import Cores
from pipeline.analysis.findings import findings
from pipeline.analysis.inputs import CodedEvents, run_context
from pipeline.analysis.steps import analysis_steps, audit, expect_few_rows
from pipeline.events import EVENTS, MEMORIES, PIPES, SUBCORES
from pipeline.hardware.devices import Device
from pipeline.lake.steps import Steps
from pipeline.lake.tables.bubbles import BUBBLE_SUMMARY, BUBBLES, DIAGNOSES, PERIODICITY
from pipeline.lake.tables.metrics import CORE_METRICS, PATH_METRICS, PIPE_METRICS, RUN_METRICS
from pipeline.lake.tables.runs import RUNS

DERIVED = (CORE_METRICS, PIPE_METRICS, PATH_METRICS, RUN_METRICS, BUBBLES, BUBBLE_SUMMARY, PERIODICITY, DIAGNOSES)
_BOUND = pa.schema(RUN_METRICS.arrow.field(name) for name in ("bound", "bound_util", "dominant_pipe", "dominant_util"))

# Steps in one tuple run as one statement. These take a few cores at a time.
_CORE_STEPS = (
    "metrics/instruction_counts",
    "intervals/tracks",
    "metrics/vector_calls",
    ("bubbles/lane_entries", "intervals/gaps", "bubbles/flagged_gaps"),
    ("bubbles/released_gaps", "intervals/segments"),
    "intervals/state_ticks",
    "bubbles/state_roots",
    "bubbles/bubble_roots",
    ("bubbles/sibling_roots", "bubbles/labelled_bubbles"),
    "bubbles/bubbles",
    "bubbles/bubble_totals",
    "metrics/quiet_spans",
    "periodicity/stalls",
    "periodicity/instruction_loops",
)
# Where a run skips ahead, these come next, and replace tables of its stored time with those of the whole run.
_WEIGHT_STEPS = (
    *("weights/track_stretches", "weights/state_ticks", "weights/labelled_bubbles", "weights/bubbles"),
    *("weights/bubble_totals", "weights/instruction_counts", "weights/tracks"),
)
_SUM_STEPS = (
    "metrics/busy_patterns",
    "metrics/pipe_metrics",
    ("metrics/cube_vector_overlap", "metrics/core_metrics"),
    ("periodicity/loop_levels", "periodicity/periodicity"),
)
# Each has the columns `run` and `core`.
_OF_ALL_CORES = (
    *("instruction_counts", "vector_calls", "quiet_spans", "bubble_totals"),
    *("core_metrics", "pipe_metrics", "periodicity", "bubbles"),
)
_RUN_STEPS = (
    "metrics/leading_sides",
    "bubbles/bubble_summary",
    "metrics/path_metrics",
    "metrics/run_counts",
    "metrics/vector_counts",
    "metrics/run_metrics",
    "diagnosis/summary_metrics",
    "diagnosis/stall_shares",
    "diagnosis/ceilings",
    "diagnosis/facts",
)


def analyze_runs(
    connection: duckdb.DuckDBPyConnection,
    tables: Mapping[str, pa.Table],
    thresholds: settings.Thresholds | None = None,
    devices: Sequence[Device] = (),
) -> dict[str, pa.Table]:
    """Every derived table, from `runs` and any of `events`, `stretches`, `vendor_summaries` and `run_plans`.

    A call has a fixed cost, so pass many runs at once. `devices` are the chips of these runs that are not bundled.
    Raises AuditError if the results contradict each other.
    """
    runs = RUNS.conform(tables["runs"])
    run_ids = runs["run_id"].combine_chunks()
    events = CodedEvents(EVENTS.conform(tables.get("events", EVENTS.arrow.empty_table())), run_ids)
    with analysis_steps(connection, thresholds) as steps:
        steps.provide(run_context({**tables, "runs": runs}, run_ids, devices) | events.name_tables())
        steps.provide({"event_times": events.times, "subtypes": _subtype_table()})
        steps.build("intervals/run_windows")
        audit(steps, "windows_fit", run_ids)
        steps.build("metrics/op_roles")
        results = _analyze_cores(steps, events.cores)
        if len(tables.get("stretches", ())):
            steps.build("weights/run_windows")
        expect_few_rows(steps)
        steps.build(*_RUN_STEPS)
        audit(steps, "time_adds_up", run_ids)
        results[DIAGNOSES.name] = findings(steps)
        results |= {
            schema.name: steps.select(f"FROM {schema.name}") for schema in DERIVED if schema.name not in results
        }
    vocabularies = _vocabularies(run_ids, events.ops)
    return {schema.name: _with_names(results[schema.name], schema.arrow, vocabularies) for schema in DERIVED}


def summary_bound(
    connection: duckdb.DuckDBPyConnection, tables: Mapping[str, pa.Table], thresholds: settings.Thresholds | None
) -> pa.Table:
    """The columns of run_metrics that name the bound, from `runs` and `vendor_summaries` alone."""
    runs = RUNS.conform(tables["runs"])
    run_ids = runs["run_id"].combine_chunks()
    with analysis_steps(connection, thresholds) as steps:
        steps.provide(run_context({**tables, "runs": runs}, run_ids, ()))
        expect_few_rows(steps)
        steps.build("diagnosis/summary_metrics")
        found = steps.select("SELECT *, dominant_util AS bound_util FROM summary_metrics WHERE bound IS NOT NULL")
    return _with_names(found, _BOUND, _vocabularies(run_ids, pa.array([])))


def _analyze_cores(steps: Steps, cores: Cores) -> dict[str, pa.Table]:
    """The tables of _OF_ALL_CORES, which it also leaves in the session."""
    pieces: dict[str, list[pa.Table]] = {name: [] for name in _OF_ALL_CORES}
    for inputs in cores.slices():
        steps.provide(inputs)
        if inputs["events"]["weight"].null_count == len(inputs["events"]):
            steps.build(*_CORE_STEPS, *_SUM_STEPS)
        else:
            steps.execute(steps.sql("weights/macros"))
            steps.build(*_CORE_STEPS, *_WEIGHT_STEPS, *_SUM_STEPS, "weights/periodicity")
        for name, tables in pieces.items():
            tables.append(steps.select(f"FROM {name}"))
    steps.connection.execute("".join(f"DROP TABLE {name};" for name in pieces))
    joined = {name: cores.with_twins(pa.concat_tables(tables)) for name, tables in pieces.items()}
    steps.provide(joined)
    return joined


def _subtype_table() -> pa.Table:
    return pa.Table.from_pylist([entry | {"subtype": code} for code, entry in enumerate(settings.subtypes())])


def _vocabularies(run_ids: pa.Array, ops: pa.Array) -> dict[str, pa.Array]:
    """For each column that the SQL leaves as codes, the names that they stand for."""
    columns = {
        PIPES: ("pipe", "main_pipe", "blocked_by", "root_pipe", "top_root_pipe", "dominant_pipe"),
        (*PIPES, "none"): ("bound",),
        SUBCORES: ("subcore", "root_subcore", "critical_subcore"),
        MEMORIES: ("src_mem", "dst_mem"),
        settings.categories(): ("category", "top_category"),
        settings.subtype_names(): ("subtype", "top_subtype"),
        settings.EVIDENCE: ("evidence",),
    }
    return {"run_id": run_ids, "op": ops} | {
        name: pa.array(words) for words, names in columns.items() for name in names
    }


def _with_names(table: pa.Table, schema: pa.Schema, vocabularies: dict[str, pa.Array]) -> pa.Table:
    table = table.rename_columns({"run": "run_id"})
    columns = []
    for field in schema:
        column = table[field.name]
        if field.name in vocabularies and column.type != pa.string():
            index_type = field.type.index_type if pa.types.is_dictionary(field.type) else pa.int32()
            column = pa.DictionaryArray.from_arrays(column.cast(index_type).combine_chunks(), vocabularies[field.name])
        columns.append(column.cast(field.type))
    return pa.Table.from_arrays(columns, schema=schema)
