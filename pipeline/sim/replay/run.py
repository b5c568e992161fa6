"""Runs a program on numbers."""

from collections import namedtuple
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from pipeline.bmm.formats import l0_bytes, l1_bytes, scales_output, sums_integers
from pipeline.bmm.groups import rows_of
from pipeline.bmm.plans import SPECIAL
from pipeline.bmm.stages import NO_STAGE, stage_of, through_workspace
from pipeline.hardware.arithmetic import padded
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES
from pipeline.hardware.machine import Machine
from pipeline.sim import places
from pipeline.sim.operands import OPERAND, cube_shape, describe_operand, load_window, matrix_of, price_operand
from pipeline.sim.places import BIAS, LANE_AT, PLACES, A, B
from pipeline.sim.program import SUBCORES_PER_CORE, Program, subcore_name
from pipeline.sim.replay.hazards import Loaded, ReplayError, SubCore
from pipeline.sim.replay.scaling import Scales, VectorStage, random_scales

_OPERAND_NAMES = ("A", "B", "bias")
_L0_OF = ("L0A", "L0B")
_ROWS_AT_ONCE = 4096


def replay(
    program: Program, machine: Machine, a: np.ndarray, b: np.ndarray, bias: np.ndarray, scales: Scales | None = None
) -> np.ndarray:
    """The output before its cast. `a` is [batch_a, M, K], `b` is [batch_b, N, K] and `bias` is [rows, N, 1]."""
    return _Replay(program, machine, (a, b, bias), scales or random_scales(program.cases[0], None)).run()


@cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names)


def _plain(rows: np.ndarray) -> Iterator[Any]:
    """Records as named tuples, whose fields Python reads many times faster."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        yield from map(_row_type(rows.dtype.names)._make, rows[start : start + _ROWS_AT_ONCE].tolist())


class _Replay:
    def __init__(self, program: Program, machine: Machine, inputs: tuple[np.ndarray, ...], scales: Scales) -> None:
        self.program, self.scales = program, scales
        self.case, self.plan, chip = *_plain(program.cases), *_plain(program.plans), machine.chips[0]
        self.capacities = {name.upper(): int(chip[name]) for name in ("l1", "l0a", "l0b", "l0c", "bt", "ub")}
        operands = np.zeros(len(inputs), OPERAND)
        for role, operand in enumerate(operands):
            describe_operand(operand, role, self.case, self.plan)
            price_operand(operand, chip, self.case, self.plan)
        self.operands, self.boxes = list(_plain(operands)), list(_plain(program.boxes))
        self.inputs = [
            values.reshape(operand.matrices, operand.extent, operand.depth)
            for values, operand in zip(inputs, self.operands, strict=True)
        ]
        self.stage = VectorStage(self.case, scales, self._scaled)
        self.is_staged = self.plan.branch != SPECIAL and stage_of(chip, self.case) != NO_STAGE
        self.widens_into_l1 = self.is_staged and self.case.narrow_weights and not through_workspace(chip)
        if self.case.narrow_weights and not self.is_staged:
            self.inputs[B] = self.inputs[B] * scales.weights
        # int8 accumulates in int32, whose sums float64 holds exactly.
        self.accumulator: Any = np.float64 if sums_integers(self.case) else np.float32
        shape = (1 if self.plan.fold_batch else self.case.batch, self.operands[A].extent, self.case.n)
        self.output, self.written = np.zeros(shape, self.accumulator), np.zeros(shape, bool)
        for batch in range(self.case.batch if self.case.runs else 0):
            self.written[batch, rows_of(self.case, batch) :] = True  # A low group has no such rows.
        self.workspace: dict[int, np.ndarray] = {}  # The partial sums that their core has signalled, by item.
        self.unsignalled: dict[int, np.ndarray] = {}
        self.signalling_cores: set[int] = set()

    def run(self) -> np.ndarray:
        subcores, slots = np.flatnonzero(np.diff(self.program.starts)).tolist(), self.program.slots.tolist()
        if not self.is_staged:
            for subcore in sorted(subcores, key=lambda number: number % SUBCORES_PER_CORE > 0):  # Cube cores first.
                self._run_team(subcore, [SubCore(slots, self.capacities)])
        for cube_core in subcores[::SUBCORES_PER_CORE] if self.is_staged else ():
            team: list[SubCore] = []
            self._run_team(cube_core, [SubCore(slots, self.capacities, team) for _ in range(SUBCORES_PER_CORE)])
        if not self.written.all():
            raise ReplayError(f"{self._first_output(~self.written, 0, 0, 0)} is never written")
        return self.output.reshape(self.case.batch, self.case.m, self.case.n)

    def _run_team(self, first: int, team: list[SubCore]) -> None:
        """Each runs until it has to wait for another."""
        runs = {member: self._run_subcore(first + side, member) for side, member in enumerate(team)}
        waiting: dict[SubCore, str | None] = {}
        while runs:
            before = dict(waiting), [member.index for member in team]
            for self.buffers, run in list(runs.items()):
                waiting[self.buffers] = next(run, None)
            runs = {member: run for member, run in runs.items() if waiting[member]}
            if runs and before == (waiting, [member.index for member in team]):
                raise ReplayError(f"{waiting[next(iter(runs))]} waits for a flag that is never set")
        for side, member in enumerate(team):
            try:
                member.close()
            except ReplayError as error:
                raise ReplayError(f"{subcore_name(first + side)} at 'end' {error}") from None

    def _run_subcore(self, subcore: int, buffers: SubCore) -> Iterator[str]:
        handlers = {
            places.READ: self._load,
            places.TO_L0A: self._move_to_l0,
            places.TO_L0B: self._move_to_l0,
            places.TO_BIAS_TABLE: self._move_bias,
            places.CUBE: self._multiply_tile,
            places.WRITE_TILE: self._store_tile,
            places.TO_UB: self._store_tile,
            places.READ_SLICES: self._load_slices,
            places.VECTOR_SUM: self._add_slice,
            places.VECTOR: self._multiply_elements,
            places.WRITE_UB: self._store_from_ub,
        }
        if subcore // SUBCORES_PER_CORE in self.signalling_cores:
            self.buffers.grant(places.SLICE_WRITTEN)
            self.buffers.grant(places.BARRIER)
        first, end = self.program.starts[subcore : subcore + 2]
        lanes, where = LANE_AT.tolist(), ""
        try:
            for index, step in enumerate(_plain(self.program.instructions[first:end])):
                where, action = PLACES[step.place].label, PLACES[step.place].action
                while buffers.awaits_team(step.waits):
                    yield f"{subcore_name(subcore)} at '{where}'"
                self.buffers.begin(index, lanes[step.place], step.waits)
                if step.place in self.stage.handlers:
                    self.stage.handlers[step.place](buffers, step, self.boxes[step.box])
                elif action != places.NO_WORK:
                    handlers[action](step, self.boxes[step.box])
                self.buffers.end(step.sets)
                if step.sets >> places.SLICE_WRITTEN & 1:
                    self.signalling_cores.add(subcore // SUBCORES_PER_CORE)
                    self.workspace |= self.unsignalled
        except ReplayError as error:
            raise ReplayError(f"{subcore_name(subcore)} at '{where}' {error}") from None
        self.unsignalled = {}

    def _load(self, step: Any, box: Any) -> None:
        place = PLACES[step.place]
        operand = self.operands[place.operand]
        count, start, length, k0, k = load_window(operand, box, step)
        matrices: Any = slice(box.batch, box.batch + count)
        if operand.broadcast:
            matrices = [matrix_of(operand, box.batch + member) for member in range(count)]
        values = self.inputs[place.operand][matrices, start : start + length, k0 : k0 + k]
        if place.dst_mem == "UB" or place.operand == BIAS:
            size = values.size * operand.element_bytes
        elif self.plan.merge_b0 > 1:
            size = l1_bytes(self.case, place.operand == A, cube_shape(self.case, self.plan, box)[place.operand], k)
        else:
            size = count * l1_bytes(self.case, place.operand == A, length, k)
        area = f"{place.dst_mem} {_OPERAND_NAMES[place.operand]}"
        self.buffers.write((area, step.slot, 0), Loaded(values, box.batch, start, k0), size)

    def _read_loaded(self, memory: str, role: int, step: Any, box: Any) -> np.ndarray:
        """The part of a loaded slot that an instruction wants, for all batches of its box or the one they share."""
        operand = self.operands[role]
        loaded = self.buffers.read((f"{memory} {_OPERAND_NAMES[role]}", step.source, 0))
        count, start, length, k0, k = load_window(operand, box, step)
        batch, start, k0 = 0 if operand.shared else box.batch - loaded.batch, start - loaded.start, k0 - loaded.k0
        values = loaded.values[batch : batch + count, start : start + length, k0 : k0 + k]
        if min(batch, start, k0) < 0 or values.shape != (count, length, k):
            raise ReplayError(f"wants a part of {_OPERAND_NAMES[role]} that its slot of {memory} does not hold")
        return values

    def _move_to_l0(self, step: Any, box: Any) -> None:
        role = PLACES[step.place].operand
        values = self._read_loaded("L1", role, step, box)
        if role == B and self.widens_into_l1:  # The vector cores write this slot, and must wait for the read.
            self.stage.widened_halves(self.buffers, step.source)
        extent = cube_shape(self.case, self.plan, box)[role]
        if self.plan.merge_b0 > 1:
            matrix = np.zeros((box.batches, extent // box.batches, step.k), self.accumulator)
            matrix[:, : values.shape[1]] = values
        else:
            matrix = values[step.member if len(values) > 1 else 0].astype(self.accumulator, copy=False)
        size = l0_bytes(self.case, role == A, extent, step.k)
        self.buffers.write((_L0_OF[role], step.slot, step.member), matrix.reshape(extent, step.k), size)

    def _move_bias(self, step: Any, box: Any) -> None:
        rows = self._read_loaded("L1", BIAS, step, box)[:, :, 0]
        self.buffers.write(("BT", step.slot, 0), rows, len(rows) * padded(box.columns) * ACCUMULATOR_BYTES)

    def _multiply_tile(self, step: Any, box: Any) -> None:
        left, right = (self.buffers.read((memory, step.source, step.member)) for memory in _L0_OF)
        if (len(left), len(right), left.shape[1], right.shape[1]) != (
            *cube_shape(self.case, self.plan, box),
            step.k,
            step.k,
        ):
            raise ReplayError("finds another step's operands in L0")
        total, key = left @ right.T, ("L0C", step.slot, step.member)
        if step.k0 > box.k0:
            total += self._read_tile(key, step)
        elif self.case.has_bias and box.k0 == 0:
            rows = self.buffers.read(("BT", step.table_slot, 0))
            total += rows[step.member if len(rows) > 1 else 0]
        self.buffers.write(key, (step.box, total), padded(len(left)) * padded(len(right)) * ACCUMULATOR_BYTES)

    def _read_tile(self, key: tuple[str, int, int], step: Any) -> np.ndarray:
        box, values = self.buffers.read(key)
        if box != step.box:
            raise ReplayError("finds another tile in L0C")
        return values

    def _store_tile(self, step: Any, box: Any) -> None:
        if self.plan.merge_b0 > 1:
            merged, diagonal = self._read_tile(("L0C", step.source, 0), step), np.arange(box.batches)
            blocks = merged.reshape(box.batches, len(merged) // box.batches, box.batches, -1)
            values = blocks[diagonal, : box.rows, diagonal, : box.columns]
        else:
            values = np.stack([self._read_tile(("L0C", step.source, member), step) for member in range(box.batches)])
        if step.place == places.STORE_TILE:
            self._write_output(box, self._scaled(box, values))
        elif step.place != places.STORE_SLICE:
            self.stage.hand_over(self.buffers, step, values)
        elif box.item_number in self.unsignalled or box.item_number in self.workspace:
            raise ReplayError("writes a partial sum twice")
        else:
            self.unsignalled[box.item_number] = values

    def _load_slices(self, step: Any, box: Any) -> None:
        items = range(box.item_number, box.item_number + box.slices)
        met = self.buffers.has_waited_for(places.SLICE_WRITTEN) and self.buffers.has_waited_for(places.BARRIER)
        if not met or any(item not in self.workspace for item in items):
            raise ReplayError("can read a partial sum before it is written")
        row = box.row - self.boxes[box.item_number].row
        for member, item in enumerate(items):
            values = self.workspace[item][:, row : row + box.rows]
            self.buffers.write(("UB output", step.slot, member), values, values.size * ACCUMULATOR_BYTES)

    def _add_slice(self, step: Any, box: Any) -> None:
        first, other = (self.buffers.read(("UB output", step.source, member)) for member in (0, step.member))
        self.buffers.write(("UB output", step.slot, 0), first + other, first.size * ACCUMULATOR_BYTES)

    def _multiply_elements(self, step: Any, box: Any) -> None:
        values = np.zeros((box.batches, box.rows, box.columns), self.accumulator)
        if step.place == places.MULTIPLY:
            values += self._read_loaded("UB", A, step, box) * self._read_loaded("UB", B, step, box).mT
        if self.case.has_bias:
            values += self._read_loaded("UB", BIAS, step, box).mT
        self.buffers.write(("UB output", step.slot, 0), values, values.size * DTYPE_BYTES[self.case.dtype_c])

    def _store_from_ub(self, step: Any, box: Any) -> None:
        values = self.buffers.read(("UB output", step.source, 0))
        self._write_output(box, values if step.place == places.STORE_SCALED else self._scaled(box, values))

    def _scaled(self, box: Any, sums: np.ndarray) -> np.ndarray:
        if sums.shape != (box.batches, box.rows, box.columns) or not scales_output(self.case):
            return sums
        rows = self.scales.rows.reshape(*self.output.shape[:2], 1)
        by_row = rows[box.batch : box.batch + box.batches, box.row : box.row + box.rows]
        return sums * by_row * self.scales.columns[box.column : box.column + box.columns]

    def _write_output(self, box: Any, values: np.ndarray) -> None:
        region = np.s_[
            box.batch : box.batch + box.batches, box.row : box.row + box.rows, box.column : box.column + box.columns
        ]
        if self.output[region].shape != values.shape:
            raise ReplayError("writes outside the output")
        if self.written[region].any():
            raise ReplayError(
                f"writes {self._first_output(self.written[region], box.batch, box.row, box.column)} twice"
            )
        self.output[region], self.written[region] = values, True

    def _first_output(self, chosen: np.ndarray, *origin: int) -> str:
        batch, row, column = np.add(np.unravel_index(chosen.argmax(), chosen.shape), origin)
        return f"output [{batch + row // self.case.m}, {row % self.case.m}, {column}]"
