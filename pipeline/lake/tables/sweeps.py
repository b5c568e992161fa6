"""What each sweep was asked to do, with which figures, and how far it got."""

import pyarrow as pa

from pipeline.columns import Column, TableSchema

SWEEPS = TableSchema(
    "sweeps",
    "a sweep, or a set of ingested files",
    (
        Column("kind", pa.string(), "sweep or ingest"),
        Column("complete", pa.bool_(), "It ran to its end. False while it runs and after it was stopped"),
        Column("started_at", pa.timestamp("us"), "When it was first started", "UTC"),
        Column("finished_at", pa.timestamp("us"), "When it became complete", "UTC"),
        Column("pruned_at", pa.timestamp("us"), "When prune dropped its events and bubbles", "UTC"),
        Column("origin", pa.string(), "The sweep file, case file or folders that it was given"),
        Column("config", pa.string(), "The text of the sweep file"),
        Column("fingerprint", pa.string(), "A hash of everything that determines the results"),
        Column("cases_digest", pa.string(), "A hash of the cases, and of the user's plans"),
        Column("device", pa.string(), "The SKUs, joined by commas"),
        Column("parameter_set", pa.string(), "The name or file of the parameters; sweep_parameters has the values"),
        Column("parameters_digest", pa.string(), "A hash of the devices' figures and the parameter values"),
        Column("backend", pa.string(), "embedded, npusim or msprof"),
        Column("backend_version", pa.string(), "A hash of the simulator's code, or of the user's program and options"),
        Column("model_version", pa.string(), "A hash of the model's code"),
        Column("analysis_version", pa.string(), "A hash of the SQL and thresholds that the sweep ran with"),
        Column("npupipe_version", pa.string(), "The release that wrote it"),
        Column("top", pa.int32(), "How many of the model's best plans were timed for each case"),
        Column("deployable", pa.bool_(), "Its picks keep to plans that the stock kernels run"),
        Column("max_events", pa.int64(), "The most events that were stored of one run"),
        Column("case_count", pa.int64(), "Cases to run, each variant counted"),
    ),
)

SWEEP_PARAMETERS = TableSchema(
    "sweep_parameters",
    "a parameter or device figure that a sweep used",
    (
        Column("variant", pa.string(), "The device and parameter values that the sweep crossed its cases with, if any"),
        Column("device", pa.string(), "The SKU"),
        Column("parameter", pa.string(), "Its name, such as t_cmd_ns or l1_size"),
        Column("value", pa.float64(), "Its value, in the unit of its name; sizes are bytes"),
        Column("status", pa.string(), "datasheet, assumed or fitted"),
        Column("origin", pa.string(), "Where the value came from"),
    ),
)
