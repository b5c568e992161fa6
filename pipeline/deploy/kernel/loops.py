"""Rolls a program's flat list of instructions back into loops.

Whatever differs between the passes of a loop becomes a formula of the loop counters. Every formula is checked against
every instruction, so a kernel does what the program does, or is refused.
"""

import numpy as np
from numpy.typing import ArrayLike

from pipeline.deploy.kernel.refusals import refuse_if
from pipeline.records import Records
from pipeline.sim import places
from pipeline.sim.program import Program

LOOPS = ("item", "batch", "column", "row", "chunk", "step")
_ITEM, _BATCH, _COLUMN, _ROW, _CHUNK, _STEP = range(len(LOOPS))
# The innermost loop around each place that a kernel can have, in the order of the kernel's text.
DEPTHS = {
    **dict.fromkeys((places.LOAD_CORE_A, places.LOAD_CORE_B, places.LOAD_ITEM_A, places.LOAD_ITEM_B), _ITEM),
    **dict.fromkeys((places.LOAD_CHUNK_A, places.LOAD_CHUNK_B), _CHUNK),
    **dict.fromkeys((places.MOVE_A, places.MOVE_B, places.MMAD), _STEP),
    places.STORE_TILE: _ROW,
}
_IRREGULAR = "its instructions do not form regular loops"


class Loops:
    """A command is an instruction with its repeats for the further batches of its box. `at` selects commands."""

    def __init__(self, program: Program) -> None:
        self.commands, self.repeats = _without_repeats(program.instructions.view(np.recarray))
        self.boxes: Records = program.boxes[self.commands.box].view(np.recarray)
        for place in np.unique(self.commands.place).tolist():
            refuse_if(place not in DEPTHS, f"'{places.PLACES[place].label}' is unchecked")
        self.cores = int(program.plans["used_core_num"][0])
        self._item = self.boxes.item_number
        self.items = int(self._item.max()) + 1
        self.table: list[np.ndarray] = []  # Columns of what no formula gives, with a value for each item.
        shapes = program.boxes[: self.items][["batches", "rows", "columns", "k"]]
        self._shape_of_item = np.unique(shapes, return_inverse=True)[1]
        self._depth = np.array([DEPTHS.get(place, 0) for place in range(len(places.PLACES))])[self.commands.place]
        self._number_passes((self.commands.k0 - self.boxes.k0) // program.plans["k_l1"][0])
        # The first two passes of each loop and its last are enough to find a formula.
        self._at_an_end = np.logical_and.reduce((self._counter[_BATCH:] <= 1) | self._last[_BATCH:])

    def _number_passes(self, chunks: np.ndarray) -> None:
        """For each loop and command: its pass in the whole program, its counter, and whether that is the last."""
        shape = len(LOOPS), len(self.commands)
        self._pass, self._counter, self._last = np.full(shape, -1), np.zeros(shape, int), np.zeros(shape, bool)
        opens = _changes(self._item)
        dealt = [item for core in range(self.cores) for item in range(core, self.items, self.cores)]
        refuse_if(self._item[opens].tolist() != dealt, _IRREGULAR)
        self._pass[_ITEM], self._counter[_ITEM] = opens.cumsum(), self._item // self.cores
        self._last[_ITEM] = self._item + self.cores >= self.items
        keys = self.boxes.batch, self.boxes.column, self.boxes.row, chunks, self.commands.k0
        for loop, key in enumerate(keys, _BATCH):
            at = np.flatnonzero(self._depth >= loop)
            enters = _changes(self._pass[loop - 1, at])
            passes, entry = (enters | _changes(key[at])).cumsum(), enters.cumsum() - 1
            self._pass[loop, at], self._counter[loop, at] = passes, passes - passes[enters][entry]
            self._last[loop, at] = passes == passes[np.roll(enters, -1)][entry]
        shared, before = np.minimum(self._depth[:-1], self._depth[1:]), np.arange(shape[1] - 1)
        same_pass = self._pass[shared, before] == self._pass[shared, before + 1]
        refuse_if((same_pass & (self.commands.place[1:] <= self.commands.place[:-1])).any(), _IRREGULAR)

    def at(self, *wanted: int) -> np.ndarray:
        return np.flatnonzero(np.isin(self.commands.place, wanted))

    def passes(self, loop: int) -> str:
        """How often a loop runs."""
        at = np.flatnonzero((self._depth >= loop) & self._last[loop])
        return self.size(at, self._counter[loop, at] + 1, loop - 1)

    def presence(self, at: np.ndarray) -> str:
        """The condition on which a pass has this command."""
        loop = self._depth[at[0]]
        inside = np.flatnonzero(self._depth >= loop)
        everywhere = inside[_changes(self._pass[loop, inside])]
        return self.condition(everywhere, np.isin(self._pass[loop, everywhere], self._pass[loop, at]), loop)

    def condition(self, at: np.ndarray, holds: np.ndarray, depth: int | None = None) -> str:
        """For what happens only in the first, or the last, pass of some loops."""
        if not holds.any():
            return "False"
        names, product = [], np.ones(len(at), bool)
        for loop in range(self._depth[at[0]] + 1 if depth is None else depth + 1):
            for end, there in (("first", self._counter[loop, at] == 0), ("last", self._last[loop, at])):
                if there[holds].all() and not there[product].all():
                    names.append(f"{end}_{LOOPS[loop]}")
                    product &= there
        refuse_if((product != holds).any(), _IRREGULAR)
        return " & ".join(names) or "True"

    def offset(self, at: np.ndarray, values: np.ndarray, modulus: int = 0) -> str:
        """For what grows evenly with the counters."""
        inner = range(_BATCH, self._depth[at[0]] + 1)
        return self._formula(at, values, {f"{LOOPS[loop]} * {{}}": self._counter[loop, at] for loop in inner}, modulus)

    def size(self, at: np.ndarray, values: ArrayLike, depth: int | None = None) -> str:
        """For what differs only at a ragged edge."""
        depth = self._depth[at[0]] if depth is None else depth
        terms = {f"only(last_{LOOPS[loop]}, {{}})": self._last[loop, at] for loop in range(_BATCH, depth + 1)}
        if depth == _STEP:
            terms["only(last_chunk & last_step, {})"] = self._last[_CHUNK, at] & self._last[_STEP, at]
        return self._formula(at, values, terms, 0)

    def slot(self, at: np.ndarray, values: np.ndarray, slots: int) -> str:
        """For the slots of a buffer, which rotate."""
        turns = (np.diff(values.astype(int), prepend=0) % slots).cumsum()
        starts = _changes(self._item[at] % self.cores)
        turns -= (turns - values)[starts][starts.cumsum() - 1]
        text = self.offset(at, turns, slots)
        return text if text.isdigit() else f"({text}) % {slots}"

    def _formula(self, at: np.ndarray, values: ArrayLike, terms: dict[str, np.ndarray], modulus: int) -> str:
        """A start and a factor for each term, all of which may differ from item to item."""
        values = np.broadcast_to(values, at.shape).astype(int)
        if (values == values[0]).all():
            return str(values[0] % modulus if modulus else values[0])
        matrix = np.array(list(terms.values()), int).reshape(len(terms), len(at)).T
        item, shape = self._item[at], self._shape_of_item[self._item[at]]
        telling = self._at_an_end[at]
        factors = np.ma.masked_all((shape.max() + 1, len(terms)), int)
        for number, first in zip(*np.unique(shape, return_index=True), strict=True):
            sample = telling & (item == item[first])
            factors[number] = _solve(matrix[sample], values[sample])
        # Where an item does not vary a term, any factor serves, and that of the others keeps it out of the table.
        chosen = np.where(np.ma.getmaskarray(factors), factors.max(axis=0).filled(0), factors.data)
        start, opens = values - np.einsum("ij,ij->i", matrix, chosen[shape]), _changes(item)
        refuse_if((_changes(start) & ~opens).any(), _IRREGULAR)
        columns = start[opens], *chosen[shape[opens]].T
        texts = (self._by_item(item[opens], column, modulus) for column in columns)
        parts = [term.format(text) for term, text in zip(("{}", *terms), texts, strict=True) if text != "0"]
        return " + ".join(part.removesuffix(" * 1") for part in parts) or "0"

    def _by_item(self, items: np.ndarray, values: np.ndarray, modulus: int) -> str:
        reduced = values % modulus if modulus else values
        if (reduced == reduced[0]).all():
            return str(reduced[0])
        for name, counter in (("item", items), ("turn", items // self.cores)):
            factor = _solve(counter[:, None], values).filled(0)[0]
            start = values - factor * counter
            if (start == start[0]).all():
                return f"({start[0]} + {name} * {factor})".replace("(0 + ", "(")
        column = np.zeros(self.items, int)
        column[items] = reduced
        number = next((number for number, known in enumerate(self.table) if (known == column).all()), len(self.table))
        self.table[number : number + 1] = [column]
        return f"given[{number}]"


def _without_repeats(instructions: Records) -> tuple[Records, np.ndarray]:
    """The commands, and how many instructions each stands for. Only its first may wait, and its last set."""
    opens = instructions.member == 0
    closes = np.roll(opens, -1)
    refuse_if(instructions.waits[~opens].any() or instructions.sets[~closes].any(), _IRREGULAR)
    commands = instructions[opens]
    commands.sets = instructions.sets[closes]
    return commands, instructions.member[closes].astype(int) + 1


def _changes(values: np.ndarray) -> np.ndarray:
    return np.r_[True, values[1:] != values[:-1]]


def _solve(matrix: np.ndarray, values: np.ndarray) -> np.ma.MaskedArray:
    """Whole factors for the columns, apart from a constant. That of a column which does not vary is masked."""
    moves = matrix - matrix[0]
    used: list[int] = []
    for column in range(matrix.shape[1]):
        if np.linalg.matrix_rank(moves[:, [*used, column]]) > len(used):
            used.append(column)
    factors = np.zeros(matrix.shape[1], int)
    factors[used] = np.rint(np.linalg.lstsq(moves[:, used], values - values[0])[0])
    return np.ma.masked_array(factors, ~moves.any(axis=0))
