"""What the rules read of a case and of a chip: four sizes, a kind, and the sizes of the buffers."""

import math
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm import formats
from pipeline.bmm.cases import CASES, MAX_VOLUME, case_records, case_table
from pipeline.bmm.constraints import type_violations
from pipeline.bmm.plans import PLAN
from pipeline.bmm.stages import SCALES_SUMS, WIDENS_WEIGHTS, fills_scale_buffer, stage_of
from pipeline.bmm.stock.other_operators import has_own_tiling
from pipeline.bmm.stock.problem import KNOWN_ARCH
from pipeline.deploy.dispatch.clipping import clip
from pipeline.deploy.dispatch.templates import FIELDS
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES, FP32
from pipeline.hardware.limits import LONGEST_MMAD_SIDE, scaled_columns
from pipeline.hardware.machine import Machine
from pipeline.records import Records, zeros

SIZES = ("batch", "m", "n", "k")
CHIP_FIELDS = ("cube_cores", "vector_cores", "l1", "l0a", "l0b", "l0c", "ub", "bt", "l2", "any_types")
NEARBY = 1.5  # The most by which a size of a nearby shape is larger or smaller.
MOST_VOLUME = MAX_VOLUME >> 12  # Of batch x M x N x K. Below it, no product in `clip` passes 64 bits.


class Kind(msgspec.Struct, frozen=True, order=True, forbid_unknown_fields=True):
    """Types and layout."""

    dtype_a: str
    dtype_b: str
    dtype_c: str
    trans_a: bool
    trans_b: bool
    has_bias: bool
    b_nz: bool
    shared_a: bool  # One matrix serves a batch of several.
    shared_b: bool

    def __str__(self) -> str:
        types = "/".join(dict.fromkeys((self.dtype_a, self.dtype_b, self.dtype_c)))
        return " ".join([types, *(name for name in Kind.__struct_fields__[3:] if getattr(self, name))])


_READ = tuple(name for name in Kind.__struct_fields__ if name in CASES.arrow.names)
_SIZE_COLUMNS = ("batch_a", "batch_b", "m", "n", "k")


def figures_of(kind: Kind, limits: dict[str, int]) -> dict[str, int]:
    """All that `clip` needs of a kind on a chip, from the functions that the check itself uses."""
    return _figures(kind, tuple(limits.items()))


@cache
def _figures(kind: Kind, limits: tuple[tuple[str, int], ...]) -> dict[str, int]:
    chip: Any = SimpleNamespace(**dict(limits))
    chip.arch = KNOWN_ARCH * chip.is_950
    case = case_records(case_table([{"m": 2, "n": 2, "k": 2} | {name: getattr(kind, name) for name in _READ}]))[0]
    unit, stage, output_bytes = case.k_unit, stage_of(chip, case), DTYPE_BYTES[case.dtype_c]
    figures = {name: case[name] for name in ("trans_a", "turns_a", "has_bias", "b_nz")}
    for name, of_a in (("a", True), ("b", False)):
        side = figures[f"side_{name}"] = formats.stored_side(case, of_a, 1)
        figures[f"l0_row_{name}"] = formats.l0_bytes(case, of_a, side, unit) / side
        figures[f"l1_row_{name}"] = formats.l1_bytes(case, of_a, side, unit) / side
    most_columns = scaled_columns(chip) if fills_scale_buffer(chip, case) else LONGEST_MMAD_SIDE
    figures |= {
        "k_unit": unit,
        "output_bytes": output_bytes,
        "bias_bytes": case.has_bias * DTYPE_BYTES[formats.bias_dtype(chip, case)],
        "most_columns": min(most_columns, chip.bt // ACCUMULATOR_BYTES) if case.has_bias else most_columns,
        # Bytes of UB, for an output or for a weight.
        "sum_bytes": (stage == SCALES_SUMS) * (ACCUMULATOR_BYTES + output_bytes % ACCUMULATOR_BYTES),
        "widened_bytes": (stage == WIDENS_WEIGHTS) * (formats.element_bytes(case, False) + DTYPE_BYTES[case.dtype_a]),
        "is_fp32": case.dtype_a == FP32,
        "tiles_only": has_own_tiling(chip, case),
        "has_plan": type_violations(chip, case) == 0,
    }
    return {name: math.ceil(float(value)) for name, value in figures.items()}


class Shapes(NamedTuple):
    """The cases of a table, row by row."""

    table: pa.Table
    cases: Records
    sizes: np.ndarray  # [case, size]
    kinds: list[Kind]
    kind: np.ndarray  # An index into `kinds`.
    readable: np.ndarray  # Sizes and kind say all that there is to the case.

    def plans(self, rows: np.ndarray, templates: np.ndarray, limits: dict[str, int]) -> tuple[Records, np.ndarray]:
        """The plan that each template gives for the case beside it, and whether it fits."""
        by_kind = [figures_of(kind, limits) for kind in self.kinds]
        columns = np.array([list(figures.values()) for figures in by_kind]).T.take(self.kind[rows], axis=1)
        shape = dict(zip(by_kind[0], columns, strict=True)) | {name: self.cases[name][rows] for name in _SIZE_COLUMNS}
        values = clip(
            SimpleNamespace(**{name: np.int64(value) for name, value in limits.items()}),
            SimpleNamespace(**shape),
            SimpleNamespace(**dict(zip(FIELDS, np.ascontiguousarray(templates.T, np.int64), strict=True))),
        )
        plans, fits = zeros(len(rows), PLAN), values.pop("fits")
        for name, column in values.items():
            plans[name] = column
        return plans, fits

    def nearby(self, rows: np.ndarray, copies: int) -> "Shapes":
        """These cases, and then so many copies of them with other sizes, within the range of their kind."""
        random, parents = np.random.default_rng(0), np.tile(rows, copies + 1)
        sizes = self.sizes[parents]
        moves = (random.random(sizes.shape) < 0.5) & (np.arange(len(parents)) >= len(rows))[:, None]
        step = np.minimum(sizes & -sizes, (1, 1, 128, 128)).clip(1)  # N and K keep their alignment.
        moved = np.round(sizes * NEARBY ** random.uniform(-1, 1, sizes.shape) / step).astype(np.int64) * step
        for kind in np.unique(self.kind[rows]):
            own = self.kind[parents] == kind
            moved[own] = moved[own].clip(sizes[own].min(axis=0), sizes[own].max(axis=0))
        moves &= _is_modest(np.where(moves, moved, sizes))[:, None]
        batch, m, n, k = np.where(moves, moved, sizes).T
        columns = {name: self.table[name].take(parents) for name in CASES.arrow.names} | {"m": m, "n": n, "k": k}
        for side in "ab":
            columns[f"batch_{side}"] = np.where(self.cases[f"batch_{side}"][parents] < sizes[:, 0], 1, batch)
            columns[f"batch_shape_{side}"] = pc.if_else(moves[:, 0], "", columns[f"batch_shape_{side}"])
        return shapes_of(pa.table(columns))


def shapes_of(table: pa.Table) -> Shapes:
    cases = case_records(table)
    columns: list[Any] = [table[name].to_pylist() for name in _READ]
    columns += [(cases[f"batch_{side}"] < cases.batch).tolist() for side in "ab"]
    index: dict[tuple[Any, ...], int] = {}
    kind = np.array([index.setdefault(row, len(index)) for row in zip(*columns, strict=True)], np.int64)
    kinds = [Kind(*row) for row in index]
    sizes = np.transpose([cases[name] for name in SIZES])
    return Shapes(table, cases, sizes, kinds, kind, _readable(table, cases) & _is_modest(sizes))


def _readable(table: pa.Table, cases: Records) -> np.ndarray:
    """Goes by the whole record, so that a case column which the rules do not know keeps the stock plan."""
    defaults = case_table([{"m": 1, "n": 1, "k": 1}]).take(np.zeros(len(table), np.int64))
    read = (*_READ, *_SIZE_COLUMNS)
    plain = case_records(pa.table({name: (table if name in read else defaults)[name] for name in CASES.arrow.names}))
    # Where no operand is partly broadcast, the axes of the batch do not matter.
    plain.axes_a, plain.axes_b = cases.axes_a, cases.axes_b
    is_whole_or_one = [(cases[name] == 1) | (cases[name] == cases.batch) for name in ("batch_a", "batch_b")]
    return np.asarray(plain == cases) & is_whole_or_one[0] & is_whole_or_one[1]


def _is_modest(sizes: np.ndarray) -> np.ndarray:
    return np.asarray(sizes.clip(1).astype(float).prod(axis=1) <= MOST_VOLUME)


def limits_of(machine: Machine, deployable: bool) -> dict[str, int]:
    chip = machine.chips[0]
    limits = {name: int(chip[name]) for name in CHIP_FIELDS}
    return limits | {"is_950": int(chip.arch == KNOWN_ARCH), "deployable": int(deployable)}
