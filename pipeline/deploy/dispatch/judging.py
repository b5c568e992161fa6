"""Learns rules, and says what they are worth on shapes that they were not learnt on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.bmm.tables.comparisons import range_values, rests_on_guess
from pipeline.bmm.tables.plan_columns import clipped
from pipeline.bmm.timing.total import time_plans
from pipeline.deploy.dispatch.learning import Learner
from pipeline.deploy.dispatch.rules import FIGURES, NO_RULE, Rule, Rules, rule_numbers, ruled_plans
from pipeline.deploy.dispatch.shapes import SIZES
from pipeline.deploy.dispatch.templates import summary
from pipeline.deploy.dispatch.workload import Workload
from pipeline.errors import InputError
from pipeline.records import Records

SHOWN_COUNTS = (4, 8, 16, 32)
FOLDS = 5
MANY_SHAPES = 250  # From here on, one fold is enough to judge by, and the rules can do without it.
HEAVY_SHARE = 0.01  # A shape whose calls take this much of all time is then never left out.
BEHIND = 1.05


@dataclass(frozen=True)
class Dispatch:
    rules: pa.Table  # A row for each rule, and one for all other shapes.
    kept: pa.Table  # A row for each limit on their number.
    account: str  # What the figures rest on.


class _Outcome(NamedTuple):
    """For each case."""

    plans: Records
    speedup: np.ndarray


def learn_and_judge(work: Workload, most: int, basis: str) -> tuple[Rules, Dispatch]:
    rows = np.flatnonzero(work.shapes.readable)
    if not len(rows):
        raise InputError(
            "no case is plain enough for a rule, which reads only batch, M, N, K, types, transposes, bias and b_nz"
        )
    counts = sorted({*SHOWN_COUNTS, most})
    folds = [fold for fold in np.array_split(np.random.default_rng(0).permutation(rows), FOLDS) if len(fold)]
    if len(rows) >= MANY_SHAPES:
        spent = work.stock_us * (0 if work.calls is None else work.calls)
        folds = [folds[0][spent[folds[0]] <= HEAVY_SHARE * spent.sum()]]
    held_plans = [work.stock.copy() for _ in counts]
    for fold in folds if len(rows) > 1 else ():
        seen = np.setdiff1d(rows, fold)
        learnt = Learner(work, seen).learn(counts)
        for plans, rules in zip(held_plans, learnt, strict=True):
            plans[fold] = _plans(work, rules)[fold]
    if len(rows) < MANY_SHAPES:
        seen, learnt = rows, Learner(work, rows).learn(counts)

    held = np.concatenate(folds)
    unseen = [_outcome(work, plans) for plans in held_plans]
    own = [_outcome(work, _plans(work, rules)) for rules in learnt]
    kept = [
        {"max_rules": count, "rules": len(rules)}
        | _kept(work, outcome, held)
        | {"kept_seen_pct": _kept(work, fitted, seen)["kept_pct"]}
        for count, rules, outcome, fitted in zip(counts, learnt, unseen, own, strict=True)
    ]
    at = counts.index(most)
    table = _rule_rows(work, learnt[at], unseen[at], held, own[at], seen)
    for rule, row in zip(learnt[at], table, strict=False):
        rule.held_out = {name: row[name] and round(row[name], 4) for name in FIGURES}
    result = Dispatch(_table(table), _table(kept), _account(work, len(seen), len(held), basis))
    return _stored(work, learnt[at]), result


def _stored(work: Workload, rules: list[Rule]) -> Rules:
    return Rules(1, work.machine.device.sku, work.machine.parameter_set, work.limits, rules)


def _plans(work: Workload, rules: list[Rule]) -> Records:
    return ruled_plans(_stored(work, rules), work.shapes, work.stock, work.machine)[0]


def _outcome(work: Workload, plans: Records) -> _Outcome:
    return _Outcome(plans, np.nan_to_num(work.stock_us / work.plan_us(np.arange(len(plans)), plans), nan=1.0))


def _mean(work: Workload, speedups: np.ndarray, rows: np.ndarray) -> float | None:
    """With calls, the ratio of the total times; without, the geometric mean."""
    if not len(rows):
        return None
    if work.calls is None or not work.calls[rows].any():
        return float(np.exp(np.log(speedups[rows]).mean()))
    return float(1 / np.average(1 / speedups[rows], weights=(work.calls * work.stock_us)[rows]))


def _worst_loss_pct(speedups: np.ndarray) -> float | None:
    return round(max(100 * float(1 / speedups.min() - 1), 0.0), 1) if len(speedups) else None


def _kept(work: Workload, outcome: _Outcome, rows: np.ndarray) -> dict[str, float | None]:
    searched = work.stock_us / work.best_us
    gain, whole = (_mean(work, speedups, rows) or 1.0 for speedups in (outcome.speedup, searched))
    return {
        "speedup": gain,
        "search_speedup": whole,
        "kept_pct": 100 * (1 - 1 / gain) / (1 - 1 / whole) if whole > 1 + 1e-9 else None,
        "5%_behind_pct": 100 * float((outcome.speedup[rows] * BEHIND <= 1).mean()),
        "worst_loss_pct": _worst_loss_pct(outcome.speedup[rows]),
    }


def _with_range(work: Workload, outcome: _Outcome) -> dict[str, np.ndarray]:
    """The model's range, around a speed-up that may be simulated or measured."""
    cases, machine, (plans, speedup) = work.shapes.cases, work.machine, outcome
    stock_ticks, ticks = (time_plans(cases, each, machine).total.clip(1) for each in (work.stock, plans))
    guessed = rests_on_guess(work.shapes.table, work.stand_in, stock_ticks / machine.clock_mhz, stock_ticks / ticks)
    ends = range_values(cases, plans, work.stock, clipped(cases, plans) != clipped(cases, work.stock), guessed, machine)
    scale = speedup * ticks / stock_ticks
    return {"speedup": speedup} | {name: scale * np.asarray(ends[name]) for name in ("speedup_low", "speedup_high")}


def _rule_rows(
    work: Workload, rules: list[Rule], unseen: _Outcome, held: np.ndarray, own: _Outcome, seen: np.ndarray
) -> list[dict]:
    numbers = rule_numbers(rules, work.shapes)
    speedups, speedups_seen = _with_range(work, unseen), _with_range(work, own)
    judged = np.union1d(held, np.flatnonzero(~work.shapes.readable)[:: FOLDS if len(held) < len(seen) else 1])
    table = []
    for number, rule in (*enumerate(rules, 1), (NO_RULE, None)):
        rows, ranges = judged[numbers[judged] == number], rule.ranges() if rule else {}
        row: dict[str, object] = {"rule": number if rule else None}
        row |= {size: "..".join(map(str, dict.fromkeys(ranges.get(size, ())))) for size in SIZES}
        row["kinds"] = "; ".join(sorted(str(region.kind) for region in rule.regions)) if rule else "all other shapes"
        row |= {"held_out": len(rows), "share_pct": 100 * len(rows) / len(judged)}
        row |= {name: _mean(work, values, rows) for name, values in speedups.items()}
        row["worst_loss_pct"] = _worst_loss_pct(unseen.speedup[rows])
        rows = seen[numbers[seen] == number]
        row |= {f"{name}_seen": _mean(work, values, rows) for name, values in speedups_seen.items()}
        table.append(row | {"plan": summary(rule.template if rule else None)})
    return table


def _table(rows: list[dict]) -> pa.Table:
    table = pa.Table.from_pylist(rows)
    empty = [field.name for field in table.schema if pa.types.is_null(field.type)]
    return table.cast(pa.schema(f.with_type(pa.float64()) if f.name in empty else f for f in table.schema))


def _account(work: Workload, seen: int, held: int, basis: str) -> str:
    judged = f"{held:,} others" if held < seen else f"each by rules that were learnt without it, in {FOLDS} folds"
    text = f"Learnt on {seen:,} shapes for {work.machine.device.sku}, and judged {'on ' * (held < seen)}{judged}."
    text += f" Times are from {basis}{', weighted by calls' * (work.calls is not None)}."
    if left_out := int((~work.shapes.readable).sum()):
        text += f" Shapes with options that rules do not read keep the stock plan: {left_out:,}."
    return text
