"""Fits the costs of loads and stores to traced runs whose plan is known, by simulating their openings again.

A transfer's time depends on what hits L2, on its rows' pitch and on what the other cores ask for meanwhile. A trace
shows none of that, and a fit that guesses it is biased. The plan gives all of it.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.calibration import intervals, optima, solver
from pipeline.calibration.kernels import Kernels
from pipeline.calibration.unknowns import Estimate, unknown
from pipeline.hardware.machine import Machine
from pipeline.jit import bound
from pipeline.lake.steps import Steps
from pipeline.sim import places
from pipeline.sim.engine.clock import execute, runner
from pipeline.sim.engine.event_table import event_table
from pipeline.sim.engine.state import NOTHING, new_state, resetter
from pipeline.sim.lower.lowering import lower
from pipeline.sim.program import SUBCORES_PER_CORE, Program

OPENING = 64  # Instructions of each sub-core that are simulated.
_BUDGET, _FAMILY_BUDGET, _RUN_COST = 140_000, 9_000, 500  # In instructions, for one trial of the parameters.
# Residuals are in standard errors: of rounding to ticks, and this share of the cost.
_NOISE = solver.Noise(expected=1.0, weight=3, least=1.0, unexplained=50)
_ERROR_TICKS, _ERROR_SHARE = 0.5, 0.005


class Replay(NamedTuple):
    program: Program  # The opening.
    groups: np.ndarray  # For each instruction, the group of like transfers that it counts in, or NOTHING.
    is_whole: bool  # The run is all opening, and its total time counts as one more group.
    seen: np.ndarray  # Each group's mean cost in the trace.
    counts: np.ndarray
    sizes: np.ndarray


def replays_of(steps: Steps, kernels: Kernels, machine: Machine) -> list[Replay]:
    """A sample of the runs whose traces show the transfers of their plan. `steps` must have built chosen_runs."""
    if not len(rows := _sampled(kernels)):
        return []
    steps.provide({"replayed": kernels.table.select(["run"]).take(rows)})
    steps.values["opening"] = OPENING
    transfers, replays = steps.rows("calibration/opening_transfers"), []
    for row in rows.tolist():
        seen = transfers.filter(pc.field("run") == kernels.table["run"][row])
        program = lower(kernels.cases[row : row + 1], kernels.plans[row : row + 1], machine)
        if replay := _matched(program, seen, kernels.measured_us[row] * machine.clock_mhz, machine):
            replays.append(replay)
    return replays


def _sampled(kernels: Kernels) -> np.ndarray:
    """Each family has an equal part of the budget. Within it, branches and few or many cores take turns."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(kernels.table["run"].is_valid()))
    families, plans = kernels.table["family"].take(rows).to_pylist(), kernels.plans[rows]
    costs = _RUN_COST + OPENING * plans.used_core_num
    is_stock = kernels.table["is_stock"].take(rows).fill_null(False).to_numpy()
    kinds = zip(families, plans.branch.tolist(), (plans.used_core_num > 8).tolist(), is_stock.tolist(), strict=True)
    # A plan that was written for the sweep is more likely to isolate a cost than the stock plan beside it.
    order = np.argsort(_running_totals(kinds, costs) + 3 * costs * is_stock, kind="stable")
    order = order[np.argsort(_running_totals((families[index] for index in order), costs[order]), kind="stable")]
    return rows[order[np.cumsum(costs[order]) <= min(_FAMILY_BUDGET * (len(set(families)) + 6), _BUDGET)]]


def _running_totals(keys: Iterable[object], costs: np.ndarray) -> np.ndarray:
    spent: Counter[object] = Counter()
    totals = []
    for key, cost in zip(keys, costs.tolist(), strict=True):
        totals.append(spent[key])
        spent[key] += cost
    return np.array(totals)


def _opening(whole: Program) -> Program:
    lengths = np.diff(whole.starts)
    kept = np.minimum(lengths, OPENING)
    if (kept < lengths).any() and lengths[0]:
        kept[np.arange(len(kept)) % SUBCORES_PER_CORE > 0] = 0  # A reduction would wait for ever.
    starts = np.concatenate([[0], np.cumsum(kept)])
    code = whole.instructions[np.arange(starts[-1]) + np.repeat(whole.starts[:-1] - starts[:-1], kept)]
    return whole._replace(instructions=code, starts=starts)


def _matched(whole: Program, trace: pa.Table, total_ticks: float, machine: Machine) -> Replay | None:
    program = _opening(whole)
    events = event_table(program, execute(program, machine, True))
    moved = events.filter((pc.field("kind") == "work") & pc.field("pipe").isin(["MTE2", "FIXP", "MTE3"]))["bytes"]
    place = program.instructions["place"]
    subcores = np.repeat(np.arange(len(program.starts) - 1), np.diff(program.starts))
    lanes = subcores * places.LANES + places.LANE_AT[place]
    # Events are in the order of their lanes.
    ours = np.flatnonzero(places.ACTION_AT[place] <= places.WRITE_UB)
    ours = ours[np.argsort(lanes[ours], kind="stable")]
    turns = np.arange(len(ours)) - np.searchsorted(lanes[ours], lanes[ours])

    track, is_load, turn, start, end, size = (trace[name].to_numpy() for name in trace.column_names[1:])
    keys = (track * places.LANES + np.where(is_load, places.LOAD_LANE, places.STORE_LANE)) * 2 * OPENING + turn
    _, mine, theirs = np.intersect1d(lanes[ours] * 2 * OPENING + turns, keys, return_indices=True)
    if not len(mine) or (moved.to_numpy()[mine] != size[theirs]).any():
        return None
    began = np.maximum(start, np.where(turn > 0, np.roll(end, 1), start))
    # From here on the trace has rivals that the opening lacks.
    parted = np.delete(began, theirs).min(initial=end.max())
    alike = end[theirs] <= parted
    mine, theirs = mine[alike], theirs[alike]
    if not len(mine):
        return None
    kinds = np.column_stack([size[theirs], place[ours[mine]], np.minimum(turn[theirs], 4) // 2])
    kinds, members, counts = np.unique(kinds, axis=0, return_inverse=True, return_counts=True)
    groups = np.full(len(place), NOTHING)
    groups[ours[mine]] = members
    seen = np.bincount(members, (end - began)[theirs]) / counts
    if len(place) < len(whole.instructions):
        return Replay(program, groups, False, seen, counts, kinds[:, 0])
    sizes = np.append(kinds[:, 0], size.sum())
    return Replay(program, groups, True, np.append(seen, total_ticks), np.append(counts, 1), sizes)


def fit_replays(replays: list[Replay], machine: Machine, names: list[str]) -> list[Estimate]:
    """`machine` holds the values that are assumed for these parameters, and known for the others."""
    seen, lengths = np.concatenate([replay.seen for replay in replays]), [len(replay.seen) for replay in replays]
    errors = np.hypot(_ERROR_TICKS, _ERROR_SHARE * seen)
    counts = np.concatenate([replay.counts for replay in replays])
    costs_on = _simulated_costs(replays, machine)

    def residuals(values: np.ndarray) -> np.ndarray:
        costs = costs_on(machine.with_values(dict(zip(names, values.tolist(), strict=True))))
        return (costs / counts - seen) / errors

    problem = solver.Problem(
        [unknown(machine, name) for name in names],
        residuals,
        strata=np.zeros(len(seen), np.int64),
        clusters=np.repeat(np.arange(len(replays)), lengths),
        samples=counts,
        shapes=np.concatenate([replay.sizes * len(replays) + run for run, replay in enumerate(replays)]),
        least_shapes=lambda name: intervals.LEAST_SHAPES if name == "t_cmd_ns" else 2,
        noise=_NOISE,
        evidence="events",
        uses_prior=False,
    )
    return intervals.estimates(problem, optima.search(problem, [problem.limits[0]]))


def _simulated_costs(replays: list[Replay], machine: Machine) -> Callable[[Machine], np.ndarray]:
    """Gives every group's total cost on a trial machine. Setting up is slower than an opening, so it is done once."""
    states = [new_state(replay.program, machine, True) for replay in replays]
    chips, blocks = np.array(machine.chips), max((state.blocks for state in states), key=len)
    costs = [np.zeros(len(replay.seen)) for replay in replays]
    calls: list[Callable[[], object]] = []
    for (program, groups, is_whole, *_), own, its_costs in zip(replays, states, costs, strict=True):
        state = own._replace(chips=chips, blocks=blocks[: len(own.blocks)])  # The blocks of a long run are large.
        sum_costs = bound(_sum_costs, state.lanes, state.log, state.totals, groups, is_whole, its_costs)
        calls += resetter(program, state), runner(program, state), sum_costs

    def costs_on(trial: Machine) -> np.ndarray:
        chips[:] = trial.chips
        for call in calls:
            call()
        return np.concatenate(costs)

    return costs_on


def _sum_costs(
    lanes: np.ndarray, log: np.ndarray, totals: np.ndarray, groups: np.ndarray, is_whole: bool, costs: np.ndarray
) -> None:
    """A cost runs from the later of the instruction's issue and the end of the one before it."""
    for group in range(len(costs)):
        costs[group] = 0.0
    for number in range(len(lanes)):
        free = 0.0
        for at in range(lanes[number].log_start, lanes[number].log_end):
            row = log[at]
            if row.flag == NOTHING and row.instruction != NOTHING:
                if groups[row.instruction] != NOTHING:
                    costs[groups[row.instruction]] += row.end - max(row.start, free)
                free = float(row.end)
    if is_whole:
        costs[-1] = totals[0].ended
