"""The normalized event table that the simulator and every trace reader produce."""

import numpy as np
import pyarrow as pa

from pipeline.columns import Column, TableSchema

# In memory, a column over one of these vocabularies always has the whole tuple as its dictionary,
# so its indices are stable codes.
SUBCORES = ("AIC", "AIV0", "AIV1")
PIPES = ("SCALAR", "MTE1", "MTE2", "MTE3", "CUBE", "VECTOR", "FIXP", "SCALARLDST", "FLOWCTRL", "PUSHQ", "ALL", "CACHE")
KINDS = ("work", "wait", "sync", "mark")
MEMORIES = ("GM", "L1", "L0A", "L0B", "L0C", "BT", "UB")

# Regular expressions for whole mnemonics in capitals, by which both the readers and the analysis know them.
MNEMONICS = {
    "PIPE_BARRIER_OPS": "BAR|BARRIER|PIPE_?BARRIER",
    "CORE_BARRIER_OPS": "SYNC_ALL",
    "VECTOR_FUNCTION_OPS": "VFI?(?:_SIMT)?",
}
# The vocabulary of each CODED column.
VOCABULARIES = {
    "subcore": SUBCORES,
    "pipe": PIPES,
    "kind": KINDS,
    "waits_for": PIPES,
    "waits_for_subcore": SUBCORES,
    "src_mem": MEMORIES,
    "dst_mem": MEMORIES,
}

CODED = pa.dictionary(pa.int8(), pa.string())
TEXT = pa.dictionary(pa.int32(), pa.string())

EVENTS = TableSchema(
    "events",
    "an instruction, or a mark of a cache miss or a full queue",
    (
        Column("run_id", TEXT, "The run"),
        Column("core", pa.int16(), "AI Core number"),
        Column("subcore", CODED, "AIC, AIV0 or AIV1"),
        Column("pipe", CODED, f"One of {', '.join(PIPES)}. VECTOR is all vector units together"),
        Column("unit", TEXT, "The unit within VECTOR where the source names it: RVECEX, RVECLD, RVECST, SIMT, ..."),
        Column("op", TEXT, "Mnemonic; for a mark ICACHE_MISS, ICACHE_REFILL, DCACHE_MISS, DCACHE_REFILL or QUEUE_FULL"),
        Column(
            "kind",
            CODED,
            "work keeps its pipe busy; wait is time blocked; sync is an instruction that does neither (SET_FLAG, "
            "a register move queued on a transfer pipe, the span of a vector function); mark is no instruction",
        ),
        Column("start_tick", pa.int64(), "When it was issued, so work queued on one pipe overlaps", "ticks"),
        Column("end_tick", pa.int64(), "When it ended; the interval is half-open", "ticks"),
        Column("waits_for", CODED, "For a wait, the pipe that releases it; ALL for a barrier"),
        Column("waits_for_subcore", CODED, "For a wait on another sub-core of the same core, that sub-core"),
        Column("pc", pa.int64(), "Program counter"),
        Column("bytes", pa.int64(), "Data moved", "bytes"),
        Column("rows", pa.int32(), "Contiguous runs in a transfer"),
        Column("src_mem", CODED, f"Source of a transfer: one of {', '.join(MEMORIES)}"),
        Column("dst_mem", CODED, "Destination of a transfer"),
        Column("m", pa.int32(), "Rows of a cube instruction", "elements"),
        Column("n", pa.int32(), "Columns of a cube instruction; length of a vector one", "elements"),
        Column("k", pa.int32(), "Depth of a cube instruction", "elements"),
        Column("dtype", TEXT, "Input type of a cube or vector instruction"),
        Column("dispatch_tick", pa.int64(), "When the scalar unit queued it", "ticks"),
        Column("bank_conflicts", pa.int32(), "UB bank conflicts, reads and writes together"),
        Column("weight", pa.int64(), "Events of the whole run that it stands for: 1 unless the run skips ahead"),
    ),
)


def coded(codes: np.ndarray, vocabulary: tuple[str, ...]) -> pa.DictionaryArray:
    """A CODED column from indices into a vocabulary. A negative index is null."""
    indices = pa.array(codes.astype(np.int8, copy=False), mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, pa.array(vocabulary, pa.string()), safe=False)
