"""The columns of a recommendation: the case, the plan, its times and the verdict."""

import pyarrow as pa

from pipeline.bmm.cases import CASES
from pipeline.bmm.stock.problem import STRATEGIES
from pipeline.bmm.tables.plan_columns import PLAN_COLUMNS
from pipeline.bmm.timing.total import BOTTLENECKS
from pipeline.columns import Column

_TEXT, _COUNT, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()

TIMING_COLUMNS = (
    Column("gm_read_bytes", _NUMBER, "Read from GM by the whole chip", "bytes"),
    Column("l2_read_bytes", _NUMBER, "Read from L2 without reaching GM", "bytes"),
    Column("gm_write_bytes", _NUMBER, "Written to GM before the kernel ends; the rest stays in L2", "bytes"),
    Column("t_mte2_gm", _NUMBER, "Load time that GM bandwidth accounts for", "µs"),
    Column("t_mte2_l2", _NUMBER, "Further load time, set by L2, one core's cap or short rows", "µs"),
    Column("t_mte2", _NUMBER, "Their sum", "µs"),
    Column("dma_cmd_count", _NUMBER, "MTE2 commands of the busiest core"),
    Column("t_dma_cmd", _NUMBER, "dma_cmd_count x T_cmd, which adds to t_mte2", "µs"),
    Column("t_mte1", _NUMBER, "L1 to L0 time of the busiest core", "µs"),
    Column("cube_flops", _NUMBER, "Of the whole chip, with MergeBatch's redundant work", "flops"),
    Column("t_mmad", _NUMBER, "Cube time of the busiest core; vector time for Special", "µs"),
    Column("fixpipe_bytes", _NUMBER, "Written by the whole chip; a StreamK partial sum counts 4", "bytes"),
    Column("t_fixpipe", _NUMBER, "Write-out time of the busiest core", "µs"),
    Column("t_scalar", _NUMBER, "Time to issue its instructions", "µs"),
    Column("t_gm", _NUMBER, "GM time of reads and writes together", "µs"),
    Column("t_reduce", _NUMBER, "StreamK's barrier and reduction; what is not hidden is part of t_drain", "µs"),
    Column("t_vector", _NUMBER, "A quantised case's stage on the vector cores, with its loads and stores", "µs"),
    Column("t_launch", _NUMBER, "Launch cost", "µs"),
    Column("t_fill", _NUMBER, "Until the slowest stage can start", "µs"),
    Column("t_steady", _NUMBER, "The slowest stage", "µs"),
    Column("t_stall", _NUMBER, "Time that the slowest stage waits for a buffer or another stage", "µs"),
    Column("t_drain", _NUMBER, "From the slowest stage's end to the last write", "µs"),
    Column("t_total", _NUMBER, "t_launch + t_fill + t_steady + t_stall + t_drain", "µs"),
    Column("bottleneck", _TEXT, f"One of {', '.join(BOTTLENECKS)}"),
)
FOOTPRINT_COLUMNS = tuple(
    Column(f"{buffer.lower()}_bytes", _NUMBER, f"What the plan occupies in {buffer}, with all its stages", "bytes")
    for buffer in ("L1", "L0A", "L0B", "L0C", "BT", "UB")
)
VERDICT_COLUMNS = (
    Column("feasible", _FLAG, "The plan breaks no limit"),
    Column("violations", _TEXT, "The limits that it breaks, joined by ;"),
    Column("bound_type", _TEXT, "compute, memory, write-out or reduce"),
    Column("advice", _TEXT, "The bottleneck, and a change with what it saves"),
    Column("t_roofline", _NUMBER, "No plan is faster: the longer of peak compute and compulsory GM traffic", "µs"),
    Column("ai_full", _NUMBER, "2MNK / (MK + KN + MN)", "flops an element"),
    Column("balance_point", _NUMBER, "The ai_full above which this dtype is compute-bound", "flops an element"),
)
VENDOR_COLUMNS = (
    Column("vendor_branch", _TEXT, "The stock operator's choice, under our branch names"),
    Column("vendor_strategy", _TEXT, f"The same under its own: {', '.join(STRATEGIES)}"),
    Column("vendor_stand_in", _FLAG, "Its rules for this chip are unknown, or it refuses the case, so ours are used"),
    Column("vendor_base_m", _COUNT, "Rows of its L0 tile", "elements"),
    Column("vendor_base_n", _COUNT, "Columns of its L0 tile", "elements"),
    Column("vendor_base_k", _COUNT, "K of its cube instruction", "elements"),
    Column("vendor_t_total", _NUMBER, "The model's time for its plan", "µs"),
    Column("speedup_vs_vendor", _NUMBER, "vendor_t_total / t_total"),
    Column("speedup_low", _NUMBER, "The low end of its range, which holds the real ratio at least four times in five"),
    Column("speedup_high", _NUMBER, "The high end"),
    Column("rests_on", _TEXT, "The parameter whose doubt widens that range most, or vendor_stand_in"),
    Column(
        "expected_us",
        _NUMBER,
        "The stock plan's time, or in `evaluate` this plan's, with what the row's timing method adds",
        "µs",
    ),
)
ALTERNATIVE_COLUMNS = (
    Column(
        "deployable_t_total",
        _NUMBER,
        "The case's fastest plan that the stock kernels run with other tiling values",
        "µs",
    ),
    Column("rival_branch", _TEXT, "The fastest other branch; ToMatmul and the two ASW_Basic count as one"),
    Column("rival_t_total", _NUMBER, "The time of its best plan", "µs"),
    Column("branch_margin_pct", _NUMBER, "How much slower that is than this plan; negative if it is faster", "%"),
)
RESULT_COLUMNS = (
    *CASES.columns,
    Column("rank", pa.int32(), "1 is the model's best plan for the case"),
    Column("is_vendor", _FLAG, "The plan is the stock operator's"),
    *PLAN_COLUMNS,
    *TIMING_COLUMNS,
    *FOOTPRINT_COLUMNS,
    *VERDICT_COLUMNS,
    *VENDOR_COLUMNS,
    *ALTERNATIVE_COLUMNS,
)
