"""Learns rules: a tree picks among templates, each leaf improves its own, and the tree is grown again."""

from collections.abc import Sequence

import msgspec
import numpy as np

from pipeline.deploy.dispatch.rules import Region, Rule
from pipeline.deploy.dispatch.shapes import SIZES, Shapes
from pipeline.deploy.dispatch.templates import FIELDS, PLAIN, STOCK, SWITCHES, neighbours, starting_templates
from pipeline.deploy.dispatch.tree import Leaf, best_trees, cells
from pipeline.deploy.dispatch.workload import Workload

STARTING_TEMPLATES = 64
FIRST_HALVINGS = 5  # Templates are first improved on parts of equal size, since no tree is worth growing yet.
ROUNDS = (12, 32, 48, 32)  # Leaves whose templates are improved, round by round.
STEPS = 3
MOST_ROWS_A_LEAF = 256  # To judge a change on.
MOST_SHAPES, NEARBY_SHAPES, MOST_COPIES = 4000, 14_400, 8
HARMLESS, HARM_PRICE = 0.02, 12.0  # Time behind the stock plan, past this share, counts that many times more.
RULE_PRICE = 0.002  # The share of the whole gain that a rule must add.
MARGIN = 1.25  # A region reaches this far past its own shapes, but never past all shapes of its kind.


class Learner:
    """A rule covers shapes that nobody gave, so it is also charged for the harm that it does to nearby ones."""

    def __init__(self, work: Workload, rows: np.ndarray) -> None:
        self.random = np.random.default_rng(0)
        if len(rows) > MOST_SHAPES:
            rows = self._sample(rows, np.ones(len(rows)) if work.calls is None else _worth(work, rows), MOST_SHAPES)
        self.given, copies = len(rows), min(NEARBY_SHAPES // len(rows), MOST_COPIES)
        self.work = work.with_nearby(rows, copies)
        worth = _worth(work, rows)
        own_share = 1 / 3 if work.calls is None else 1.0  # Calls say that these very shapes run.
        self.weights = np.concatenate([worth * own_share, np.tile(worth * (1 - own_share) / copies, copies)])
        self.harm_weights = np.tile(worth + 1 / len(rows), copies + 1) / (2 * copies + 2)
        self.features = _features(self.work.shapes)
        self.price = max(RULE_PRICE * float(worth @ (1 - work.best_us[rows] / work.stock_us[rows])), 1e-7)
        self.templates, self.losses = STOCK[None], np.zeros((len(self.weights), 1), np.float32)

    def learn(self, counts: Sequence[int]) -> list[list[Rule]]:
        """The best rules found for each of these numbers of them."""
        self._add(starting_templates(STARTING_TEMPLATES))
        self._add(self._improved(cells(self.features, FIRST_HALVINGS, np.arange(len(self.losses)))))
        for count in (*ROUNDS, *{max(counts)} - set(ROUNDS)):
            self._add(self._improved([leaf.rows for leaf in self._trees(count, self.price / 4)[-1]]))
        trees = self._trees(max(counts), self.price)
        return [[self._rule(leaf) for leaf in trees[count - 1] if leaf.rows[0] < self.given] for count in counts]

    def _trees(self, most: int, price: float) -> list[list[Leaf]]:
        trees = best_trees(self.features, self.losses, most, price)
        return [tree.leaves for tree in trees]

    def _losses(self, tasks: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
        """For each pair of cases and templates, the time lost against the stock plan, by [case, template]."""
        places = np.concatenate([np.repeat(places, len(templates)) for places, templates in tasks])
        paired = np.concatenate([np.tile(templates.astype(np.int16), (len(places), 1)) for places, templates in tasks])
        behind = self.work.template_us(places, paired) / self.work.stock_us[places] - 1
        losses = self.weights[places] * behind + HARM_PRICE * self.harm_weights[places] * (behind - HARMLESS).clip(0)
        parts = np.split(losses, np.cumsum([len(places) * len(templates) for places, templates in tasks])[:-1])
        return [part.reshape(len(places), -1) for part, (places, _) in zip(parts, tasks, strict=True)]

    def _add(self, templates: np.ndarray) -> None:
        held = set(map(tuple, self.templates.tolist()))
        new = np.array([row for row in np.unique(templates, axis=0).tolist() if tuple(row) not in held])
        if len(new):
            (losses,) = self._losses([(np.arange(len(self.losses)), new)])
            self.templates = np.concatenate([self.templates, new])
            self.losses = np.concatenate([self.losses, losses.astype(np.float32)], axis=1)

    def _improved(self, leaves: list[np.ndarray]) -> np.ndarray:
        """Each leaf tries every small change of its template, and then the good ones together."""
        centres = [self.templates[1 + self.losses[rows, 1:].sum(axis=0).argmin()] for rows in leaves]
        active = list(range(len(leaves)))
        for _ in range(STEPS):
            samples = [
                self._sample(rows, self.harm_weights[rows], MOST_ROWS_A_LEAF) for rows in (leaves[at] for at in active)
            ]
            near = [neighbours(centres[at]) for at in active]
            tried = [np.vstack([centres[at], changed]) for at, (changed, _) in zip(active, near, strict=True)]
            losses = self._losses(list(zip(samples, tried, strict=True)))
            joined = [
                _joined(centres[at], *changes, loss[:, 1:].sum(axis=0) - loss[:, 0].sum())
                for at, changes, loss in zip(active, near, losses, strict=True)
            ]
            losses = self._losses([(leaves[at], options) for at, options in zip(active, joined, strict=True)])
            picks = [int(loss.sum(axis=0).argmin()) for loss in losses]
            for at, options, pick in zip(active, joined, picks, strict=True):
                centres[at] = options[pick]
            active = [at for at, pick in zip(active, picks, strict=True) if pick]
            if not active:
                break
        return np.array(centres)

    def _sample(self, places: np.ndarray, weights: np.ndarray, most: int) -> np.ndarray:
        """Heavy cases are the more likely to be in it."""
        luck = self.random.exponential(size=len(places)) / weights.clip(1e-30)
        return np.asarray(places[np.argsort(luck)[:most]])

    def _rule(self, leaf: Leaf) -> Rule:
        shapes, rows, regions = self.work.shapes, leaf.rows[leaf.rows < self.given], []
        own = shapes.sizes[rows]
        low = np.maximum(leaf.low[: len(SIZES)], np.ceil(own.min(axis=0) / MARGIN).astype(int))
        high = np.minimum(leaf.high[: len(SIZES)], (own.max(axis=0) * MARGIN).astype(int))
        for kind in np.unique(shapes.kind[rows]):
            seen = shapes.sizes[: self.given][shapes.kind[: self.given] == kind]
            ends = zip(
                np.maximum(low, seen.min(axis=0)).tolist(), np.minimum(high, seen.max(axis=0)).tolist(), strict=True
            )
            regions.append(Region(shapes.kinds[kind], *ends))
        template = dict(zip(FIELDS, self._plainest(leaf).tolist(), strict=True)) if leaf.choice else None
        return Rule(regions, template)

    def _plainest(self, leaf: Leaf) -> np.ndarray:
        """Its template without the wishes that change nothing there, and would only puzzle the reader."""
        template = self.templates[leaf.choice]
        is_reset = np.eye(len(FIELDS), dtype=bool)[np.isin(FIELDS, SWITCHES) & (template != PLAIN)]
        (losses,) = self._losses([(leaf.rows, np.vstack([template, np.where(is_reset, PLAIN, template)]))])
        is_idle = (losses[:, 1:] == losses[:, :1]).all(axis=0)
        plainer = np.where(is_reset[is_idle].any(axis=0), PLAIN, template)
        (together,) = self._losses([(leaf.rows, plainer[None])])
        return np.asarray(plainer if together.sum() <= losses[:, 0].sum() + 1e-12 else template)


def _joined(centre: np.ndarray, changed: np.ndarray, fields: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """The template itself, and then with its best change, its two best, and so on. Each field changes once."""
    options = [centre]
    used: set[int] = set()
    for at in np.argsort(effects, kind="stable"):
        if effects[at] < 0 and fields[at] not in used and len(used) < 6:
            used.add(fields[at])
            options.append(np.where(np.arange(len(PLAIN)) == fields[at], changed[at], options[-1]))
    return np.array(options)


def _worth(work: Workload, rows: np.ndarray) -> np.ndarray:
    """Of each case's whole time; they add up to 1. Without calls, half goes by µs and half is the same for all."""
    spent = work.stock_us[rows] * (1 if work.calls is None else work.calls[rows])
    by_time = spent / max(spent.sum(), 1e-30)
    return np.asarray((by_time + 1 / len(rows)) / 2 if work.calls is None else by_time)


def _features(shapes: Shapes) -> np.ndarray:
    """The sizes, and then a flag for each value of each part of a kind that varies."""
    flags = []
    for values in zip(*map(msgspec.structs.astuple, shapes.kinds), strict=True):
        distinct = sorted(set(values))
        flags += [np.equal(values, value)[shapes.kind] for value in distinct[len(distinct) <= 2 :]]
    return np.column_stack([shapes.sizes, *flags])
