"""The values that one key of a family takes: single values, lists and ranges, without listing a range."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import MAX_DIMENSION
from pipeline.errors import InputError
from pipeline.readers.sheets.cells import plain, quoted

Scalar = bool | int | float | str

_RANGE = re.compile(r"(\d{1,10}) *\.\. *(\d{1,10})(?: +(pow2)|(?: +step +(\d{1,10}))?( +log)?)", re.ASCII)
_FORMS = '"1..8", "16..256 step 16", "64..4096 pow2" or "16..4096 step 16 log"'


@dataclass(frozen=True)
class Term:
    values: range | Sequence[Scalar]
    logarithmic: bool = False  # A sample is as likely to fall in one octave as in another.


@dataclass(frozen=True)
class Axis:
    """Positions number the values of all terms, in order."""

    terms: tuple[Term, ...]

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.cumsum([len(term.values) for term in self.terms])

    @property
    def size(self) -> int:
        return int(self._ends[-1])

    @property
    def is_logarithmic(self) -> bool:
        return any(term.logarithmic for term in self.terms)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Positions for numbers in [0, 1). Each term is as likely as another."""
        within, chosen = np.modf(uniform * len(self.terms))
        chosen = chosen.astype(np.int64)
        sizes = np.diff(self._ends, prepend=0)[chosen]
        offsets = within * sizes
        for index, term in enumerate(self.terms):
            if term.logarithmic and isinstance(span := term.values, range):
                rows, growth = chosen == index, (span[-1] + span.step) / span.start
                offsets[rows] = span.start * (growth ** within[rows] - 1) / span.step
        return self._ends[chosen] - sizes + np.minimum(offsets.astype(np.int64), sizes - 1)

    def cells(self, positions: np.ndarray) -> pa.Array:
        """The values at these positions, as a file would hold them."""
        distinct, inverse = np.unique(positions, return_inverse=True)
        terms = np.searchsorted(self._ends, distinct, side="right")
        from_end = distinct - self._ends[terms]
        values = (
            self.terms[term].values[offset] for term, offset in zip(terms.tolist(), from_end.tolist(), strict=True)
        )
        return pa.array([str(value).strip() or None for value in values], pa.string()).take(inverse)


def parse_axis(given: Scalar | list[Scalar]) -> Axis:
    terms = given if isinstance(given, list) else [given]
    if not terms:
        raise InputError("the list is empty")
    if not all(isinstance(term, Scalar) for term in terms):
        raise InputError(f"must be a value, a range such as {_FORMS}, or a list of those")
    return Axis(tuple(_range(term) if isinstance(term, str) and ".." in term else Term([term]) for term in terms))


def _range(text: str) -> Term:
    if not (match := _RANGE.fullmatch(plain(text))):
        raise InputError(f"{quoted(text)} is not a range; write it like {_FORMS}")
    low, high, step = int(match[1]), int(match[2]), int(match[4] or 1)
    if high > MAX_DIMENSION:
        raise InputError(f"{quoted(text)} goes above the limit of {MAX_DIMENSION:,}")
    if step == 0 or (match[5] and low == 0):
        raise InputError(f"{quoted(text)}: a step, and the start of a log range, must be at least 1")
    values = [2**power for power in range(31) if low <= 2**power <= high] if match[3] else range(low, high + 1, step)
    if not values:
        raise InputError(f"{quoted(text)} holds no value")
    return Term(values, bool(match[5]))
