"""A program written out by hand, for timing a transfer pattern or a loop that no plan describes."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.plans import ASW, PLAN
from pipeline.hardware.machine import Machine
from pipeline.records import zeros
from pipeline.sim.places import BUFFERS
from pipeline.sim.program import BOX, INSTRUCTION, SUBCORES_PER_CORE, Program
from pipeline.sim.simulate import Simulation, run_program


class Listing:
    """Instructions for cube cores, each on a block of `m` x `n` x `k` elements of the matrices of `case`."""

    def __init__(self, case: dict[str, object], m: int, n: int, k: int, unit_flag: bool = False) -> None:
        self._cases, self._plans = case_records(case_table([case])), zeros(1, PLAN)
        plan = self._plans[0]
        plan.branch, plan.fixpipe_unitflag = ASW, unit_flag
        plan.b_l1 = plan.b_l0 = plan.merge_b0 = plan.used_core_num = 1
        plan.single_core_m, plan.single_core_n, plan.single_core_k = plan.base_m, plan.base_n, plan.k_l1 = m, n, k
        self._block = m, n, k
        self._code: defaultdict[int, list[tuple[int, ...]]] = defaultdict(list)
        self._boxes: list[tuple[int, ...]] = []
        self.slots = np.zeros(BUFFERS, np.int64)  # The sets that each FREE flag starts with.

    def add(
        self,
        place: int,
        core: int = 0,
        at: tuple[int, int, int] = (0, 0, 0),
        waits: Iterable[int] = (),
        sets: Iterable[int] = (),
    ) -> None:
        """Appends an instruction on the block that is `at` this many blocks along M, N and K."""
        m, n, k = self._block
        wait_mask, set_mask = (sum(1 << flag for flag in flags) for flags in (waits, sets))
        self._code[core].append((len(self._boxes), at[2] * k, k, wait_mask, set_mask, 0, place, 0, 0, 0, 0))
        self._boxes.append((0, 1, at[0] * m, m, at[1] * n, n, at[2] * k, k, 1, 0, 1, 0))

    def run(self, machine: Machine, events: bool = False) -> Simulation:
        cores = range(max(self._code) + 1)
        lengths = np.zeros(len(cores) * SUBCORES_PER_CORE + 1, np.int64)
        lengths[1::SUBCORES_PER_CORE] = [len(self._code[core]) for core in cores]
        code = np.array([instruction for core in cores for instruction in self._code[core]], INSTRUCTION)
        arrays = np.asarray(self._cases), np.asarray(self._plans), code, np.array(self._boxes, BOX)
        program = Program(*arrays, lengths.cumsum(), self.slots)
        return run_program(program, machine, events)
