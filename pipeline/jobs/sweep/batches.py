"""Estimates what each case will cost, and cuts a sweep into batches of similar cost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.jobs.sweep.candidates import CaseGroup, digest, list_candidates

# Costs are in stored events: the work of simulating, analysing and writing one.
TIMED_EVENT_COST = 0.1
CASE_COST = 3_000
MIN_BATCH_COST = 1_500_000  # Below this, planning the analysis queries outweighs running them.
MAX_BATCH_COST = 24_000_000  # About what a killed worker loses; a query's time grows with the number of files.
_ESTIMATE_CASES = 10_000  # At a time, which bounds the driver's memory.


class Workload(NamedTuple):
    """One entry for each case of a group."""

    runs: np.ndarray
    skipped_runs: np.ndarray
    timed_events: np.ndarray
    stored_events: np.ndarray  # The model's best plan stands in for the pick.

    @property
    def costs(self) -> np.ndarray:
        return CASE_COST + self.stored_events + TIMED_EVENT_COST * self.timed_events


@dataclass(frozen=True)
class Batch:
    group: CaseGroup
    costs: np.ndarray  # Of each case.

    @property
    def name(self) -> str:
        return digest(self.group.cases["case_key"].to_pylist())

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    def split(self, pieces: int) -> list["Batch"]:
        parts = np.array_split(np.arange(len(self.costs)), min(pieces, len(self.costs)))
        return [Batch(self.group.take(rows), self.costs[rows]) for rows in parts]


def estimate(group: CaseGroup, top: int, max_events: int) -> Workload:
    parts = []
    for start in range(0, group.cases.num_rows, _ESTIMATE_CASES):
        rows = np.arange(start, min(start + _ESTIMATE_CASES, group.cases.num_rows))
        candidates = list_candidates(group.take(rows), top)
        table, firsts = candidates.table, candidates.starts[:-1]
        runnable = table["feasible"].to_numpy() & (candidates.instructions <= max_events)
        stored = table["is_vendor"].to_numpy() | table["is_user_plan"].to_numpy()
        stored[firsts] = True
        events = candidates.event_bounds * runnable
        by_plan = np.array([np.ones_like(events), ~runnable, events, events * stored])
        parts.append(np.add.reduceat(by_plan, firsts, axis=1))
    return Workload(*np.concatenate(parts, axis=1))


def cut_batches(costs: list[np.ndarray], workers: int) -> list[tuple[int, np.ndarray]]:
    """Each batch as its group and its rows. Dear cases go first and batches shrink, so that workers end together."""
    remaining = sum(float(group.sum()) for group in costs)
    batches = []
    for index, group in enumerate(costs):
        rows = np.argsort(-group, kind="stable")
        reached = np.concatenate([[0], np.cumsum(group[rows])])
        start = 0
        while start < len(rows):
            size = min(max(remaining / (2 * workers), MIN_BATCH_COST), MAX_BATCH_COST)
            stop = max(start + 1, int(np.searchsorted(reached, reached[start] + size, "right")) - 1)
            batches.append((index, rows[start:stop]))
            remaining -= reached[stop] - reached[start]
            start = stop
    return batches
