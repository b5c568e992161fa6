"""The rows of each group of a grouped matmul, from a list or from a routing distribution."""

import re
from functools import lru_cache

import numpy as np

from pipeline.errors import InputError

EQUAL, UNIFORM = "equal", "uniform"
MAX_GROUPS = 4096
MAX_RUNS = 32
_DRAWS = 64
_LIST = re.compile(r"\d{1,10}( \d{1,10})*")
_ROUTING = re.compile(r"(even|uniform|zipf (\d{1,2}(?:\.\d+)?))(?: rows (\d{1,10}))?")


def normal_form(text: str) -> str:
    """`[12, 0, 7]` becomes `12 0 7`, and `Zipf:1.2 rows=48` becomes `zipf 1.2 rows 48`."""
    words = re.sub(r"(?<=\d)x(?=\d)|[\s,;:=|()\[\]]+", " ", text.lower()).split()
    form = " ".join(word.removesuffix(".0") for word in words)
    if len(words) > MAX_GROUPS:
        raise InputError(f"{len(words):,} groups, and the limit is {MAX_GROUPS:,}")
    if form != EQUAL and not _LIST.fullmatch(form) and not _ROUTING.fullmatch(form):
        raise InputError(f"{text[:40]!r} is not a list of rows, such as 12 0 7, nor equal, even, uniform or zipf 1.2")
    return form


def listed_rows(form: str) -> list[int]:
    """Empty unless it is a list."""
    return [int(word) for word in form.split()] if form[:1].isdigit() else []


@lru_cache(4096)
def group_rows(form: str, groups: int, capacity: int) -> np.ndarray:
    """A routing gives its typical sizes: the mean of the largest group, of the second largest, and so on."""
    if groups > MAX_GROUPS:
        raise InputError(f"{groups:,} groups, and the limit is {MAX_GROUPS:,}")
    routing = _ROUTING.fullmatch(form)
    sizes = np.array(listed_rows(form), np.int64)
    rows = int(routing[3] or capacity) if routing else int(sizes.sum())
    if not 0 < rows <= capacity:
        raise InputError(f"the groups have {rows:,} rows, which must be from 1 to m, {capacity:,}")
    if routing is None:
        return sizes
    means = np.full(groups, rows / groups)
    if routing[1] != "even":
        weights = np.arange(1.0, groups + 1) ** -float(routing[2] or 0)
        draws = np.random.default_rng(0).multinomial(rows, weights / weights.sum(), _DRAWS)
        means = np.sort(draws)[:, ::-1].mean(axis=0)
    sizes = means.astype(np.int64)
    sizes[np.argsort(sizes - means, kind="stable")[: rows - sizes.sum()]] += 1
    return np.sort(sizes)[::-1]


def as_runs(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and the count, of each run of like groups. Empty groups are dropped.

    Sizes that make more than MAX_RUNS runs are sorted. If there are still too many, neighbours take their mean.
    """
    sizes = sizes[sizes > 0]
    if np.count_nonzero(np.diff(sizes)) >= MAX_RUNS:
        sizes = np.sort(sizes)[::-1]
    starts = np.flatnonzero(np.diff(sizes, prepend=0))
    if len(starts) > MAX_RUNS:
        steps = np.log(sizes[starts - 1] / sizes[starts])[1:]
        parts = np.cumsum(np.minimum(steps, steps.sum() / MAX_RUNS))
        kept = np.diff(np.floor(parts / parts[-1] * (MAX_RUNS - 1)), prepend=0) > 0
        starts = starts[np.concatenate([[True], kept])]
    counts = np.diff(starts, append=len(sizes))
    return np.rint(np.add.reduceat(sizes, starts) / counts).astype(np.int64), counts
