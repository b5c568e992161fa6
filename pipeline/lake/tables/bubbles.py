"""The tables of bubbles, their periods, and the findings."""

import pyarrow as pa

from pipeline.columns import Column, TableSchema
from pipeline.events import CODED, TEXT

_NAME, _COUNT, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_RUN = Column("run_id", _NAME, "The run")
_CORE = Column("core", pa.int16(), "AI Core number")

BUBBLES = TableSchema(
    "bubbles",
    "an idle stretch of a main pipe: CUBE on an AIC, VECTOR on an AIV",
    (
        Column("run_id", TEXT, "The run"),
        _CORE,
        Column("subcore", CODED, "AIC, AIV0 or AIV1"),
        Column("start_tick", _COUNT, "When the main pipe became idle", "ticks"),
        Column("end_tick", _COUNT, "When it worked again; the interval is half-open", "ticks"),
        Column("category", CODED, "DATA_STALL, STRUCTURAL, ..., or UNATTRIBUTED"),
        Column("subtype", CODED, "D_MTE2_WAIT, S_COLD_START, ..."),
        Column("blocked_by", CODED, "The pipe that the main pipe waited for"),
        Column("root_pipe", CODED, "The pipe at the end of the chain of waits, for most of the bubble"),
        Column("root_subcore", CODED, "The sub-core of that pipe"),
        Column("evidence", CODED, "How the cause was found: flag, timing, coverage or none"),
        Column("optimizable", _FLAG, "A change to the kernel can remove bubbles of this subtype"),
        Column("pc", _COUNT, "Of the instruction that was delayed; empty after the last one"),
        Column("op", TEXT, "Its mnemonic"),
        Column("weight", _NUMBER, "The whole run idles for this many times its length: 1 unless the run skips ahead"),
    ),
)

BUBBLE_SUMMARY = TableSchema(
    "bubble_summary",
    "the bubbles of one subtype and root pipe, on a run's cube sub-cores or on its vector ones",
    (
        _RUN,
        Column("main_pipe", _NAME, "CUBE or VECTOR"),
        Column("is_leading", _FLAG, "This side sets the run's speed"),
        Column("category", _NAME, "As in bubbles"),
        Column("subtype", _NAME, "As in bubbles"),
        Column("root_pipe", _NAME, "As in bubbles"),
        Column("optimizable", _FLAG, "As in bubbles"),
        Column("bubbles", _COUNT, "How many"),
        Column("bubble_ticks", _COUNT, "Their sum over the side's sub-cores", "ticks"),
        Column("ticks_per_subcore", _NUMBER, "Their mean over those, comparable with the run's total_ticks", "ticks"),
        Column("share", _NUMBER, "ticks_per_subcore over the run's time"),
        Column("longest_ticks", _COUNT, "The longest of them", "ticks"),
    ),
)

PERIODICITY = TableSchema(
    "periodicity",
    "a sub-core",
    (
        _RUN,
        _CORE,
        Column("subcore", _NAME, "AIC, AIV0 or AIV1"),
        Column(
            "pattern", _NAME, "periodic, sporadic, stall_free, cold_start_dominant, tail_dominant or too_few_repeats"
        ),
        Column("period_ticks", _NUMBER, "The shortest repeat of its instructions and stalls", "ticks"),
        Column("period_instructions", _COUNT, "Main-pipe instructions in one repeat"),
        Column("repeats", _COUNT, "Intervals that match the period"),
        Column("phase_spread", _NUMBER, "Their standard deviation over the period"),
        Column("outer_period_ticks", _NUMBER, "The next longer repeat, in a nested loop", "ticks"),
    ),
)

DIAGNOSES = TableSchema(
    "diagnoses",
    "a finding",
    (
        _RUN,
        Column("rank", pa.int32(), "1 is what to look at first"),
        Column("rule", _NAME, "The rule's name"),
        Column(
            "severity",
            _NAME,
            "fault: something to fix; limit: a pipe that sets the speed; note: what the data cannot say",
        ),
        Column("title", _NAME, "The finding in a few words"),
        Column("subtype", _NAME, "The bubble subtype that it is about, if any"),
        Column("guide", _NAME, "The same issue in the performance guides of CANN's ops-simulator skill"),
        Column("gain_share", _NUMBER, "The most that the fix can save, as a share of the run"),
        Column("gain_ticks", _COUNT, "The same as time", "ticks"),
        Column("evidence", _NAME, "The figures behind it"),
        Column("advice", _NAME, "The fix"),
    ),
)
