"""How the stored time of a run that skips ahead maps to the whole run's."""

import pyarrow as pa

from pipeline.columns import Column, TableSchema

STRETCHES = TableSchema(
    "stretches",
    "a stretch of a sub-core's stored time in a run that skips ahead, with the time that it stands for",
    (
        Column("run_id", pa.string(), "The run"),
        Column("core", pa.int16(), "AI Core number"),
        Column("subcore", pa.string(), "AIC, AIV0 or AIV1"),
        Column("start_tick", pa.int64(), "Its start, on the clock of events and bubbles", "ticks"),
        Column("end_tick", pa.int64(), "Its end", "ticks"),
        Column("whole_start_tick", pa.int64(), "Its start in the whole run, as in the metrics", "ticks"),
        Column("whole_end_tick", pa.int64(), "Its end there", "ticks"),
    ),
)
