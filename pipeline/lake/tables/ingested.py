"""What comes with simulator output besides its events."""

import pyarrow as pa

from pipeline.columns import Column, TableSchema

VENDOR_SUMMARIES = TableSchema(
    "vendor_summaries",
    "a figure of the vendor's summary.json or aicore_utilization.json, unchanged; or of pipe times from a chip",
    (
        Column("run_id", pa.string(), "The run"),
        Column(
            "key",
            pa.string(),
            "The dotted JSON path, with list items as .0, .1; "
            "or aicore_utilization.<core>.<sub-core>.<start_us, duration_us or percent>",
        ),
        Column("value", pa.float64(), "The figure, if it is a number"),
        Column("text", pa.string(), "The figure, if it is text. Both are empty for a JSON null"),
    ),
)

SOURCE_LINES = TableSchema(
    "source_lines",
    "a program counter whose place in the source is known",
    (
        Column("run_id", pa.string(), "The run"),
        Column("pc", pa.int64(), "Program counter, as in events"),
        Column("file", pa.string(), "The innermost file that is not one of the toolkit's headers"),
        Column("line", pa.int32(), "Line in that file"),
        Column("function", pa.string(), "The function, where the source names it"),
    ),
)

INGEST_ACCOUNTING = TableSchema(
    "ingest_accounting",
    "the events of one input file that had one outcome",
    (
        Column("run_id", pa.string(), "The run"),
        Column("file", pa.string(), "The input file"),
        Column("dialect", pa.string(), "Its format; empty for a copy, which is not read"),
        Column("events_read", pa.int64(), "All events in the file: the sum of `events` over its rows"),
        Column("outcome", pa.string(), "stored, or the reason why they were left out"),
        Column("events", pa.int64(), "Events with this outcome"),
    ),
)
