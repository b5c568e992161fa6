"""Walks a core through its items, one a round. A jump, which is a row of two rounds, leaves out those between."""

import numpy as np

from pipeline.bmm.cases import Case
from pipeline.bmm.plans import Plan
from pipeline.jit import jitable
from pipeline.sim.lower.items import Grid, place_item
from pipeline.sim.lower.writer import Writer
from pipeline.sim.program import Box, copy_box


def jumps_between(rounds: np.ndarray) -> np.ndarray:
    """For the rounds of a Cut: the first round of each gap, and the round after the gap."""
    gaps = np.flatnonzero(np.diff(rounds) > 1)
    return np.column_stack([rounds[gaps] + 1, rounds[gaps + 1]]).astype(np.int64)


@jitable
def _tail_index(writer: Writer, grid: Grid, plan: Plan) -> int:
    return (writer.at_round - grid.tail_round) * plan.used_core_num + writer.item_number % plan.used_core_num


@jitable
def open_rounds(writer: Writer, tail: np.ndarray, grid: Grid, plan: Plan, core: int) -> None:
    writer.item_number, writer.last_slice = core, -1
    writer.is_done = _tail_index(writer, grid, plan) >= grid.tail_items
    for index in range(core, grid.tail_items, plan.used_core_num):
        if tail[index].batches > 0 and tail[index].slices > 1:
            writer.last_slice = grid.tail_round + index // plan.used_core_num


@jitable
def next_round(writer: Writer, jumps: np.ndarray, grid: Grid, plan: Plan) -> None:
    writer.at_round += 1
    writer.item_number += plan.used_core_num
    if writer.jumps < len(jumps) and jumps[writer.jumps, 0] == writer.at_round:
        writer.at_round = jumps[writer.jumps, 1]
        writer.jumps += 1
    writer.is_done = _tail_index(writer, grid, plan) >= grid.tail_items


@jitable
def fetch_item(box: Box, writer: Writer, tail: np.ndarray, grid: Grid, case: Case, plan: Plan) -> None:
    """Makes `box` the item of the writer's round."""
    index = _tail_index(writer, grid, plan)
    if index < 0:
        place_item(box, grid, case, plan, grid.tail_round * plan.used_core_num + index)
    else:
        copy_box(box, tail[index])
    box.item_number = writer.item_number


@jitable
def box_of_item(writer: Writer, plan: Plan) -> int:
    """Items have the first boxes, in the order of their numbers. Each core's are a ring."""
    kept_round, core = divmod(writer.item_number, plan.used_core_num)
    return (kept_round & writer.mask >> 1) * plan.used_core_num + core
