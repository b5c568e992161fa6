"""The one timing formula: a plan's time on its busiest core, term by term."""

import math

from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import INFERRED, SIZES, check, is_well_formed
from pipeline.bmm.footprints import footprint
from pipeline.bmm.layouts import start_ticks
from pipeline.bmm.nest import LastRound, Nest, last_round, nest_of
from pipeline.bmm.plans import Plan
from pipeline.bmm.timing.clocks import Clocks
from pipeline.bmm.timing.pace import Pace
from pipeline.bmm.timing.rounds import run_rounds
from pipeline.bmm.timing.terms import BOTTLENECKS as BOTTLENECKS
from pipeline.bmm.timing.terms import FIXPIPE, MMAD, MTE1, MTE2_GM, MTE2_L2, REDUCE, SCALAR, VECTOR, Timing
from pipeline.bmm.timing.traffic import Traffic, cube_flops, traffic_of
from pipeline.hardware import costs
from pipeline.hardware.arithmetic import ceil_div
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES, FP32
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import MANY_PLANS, compiled_if, is_many, jitable
from pipeline.records import Records, record_dtype, zeros

TIMING = record_dtype(Timing)


@jitable
def time_plan(chip: Chip, case: Case, plan: Plan, nest: Nest, out: Timing) -> None:
    """total = launch + fill + steady + stall + drain, for a feasible plan.

    The stall is what is left of the last write's end after fill, steady and drain. The drain then also gets the write
    latency and StreamK's reduction, of which a full round's cube time is hidden if only the last round is sliced.
    """
    last = last_round(case, plan, nest)
    traffic = traffic_of(chip, case, plan, nest, last)
    clocks, pace, round_ticks, ended = run_rounds(chip, case, plan, nest, last, traffic, out)
    _split_busy_times(chip, traffic, out)

    out.launch = start_ticks(chip, case, plan.used_core_num)
    out.steady = max(out.mte2, out.mte1, out.mmad, out.fixpipe, out.scalar, out.gm, out.vector)
    out.bottleneck, out.lead_in, drain = _around_slowest_pipe(chip, clocks, pace, out)
    if out.bottleneck != VECTOR:
        drain += ended - clocks.written
    elif ended > clocks.written:  # The stage comes after the cube.
        out.lead_in, drain = clocks.first_write, 0.0
    out.stall = max(ended - out.lead_in - out.steady - drain, 0.0)
    out.reduce = reduce_ticks(chip, case, plan, nest, last) if nest.grid_k > 1 or plan.tail_k_cnt > 1 else 0.0
    # Slices of the last round alone run early, so their reduction overlaps a full round.
    exposed = max(out.reduce - round_ticks, 0.0) if nest.grid_k == 1 else out.reduce
    if exposed > out.steady:
        out.bottleneck = REDUCE
    out.drain = drain + exposed + chip.write_latency
    out.total = out.launch + out.lead_in + out.steady + out.stall + out.drain


@jitable
def _split_busy_times(chip: Chip, traffic: Traffic, out: Timing) -> None:
    """MTE2 = T_cmd x commands + the wait for GM + the rest. GM is busy with all that it moves, seen or not."""
    out.dma_cmd = out.dma_cmd_count * chip.t_cmd
    out.mte2_gm = min(out.gm_reads, out.mte2 - out.dma_cmd)
    out.mte2_l2 = out.mte2 - out.dma_cmd - out.mte2_gm
    out.scalar = out.instructions * chip.scalar_issue
    out.gm_write_bytes = traffic.evicted_by_loads + traffic.evicted_by_writes
    out.gm = max(out.gm, (traffic.gm_a + traffic.gm_b + out.gm_write_bytes) / chip.gm_rate)
    out.gm_read_bytes = traffic.gm_a + traffic.gm_b
    out.l2_read_bytes = max(traffic.loaded - out.gm_read_bytes, 0.0)
    out.fixpipe_bytes = traffic.written


@jitable
def _around_slowest_pipe(chip: Chip, clocks: Clocks, pace: Pace, out: Timing) -> tuple[int, float, float]:
    """The bottleneck; the fill, before that pipe can start; and the drain, from its end to the last write."""
    after_loads = pace.start_up + pace.last_chunk
    if out.steady == out.mmad:
        return MMAD, clocks.first_compute, pace.write_tail
    if out.steady == out.mte2:
        source = MTE2_GM if out.mte2_gm >= out.mte2_l2 + out.dma_cmd else MTE2_L2
        return source, pace.latency, after_loads + pace.write_tail
    if out.steady == out.fixpipe:
        return FIXPIPE, clocks.first_write, 0.0
    if out.steady == out.gm:
        return MTE2_GM if 2 * out.gm_reads >= out.gm else FIXPIPE, chip.read_latency, 0.0
    if out.steady == out.mte1:
        return MTE1, max(clocks.first_compute - after_loads, chip.read_latency), pace.write_tail
    if out.steady == out.vector:
        return VECTOR, pace.latency, after_loads + pace.write_tail
    return SCALAR, 0.0, pace.write_tail


@jitable
def reduce_ticks(chip: Chip, case: Case, plan: Plan, nest: Nest, last: LastRound) -> float:
    """From the last partial tile's write to the last store of its sum."""
    tiles = nest.items // nest.grid_k if nest.grid_k > 1 else nest.rest
    slices = nest.grid_k if nest.grid_k > 1 else last.pieces // nest.rest
    rows = ceil_div(nest.region_m, 2 * slices)
    readers, rounds = ceil_div(nest.region_m, rows), ceil_div(tiles * slices, plan.used_core_num)
    # A core sums rows for each slice that it wrote, but a low tile has no rows left for its later slices.
    stride = math.gcd(plan.used_core_num, slices)
    passes = ceil_div(rounds * ceil_div(readers, 2 * stride), slices // stride)
    share = chip.l2_rate * passes / (tiles * readers)
    outputs = float(rows * nest.region_n)
    partials = outputs * slices * ACCUMULATOR_BYTES
    return (
        chip.write_latency
        + chip.barrier
        + passes
        * (
            chip.read_latency
            + costs.load_ticks(chip, 1.0, float(slices), partials, share, 0.0)
            + chip.vector_latency
            + costs.vector_ticks(chip, FP32, outputs * (slices - 1))
            + chip.fixp_latency
            + costs.store_ticks(chip, outputs * DTYPE_BYTES[case.dtype_c], share)
        )
    )


def time_all(chips: Records, cases: Records, plans: Records, timings: Records) -> None:
    chip = chips[0]
    for row in range(len(plans)):
        case, plan, out = cases[row], plans[row], timings[row]
        if not is_well_formed(plan):
            out.violations = SIZES
            continue
        nest = nest_of(case, plan)
        out.violations = check(chip, case, plan, nest)
        out.l1_bytes, out.l0a_bytes, out.l0b_bytes, out.l0c_bytes, out.bt_bytes, out.ub_bytes = footprint(
            chip, case, plan, nest
        )
        out.groups, out.m_cnt, out.n_cnt, out.grid_k = nest.groups, nest.m_cnt, nest.n_cnt, nest.grid_k
        out.full_rounds, out.rest = nest.full_rounds, nest.rest
        if out.violations & ~INFERRED == 0:
            time_plan(chip, case, plan, nest, out)
            last = last_round(case, plan, nest)
            out.last_pieces, out.last_batches = last.pieces, last.batches
            out.cube_flops = cube_flops(case, plan, nest)
            slices = nest.items if nest.grid_k > 1 else last.pieces if plan.tail_k_cnt > 1 else 0
            out.workspace_bytes = float(slices * nest.region_m * nest.region_n * ACCUMULATOR_BYTES)


def time_plans(cases: Records, plans: Records, machine: Machine) -> Records:
    """Checks and times each plan for the case in the same row."""
    timings = zeros(len(plans), TIMING)
    compiled_if(is_many(len(plans), MANY_PLANS), time_all)(machine.chips, cases, plans, timings)
    return timings
