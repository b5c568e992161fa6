"""The one timing formula: a plan's time on its busiest core, term by term."""

import math

from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import MANY_PLANS, SIZES, check, footprint, is_well_formed
from pipeline.bmm.nest import LastRound, Nest, band_rows, last_round, nest_of
from pipeline.bmm.plans import PER_CORE, SPECIAL, Plan
from pipeline.bmm.timing.item_work import item_work, layout_of, resident_load
from pipeline.bmm.timing.phases import Phase, Progress, advance, loads_ticks
from pipeline.bmm.timing.traffic import Traffic, cube_flops, traffic_of
from pipeline.hardware import costs
from pipeline.hardware.arithmetic import ceil_div, padded
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES, FP32
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import compiled, compiled_if, jitable
from pipeline.records import Records, record_dtype, zeros

BOTTLENECKS = ("MTE2_GM", "MTE2_L2", "MTE1", "MMAD", "FIXPIPE", "SCALAR", "REDUCE")
MTE2_GM, MTE2_L2, MTE1, MMAD, FIXPIPE, SCALAR, REDUCE = range(len(BOTTLENECKS))


class Timing:
    """Times are ticks, and total = launch + lead_in + steady + stall + drain. All are 0 for an infeasible plan."""

    total: float
    launch: float
    lead_in: float  # The pipeline's fill; NumPy has taken that name.
    steady: float
    stall: float
    drain: float
    mte2_gm: float
    mte2_l2: float
    dma_cmd: float
    mte1: float
    mmad: float
    fixpipe: float
    scalar: float
    reduce: float
    gm: float
    bottleneck: int
    dma_cmd_count: float
    gm_read_bytes: float
    l2_read_bytes: float
    gm_write_bytes: float
    fixpipe_bytes: float
    cube_flops: float
    # From here on the fields describe the plan, and hold for an infeasible one too.
    violations: int
    l1_bytes: float
    l0a_bytes: float
    l0b_bytes: float
    l0c_bytes: float
    bt_bytes: float
    ub_bytes: float
    groups: int
    m_cnt: int
    n_cnt: int
    grid_k: int
    full_rounds: int
    rest: int
    last_pieces: int
    last_batches: int
    workspace_bytes: float


TIMING = record_dtype(Timing)


@jitable
def time_plan(chip: Chip, case: Case, plan: Plan, nest: Nest, out: Timing) -> None:
    """Fills in the times of a feasible plan."""
    last = last_round(case, plan, nest)
    traffic = traffic_of(chip, case, plan, nest, last)
    progress, last_item = _run_rounds(chip, case, plan, nest, last, traffic)

    out.launch = costs.launch_ticks(chip, case.dtype_a, plan.used_core_num)
    out.dma_cmd_count = progress.commands
    out.dma_cmd = progress.commands * chip.t_cmd
    out.mte2_gm = min(progress.gm_reads, progress.mte2 - out.dma_cmd)
    out.mte2_l2 = progress.mte2 - out.dma_cmd - out.mte2_gm
    out.mte1, out.mmad, out.fixpipe = progress.mte1, progress.cube, progress.fixp
    out.scalar = progress.instructions * chip.scalar_issue
    out.gm = progress.gm_reads + traffic.evicted_by_writes / chip.gm_rate
    out.gm_read_bytes = traffic.gm_a + traffic.gm_b
    out.l2_read_bytes = max(traffic.loaded - out.gm_read_bytes, 0.0)
    out.gm_write_bytes = traffic.evicted_by_loads + traffic.evicted_by_writes
    out.fixpipe_bytes = traffic.written

    steady = max(progress.mte2, out.mte1, out.mmad, out.fixpipe, out.scalar, out.gm)
    fill, drain = progress.first_compute, progress.after_compute
    if steady == out.mmad:
        out.bottleneck = MMAD
    elif steady == progress.mte2:
        out.bottleneck = MTE2_GM if out.mte2_gm >= out.mte2_l2 + out.dma_cmd else MTE2_L2
        fill, drain = chip.read_latency, progress.after_loads + progress.after_compute
    elif steady == out.fixpipe:
        out.bottleneck, fill, drain = FIXPIPE, progress.first_write, 0.0
    elif steady == out.gm:
        out.bottleneck = MTE2_GM if 2 * progress.gm_reads >= out.gm else FIXPIPE
        fill, drain = chip.read_latency, 0.0
    elif steady == out.mte1:
        out.bottleneck, fill = MTE1, max(fill - progress.after_loads, chip.read_latency)
    else:
        out.bottleneck, fill = SCALAR, 0.0
    out.stall = max(progress.written - fill - steady - drain, 0.0)

    out.reduce = 0.0
    if nest.grid_k > 1 or plan.tail_k_cnt > 1:
        out.reduce = _reduce_ticks(chip, case, nest, last)
        # Slices of the last round alone run early, so their reduction overlaps a full round.
        exposed = max(out.reduce - last_item, 0.0) if nest.grid_k == 1 else out.reduce
        drain += exposed
        if exposed > steady:
            out.bottleneck = REDUCE
    out.lead_in, out.steady, out.drain = fill, steady, drain + chip.write_latency
    out.total = out.launch + out.lead_in + out.steady + out.stall + out.drain


@jitable
def _run_rounds(
    chip: Chip, case: Case, plan: Plan, nest: Nest, last: LastRound, traffic: Traffic
) -> tuple[Progress, float]:
    """Four phases: the first round, on a cold L2; full rounds until L2 is full; the other full rounds; the last one.

    Also returns a full round's cube time.
    """
    cores = plan.used_core_num
    work = item_work(chip, case, plan, nest, nest.group, nest.region_m, nest.region_n, nest.slice_k)
    round_ticks = work.cube if nest.full_rounds else 0.0
    gm_a = traffic.gm_a * (1 + chip.shared_miss_share * traffic.rivals_a) / work.a.efficiency / chip.gm_rate
    gm_b = traffic.gm_b * (1 + chip.shared_miss_share * traffic.rivals_b) / work.b.efficiency / chip.gm_rate

    start = commands = gm_reads = 0.0
    active = float(cores if nest.full_rounds else min(cores, last.pieces))
    if plan.hold_a == PER_CORE:
        loads = resident_load(chip, layout_of(case, nest, True), nest.m, case.k)
        gm_a /= loads.efficiency
        start, commands, gm_reads, gm_a = loads_ticks(chip, loads, active, gm_a), 1.0, gm_a, 0.0
    if plan.hold_b == PER_CORE:
        loads = resident_load(chip, layout_of(case, nest, False), case.n, case.k)
        gm_b /= loads.efficiency
        start += loads_ticks(chip, loads, active, gm_b)
        commands, gm_reads, gm_b = commands + 1, gm_reads + gm_b, 0.0
    progress = Progress(start, 0.0, 0.0, start, commands, gm_reads, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    short_m = 1 - (nest.m - (nest.m_cnt - 1) * nest.region_m) / nest.region_m
    short_n = 1 - (case.n - (nest.n_cnt - 1) * nest.region_n) / nest.region_n
    relief = _edge_relief(case, plan, nest) if nest.full_rounds > 1 and short_m + short_n > 0 else 1.0
    # Positions are in rounds' worth of work.
    done, total = 0.0, nest.full_rounds + nest.rest / cores * last.batches / nest.group
    l2_full = traffic.before_evictions * total
    full = float(nest.full_rounds)
    for stage, end in enumerate((min(1.0, full), min(float(int(l2_full)), full), full, total)):
        if end <= done:
            continue
        share_a = share_b = (end - done) / (total - done)
        rounds = (end - done) * relief
        if stage == 0:
            rounds, share_a, share_b = 1.0, max(share_a, traffic.first_round_a), max(share_b, traffic.first_round_b)
        elif stage == 3:
            rounds = float(ceil_div(last.pieces, cores))
            active = last.pieces / rounds
            if last.area or last.batches < nest.group:
                work = item_work(chip, case, plan, nest, last.batches, last.rows, last.columns, last.k)
        reads_a, reads_b = gm_a * share_a, gm_b * share_b
        evicting = max(end - max(done, l2_full), 0.0) / (total - l2_full) / chip.gm_rate
        slowed = 1 + evicting * traffic.evicted_by_loads / max(reads_a + reads_b, 1e-9)
        writes = evicting * traffic.evicted_by_writes
        phase = Phase(rounds, active, reads_a * slowed, reads_b * slowed, writes, max(short_m, short_n))
        progress = advance(chip, plan, work, phase, progress)
        gm_a, gm_b, done = gm_a - reads_a, gm_b - reads_b, end
    return progress, round_ticks


@jitable
def _edge_relief(case: Case, plan: Plan, nest: Nest) -> float:
    """The busiest core's later rounds as a share of whole tiles: it gets edge tiles unless its stride skips them."""
    rounds, relief = nest.full_rounds - 1, 1.0
    short_m = 1 - padded(nest.m - (nest.m_cnt - 1) * nest.region_m) / padded(nest.region_m)
    short_n = 1 - padded(case.n - (nest.n_cnt - 1) * nest.region_n) / padded(nest.region_n)
    if plan.branch == SPECIAL or short_m + short_n == 0:
        return relief
    stride = math.gcd(plan.used_core_num, nest.m_cnt * nest.n_cnt)
    width = band_rows(plan, nest)
    last_band = width + nest.m_cnt % width
    if short_m > 0 and math.gcd(stride, last_band) == 1 and stride <= last_band * nest.n_cnt:
        relief *= 1 - short_m * (rounds // nest.m_cnt) / rounds
    if short_n > 0 and stride <= last_band:
        relief *= 1 - short_n * (rounds // nest.n_cnt) / rounds
    return relief


@jitable
def _reduce_ticks(chip: Chip, case: Case, nest: Nest, last: LastRound) -> float:
    """From the last partial tile's write to the last store of its sum."""
    tiles = nest.items // nest.grid_k if nest.grid_k > 1 else nest.rest
    slices = nest.grid_k if nest.grid_k > 1 else last.pieces // nest.rest
    rows = ceil_div(nest.region_m, 2 * slices)
    share = chip.l2_rate / (tiles * ceil_div(nest.region_m, rows))
    outputs = float(rows * nest.region_n)
    partials = outputs * slices * ACCUMULATOR_BYTES
    return (
        chip.write_latency
        + chip.barrier
        + chip.read_latency
        + costs.load_ticks(chip, 1.0, float(slices), partials, share)
        + chip.vector_latency
        + costs.vector_ticks(chip, FP32, outputs * (slices - 1))
        + chip.fixp_latency
        + costs.store_ticks(chip, outputs * DTYPE_BYTES[case.dtype_c], share)
    )


def _time_all(chips: Records, cases: Records, plans: Records, timings: Records) -> None:
    chip = chips[0]
    for row in range(len(plans)):
        case, plan, out = cases[row], plans[row], timings[row]
        if not is_well_formed(plan):
            out.violations = SIZES
            continue
        nest = nest_of(case, plan)
        out.violations = check(chip, case, plan, nest)
        out.l1_bytes, out.l0a_bytes, out.l0b_bytes, out.l0c_bytes, out.bt_bytes, out.ub_bytes = footprint(
            case, plan, nest
        )
        out.groups, out.m_cnt, out.n_cnt, out.grid_k = nest.groups, nest.m_cnt, nest.n_cnt, nest.grid_k
        out.full_rounds, out.rest = nest.full_rounds, nest.rest
        if out.violations == 0:
            time_plan(chip, case, plan, nest, out)
            last = last_round(case, plan, nest)
            out.last_pieces, out.last_batches = last.pieces, last.batches
            out.cube_flops = cube_flops(case, plan, nest)
            slices = nest.items if nest.grid_k > 1 else last.pieces if plan.tail_k_cnt > 1 else 0
            out.workspace_bytes = float(slices * nest.region_m * nest.region_n * ACCUMULATOR_BYTES)


def time_plans(cases: Records, plans: Records, machine: Machine) -> Records:
    """Checks and times each plan for the case in the same row."""
    timings = zeros(len(plans), TIMING)
    compiled_if(len(plans) > MANY_PLANS, _time_all)(machine.chips, cases, plans, timings)
    return timings


def time_on_chips(chips: Records, cases: Records, plans: Records, timings: Records) -> None:
    """The same for a fit, which calls it thousands of times and so always gains from compiled code."""
    compiled(_time_all)(chips, cases, plans, timings)
