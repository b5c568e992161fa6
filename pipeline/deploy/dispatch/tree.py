"""A decision tree whose leaves each take one column of a table of losses, and whose splits minimise the sum."""

from typing import NamedTuple

import numpy as np

MAX_CUTS = 24  # Places along one feature that a split tries.
MAX_DEPTH = 14


class Leaf(NamedTuple):
    rows: np.ndarray
    choice: int
    low: np.ndarray  # Of each feature, as far as the splits above bound it.
    high: np.ndarray


class Pruned(NamedTuple):
    loss: float
    leaves: list[Leaf]


def best_trees(features: np.ndarray, losses: np.ndarray, most: int, price: float) -> list[Pruned]:
    """Entry i is the best tree found with up to i + 1 leaves. A leaf must save `price`.

    The tree is grown greedily, past what is needed, and then pruned exactly.
    """

    def grown(rows: np.ndarray, low: np.ndarray, high: np.ndarray, depth: int) -> list[Pruned]:
        own = losses[rows]
        totals = own.sum(axis=0)
        trees = [Pruned(float(totals.min()) + price, [Leaf(rows, int(totals.argmin()), low, high)])]
        may_gain = depth < min(MAX_DEPTH, most - 1) and totals.min() - own.min(axis=1).sum() > price
        split = _best_split(features[rows], own, totals.min() - price) if may_gain else None
        # Gains may lie several splits deep. Pruning undoes this where they do not.
        split = split or (_halving(features[rows], depth) if may_gain else None)
        if split is None:
            return trees
        feature, last = split
        goes_left, is_split = features[rows, feature] <= last, np.arange(len(low)) == feature
        left = grown(rows[goes_left], low, np.where(is_split, last, high), depth + 1)
        right = grown(rows[~goes_left], np.where(is_split, last + 1, low), high, depth + 1)
        for count in range(1, min(len(left) + len(right), most)):
            shares = range(max(count - len(right), 0), min(count, len(left)))
            loss, share = min((left[share].loss + right[count - 1 - share].loss, share) for share in shares)
            is_better = loss < trees[-1].loss
            trees.append(Pruned(loss, left[share].leaves + right[count - 1 - share].leaves) if is_better else trees[-1])
        return trees

    trees = grown(np.arange(len(features)), features.min(axis=0), features.max(axis=0), 0)
    return trees + trees[-1:] * (most - len(trees))


def _best_split(features: np.ndarray, losses: np.ndarray, least: float) -> tuple[int, int] | None:
    """The feature, and its last value on the left. None if no split brings the loss below `least`."""
    best = None
    for feature, values in enumerate(features.T):
        order = np.argsort(values)
        values = values[order]
        cuts = np.flatnonzero(np.diff(values)) + 1
        if len(cuts) > MAX_CUTS:
            cuts = np.unique(cuts[np.searchsorted(cuts, np.linspace(cuts[0], cuts[-1], MAX_CUTS))])
        if not len(cuts):
            continue
        sums = np.add.reduceat(losses[order], [0, *cuts]).cumsum(axis=0)
        totals = sums[:-1].min(axis=1) + (sums[-1] - sums[:-1]).min(axis=1)
        if totals.min() < least:
            cut = cuts[totals.argmin()]
            best, least = (feature, _roundest(int(values[cut - 1]), int(values[cut]))), totals.min()
    return best


def _halving(features: np.ndarray, turn: int) -> tuple[int, int] | None:
    """At the median of the features that vary, in turn."""
    varying = np.flatnonzero(np.ptp(features, axis=0))
    if not len(varying):
        return None
    feature = varying[turn % len(varying)]
    values = np.sort(features[:, feature])
    following = max(values[len(values) // 2], values[values > values[0]][0])
    return int(feature), _roundest(int(values[values < following][-1]), int(following))


def cells(features: np.ndarray, depth: int, rows: np.ndarray) -> list[np.ndarray]:
    """The rows, halved so many times."""
    split = _halving(features[rows], depth) if depth else None
    if split is None:
        return [rows]
    goes_left = features[rows, split[0]] <= split[1]
    return cells(features, depth - 1, rows[goes_left]) + cells(features, depth - 1, rows[~goes_left])


def _roundest(last: int, following: int) -> int:
    """From `last` to just below `following`, the multiple of the highest power of two."""
    step = 1 << max(following.bit_length(), 1)
    while (following - 1) // step * step < last:
        step //= 2
    return (following - 1) // step * step
