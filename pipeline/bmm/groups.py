"""The batches of a grouped matmul are its groups that have rows. They may differ in height, and M is the tallest's."""

from pipeline.bmm.cases import Case
from pipeline.hardware.arithmetic import ceil_div
from pipeline.jit import jitable


@jitable
def rows_of(case: Case, batch: int) -> int:
    for run in range(case.runs):
        batch -= int(case.run_groups[run])
        if batch < 0:
            return int(case.run_rows[run])
    return case.m


@jitable
def tile_rows(case: Case, folded: bool, height: int) -> int:
    """Rows of tiles of this height, over all batches."""
    if case.runs == 0:
        return ceil_div(case.rows, height) if folded else case.batch * ceil_div(case.m, height)
    count = 0
    for run in range(case.runs):
        count += int(case.run_groups[run]) * ceil_div(int(case.run_rows[run]), height)
    return count


@jitable
def locate(case: Case, height: int, across: int, index: int) -> tuple[int, int, int]:
    """The group of the tile with this number, that group's rows, and the tile's number within it."""
    first = 0
    for run in range(case.runs):
        rows, groups = int(case.run_rows[run]), int(case.run_groups[run])
        tiles = ceil_div(rows, height) * across
        if index < groups * tiles:
            return first + index // tiles, rows, index % tiles
        first, index = first + groups, index - groups * tiles
    return first, 0, 0
