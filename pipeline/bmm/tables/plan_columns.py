"""Plans as users read and write them: the plan_ columns."""

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import PLAIN
from pipeline.bmm.plans import (
    BRANCHES,
    ITER_BATCH,
    SPECIAL,
    STREAM_K,
    STREAMED,
)
from pipeline.bmm.tables.texts import joined
from pipeline.columns import Column
from pipeline.errors import InputError, did_you_mean
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES
from pipeline.hardware.machine import Machine
from pipeline.records import Records, copied

_TEXT, _COUNT, _FLAG = pa.string(), pa.int64(), pa.bool_()

PLAN_COLUMNS = tuple(
    Column(f"plan_{name}", *rest)
    for name, *rest in (
        ("case_id", _TEXT, "The case"),
        ("branch", _TEXT, f"One of {', '.join(BRANCHES)}"),
        ("npu", _TEXT, "The SKU"),
        ("op", _TEXT, "The operator"),
        ("note", _TEXT, "What the plan needs that the stock kernels cannot do"),
        ("used_core_num", _COUNT, "Cube cores with work; vector cores for Special"),
        ("split_b", _COUNT, "Batch groups that run side by side"),
        ("m_cnt", _COUNT, "Work items along M"),
        ("n_cnt", _COUNT, "Work items along N"),
        ("grid_k", _COUNT, "K slices of every tile"),
        ("core_map", _TEXT, "Batch groups, M, N and K items, and the cores that they go to"),
        ("fold_batch", _FLAG, "The batch is folded into M"),
        ("b_core", _COUNT, "Batches that the busiest core works on"),
        ("merge_b0", _COUNT, "Batches stacked into one cube instruction"),
        ("single_core_m", _COUNT, "Rows of a work item", "elements"),
        ("single_core_n", _COUNT, "Columns of a work item", "elements"),
        ("single_core_k", _COUNT, "K of a work item", "elements"),
        ("k_l1", _COUNT, "K of one load into L1", "elements"),
        ("b_l1", _COUNT, "Batches in a work item"),
        ("b_l0", _COUNT, "Batches in one L0 stage"),
        ("l1_form", _TEXT, "IterBatch: a and b hold both operands, in one stage or more; c holds one; d streams both"),
        ("resident", _TEXT, "What L1 holds with all of K: a or b for an item, a_full or b_full for the whole kernel"),
        ("base_m", _COUNT, "Rows of the L0 tile", "elements"),
        ("base_n", _COUNT, "Columns of the L0 tile", "elements"),
        ("base_k", _COUNT, "K of one cube instruction", "elements"),
        ("l1_stages", _COUNT, "Buffers in L1; in UB for Special"),
        ("l1_stages_a", _COUNT, "Buffers of A in L1; 0 leaves that to l1_stages"),
        ("l1_stages_b", _COUNT, "The same for B"),
        ("l0_stages", _COUNT, "Buffers in L0A and in L0B"),
        ("l0c_stages", _COUNT, "Buffers in L0C"),
        ("loads_apart", _TEXT, "none, a, b or a+b: operands whose loads take a command for each matrix"),
        ("l2_policy_in", _TEXT, "allocate, non_allocate, or non_allocate_a or non_allocate_b for one operand"),
        ("l2_policy_out", _TEXT, "resident or direct_gm"),
        ("swizzle_w", _COUNT, "Tile rows in a band of the sliding window; 0 is row-major order"),
        ("workspace_bytes", _COUNT, "Partial tiles of StreamK", "bytes"),
        ("tail_strategy", _TEXT, "Last round: A0 as it is, A1a cut to fill it, A1b shared out again, B none is left"),
        ("tail_m_cnt", _COUNT, "Pieces of a last-round tile along M"),
        ("tail_n_cnt", _COUNT, "Pieces of a last-round tile along N"),
        ("tail_k_cnt", _COUNT, "K slices of a last-round tile"),
        ("tail_m_main", _COUNT, "Rows of such a piece; 0 if tiles are not cut", "elements"),
        ("tail_n_main", _COUNT, "Columns of such a piece", "elements"),
        ("tail_block_cnt", _COUNT, "Work items mod cores"),
        ("tail_wave_num", _COUNT, "Rounds"),
        ("fixpipe_unitflag", _FLAG, "FIXP starts while a tile's last cube instruction runs"),
        ("out_dtype_bytes", pa.float64(), "Size of an element that FIXP writes", "bytes"),
    )
)

# Each tuple is indexed by a code: for RESIDENT, 3 x hold_a + hold_b; for L2_POLICIES_IN, bypass_a + 2 x bypass_b.
RESIDENT = ("none", "b", "b_full", "a", "a+b", "a+b_full", "a_full", "a_full+b", "a_full+b_full")
L2_POLICIES_IN = ("allocate", "non_allocate_a", "non_allocate_b", "non_allocate")
LOADS_APART = ("none", "a", "b", "a+b")  # By apart_a + 2 x apart_b.
L2_POLICIES_OUT = ("resident", "direct_gm")
L1_FORMS = ("", "a", "b", "c", "d")
TAIL_STRATEGIES = ("A0", "A1a", "A1b", "B")
A0, A1A, A1B, RETILED = range(len(TAIL_STRATEGIES))

_OPERATORS = (
    "batch_mat_mul_v3", "transpose_batch_mat_mul", "grouped_matmul", "weight_quant_batch_matmul_v2",
    "quant_batch_matmul_v4", "quant_batch_matmul_v3",
)  # fmt: skip
_BRANCH_NAMES = {name.lower(): name for name in BRANCHES} | {
    "转matmul": "ToMatmul",
    "特殊分支": "Special",
    "asw": "ASW_Basic",
    "asw_basic_降核": "ASW_Basic_ReducedCores",
}


def branch_name(text: str) -> str:
    name = _BRANCH_NAMES.get(text.strip().lower())
    if name is None:
        raise InputError(f"unknown branch {text!r}{did_you_mean(text, BRANCHES)}; known: {', '.join(BRANCHES)}")
    return name


def named(codes: np.ndarray, names: tuple[str, ...] | list[str]) -> pa.Array:
    return pa.array(names, pa.string()).take(codes.astype(np.int64))


def clipped(cases: Records, plans: Records) -> Records:
    """The same plans, with no work item larger than the case."""
    plans = copied(plans)
    rows = np.where(plans.fold_batch, cases.batch, 1) * cases.m
    for side, length in zip("mnk", (rows, cases.n, cases.k), strict=True):
        plans[f"single_core_{side}"] = np.minimum(plans[f"single_core_{side}"], length)
    return plans


def _operators(cases: Records) -> np.ndarray:
    size_a, size_b = DTYPE_BYTES[cases.dtype_a], DTYPE_BYTES[cases.dtype_b]
    return np.select([(cases.operator != PLAIN) | (size_b > 1), size_a > 1, size_a > size_b], [cases.operator, 3, 4], 5)


def plan_values(cases: Records, plans: Records, timings: Records, machine: Machine) -> dict[str, object]:
    """Every plan column but case_id and note, under its name without the prefix."""
    plans = clipped(cases, plans)
    values: dict[str, object] = {name: plans[name] for name in plans.dtype.names or ()}
    batch = np.where(plans.fold_batch, 1, cases.batch)
    rows, columns = plans.single_core_m, plans.single_core_n
    cut = plans.tail_m_main > 0
    in_last_round = np.where(timings.rest > 0, timings.last_batches, 0)
    held = (plans.hold_a != STREAMED).astype(np.int64) + (plans.hold_b != STREAMED)
    form = np.select([plans.branch != ITER_BATCH, held == 0, held == 1, plans.l1_stages > 1], [0, 4, 3, 2], 1)
    retiled = (
        (timings.rest == 0)
        & (timings.m_cnt * timings.n_cnt > 1)
        & ((rows != 256) | (columns != 256))
        & ~np.isin(plans.branch, (SPECIAL, STREAM_K))
    )
    strategy = np.select(
        [
            plans.spread_tail | (cut & (timings.last_pieces > plans.used_core_num)),
            cut | (plans.tail_k_cnt > 1),
            retiled,
        ],
        [A1B, A1A, RETILED],
        A0,
    )
    grid = (timings.groups, timings.m_cnt, timings.n_cnt, timings.grid_k, plans.used_core_num)
    return values | {
        "branch": named(plans.branch, BRANCHES),
        "npu": pa.repeat(machine.device.sku, len(plans)),
        "op": named(_operators(cases), _OPERATORS),
        "split_b": np.minimum(timings.groups, plans.used_core_num // np.maximum(np.prod(grid[1:4], axis=0), 1)).clip(1),
        "m_cnt": timings.m_cnt,
        "n_cnt": timings.n_cnt,
        "grid_k": timings.grid_k,
        "core_map": joined("B", grid[0], " x M", grid[1], " x N", grid[2], " x K", grid[3], " on ", grid[4]),
        "b_core": np.minimum(batch, timings.full_rounds * plans.b_l1 + in_last_round),
        "l1_form": named(form, L1_FORMS),
        "resident": named(3 * plans.hold_a + plans.hold_b, RESIDENT),
        "loads_apart": named(plans.apart_a + 2 * plans.apart_b, LOADS_APART),
        "l2_policy_in": named(plans.bypass_a + 2 * plans.bypass_b, L2_POLICIES_IN),
        "l2_policy_out": named(plans.direct_out, L2_POLICIES_OUT),
        "workspace_bytes": timings.workspace_bytes.astype(np.int64),
        "tail_strategy": named(strategy, TAIL_STRATEGIES),
        "tail_m_cnt": np.where(cut, -(-rows // plans.tail_m_main.clip(1)), 1),
        "tail_n_cnt": np.where(cut, -(-columns // plans.tail_n_main.clip(1)), 1),
        "tail_block_cnt": timings.rest,
        "tail_wave_num": timings.full_rounds + (timings.rest > 0),
        "out_dtype_bytes": np.where(timings.grid_k > 1, ACCUMULATOR_BYTES, DTYPE_BYTES[cases.dtype_c]),
    }
