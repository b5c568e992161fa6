"""How many work items of the whole run each item of a sample stands for. Items of one shape add up exactly."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import Plan
from pipeline.sim.lower.items import Grid, place_item
from pipeline.sim.lower.program_size import grid_of
from pipeline.sim.program import BOX, Program
from pipeline.sim.skipping.patterns import matrices_of
from pipeline.sim.skipping.sampling import Sample

Shape = tuple[int, ...]  # Batches, rows, columns, depth, and whether K starts in it.
_UNMEASURED = 1e-9  # Such an item stands for others only if no measured one has its shape.


def with_every_shape(case: Case, plan: Plan, sample: Sample) -> Sample:
    """Adds a round for each shape of item that the sample may lack."""
    if not sample.windows:
        return sample
    grid, cores = grid_of(case, plan), int(plan.used_core_num)
    kept = set(sample.cut.rounds.tolist())
    corners = [item for item in _corners(case, plan, grid) if 0 < item // cores < sample.cut.rounds[-1]]
    rounds_by_shape: dict[Shape, list[int]] = {}
    for item, shape in zip(corners, _shapes_of(case, plan, grid, corners), strict=True):
        rounds_by_shape.setdefault(shape, []).append(item // cores)
    for rounds in rounds_by_shape.values():
        if kept.isdisjoint(rounds):
            kept.add(rounds[0])
    return sample._replace(cut=sample.cut._replace(rounds=np.array(sorted(kept))))


def item_weights(program: Program, sample: Sample) -> np.ndarray:
    """By item_number. The first round, the last full one and those after it stand for themselves."""
    weights = np.ones(program.boxes["item_number"].max() + 1, np.int64)
    if not sample.windows:
        return weights
    case, plan = program.cases.view(np.recarray)[0], program.plans.view(np.recarray)[0]
    grid, cores, rounds = grid_of(case, plan), int(plan.used_core_num), sample.cut.rounds
    shares = np.full(len(rounds), _UNMEASURED)
    for window in sample.windows:
        shares[(rounds >= window.first) & (rounds < window.end)] += window.skipped / (window.end - window.first)
    shapes = _shapes(program.boxes[: (len(rounds) - 1) * cores])
    skipped = _count_shapes(case, plan, grid)
    skipped.subtract(shapes + _shapes_of(case, plan, grid, list(range(rounds[-1] * cores, grid.items))))
    items_by_shape: dict[Shape, list[int]] = {}
    for core in range(cores):  # In this order, rounding leaves each core its share.
        for item in range(cores + core, len(shapes), cores):
            items_by_shape.setdefault(shapes[item], []).append(item)
    for shape, items in items_by_shape.items():
        reached = np.cumsum(shares[np.array(items) // cores])
        weights[items] += np.diff(np.rint(reached / reached[-1] * skipped[shape]).astype(np.int64), prepend=0)
    return weights


def _corners(case: Case, plan: Plan, grid: Grid) -> list[int]:
    """Items at the ends of bands and of matrices, among which is one of each shape."""
    slices, found = int(grid.slices), set()
    for first, count, _, items, band, last_band in matrices_of(case, plan, grid):
        height = last_band // int(grid.region_columns)
        ends = [number * band for number in range(5)] + [items - last_band + step * height for step in range(4)]
        ends += [items - height, items]
        for matrix, end, offset in product(
            {0, 1, count - 2, count - 1}, ends, {-slices, 1 - slices, -1, 0, 1, slices - 1}
        ):
            if 0 <= matrix < count and 0 <= end + offset < items:
                found.add(first + matrix * items + end + offset)
    return sorted(found)


def _count_shapes(case: Case, plan: Plan, grid: Grid) -> Counter[Shape]:
    counts: Counter[Shape] = Counter()
    depths = [(min(grid.slice_k, case.k), 1, 1)]
    depths += [(depth, 0, number) for depth, number in _pieces(max(case.k - grid.slice_k, 0), grid.slice_k)]
    for matrices in matrices_of(case, plan, grid):
        for (batches, groups), (rows, down), (columns, across), (depth, opens, deep) in product(
            _pieces(matrices.copies if case.runs else grid.batch, plan.b_l1),
            _pieces(matrices.rows, plan.single_core_m),
            _pieces(case.n, plan.single_core_n),
            depths,
        ):
            counts[batches, rows, columns, depth, opens] += groups * down * across * deep
    return counts


def _pieces(length: int, piece: int) -> Iterator[tuple[int, int]]:
    """Each size of piece, and how many there are."""
    yield int(piece), int(length // piece)
    yield int(length % piece), int(length % piece > 0)


def _shapes_of(case: Case, plan: Plan, grid: Grid, items: list[int]) -> list[Shape]:
    boxes = np.empty(len(items), BOX)
    for box, item in zip(boxes, items, strict=True):
        place_item(box, grid, case, plan, item)
    return _shapes(boxes)


def _shapes(boxes: np.ndarray) -> list[Shape]:
    sides = [boxes[name] for name in ("batches", "rows", "columns", "k")]
    return list(map(tuple, np.column_stack([*sides, boxes["k0"] == 0]).tolist()))
