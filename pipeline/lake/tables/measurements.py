"""Timed cases from measurement tables and profiles, and what became of each row of those files."""

import pyarrow as pa

from pipeline.bmm.cases import CASES
from pipeline.bmm.tables.plan_columns import PLAN_COLUMNS
from pipeline.columns import Column, TableSchema

SOURCES = ("silicon", "vendor_sim", "embedded")

MEASUREMENTS = TableSchema(
    "measurements",
    "a kernel that was timed on a case, by one method",
    (
        *CASES.columns,
        Column("family", pa.string(), "The file's own grouping of its cases, if it has one"),
        Column("device", pa.string(), "The SKU"),
        Column("source", pa.string(), "silicon, vendor_sim or embedded"),
        Column("method", pa.string(), "How it was timed; by default the file's name and the type of A"),
        Column("measured_us", pa.float64(), "Median of the timings that were used", "µs"),
        Column("spread_us", pa.float64(), "Their median distance from that median", "µs"),
        Column("calls", pa.int64(), "Rows of the file that time this case"),
        Column("samples", pa.int64(), "Those that were used"),
        Column("origin", pa.string(), "The file"),
        Column("transposes_assumed", pa.bool_(), "A profile's shapes fit more than one choice of transposes"),
        Column("block_dim", pa.float64(), "Cores that the profiled kernel launched"),
        Column("aicore_us", pa.float64(), "A cube core's time in the kernel, as profiled", "µs"),
        Column("mac_us", pa.float64(), "Of that, time with CUBE busy", "µs"),
        Column("mte1_us", pa.float64(), "Of that, time with MTE1 busy", "µs"),
        Column("mte2_us", pa.float64(), "Of that, time with MTE2 busy", "µs"),
        Column("fixp_us", pa.float64(), "Of that, time with FIXP busy", "µs"),
        Column("scalar_us", pa.float64(), "Of that, time with SCALAR busy", "µs"),
        Column("vector_us", pa.float64(), "A vector core's time with VECTOR busy, as profiled", "µs"),
        Column("mte3_us", pa.float64(), "A vector core's time with MTE3 busy, as profiled", "µs"),
        Column("kernel", pa.string(), "What was timed, in the file's words; empty for the stock operator"),
        Column("has_plan", pa.bool_(), "The plan columns describe that kernel. They hold only what the file stated"),
        Column("labels", pa.string(), "The file's other cells that tell this row from others of its case"),
        *(column for column in PLAN_COLUMNS if column.name not in ("plan_case_id", "plan_npu", "plan_op", "plan_note")),
    ),
)

MEASUREMENT_ACCOUNTING = TableSchema(
    "measurement_accounting",
    "the rows of a measurement table or profile that were used, or left out for one reason",
    (
        Column("origin", pa.string(), "The file"),
        Column(
            "reason",
            pa.string(),
            "used, warm_up, no_duration, absurd_duration, other_operator, other_matmul, unreadable_shapes, not_a_case",
        ),
        Column("row_count", pa.int64(), "A file's counts add up to its rows"),
    ),
)
