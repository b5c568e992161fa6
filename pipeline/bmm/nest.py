"""The shape of the loop nest under one plan: clipped extents, counts of work items, and the last round."""

from typing import NamedTuple

from pipeline.bmm.cases import Case, shared_run
from pipeline.bmm.formats import stacked_columns, stacked_rows, tail_slice_k
from pipeline.bmm.groups import tile_rows
from pipeline.bmm.plans import PER_ITEM, STREAMED, Plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.jit import jitable


class Nest(NamedTuple):
    batch: int  # 1 after folding.
    m: int  # batch x M after folding.
    group: int  # Batches in a whole work item.
    region_m: int
    region_n: int
    slice_k: int
    tile_m: int
    tile_n: int
    groups: int
    m_cnt: int
    n_cnt: int
    grid_k: int
    items: int
    full_rounds: int
    rest: int  # Items in the last round, before any cutting; 0 if the rounds come out even.


class LastRound(NamedTuple):
    pieces: int
    batches: int  # These four are the extents of the largest piece.
    rows: int
    columns: int
    k: int
    extra_rows: int  # Rows of A, and columns of B, that cutting makes the cores load once more.
    extra_columns: int
    area: int  # Outputs in the round, where it is cut.


@jitable
def can_fold(case: Case) -> bool:
    return case.batch_b == 1 and (
        case.batch == 1 or not (case.trans_a or case.bias_batched or case.pitch_a + case.pitch_c > 0)
    )


@jitable
def k_is_contiguous(case: Case) -> bool:
    """In at least one operand, so that a longer K chunk gives longer rows."""
    return not case.trans_a or case.trans_b


@jitable
def streams(plan: Plan) -> bool:
    """At least one operand comes in K chunks."""
    return plan.hold_a == STREAMED or plan.hold_b == STREAMED


@jitable
def pacing_hold(plan: Plan) -> int:
    """Operands that are held in this way take a new L1 slot most often."""
    return STREAMED if streams(plan) else PER_ITEM


@jitable
def group_shares(case: Case, plan: Plan, of_a: bool) -> bool:
    """Whether one matrix of this operand serves all batches of a work item."""
    matrices = case.batch_a if of_a else case.batch_b
    if matrices == 1 or plan.b_l1 == 1:
        return True
    return matrices < case.batch and shared_run(case, of_a) % plan.b_l1 == 0


@jitable
def nest_of(case: Case, plan: Plan) -> Nest:
    batch = 1 if plan.fold_batch else case.batch
    m = case.m * case.batch if plan.fold_batch else case.m
    group = min(plan.b_l1, batch)
    region_m, region_n = min(plan.single_core_m, m), min(plan.single_core_n, case.n)
    slice_k = min(plan.single_core_k, case.k)
    m_cnt, n_cnt = ceil_div(m, region_m), ceil_div(case.n, region_n)
    grid_k = ceil_div(case.k, slice_k) if slice_k < case.k else 1
    cores = plan.used_core_num
    if plan.spread_tail:
        full_rounds = batch // (group * cores)
        rest = min(batch - full_rounds * group * cores, cores)
        groups = items = full_rounds * cores + rest
    else:
        groups = ceil_div(batch, group) if group > 1 else batch
        items = (tile_rows(case, False, region_m) if case.runs else groups * m_cnt) * n_cnt * grid_k
        full_rounds = items // cores
        rest = items - full_rounds * cores
    tile_m, tile_n = min(plan.base_m, region_m), min(plan.base_n, region_n)
    return Nest(
        batch, m, group, region_m, region_n, slice_k, tile_m, tile_n, groups, m_cnt, n_cnt, grid_k, items,
        full_rounds, rest,
    )  # fmt: skip


@jitable
def cube_extents(case: Case, plan: Plan, nest: Nest) -> tuple[int, int]:
    """The rows and columns of the largest cube instruction."""
    if plan.merge_b0 > 1:
        return stacked_rows(case, nest.group), stacked_columns(case, nest.group)
    return nest.tile_m, nest.tile_n


@jitable
def band_rows(plan: Plan, nest: Nest) -> int:
    return max(1, min(plan.swizzle_w, nest.m_cnt))


@jitable
def last_round(case: Case, plan: Plan, nest: Nest) -> LastRound:
    if plan.tail_m_main == 0 and plan.tail_k_cnt <= 1:
        batches = nest.group
        if plan.spread_tail:
            batches = ceil_div(nest.batch - nest.full_rounds * nest.group * plan.used_core_num, plan.used_core_num)
        elif nest.rest <= nest.m_cnt * nest.n_cnt:
            batches = nest.batch - (nest.groups - 1) * nest.group
        return LastRound(nest.rest, batches, nest.region_m, nest.region_n, nest.slice_k, 0, 0, 0)

    piece_m = plan.tail_m_main if plan.tail_m_main else nest.region_m
    piece_n = plan.tail_n_main if plan.tail_m_main else nest.region_n
    piece_k = tail_slice_k(case, plan.tail_k_cnt)
    edge_m, edge_n = nest.m - (nest.m_cnt - 1) * nest.region_m, case.n - (nest.n_cnt - 1) * nest.region_n
    edges_m, edges_n, corners = _edge_tiles(plan, nest)
    pieces = rows = columns = extra_rows = extra_columns = area = 0
    for count, height, width in (
        (nest.rest - edges_m - edges_n + corners, nest.region_m, nest.region_n),
        (edges_m - corners, edge_m, nest.region_n),
        (edges_n - corners, nest.region_m, edge_n),
        (corners, edge_m, edge_n),
    ):
        if count:
            down, across = ceil_div(height, piece_m), ceil_div(width, piece_n)
            pieces += count * down * across
            rows, columns = max(rows, min(height, piece_m)), max(columns, min(width, piece_n))
            extra_rows += count * (across - 1) * height
            extra_columns += count * (down - 1) * width
            area += count * height * width
    return LastRound(pieces * ceil_div(case.k, piece_k), 1, rows, columns, piece_k, extra_rows, extra_columns, area)


@jitable
def _edge_tiles(plan: Plan, nest: Nest) -> tuple[int, int, int]:
    """How many tiles of the last round lie in the last row, the last column, and both."""
    whole_batches, left = divmod(nest.rest, nest.m_cnt * nest.n_cnt)
    edges_m, edges_n, corners = whole_batches * nest.n_cnt, whole_batches * nest.m_cnt, whole_batches
    width = band_rows(plan, nest)
    last_band = nest.m_cnt // width - 1
    band = last_band
    while left > 0:  # Walks the bands from the end of the batch.
        height = nest.m_cnt - last_band * width if band == last_band else width
        taken = min(left, height * nest.n_cnt)
        backwards = plan.swizzle_w > 0 and band % 2 == 1
        in_last_column = max(0, taken - height * (nest.n_cnt - 1)) if backwards else min(taken, height)
        edges_n += in_last_column
        if band == last_band:
            edges_m += ceil_div(taken, height)
            corners += min(in_last_column, 1)
        left -= taken
        band -= 1
    return edges_m, edges_n, corners
