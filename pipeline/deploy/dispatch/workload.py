"""The shapes to learn from, with what a plan is worth on each."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.bmm.search.best import as_words
from pipeline.bmm.stock.limits import needs_of
from pipeline.bmm.stock.routing import stock_choices
from pipeline.bmm.timing.total import time_plans
from pipeline.deploy.dispatch.shapes import Shapes, limits_of
from pipeline.hardware.machine import Machine
from pipeline.records import Records
from pipeline.threads import in_threads

PAIRS_AT_ONCE = 16384  # Their arrays stay in the CPU's cache, and threads seldom wait for Python's lock.
BROKEN = 1000.0  # The slowdown charged for a plan that the check refuses, so that no rule takes its template.
_OTHER_BRANCH = 4  # Counts as this many other fields.


class Known(NamedTuple):
    """Simulated or measured plans, by [case, slot]."""

    plans: Records
    factors: np.ndarray  # That time over the model's; NaN in an empty slot.


@dataclass(frozen=True)
class Workload:
    machine: Machine
    deployable: bool
    shapes: Shapes
    stock: Records
    stand_in: np.ndarray  # Where `stock` is only a stand-in for the operator's plan.
    best: Records  # The fastest that a search for each shape finds, or a stored sweep's pick.
    calls: np.ndarray | None
    known: Known | None

    @cached_property
    def limits(self) -> dict[str, int]:
        return limits_of(self.machine, self.deployable)

    @cached_property
    def stock_us(self) -> np.ndarray:
        """A case that has no plan at all counts as 1 µs, and no rule changes that."""
        return np.nan_to_num(self.plan_us(np.arange(len(self.stock)), self.stock), nan=1.0)

    @cached_property
    def best_us(self) -> np.ndarray:
        return np.asarray(np.fmin(self.plan_us(np.arange(len(self.best)), self.best), self.stock_us))

    def with_nearby(self, rows: np.ndarray, copies: int) -> "Workload":
        """These cases, and then shapes near them. Each inherits all from its original, but its stock plan."""
        shapes, parents = self.shapes.nearby(rows, copies), np.tile(rows, copies + 1)
        near = stock_choices(shapes.cases[len(rows) :], self.machine)
        stock = np.concatenate([self.stock[rows], near.plans]).view(np.recarray)
        stand_in = np.concatenate([self.stand_in[rows], near.stand_in])
        calls = None if self.calls is None else self.calls[parents]
        known = self.known and Known(*(part[parents] for part in self.known))
        return Workload(self.machine, self.deployable, shapes, stock, stand_in, stock, calls, known)

    def plan_us(self, rows: np.ndarray, plans: Records) -> np.ndarray:
        """The model's time, corrected as that of the case's most similar known plan is. NaN if it is infeasible."""
        timings = time_plans(self.shapes.cases.take(rows), plans, self.machine)
        times = np.where(timings.violations == 0, timings.total.clip(1) / self.machine.clock_mhz, np.nan)
        if self.known is None:
            return times
        factor, nearest = np.ones(len(rows)), np.full(len(rows), np.inf)
        for known, factors in zip(self.known.plans.T, self.known.factors[rows].T, strict=True):
            known = known.take(rows)
            distance = (as_words(known) != as_words(plans)).sum(axis=1) + _OTHER_BRANCH * (known.branch != plans.branch)
            is_nearer = (distance < nearest) & ~np.isnan(factors)
            factor[is_nearer], nearest[is_nearer] = factors[is_nearer], distance[is_nearer]
        return times * factor

    def _allowed_us(self, rows: np.ndarray, plans: Records) -> np.ndarray:
        times = self.plan_us(rows, plans)
        if self.deployable:
            times[needs_of(self.shapes.cases.take(rows), plans, self.machine) > 0] = np.nan
        return times

    def template_us(self, rows: np.ndarray, templates: np.ndarray) -> np.ndarray:
        """Of each template on the case beside it. Where it does not fit, that is the stock plan's time."""
        times = self.stock_us[rows]

        def timed_from(start: int) -> np.ndarray:
            part = slice(start, start + PAIRS_AT_ONCE)
            plans, fits = self.shapes.plans(rows[part], templates[part], self.limits)
            # Most changes of a template leave a case's plan as the first template gave it.
            places, words = np.arange(len(plans)), as_words(plans)
            first = np.maximum.accumulate(places * (np.diff(rows[part], prepend=-1) != 0))
            timed, same = np.unique(np.where((words == words[first]).all(axis=1), first, places), return_inverse=True)
            own = self._allowed_us(rows[part][timed], plans.take(timed))[same]
            return np.where(fits, np.where(np.isnan(own), BROKEN * times[part], own), times[part])

        return np.concatenate([times[:0], *in_threads(timed_from, range(0, len(rows), PAIRS_AT_ONCE))])
