"""From events to metrics, bubbles, periodicity and findings. The logic is in sql/; this is the order of its steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import duckdb
import pyarrow as pa

from pipeline.analysis import settings
from pipeline.analysis.findings import findings, findings_step
from pipeline.analysis.inputs import CodedEvents, run_context
from pipeline.analysis.steps import analysis_steps, audit, expect_few_rows
from pipeline.analysis.timeline.order import USUAL_STEPS, analyze_cores
from pipeline.analysis.two_threads import Aside
from pipeline.events import MEMORIES, PIPES, SUBCORES
from pipeline.hardware.devices import Device
from pipeline.lake.tables.bubbles import BUBBLE_SUMMARY, BUBBLES, DIAGNOSES, PERIODICITY
from pipeline.lake.tables.metrics import CORE_METRICS, PATH_METRICS, PIPE_METRICS, RUN_METRICS
from pipeline.lake.tables.runs import RUNS

_SUMS = (CORE_METRICS, PIPE_METRICS, PATH_METRICS, RUN_METRICS, BUBBLE_SUMMARY, PERIODICITY, DIAGNOSES)
_BOUND = pa.schema(RUN_METRICS.arrow.field(name) for name in ("bound", "bound_util", "dominant_pipe", "dominant_util"))

_CONTEXT_STEPS = (Aside("diagnosis/summary_metrics"), Aside("diagnosis/estimates"), Aside("diagnosis/backgrounds"))
_RUN_STEPS = (
    Aside("metrics/vector_counts"),
    "metrics/leading_sides",
    Aside("metrics/run_counts"),
    Aside("metrics/path_metrics"),
    "bubbles/bubble_summary",
    Aside("audits/time_adds_up"),
    "metrics/run_shares",
    Aside("metrics/run_metrics"),
    "diagnosis/stall_shares",
    "diagnosis/ceilings",
    Aside("diagnosis/facts"),
)


def analyze_runs(
    connection: duckdb.DuckDBPyConnection,
    tables: Mapping[str, pa.Table],
    thresholds: settings.Thresholds | None = None,
    devices: Sequence[Device] = (),
    two_threads: bool = False,
) -> dict[str, pa.Table]:
    """Every derived table, from `runs` and any of `events`, `stretches`, `vendor_summaries` and `run_plans`.

    A call has a fixed cost, so pass many runs at once. `devices` are the chips of these runs that are not bundled.
    Raises AuditError if the results contradict each other.
    """
    bubbles, others = analyze_in_parts(connection, tables, [tables], thresholds, devices, two_threads)
    return bubbles | others


def analyze_in_parts(
    connection: duckdb.DuckDBPyConnection,
    tables: Mapping[str, pa.Table],
    parts: Iterable[Mapping[str, pa.Table]],
    thresholds: settings.Thresholds | None = None,
    devices: Sequence[Device] = (),
    two_threads: bool = False,
) -> Iterator[dict[str, pa.Table]]:
    """The same where `events` and `stretches` come in one or more parts, each with whole runs, to bound the memory.

    It gives the bubbles of each part, and then the other tables.
    """
    runs = RUNS.conform(tables["runs"])
    run_ids = runs["run_id"].combine_chunks()
    with analysis_steps(connection, thresholds, two_threads) as steps:
        steps.provide({"subtypes": _subtype_table()} | run_context({**tables, "runs": runs}, run_ids, devices))
        steps.build(*_CONTEXT_STEPS)
        pieces = []
        for part in parts:
            events = CodedEvents(part, run_ids)
            pieces.append(analyze_cores(steps, events, run_ids))
            vocabularies = _vocabularies(run_ids, events.ops)
            del part, events  # Before the next events are made.
            yield {BUBBLES.name: _with_names(pieces[-1].pop(BUBBLES.name), BUBBLES.arrow, vocabularies)}
        results = {name: pa.concat_tables(piece[name] for piece in pieces) for name in pieces[0]}
        steps.provide(results)
        expect_few_rows(steps)
        steps.build(*_RUN_STEPS)
        audit(steps, "time_adds_up", run_ids)
        results |= {
            table.name: steps.select(f"FROM {table.name}") for table in (PATH_METRICS, BUBBLE_SUMMARY, RUN_METRICS)
        }
        results[DIAGNOSES.name] = findings(steps)
    yield {schema.name: _with_names(results[schema.name], schema.arrow, vocabularies) for schema in _SUMS}


def prepare(connection: duckdb.DuckDBPyConnection, thresholds: settings.Thresholds | None) -> None:
    """Does ahead what the first analysis with `two_threads` on this connection would have to."""
    with analysis_steps(connection, thresholds, two_threads=True) as steps:
        steps.parse(*_CONTEXT_STEPS, *USUAL_STEPS, *_RUN_STEPS, findings_step(steps))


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
