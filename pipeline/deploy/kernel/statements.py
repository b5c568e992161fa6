"""The body of a kernel: one statement for each place of the program, inside the loops, with its flags."""

from collections.abc import Iterator

import numpy as np

from pipeline.deploy.kernel.layout import LOADS, NAMES, Layout
from pipeline.deploy.kernel.loops import DEPTHS, LOOPS, Loops
from pipeline.deploy.kernel.refusals import refuse_if
from pipeline.hardware.arithmetic import FRACTAL, padded
from pipeline.hardware.costs import FRACTAL_ROW_BYTES
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, FP32
from pipeline.sim import places
from pipeline.sim.operands import cube_shape, load_window, matrix_of
from pipeline.sim.places import L0, L0C, PLACES, A, B
from pipeline.sim.program import Program

# A buffer's name in the kernel, and its READY flag. Its FREE flag has the buffer's own number.
BUFFERS = {
    A: ("A", places.A_READY),
    B: ("B", places.B_READY),
    L0: ("L0", places.L0_READY),
    L0C: ("L0C", places.L0C_READY),
}
_INDENT = "    "
_SMALL_BLOCKS = 10  # Below this many 16 x 16 blocks, a step must wait for the one that it adds to.


class Statements:
    def __init__(self, program: Program, loops: Loops, layout: Layout, target: str) -> None:
        self.case, self.plan, self.slots = program.cases[0], program.plans[0], program.slots.tolist()
        self.loops, self.layout, self.target = loops, layout, target
        self.merged = self.plan.merge_b0 > 1

    def lines(self) -> Iterator[str]:
        entered: list[int] = []  # The open loops, but for those of a single pass.
        depth = 0
        for place, wanted in DEPTHS.items():
            if not len(at := self.loops.at(place)):
                continue
            entered = [loop for loop in entered if loop <= wanted]
            for loop in range(depth + 1, wanted + 1):
                if (passes := self.loops.passes(loop)) != "1":
                    name = LOOPS[loop]
                    yield f"{_INDENT * len(entered)}for {name}, first_{name}, last_{name} in loop({passes}):"
                    entered.append(loop)
            depth, indent = wanted, _INDENT * len(entered)
            yield f"{indent}# {PLACES[place].label}"
            if (presence := self.loops.presence(at)) != "True":
                yield f"{indent}with when({presence}):"
                indent += _INDENT
            yield from (indent + line for line in self._with_flags(place, at))

    def _with_flags(self, place: int, at: np.ndarray) -> Iterator[str]:
        role = PLACES[place].operand
        written, read, work = {
            places.READ: (role, None, self._load),
            places.TO_L0A: (L0, role, self._move),
            places.TO_L0B: (L0, role, self._move),
            places.CUBE: (L0C, L0, self._multiply),
            places.WRITE_TILE: (None, L0C, self._store),
        }[PLACES[place].action]
        commands, waits, sets = self.loops.commands[at], [], []
        if written is not None:
            yield f"slot = {self.loops.slot(at, commands.slot, self.slots[written])}"
            waits.append(("wait_free", written, "slot", written))
            sets.append(("set_ready", written, "slot", BUFFERS[written][1]))
        if read is not None:
            yield f"source = {self.loops.slot(at, commands.source, self.slots[read])}"
            waits.append(("wait_ready", read, "source", BUFFERS[read][1]))
            sets.append(("set_free", read, "source", read))
        yield from self._flags(at, commands.waits, waits)
        yield from work(role, at)
        yield from self._flags(at, commands.sets, sets)

    def _flags(self, at: np.ndarray, masks: np.ndarray, flags: list[tuple[str, int, str, int]]) -> Iterator[str]:
        refuse_if((masks.astype(int) & ~sum(1 << flag[-1] for flag in flags)).any(), "it has a flag that is unchecked")
        for call, buffer, slot, flag in flags:
            condition = self.loops.condition(at, masks >> flag & 1 == 1)
            # The unit flag hands a tile to FIXP block by block, in place of this flag.
            if condition != "False" and not (flag == places.L0C_READY and self.plan.fixpipe_unitflag):
                yield f'{call}("{BUFFERS[buffer][0]}", {slot}, {condition})'.replace(", True", "")

    def _each(self, at: np.ndarray, counts: np.ndarray | int, lines: list[str]) -> list[str]:
        """The lines for every `member` of a command's batches."""
        if (count := self.loops.size(at, counts)) == "1":
            return ["member = 0", *lines] if any("member" in line for line in lines) else lines
        return [f"for member, _, _ in loop({count}):", *(_INDENT + line for line in lines)]

    def _load(self, role: int, at: np.ndarray) -> list[str]:
        loops, l1 = self.loops, self.layout.l1[role]
        operand, boxes = l1.operand, loops.boxes[at]
        count, start, extent, k0, k = load_window(operand, boxes, loops.commands[at])
        (row, column), (rows, columns) = l1.stored(start, k0), l1.stored(extent, k)
        matrix = l1.stored(operand.extent, operand.depth)[0] * operand.pitch
        offset = loops.offset(at, matrix_of(operand, boxes.batch.copy()) * matrix + row * operand.pitch + column)
        sizes = f"{loops.size(at, rows * count if l1.stacked_rows else rows)}, {loops.size(at, columns)}"
        address = _sum(self.layout.l1_starts[role], f"slot * {l1.slot_bytes}")
        if l1.tiles > 1:
            offset, address = _sum(offset, f"member * {matrix}"), f"{address} + member * {l1.tile_bytes}"
        line = f"load({NAMES[role]}, {NAMES[role].lower()}, {offset}, {sizes}, {address})"
        return self._each(at, count if l1.tiles > 1 else 1, [line])

    def _move(self, role: int, at: np.ndarray) -> list[str]:
        loops, layout, l1, name = self.loops, self.layout, self.layout.l1[role], NAMES[role]
        loads = loops.at(*LOADS[role])
        loads = loads[np.searchsorted(loads, at) - 1]
        _, loaded_start, _, loaded_k0, _ = load_window(l1.operand, loops.boxes[loads], loops.commands[loads])
        _, start, _, k0, k = load_window(l1.operand, loops.boxes[at], loops.commands[at])
        row, column = l1.stored(start - loaded_start, k0 - loaded_k0)
        refuse_if(
            (row % l1.row_unit).any() or (column % l1.column_unit).any(),
            f"a tile or K step of {name} starts inside a block of {l1.row_unit} x {l1.column_unit}",
        )
        refuse_if(
            self.target == "a3" and role == A and self.case.trans_a and self.case.dtype_a == FP32 and np.any(-k & 8),
            "on the 910B, a transposed fp32 A needs each K step, rounded up to 8, to be a multiple of 16",
        )
        row_text, address = loops.offset(at, row), _sum(layout.l1_starts[role], f"source * {l1.slot_bytes}")
        if not self.merged and (l1.tiles > 1 or l1.stacked_rows):
            matrix = f"({_sum(loops.offset(at, loops.boxes.batch[at] - loops.boxes.batch[loads]), 'member')})"
            if l1.stacked_rows and l1.stacked_rows % l1.row_unit == 0:
                row_text = _sum(row_text, f"{matrix} * {l1.stacked_rows}")
            else:
                address += f" + {matrix} * {l1.stacked_rows * FRACTAL_ROW_BYTES or l1.tile_bytes}"
        extent = cube_shape(self.case, self.plan, loops.boxes[at])[role]
        tile = self._in_l0(role, "slot", loops.size(at, extent), loops.size(at, k))
        line = f"move({name}, {address}, {row_text}, {loops.offset(at, column)}, {tile})"
        return self._in_every_height(at, [line]) if role == A else self._each(at, loops.repeats[at], [line])

    def _multiply(self, _: int, at: np.ndarray) -> list[str]:
        loops = self.loops
        commands, boxes = loops.commands[at], loops.boxes[at]
        rows, columns = cube_shape(self.case, self.plan, boxes)
        opens, closes = commands.k0 == boxes.k0, commands.k0 + commands.k == boxes.k0 + boxes.k
        lines = [f"m, n, k = {loops.size(at, rows)}, {loops.size(at, columns)}, {loops.size(at, commands.k)}"]
        lines.append(f"opens, closes = {loops.condition(at, opens)}, {loops.condition(at, closes)}")
        small = np.less(padded(rows) * padded(columns), _SMALL_BLOCKS * FRACTAL**2)[~opens]
        if small.any():
            blocks = f"(m + 15) // 16 * ((n + 15) // 16) < {_SMALL_BLOCKS}"
            lines.append(f"await_last_step(opens, {'True' if small.all() else blocks})")
        tiles = self._in_l0(A, "source", "m", "k"), self._in_l0(B, "source", "n", "k"), self._in_l0(2, "slot", "m", "n")
        return lines + self._in_every_height(at, [f"multiply({', '.join(tiles)}, opens, closes)"])

    def _store(self, _: int, at: np.ndarray) -> list[str]:
        loops, case, boxes = self.loops, self.case, self.loops.boxes[at]
        matrix = self.layout.l1[A].operand.extent * case.n
        offset = loops.offset(at, boxes.batch * matrix + boxes.row * case.n + boxes.column)
        tile = self._in_l0(2, "source", "m", "n")
        if self.merged:  # A batch's result is a block on the diagonal.
            rows = padded(case.m) if case.trans_a else case.m
            block = f"(height * {padded(case.n) * ACCUMULATOR_BYTES} + {rows * FRACTAL * ACCUMULATOR_BYTES})"
            tile = f"diagonal_block(source * {self.layout.l0_tile_bytes[2]} + member * {block}, m, n, height)"
        offset = _sum(offset, f"member * {matrix}")
        lines = self._each(at, boxes.batches, [f"store({tile}, c, {offset}, m, n)"])
        sizes = f"m, n = {loops.size(at, boxes.rows)}, {loops.size(at, boxes.columns)}"
        return [sizes, *(self._in_every_height(at, lines) if self.merged else lines)]

    def _in_l0(self, memory: int, slot: str, first: str, second: str) -> str:
        """A tile of L0A, L0B or L0C."""
        size, tiles = self.layout.l0_tile_bytes[memory], self.layout.l0_tiles
        address = f"({slot} * {tiles} + member) * {size}" if tiles > 1 else f"{slot} * {size}"
        height = ", height" if self.merged and memory != B else ""
        return f"{('left', 'right', 'accumulator')[memory]}({address}, {first}, {second}{height})"

    def _in_every_height(self, at: np.ndarray, lines: list[str]) -> list[str]:
        """A stack's height is the pitch of L0C, and so part of a tile's type. Other tiles go batch by batch."""
        if not self.merged:
            return self._each(at, self.loops.repeats[at], lines)
        heights = padded(cube_shape(self.case, self.plan, self.loops.boxes[at])[A])
        choice = f"for height in one_of({self.loops.size(at, heights)}, {np.unique(heights).tolist()}):"
        return [choice, *(_INDENT + line for line in lines)]


def _sum(*terms: object) -> str:
    return " + ".join(str(term) for term in terms if str(term) != "0") or "0"
