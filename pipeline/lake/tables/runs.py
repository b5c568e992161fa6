"""The runs table. Its file is written last, and commits a batch."""

import pyarrow as pa

from pipeline.columns import Column, TableSchema

CASE_KEY = Column("case_key", pa.string(), "A hash of the case's shape, types and variant; the same in every sweep")

RUNS = TableSchema(
    "runs",
    "a kernel execution",
    (
        Column("run_id", pa.string(), "A hash of everything that determines the result"),
        Column("case_id", pa.string(), "The case, where it is known"),
        CASE_KEY,
        Column("family", pa.string(), "The shape family of the case"),
        Column("variant", pa.string(), "The device and parameter values that the sweep crossed the case with, if any"),
        Column("source", pa.string(), "embedded, vendor_sim or silicon"),
        Column("backend", pa.string(), "What produced it: embedded, npusim, msprof, or the format of an ingested file"),
        Column("device", pa.string(), "The SKU; empty where the data does not name its chip"),
        Column("clock_mhz", pa.float64(), "Ticks in a microsecond", "MHz"),
        Column("status", pa.string(), "ok, failed or skipped"),
        Column("error", pa.string(), "Why it failed or was skipped"),
        Column("origin", pa.string(), "The file or folder that it came from"),
        Column("plan_rank", pa.int32(), "1 is the model's best plan"),
        Column("is_vendor", pa.bool_(), "The plan is the stock operator's"),
        Column("total_ticks", pa.int64(), "From the first instruction's start to the last one's end", "ticks"),
        Column("total_us", pa.float64(), "The same as time", "µs"),
        Column("event_count", pa.int64(), "Events that the run produced; an estimate if timed_share is below 1"),
        Column("events_stored", pa.bool_(), "Its events were stored and analysed"),
        Column("accuracy", pa.string(), "The user's program's own verdict on its result"),
        Column("skips_ahead", pa.bool_(), "It has more events than --max-events, so a sample stands for the rest"),
        Column("timed_share", pa.float64(), "Of such a run's instructions, those simulated for its total; 1 is exact"),
        Column("timed_doubt", pa.float64(), "An estimate of that total's error, as a share of it; not a bound"),
        Column("sample_events", pa.int64(), "The events that were stored of such a run"),
    ),
)
