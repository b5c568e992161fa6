"""Bayesian optimal design on a linear model: which observations most narrow some sums of the unknowns."""

from collections.abc import Callable

import numpy as np

_EXCHANGES = 2


class Design:
    """The unknowns start independent, with variance 1, and a row of `slopes` is an observation with variance 1.

    A row of `targets` is a sum of unknowns that should be known. The design makes least the weighted sum of the
    logarithms of their variances, where a variance counts no less than its floor.
    """

    def __init__(self, slopes: np.ndarray, targets: np.ndarray, floors: np.ndarray, weights: np.ndarray) -> None:
        self._slopes, self._targets, self._floors, self._weights = slopes, targets, floors, weights
        self._open = np.ones(len(slopes), bool)
        self.rows: list[int] = []

    def covariance(self, without: int | None = None) -> np.ndarray:
        taken = self._slopes[[row for row in self.rows if row != without]]
        return np.linalg.inv(taken.T @ taken + np.eye(taken.shape[1]))

    def gains(self, rows: np.ndarray, without: int | None = None) -> np.ndarray:
        """For each of these rows and each target, what observing the row would gain."""
        covariance, slopes = self.covariance(without), self._slopes[rows]
        spread, variances = slopes @ covariance, np.sum(self._targets @ covariance * self._targets, axis=1)
        falls = (spread @ self._targets.T) ** 2 / (1 + np.sum(spread * slopes, axis=1, keepdims=True))
        return -self._weights * np.log1p(-falls / (variances + self._floors))

    def add(self, row: int) -> None:
        self.rows.append(row)
        self._open[row] = False

    def close(self, rows: np.ndarray) -> None:
        """They are dropped, and never chosen."""
        self._open[rows] = False
        self.rows = [row for row in self.rows if row not in set(rows.tolist())]

    def fill(self, count: int, is_usable: Callable[[int], bool]) -> None:
        """Adds the best row until there are `count`, and then tries to exchange each that it added."""
        first = len(self.rows)
        while len(self.rows) < count and (row := self._best(is_usable)) is not None:
            self.add(row)
        for place in [*range(first, len(self.rows))] * (_EXCHANGES if count <= 200 else 0):
            self._open[self.rows[place]] = True
            better = self._best(is_usable, self.rows[place])
            self.rows[place] = self.rows[place] if better is None else better
            self._open[self.rows[place]] = False

    def _best(self, is_usable: Callable[[int], bool], without: int | None = None) -> int | None:
        rows = np.flatnonzero(self._open)
        for row in rows[np.argsort(-self.gains(rows, without).sum(axis=1), kind="stable")]:
            if is_usable(int(row)):
                return int(row)
            self._open[row] = False
        return None
