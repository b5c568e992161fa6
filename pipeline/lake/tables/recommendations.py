"""The plans that were timed for each case, and the model's view of each run."""

import pyarrow as pa

from pipeline.bmm.tables.result_columns import ALTERNATIVE_COLUMNS, RESULT_COLUMNS, VENDOR_COLUMNS
from pipeline.columns import Column, TableSchema
from pipeline.lake.tables.runs import CASE_KEY, RUNS

_RUN_COLUMNS = {column.name: column for column in RUNS.columns}

RECOMMENDATIONS = TableSchema(
    "recommendations",
    "a plan for a case",
    (
        *(_RUN_COLUMNS[name] for name in ("run_id", "case_key", "family", "variant", "device", "status")),
        *RESULT_COLUMNS,
        Column("is_pick", pa.bool_(), "The case's fastest timed plan, else its best simulated one, else the model's"),
        Column("is_user_plan", pa.bool_(), "The case file gave this plan"),
        Column("sim_us", pa.float64(), "Simulated time, to set beside the modelled t_total", "µs"),
        Column("vendor_sim_us", pa.float64(), "Simulated time of the stock operator's plan", "µs"),
        Column("sim_speedup_vs_vendor", pa.float64(), "vendor_sim_us / sim_us"),
        Column("sim_speedup_low", pa.float64(), "Its low end: as far below it as speedup_low is below the model's"),
        Column("sim_speedup_high", pa.float64(), "Its high end"),
        Column("is_measured", pa.bool_(), "This is the pick because it was the fastest of the plans timed on the chip"),
        Column("timed_us", pa.float64(), "This plan's time on the chip, from `measurements`", "µs"),
        Column("vendor_timed_us", pa.float64(), "The stock operator's, if the same method timed it", "µs"),
        Column("user_columns", pa.string(), "The case file's other columns, as a JSON object"),
    ),
)

RUN_PLANS = TableSchema(
    "run_plans",
    "a run whose case and plan are known, with the model's timing",
    (
        _RUN_COLUMNS["run_id"],
        CASE_KEY,
        *(
            column
            for column in RESULT_COLUMNS
            if column.name not in ("rank", "is_vendor") and column not in (*VENDOR_COLUMNS, *ALTERNATIVE_COLUMNS)
        ),
    ),
)
