"""What a plan moves, and how much of that reaches GM through an LRU cache."""

from typing import NamedTuple

from pipeline.bmm.cases import Case, shared_run
from pipeline.bmm.formats import bias_dtype, element_bytes
from pipeline.bmm.groups import tile_rows
from pipeline.bmm.nest import LastRound, Nest, band_rows, group_shares
from pipeline.bmm.plans import PER_CORE, SPECIAL, STREAMED, Plan
from pipeline.bmm.stages import NO_STAGE, SCALES_SUMS, WIDENS_WEIGHTS, stage_of, through_workspace
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable


class Traffic(NamedTuple):
    """Bytes for the whole chip. Loads and writes are exact; what misses L2 is an estimate."""

    loaded: float
    written: float
    gm_a: float
    gm_b: float  # With the bias.
    rivals_a: float  # Further cores that ask for a part of A while it is being fetched.
    rivals_b: float
    first_round_a: float  # The share of gm_a that the first round reads, into a cold cache.
    first_round_b: float
    evicted_by_loads: float  # Dirty data written to GM to make room.
    evicted_by_writes: float  # With output that goes straight to GM.
    before_evictions: float  # The share of the work that is done while L2 still has room.


@jitable
def cube_flops(case: Case, plan: Plan, nest: Nest) -> float:
    if plan.branch == SPECIAL:
        return 0.0
    products = 0.0
    if plan.merge_b0 > 1:
        whole = nest.full_rounds * plan.used_core_num if plan.spread_tail else nest.groups - 1
        left, sharers = nest.batch - whole * nest.group, max(nest.groups - whole, 1)
        each, larger = divmod(left, sharers)
        products = float(whole * nest.group**2 + larger * (each + 1) ** 2 + (sharers - larger) * each**2)
    return 2.0 * (products * case.m if plan.merge_b0 > 1 else case.rows) * case.n * case.k


@jitable
def traffic_of(chip: Chip, case: Case, plan: Plan, nest: Nest, last: LastRound) -> Traffic:
    """The bytes that miss L2 = an operand's size x its reloads x the share that starts cold."""
    cores = plan.used_core_num if nest.full_rounds else min(plan.used_core_num, last.pieces)
    matrix_a, passes_a, loaded_a = operand_reads(case, plan, nest, last, cores, True)
    matrix_b, passes_b, loaded_b = operand_reads(case, plan, nest, last, cores, False)
    out_size = DTYPE_BYTES[case.dtype_c]
    matrix_out = case.rows / nest.batch * case.n * out_size
    bias = loaded_bias = 0.0
    if case.has_bias:
        bias_size = DTYPE_BYTES[bias_dtype(chip, case)]
        bias = case.n * bias_size * (case.batch if case.bias_batched else 1)
        fetches = nest.batch if case.bias_batched else nest.groups
        down_all = nest.items // nest.n_cnt if case.runs else fetches * nest.m_cnt
        loaded_bias = (float(case.n) * down_all + last.extra_columns) * bias_size

    written, workspace = nest.batch * matrix_out, 0.0
    if nest.grid_k > 1:
        workspace = float(nest.batch) * nest.m * case.n * nest.grid_k * ACCUMULATOR_BYTES
    elif plan.tail_k_cnt > 1:
        workspace = float(last.area) * (last.pieces // nest.rest) * ACCUMULATOR_BYTES
    reduced = written if nest.grid_k > 1 else last.area * out_size if plan.tail_k_cnt > 1 else 0.0

    matrices_a = 1 if plan.fold_batch else case.batch_a
    size_a, size_b = matrices_a * matrix_a, case.batch_b * matrix_b
    # One round covers this many rows and columns of regions in a batch, and this many batch groups.
    regions = nest.items / (nest.groups * nest.grid_k)
    at_work = max(1.0, cores / nest.grid_k)
    across = min(float(nest.n_cnt), max(1.0, at_work / band_rows(plan, nest)))
    m_cnt = regions / nest.n_cnt  # A mean, where groups differ.
    down = min(m_cnt, at_work / across)
    groups_at_once = min(float(nest.groups), max(1.0, cores / (regions * nest.grid_k)))
    share_a, share_b = down / m_cnt, across / nest.n_cnt

    kept_a, kept_b = 0.0 if plan.bypass_a else matrix_a, 0.0 if plan.bypass_b else matrix_b
    kept_out = 0.0 if plan.direct_out else matrix_out
    gm_a, gm_b = size_a, size_b
    if matrices_a * kept_a + case.batch_b * kept_b + nest.batch * kept_out > chip.l2:
        # Data is still cached if less than L2 went through since its last use.
        one_round = groups_at_once * nest.group * (kept_a * share_a + kept_b * share_b + kept_out * share_a * share_b)
        if one_round > chip.l2:
            # A large region is walked down one column of tiles after another, so less than a round may have to stay.
            rows_of_a = groups_at_once * nest.group * kept_a * share_a
            panels_of_b = groups_at_once * nest.group * kept_b * share_b * nest.tile_n / nest.region_n
            panels_of_a = rows_of_a * nest.tile_m / nest.region_m
            gm_a *= (nest.n_cnt if rows_of_a + panels_of_b <= chip.l2 else passes_a) / across
            gm_b *= (m_cnt if panels_of_a + panels_of_b <= chip.l2 else passes_b) / down
        else:
            gm_b *= band_reloads(chip, plan, (kept_a + kept_out) * share_a + kept_b, share_a)
        one_batch = kept_a + kept_b + kept_out
        gm_a *= _broadcast_reloads(chip, case, nest, matrices_a, one_batch, groups_at_once, True)
        gm_b *= _broadcast_reloads(chip, case, nest, case.batch_b, one_batch, groups_at_once, False)
    gm_a = loaded_a if plan.bypass_a else size_a if plan.hold_a == PER_CORE else min(gm_a, loaded_a)
    gm_b = loaded_b if plan.bypass_b else size_b if plan.hold_b == PER_CORE else min(gm_b, loaded_b)
    at_once = groups_at_once * nest.group * min(1.0, cores / nest.grid_k)
    first_a = 0.0 if plan.bypass_a or gm_a == 0 else min(at_once, matrices_a) * matrix_a * share_a / gm_a
    first_b = 0.0 if plan.bypass_b or gm_b == 0 else min(at_once, case.batch_b) * matrix_b * share_b / gm_b

    cold = cold_share(chip, case.dtype_a, size_a, size_b, written)
    gm_a = gm_a if plan.bypass_a else gm_a * cold
    gm_b = (gm_b if plan.bypass_b else gm_b * cold) + bias
    cached_in = (0.0 if plan.bypass_a else gm_a) + (0.0 if plan.bypass_b else gm_b)
    cached_out = (0.0 if plan.direct_out else written) * cold + workspace
    cached = max(cached_in + cached_out, 1.0)
    dirty = chip.l2_dirty_share[case.dtype_a] * min(cached, chip.l2)
    evicted = cached_out * max(0.0, 1 - chip.l2 / cached) + dirty
    stage, handed_over = stage_of(chip, case) if through_workspace(chip) and plan.branch != SPECIAL else NO_STAGE, 0.0
    if stage == SCALES_SUMS:
        handed_over = float(case.rows) * case.n * ACCUMULATOR_BYTES
    elif stage == WIDENS_WEIGHTS:
        handed_over = loaded_b / element_bytes(case, False) * DTYPE_BYTES[case.dtype_a]
    return Traffic(
        loaded=loaded_a + loaded_b + loaded_bias + workspace + handed_over,
        written=written - reduced + workspace + handed_over,
        gm_a=gm_a,
        gm_b=gm_b,
        rivals_a=_rivals(case, plan, nest, float(cores), across, groups_at_once, True),
        rivals_b=_rivals(case, plan, nest, float(cores), down, groups_at_once, False),
        first_round_a=min(first_a, 1.0),
        first_round_b=min(first_b, 1.0),
        evicted_by_loads=evicted * cached_in / cached,
        evicted_by_writes=evicted * cached_out / cached + (written if plan.direct_out else 0.0),
        before_evictions=chip.l2 / cached if cached > chip.l2 and not plan.direct_out and dirty == 0 else 0.0,
    )


@jitable
def write_backs(chip: Chip, plan: Plan, traffic: Traffic, rounds: float) -> tuple[float, float, float]:
    """Bytes that go to GM in the last `rounds`: those that loads wait for, that writes wait for, and that neither does.

    L2 keeps a reserve of clean lines, and makes it up while GM is idle. It hides as much as its size in each round.
    """
    evicted = traffic.evicted_by_loads + traffic.evicted_by_writes
    reserve = 0.0 if plan.direct_out else chip.l2_clean_share * chip.l2
    if evicted <= reserve:
        return 0.0, 0.0, 0.0
    seen = max(1 - reserve * max(rounds, 1.0) / evicted, 0.0)
    return traffic.evicted_by_loads * seen, traffic.evicted_by_writes * seen, evicted * (1 - seen) - reserve


@jitable
def operand_reads(
    case: Case, plan: Plan, nest: Nest, last: LastRound, cores: int, of_a: bool
) -> tuple[float, float, float]:
    """The bytes of one matrix, the passes over it, and all bytes loaded = matrix x fetches x passes + cut tiles."""
    if of_a:
        hold, line, lines, extra = (
            plan.hold_a,
            case.k * element_bytes(case, True),
            case.rows / nest.batch,
            last.extra_rows,
        )
        other, tile, region = case.n, nest.tile_n, nest.region_n
    else:
        hold, line, lines, extra = plan.hold_b, case.k * element_bytes(case, False), float(case.n), last.extra_columns
        other, tile, region = nest.m, nest.tile_m, nest.region_m
    height = tile if plan.branch != SPECIAL and hold == STREAMED else region
    passes = tile_rows(case, False, height) / case.batch if case.runs and not of_a else float(ceil_div(other, height))
    matrix, fetches = lines * line, nest.groups if group_shares(case, plan, of_a) else nest.batch
    return matrix, passes, cores * matrix if hold == PER_CORE else matrix * fetches * passes + extra * line


@jitable
def band_reloads(chip: Chip, plan: Plan, band_bytes: float, band_share: float) -> float:
    """How often B comes from GM: 1 + (bands - 1) x the share of it that the band before has pushed out of L2."""
    # A snaking walk meets the most recently used part of B first; a plain one finds nothing left.
    hits = 1.0 if band_bytes <= chip.l2 else chip.l2 / band_bytes if plan.swizzle_w else 0.0
    return 1 + (1 / band_share - 1) * (1 - hits)


@jitable
def cold_share(chip: Chip, dtype: int, size_a: float, size_b: float, written: float) -> float:
    """What a timing method has not left in L2: the bytes that it rotates through / its warm room - 1, from 0 to 1."""
    warm = chip.l2_warm_share[dtype] * chip.l2
    in_rotation = size_a + size_b * (1 + chip.other_b_copies[dtype]) + written
    return min(1.0, max(0.0, in_rotation / warm - 1)) if warm > 0 else 1.0


@jitable
def _rivals(case: Case, plan: Plan, nest: Nest, cores: float, in_batch: float, groups: float, of_a: bool) -> float:
    """`in_batch` cores share a panel within each of the `groups` batch groups that run side by side."""
    if plan.bypass_a if of_a else plan.bypass_b:
        return 0.0
    if (plan.hold_a if of_a else plan.hold_b) == PER_CORE:
        return cores - 1
    matrices = case.batch_a if of_a else case.batch_b
    if matrices >= nest.batch:
        return in_batch - 1
    fetches = groups if group_shares(case, plan, of_a) else groups * nest.group
    distinct = min(float(matrices), max(1.0, groups * nest.group / shared_run(case, of_a)))
    return in_batch * max(1.0, fetches / distinct) - 1


@jitable
def _broadcast_reloads(
    chip: Chip, case: Case, nest: Nest, matrices: int, one_batch: float, groups_at_once: float, of_a: bool
) -> float:
    """How often a broadcast matrix comes from GM."""
    if matrices >= nest.batch:
        return 1.0
    uses, in_a_row = nest.batch / matrices, shared_run(case, of_a)
    if one_batch * groups_at_once > chip.l2:
        at_once = groups_at_once * nest.group  # Cores that run in step share a fetch however large the data.
        return max(1.0, uses / max(min(in_a_row, at_once), at_once / matrices))
    return 1.0 if one_batch * matrices * in_a_row <= chip.l2 else uses / in_a_row
