"""Expands one family of a sweep file into its cases."""

import hashlib
import math
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError, did_you_mean
from pipeline.file_guard import reads
from pipeline.readers.cases.fields import names_of
from pipeline.readers.cases.read import FIELDS, is_profile, read_cases, sheet_cases
from pipeline.readers.cases.rules import MAX_CASES, case_flops
from pipeline.readers.models.config import read_decoder
from pipeline.readers.models.read import MAX_STEPS, Step, model_cases
from pipeline.readers.sheets.cells import name_key, quoted
from pipeline.readers.sheets.equal_rows import equal_rows
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.sweeps.axes import Axis, parse_axis
from pipeline.readers.sweeps.schema import Family, SweepFile

_DRAW_ROUNDS = (2, 16, 128)  # Draws for each sample wanted, until enough distinct cases pass the limits.
# The columns of a file that a family's key replaces, where that is not just its own.
_SETS = {
    "dtype": ("dtype_a", "dtype_b", "dtype_c"),
    "batch": ("batch_a", "batch_b", "batch_shape_a", "batch_shape_b"),
}
_FIELD_BY_KEY = {name_key(name): field for field, (_, aliases) in FIELDS.items() for name in (field, *aliases)}


class Expansion:
    """A family, parsed and counted. Nothing is expanded until `cases` is called."""

    def __init__(self, family: Family, defaults: Mapping[str, Any], path: Path, seed: int) -> None:
        self.family, self.origin = family, f"{path}, family {family.name}"
        self.seed = seed if family.seed is None else family.seed
        self.file = path.parent / Path(family.file).expanduser() if family.file else None
        keys = family.model_extra or {}
        own = self._by_field({key: keys[key] for key in keys if not (family.model and key in Step._fields)})
        if family.shapes is not None:
            own["shape"] = [",".join(map(str, shape)) if isinstance(shape, list) else shape for shape in family.shapes]
        given = own if self.file or family.model else self._by_field(defaults) | own
        # n = "m" copies another size.
        self.copies = {
            field: source
            for field, value in given.items()
            if isinstance(value, str)
            and FIELDS[field].read is Sheet.integers
            and (source := _FIELD_BY_KEY.get(name_key(value))) in given
        }
        self.axes = {field: self._axis(field, value) for field, value in given.items() if field not in self.copies}
        for field in (field for field, source in self.copies.items() if source not in self.axes):
            raise InputError(f"{self.origin}, {field}: copies {self.copies[field]}, which has no values of its own")
        if family.samples is None and any(axis.is_logarithmic for axis in self.axes.values()):
            raise InputError(f"{self.origin}: a log range says how to draw samples, so it needs samples = N")
        reads(*filter(None, [self.file]))
        listed = self._model_cases(path.parent) if family.model else read_cases(self.file) if self.file else None
        self.is_profile = listed is not None and is_profile(listed)
        self.rows = None if listed is None else self._file_rows(listed)
        self.sizes = ({} if self.rows is None else {"file": len(self.rows)}) | {
            field: axis.size for field, axis in self.axes.items()
        }

    @property
    def count(self) -> int:
        """The most cases that it can give."""
        combinations = math.prod(self.sizes.values())
        return min(combinations, self.family.samples or combinations)

    def cases(self) -> pa.Table:
        if self.count < math.prod(self.sizes.values()):
            cases = self._sampled()
        else:
            grid = np.indices(tuple(size for size in self.sizes.values() if size > 1) or (1,))
            varying = iter(grid.reshape(len(grid), -1))
            fixed = np.zeros(self.count, np.int64)
            cases = self._cases_at({key: next(varying) if size > 1 else fixed for key, size in self.sizes.items()})
        if not cases.num_rows:
            raise InputError(f"{self.origin}: min_gflop and max_gflop leave no case")
        if not self.file:
            cases = cases.set_column(0, "case_id", pc.binary_join_element_wise(self.family.name, cases["case_id"], "_"))
        return with_family(cases, self.family.name)

    def _by_field(self, given: Mapping[str, Any]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in given.items():
            if (field := _FIELD_BY_KEY.get(name_key(key))) is None:
                if key in SweepFile.model_fields.keys() | {"device"}:
                    raise InputError(f"{self.origin}: {key} belongs above the first [table] of the file")
                if key in Step._fields:
                    raise InputError(f"{self.origin}: {key} goes in a family with a `model`")
                hint = did_you_mean(key, [*Family.model_fields, *Step._fields, *names_of(FIELDS)])
                raise InputError(f"{self.origin}: unknown key {quoted(key)}{hint}")
            if field in fields:
                raise InputError(f"{self.origin}: {key} gives {field} a second time")
            fields[field] = value
        return fields

    def _axis(self, field: str, value: Any) -> Axis:
        # m = [8, 16] is two values, and a_shape = [8, 16] is one.
        if "shape" in field and isinstance(value, list) and value:
            shapes = [value] if all(type(length) is int for length in value) else value
            value = ["x".join(map(str, shape)) if isinstance(shape, list) else shape for shape in shapes]
        try:
            return parse_axis(value)
        except InputError as problem:
            raise InputError(f"{self.origin}, {field}: {problem}") from None

    def _model_cases(self, folder: Path) -> pa.Table:
        keys = self.family.model_extra or {}
        if self.file or self.family.shapes is not None:
            raise InputError(f"{self.origin}: give one of model, file and shapes")
        if "tokens" not in keys:
            raise InputError(f"{self.origin}: a model needs tokens, such as tokens = [1, 16, 64]")
        given = {key: keys[key] for key in Step._fields if key in keys}
        if isinstance(given["tokens"], str):
            given["tokens"] = given["tokens"].split(",")
        axes = {key: self._axis(key, value) for key, value in given.items()}
        if (count := math.prod(axis.size for axis in axes.values())) > MAX_STEPS:
            raise InputError(f"{self.origin}: {', '.join(axes)} make {count:,} steps, and the limit is {MAX_STEPS:,}")
        if any(axis.is_logarithmic for axis in axes.values()):
            raise InputError(f'{self.origin}: a model takes no log range; use one such as "1..4096 pow2"')
        crossed = product(*(axis.cells(np.arange(axis.size)).to_pylist() for axis in axes.values()))
        steps = [Step(**dict(zip(axes, values, strict=True))) for values in crossed]
        try:
            return model_cases(read_decoder(Path(self.family.model or ""), folder), steps)
        except InputError as problem:
            raise InputError(f"{self.origin}: {problem}") from None

    def _file_rows(self, cases: pa.Table) -> pa.Table:
        """The file's cases, less the columns that the family sets."""
        replaced = {column for field in self.axes | self.copies for column in _SETS.get(field, (field,))}
        return cases.drop_columns(list(replaced.intersection(cases.column_names)))

    def _cases_at(self, positions: dict[str, np.ndarray]) -> pa.Table:
        columns = {field: axis.cells(positions[field]) for field, axis in self.axes.items()}
        columns |= {field: columns[source] for field, source in self.copies.items()}
        if self.rows is None:
            if not columns:
                raise InputError(f"{self.origin}: give m, n and k, or shapes, a file or a model")
            sheet = Sheet(self.origin, pa.table(columns))
        else:
            rows = self.rows.take(positions["file"])
            sheet = Sheet(self.origin, pa.table({name: rows[name] for name in rows.column_names} | columns))
        cases = sheet_cases(sheet)
        gflop = case_flops(cases) / 1e9
        return cases.filter((gflop >= self.family.min_gflop) & (gflop <= self.family.max_gflop))

    def _sampled(self) -> pa.Table:
        for draws_per_sample in _DRAW_ROUNDS:
            draws = min(draws_per_sample * self.count + 64, MAX_CASES)
            positions = {key: self._draw(key, draws) for key in self.sizes}
            distinct = equal_rows(pa.table(positions))[0]
            cases = self._cases_at({key: drawn[distinct] for key, drawn in positions.items()})
            if cases.num_rows >= self.count:
                return cases.slice(0, self.count)
            if draws == MAX_CASES:
                break
        raise InputError(
            f"{self.origin}: {draws:,} draws gave only {cases.num_rows:,} distinct cases within the limits; "
            "lower samples, or widen the ranges"
        )

    def _draw(self, key: str, count: int) -> np.ndarray:
        """Each key has its own stream, so an edit elsewhere in the file leaves these values alone."""
        digest = hashlib.sha256(f"{self.seed}/{self.family.name}/{key}".encode()).digest()
        # NumPy promises a stable stream for its bit generators, and none for the methods built on them.
        uniform = (np.random.PCG64(int.from_bytes(digest)).random_raw(count) >> 11) / 2**53
        return self.axes[key].draw(uniform) if key in self.axes else (uniform * self.sizes[key]).astype(np.int64)


def with_family(cases: pa.Table, name: str) -> pa.Table:
    """Rows that already name a family keep it."""
    if "family" not in cases.column_names:
        return cases.append_column("family", pa.repeat(name, cases.num_rows))
    return cases.set_column(cases.column_names.index("family"), "family", cases["family"].fill_null(name))
