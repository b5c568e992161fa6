"""Runs the body of an emitted kernel as plain Python on NumPy, so that it is tested where ptoas is absent."""

import re
import textwrap
from collections import defaultdict, namedtuple

import numpy as np

Tile = namedtuple("Tile", "address rows columns pitch", defaults=[0])


def strips(address, pitch, width, rows, columns):
    """Where elements lie in L1 or L0C: in strips of `width` columns and `pitch` rows."""
    return address + columns // width * pitch * width + rows[:, None] * width + columns % width


class PlainCore:
    def __init__(self, number, size, constants, commands):
        self.number, self.size, self.constants, self.commands = number, size, constants, commands
        self.l1, self.l0c, self.l0 = np.full(2**19 // size, np.nan), np.full(2**16, np.nan), {}
        self.flags = {
            ("free", name, slot) for name, buffer in constants["BUFFERS"].items() for slot in range(buffer.slots)
        }

    def names(self):
        def flag(kind, change):
            return lambda name, slot, condition=True: condition and change((kind, name, slot))

        def set_flag(key):
            assert key not in self.flags
            self.flags.add(key)

        return {
            **{name: getattr(self, name) for name in ("load", "move", "multiply", "store")},
            **{f"set_{kind}": flag(kind, set_flag) for kind in ("free", "ready")},
            **{f"wait_{kind}": flag(kind, self.flags.remove) for kind in ("free", "ready")},
            "loop": lambda passes: ((index, index == 0, index == passes - 1) for index in range(passes)),
            "only": lambda condition, value: value if condition else 0,
            "one_of": lambda value, choices: [choice for choice in choices if choice == value],
            "await_last_step": lambda opens, small: None,
            "left": lambda address, m, k, height=0: Tile(("A", address), m, k),
            "right": lambda address, n, k: Tile(("B", address), k, n),
            "accumulator": lambda address, m, n, height=0: Tile(address, m, n, -(-m // 16) * 16),
            "diagonal_block": Tile,
        }

    def _in_l1(self, operand, address, row, column, rows, columns):
        return strips(
            address // self.size, operand.rows, 32 // self.size, row + np.arange(rows), column + np.arange(columns)
        )

    def _in_l0c(self, tile):
        return strips(tile.address // 4, tile.pitch, 16, np.arange(tile.rows), np.arange(tile.columns))

    def load(self, operand, matrix, offset, rows, columns, address):
        self.commands[self.number, "MTE2"].append(rows * columns)
        self.l1[address // self.size :][: operand.rows * operand.columns] = 0
        block = matrix[offset + np.arange(rows)[:, None] * operand.pitch + np.arange(columns)]
        self.l1[self._in_l1(operand, address, 0, 0, rows, columns)] = block

    def move(self, operand, address, row, column, target):
        self.commands[self.number, "MTE1"].append(target.rows * target.columns)
        shape = (target.columns, target.rows) if operand.transposed else (target.rows, target.columns)
        k_in_rows = operand.transposed == (target.address[0] == "A")
        assert self.constants["TILE_K"] <= (operand.rows if k_in_rows else operand.columns)  # As ptoas demands.
        block = self.l1[self._in_l1(operand, address, row, column, *shape)]
        self.l0[target.address] = block.T if operand.transposed else block

    def multiply(self, left, right, total, opens, closes):
        self.commands[self.number, "CUBE"].append(left.rows * left.columns * right.columns)
        places = self._in_l0c(total)
        self.l0c[places] = self.l0[left.address] @ self.l0[right.address] + (0 if opens else self.l0c[places])

    def store(self, total, matrix, offset, rows, columns):
        self.commands[self.number, "FIXP"].append(rows * columns)
        places = offset + np.arange(rows)[:, None] * self.constants["OUTPUT_PITCH"] + np.arange(columns)
        matrix[places] = self.l0c[self._in_l0c(total)]


def run_plainly(source, element_bytes, a, b, c):
    """Fills `c`, and gives the elements of each command by core and pipe. The arrays are flat."""
    constants, commands = {"namedtuple": namedtuple}, defaultdict(list)
    head = source[source.index("NAME =") : source.index("@pto.jit")]
    exec(re.sub(r"INPUT, .*", "", head) + source[source.index("TABLE = [") :], constants)
    items, body = re.search(r"index\), (\d+), step=CORES\) as item:\n(.*?)\n    for name, slot", source, re.S).groups()
    body = re.sub(r"pto.cast\(pto.load\(table, (.*?)\), pto.index\)", r"TABLE[\1]", textwrap.dedent(body))
    body = compile(re.sub(r"with when\((.*)\):", r"if \1:", body), "kernel", "exec")
    for number in range(constants["CORES"]):
        core = PlainCore(number, element_bytes, constants, commands)
        flags, names = set(core.flags), constants | core.names() | {"a": a, "b": b, "c": c}
        for item in range(number, int(items), constants["CORES"]):
            exec(body, names | {"item": item})
        assert core.flags == flags
    return commands
