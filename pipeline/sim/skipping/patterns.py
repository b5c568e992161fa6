"""What repeats in the order of a plan's items: matrices, their bands, and a band's columns."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.bmm.cases import Case, is_partly_broadcast, shared_run
from pipeline.bmm.plans import SPECIAL, Plan
from pipeline.hardware.arithmetic import ceil_div
from pipeline.sim.lower.items import Grid


class Matrices(NamedTuple):
    """Consecutive matrices of one height, or groups of b_l1 of them, in items."""

    first: int
    copies: int
    rows: int
    items: int  # Of each.
    band: int
    last_band: int  # It also has the rows that are left over.


class Pattern(NamedTuple):
    """Copies of a sequence of items."""

    copies: int
    items: int  # Of each copy.
    period: int  # Items after which the same work comes in the same order.
    parts: tuple["Pattern", ...] = ()  # These make up one copy.

    def cycle(self, cores: int) -> int:
        """Rounds after which each core is again where it was in the pattern."""
        return self.period // math.gcd(self.period, cores)

    def whole_periods(self, rounds: int, cores: int) -> int:
        """The most rounds, up to these, that are whole cycles, or else as nearly as may be whole periods."""
        if (cycle := self.cycle(cores)) <= rounds:
            return rounds - rounds % cycle
        return round(rounds * cores // self.period * self.period / cores)


def matrices_of(case: Case, plan: Plan, grid: Grid) -> Iterator[Matrices]:
    runs = zip(case.run_groups[: case.runs].tolist(), case.run_rows[: case.runs].tolist(), strict=True)
    first, across = 0, int(grid.region_columns * grid.slices)
    for count, rows in runs if case.runs else [(int(ceil_div(grid.batch, plan.b_l1)), int(grid.m))]:
        down = int(ceil_div(rows, plan.single_core_m))
        width = 1 if plan.branch == SPECIAL else max(1, min(int(plan.swizzle_w), down))
        yield Matrices(first, count, rows, down * across, width * across, (width + down % width) * across)
        first += count * down * across


def patterns_of(case: Case, plan: Plan, grid: Grid) -> tuple[Pattern, ...]:
    """All items, in order."""
    across = int(grid.region_columns)

    def columns(band: int) -> tuple[Pattern, ...]:
        items, tiles = band // across, (Pattern(band // across, 1, int(grid.slices)),)
        return Pattern(across - 1, items, items, tiles), Pattern(1, items, items, tiles)  # The last may be narrower.

    patterns = []
    for _, copies, _, items, band, last_band in matrices_of(case, plan, grid):
        bands = Pattern((items - last_band) // band, band, 2 * band, columns(band))  # Odd bands run backwards.
        patterns.append(Pattern(copies, items, items, (bands, Pattern(1, last_band, last_band, columns(last_band)))))
    return _by_shared_matrix(patterns[0], case, plan) if is_partly_broadcast(case) else tuple(patterns)


def _by_shared_matrix(matrices: Pattern, case: Case, plan: Plan) -> tuple[Pattern, ...]:
    """The pace may change where a broadcast operand goes on to its next matrix."""
    runs = [shared_run(case, of_a) for of_a, count in ((True, case.batch_a), (False, case.batch_b)) if count > 1]
    sharing = max(int(max(runs) // plan.b_l1), 1)
    stretches, rest = divmod(matrices.copies, sharing)
    items = sharing * matrices.items
    return Pattern(stretches, items, items, (matrices._replace(copies=sharing),)), matrices._replace(copies=rest)
