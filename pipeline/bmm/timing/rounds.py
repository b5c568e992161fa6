"""Takes the busiest core through all its rounds, and adds up the time for which each pipe is busy."""

import math

from pipeline.bmm.cases import Case
from pipeline.bmm.layouts import layout_of
from pipeline.bmm.nest import LastRound, Nest, band_rows
from pipeline.bmm.plans import PER_CORE, SPECIAL, Plan, held_slots
from pipeline.bmm.stages import NO_STAGE, SCALES_SUMS, WIDENS_WEIGHTS, stage_of
from pipeline.bmm.timing.bandwidth import MOST_DRIFT, Demand, Phase, Transfers, gm_ticks, loads_ticks, transfers_of
from pipeline.bmm.timing.clocks import Clocks, advance
from pipeline.bmm.timing.item_work import cube_work, resident_load
from pipeline.bmm.timing.pace import Pace, cube_pace
from pipeline.bmm.timing.special import vector_pace, vector_work
from pipeline.bmm.timing.terms import Timing
from pipeline.bmm.timing.traffic import Traffic, write_backs
from pipeline.bmm.timing.vector_stage import Stage, scaling_stage, widening_stage
from pipeline.hardware import costs
from pipeline.hardware.arithmetic import ceil_div, padded
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable

FIRST_ROUND, LAST_ROUND = 0, 3


@jitable
def run_rounds(
    chip: Chip, case: Case, plan: Plan, nest: Nest, last: LastRound, traffic: Traffic, out: Timing
) -> tuple[Clocks, Pace, float, float]:
    """Four phases: the first round, on a cold L2; full rounds until L2 is full; the other full rounds; the last one.

    Returns the final clocks, the last phase's pace, a full round's cube time, and the end of the last store.
    """
    cores, on_vector = plan.used_core_num, plan.branch == SPECIAL
    size = (nest.group, busiest_rows(case, plan, nest) if case.runs else nest.region_m, nest.region_n, nest.slice_k)
    work = vector_work(chip, case, plan, *size) if on_vector else cube_work(chip, case, plan, nest, *size)
    round_ticks = work.cube if nest.full_rounds else 0.0
    active = float(cores if nest.full_rounds else min(cores, last.pieces))

    out.mte2 = out.gm = out.gm_reads = out.dma_cmd_count = out.mte1 = out.mmad = out.fixpipe = out.instructions = 0.0
    out.vector = stored = 0.0
    kind = NO_STAGE if on_vector else stage_of(chip, case)
    # Only kernels on the cube cores have been timed.
    pause = 0.0 if on_vector else costs.item_pause_ticks(chip, held_slots(plan) == 1, case.has_bias)
    gm_a, gm_b = traffic.gm_a, traffic.gm_b
    if plan.hold_a == PER_CORE:
        _load_resident(chip, case, nest, True, active, Demand(gm_a, traffic.rivals_a, 0.0), out)
        gm_a = 0.0
    if plan.hold_b == PER_CORE:
        _load_resident(chip, case, nest, False, active, Demand(gm_b, traffic.rivals_b, 0.0), out)
        gm_b = 0.0
    # Where nothing else is loaded later, no later load shows the latency of the first miss.
    missed = chip.miss_latency if out.gm_reads > 0 and gm_a + gm_b == 0 else 0.0
    clocks = Clocks(out.mte2 + missed, computed=0.0, written=0.0, chunks=0.0, first_compute=0.0, first_write=0.0)

    short_m = 1 - (nest.m - (nest.m_cnt - 1) * nest.region_m) / nest.region_m
    short_n = 1 - (case.n - (nest.n_cnt - 1) * nest.region_n) / nest.region_n
    relief = edge_relief(case, plan, nest) if nest.full_rounds > 1 and short_m + short_n > 0 else 1.0
    short_m = 1 - case.rows * nest.n_cnt / (nest.items * nest.region_m) if case.runs else short_m
    # Positions are in rounds' worth of work.
    done, total = 0.0, nest.full_rounds + nest.rest / cores * last.batches / nest.group
    l2_full, full = traffic.before_evictions * total, float(nest.full_rounds)
    for stage, end in enumerate((min(1.0, full), min(float(int(l2_full)), full), full, total)):
        if end <= done:
            continue
        share_a = share_b = (end - done) / (total - done)
        rounds = (end - done) * relief
        if stage == FIRST_ROUND:
            rounds, share_a, share_b = 1.0, max(share_a, traffic.first_round_a), max(share_b, traffic.first_round_b)
        elif stage == LAST_ROUND:
            rounds = float(ceil_div(last.pieces, cores))
            active = last.pieces / rounds
            if last.area or last.batches < nest.group:
                size = (last.batches, last.rows, last.columns, last.k)
                work = vector_work(chip, case, plan, *size) if on_vector else cube_work(chip, case, plan, nest, *size)
        gm_a_now, gm_b_now = gm_a * share_a, gm_b * share_b
        gm_a, gm_b = gm_a - gm_a_now, gm_b - gm_b_now

        # Once L2 is full, dirty data has to leave.
        evicting = max(end - max(done, l2_full), 0.0) / (total - l2_full) / rounds / chip.gm_rate
        by_loads, by_writes, unseen = write_backs(chip, plan, traffic, total - l2_full)
        each_byte = evicting * by_loads / max(gm_a_now + gm_b_now, 1e-9)
        a = Demand(gm_a_now / rounds, traffic.rivals_a, each_byte * gm_a_now)
        b = Demand(gm_b_now / rounds, traffic.rivals_b, each_byte * gm_b_now)
        reads = gm_ticks(chip, work.a, a) + gm_ticks(chip, work.b, b)
        # Cores with unequal tiles drift apart, a little with each chunk.
        drift = MOST_DRIFT * min(1.0, max(short_m, short_n) * (clocks.chunks + rounds * work.chunks - 1))
        drift += (1 - drift) * (1 - chip.in_step_share)
        phase = Phase(rounds, active, a, b, reads, evicting * by_writes, evicting * unseen, drift)

        transfers = transfers_of(chip, plan, work, phase, pause)
        mte2, beside = transfers.load - pause, Stage(0.0, 0.0)
        if kind == WIDENS_WEIGHTS:
            beside, mte2 = widening_stage(chip, case, work, phase, transfers)
            load = max(mte2 + pause, beside.busy)
            transfers = Transfers(load, transfers.held, transfers.write_rate, transfers.latency)
            clocks = clocks if clocks.chunks else Clocks(clocks.loaded + beside.delay, 0.0, 0.0, 0.0, 0.0, 0.0)
        pace = vector_pace(chip, plan, work, transfers) if on_vector else cube_pace(chip, plan, work, transfers)
        is_first = clocks.chunks == 0
        clocks, done = advance(plan, work, phase, transfers.load, pace, clocks), end
        if kind == SCALES_SUMS:  # A fourth clock, which ends just after the writes or at its own pace.
            beside = scaling_stage(chip, case, work, phase, pace.fixp)
            if is_first:
                stored = clocks.first_write + (pace.fixp - beside.busy) / work.tiles + beside.delay
            stored = max(clocks.written + beside.delay, stored + rounds * beside.busy)

        out.vector += rounds * beside.busy
        out.mte2 += rounds * mte2
        out.gm_reads += rounds * reads
        out.gm += rounds * (reads + phase.gm_writes + phase.gm_unseen)
        out.dma_cmd_count += rounds * (work.a.commands + work.b.commands + work.bias.commands)
        out.mte1 += rounds * work.mte1
        out.mmad += rounds * work.cube
        out.fixpipe += rounds * pace.fixp
        out.instructions += rounds * work.instructions
    return clocks, pace, round_ticks, max(stored, clocks.written)


@jitable
def busiest_rows(case: Case, plan: Plan, nest: Nest) -> int:
    """The mean rows of the busiest core's items, where groups differ. The more rounds, the more these even out."""
    mean, rounds = case.rows * nest.n_cnt / nest.items, ceil_div(nest.items, plan.used_core_num)
    return int(mean + (nest.region_m - mean) / rounds + 0.5)


@jitable
def _load_resident(chip: Chip, case: Case, nest: Nest, of_a: bool, active: float, demand: Demand, out: Timing) -> None:
    """An operand that is held per core is loaded before the first round."""
    loads = resident_load(chip, layout_of(chip, case, of_a), nest.m if of_a else case.n, case.k)
    out.mte2 += loads_ticks(chip, loads, active, demand, True)
    out.gm = out.gm_reads = out.gm_reads + gm_ticks(chip, loads, demand)
    out.dma_cmd_count += loads.commands


@jitable
def edge_relief(case: Case, plan: Plan, nest: Nest) -> float:
    """The busiest core's later rounds as a share of whole tiles: it gets edge tiles unless its stride skips them."""
    rounds, relief = nest.full_rounds - 1, 1.0
    short_m = 1 - padded(nest.m - (nest.m_cnt - 1) * nest.region_m) / padded(nest.region_m)
    short_n = 1 - padded(case.n - (nest.n_cnt - 1) * nest.region_n) / padded(nest.region_n)
    if plan.branch == SPECIAL or short_m + short_n == 0 or case.runs:
        return relief
    stride = math.gcd(plan.used_core_num, nest.m_cnt * nest.n_cnt)
    width = band_rows(plan, nest)
    last_band = width + nest.m_cnt % width
    if short_m > 0 and math.gcd(stride, last_band) == 1 and stride <= last_band * nest.n_cnt:
        relief *= 1 - short_m * (rounds // nest.m_cnt) / rounds
    if short_n > 0 and stride <= last_band:
        relief *= 1 - short_n * (rounds // nest.n_cnt) / rounds
    return relief
