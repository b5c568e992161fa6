"""Which columns of a sheet describe a case, under which names, and what their cells say."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.hardware.dtypes import dtype_name
from pipeline.readers.sheets.cells import parse_shape, plain, quoted, shape_text
from pipeline.readers.sheets.sheet import Sheet


class Field(NamedTuple):
    read: Callable[[Sheet, str], pa.Array]
    aliases: tuple[str, ...] = ()


def parse_dtypes(text: str) -> list[str]:
    """The first two names of `fp16`, `float16;float16` or `('float16', 'float16', 'int8')`."""
    names = re.findall(r"""[^\s,;()\[\]'"]+""", plain(text))
    return [dtype_name(name) for name in names[:2] or [text]]


def text_field(parse: Callable[[str], str]) -> Callable[[Sheet, str], pa.Array]:
    return lambda sheet, name: sheet.parsed(name, parse, pa.string())


def _one_dtype(text: str) -> str:
    first, *more = parse_dtypes(text)
    if more:
        raise InputError(f"{quoted(text)} is more than one dtype")
    return first


def _sided(field: str, read: Callable[[Sheet, str], pa.Array], *patterns: str) -> dict[str, Field]:
    """A field of each operand. `{}` stands for a or x1, and for b or x2."""
    return {
        field.format(side): Field(read, tuple(pattern.format(word) for pattern in (field, *patterns) for word in words))
        for side, words in (("a", ("a", "x1", "lhs")), ("b", ("b", "x2", "rhs")))
    }


_DTYPE = text_field(_one_dtype)
_SHAPE = text_field(lambda text: shape_text(parse_shape(text)))

# The columns of a case table, and shorthands that fill them.
CASE_FIELDS: dict[str, Field] = {
    "batch": Field(
        Sheet.integers, ("b", "bs", "batch_size", "batch_count", "batch_num", "batch_dim", "batches", "num_batches")
    ),
    **_sided("batch_{}", Sheet.integers, "{}_batch", "batch_size_{}"),
    **{size: Field(Sheet.integers, (f"dim_{size}", f"{size}_dim", f"size_{size}", f"{size}_size")) for size in "mnk"},
    "dtype": Field(
        text_field(lambda text: ";".join((parse_dtypes(text) * 2)[:2])),
        (
            "data_type",
            "precision",
            "dtypes",
            "dtype_in",
            "in_dtype",
            "input_dtype",
            "input_dtypes",
            "input_data_types",
            "input_type",
            "数据类型",
        ),
    ),
    **_sided("dtype_{}", _DTYPE, "{}_dtype", "{}_type", "type_{}"),
    "dtype_c": Field(
        _DTYPE,
        (
            "c_dtype",
            "c_type",
            "y_dtype",
            "dtype_out",
            "out_dtype",
            "output_dtype",
            "output_dtypes",
            "output_data_types",
            "output_type",
        ),
    ),
    "enable_hf32": Field(Sheet.flags, ("hf32", "allow_hf32", "allow_tf32")),
    **_sided(
        "trans_{}",
        Sheet.flags,
        "t{}",
        "{}_trans",
        "transpose_{}",
        "{}_transpose",
        "transposed_{}",
        "{}_transposed",
        "is_trans_{}",
        "adj_{}",
    ),
    "has_bias": Field(Sheet.flags, ("bias", "is_bias", "use_bias", "with_bias")),
    "bias_batched": Field(Sheet.flags, ("batched_bias",)),
    "out_nd": Field(Sheet.flags),
    "b_nz": Field(Sheet.flags, ("weight_nz",)),
    "deterministic_level": Field(Sheet.integers),
    **_sided("batch_shape_{}", _SHAPE),
    "shape": Field(_SHAPE, ("bmnk", "mnk")),
    **_sided("{}_shape", _SHAPE, "shape_{}"),
    "bias_shape": Field(_SHAPE, ("shape_bias",)),
}
# Of several columns that could name the case, the first here does, and the others are carried through.
ID_NAMES = ("case_id", "case_name", "testcase_name", "test_case", "case", "plan_case_id", "name", "id", "用例名")


def names_of(fields: dict[str, Field]) -> list[str]:
    return [name for field, (_, aliases) in fields.items() for name in (field, *aliases)]


class Given:
    """The values that a sheet states, by field. Two columns may state one field only if they agree."""

    def __init__(self, sheet: Sheet, fields: dict[str, Field]) -> None:
        self.sheet = sheet
        self.values: dict[str, pa.Array] = {}
        self.columns: set[str] = set()  # Those that were read.
        self._labels: dict[str, str] = {}
        for field, (read, aliases) in fields.items():
            for name in sheet.find_all((field, *aliases)):
                self.add(field, read(sheet, name), name)
                self.columns.add(name)

    def add(self, field: str, values: pa.Array, label: str) -> None:
        if (earlier := self.values.get(field)) is not None:
            self.sheet.require(
                pc.equal(earlier, values),
                label,
                lambda row: f"gives {field} = {values[row]}, but {self._labels[field]} gives {earlier[row]}",
            )
            values = pc.coalesce(earlier, values)
        self.values[field] = values
        self._labels.setdefault(field, label)

    def get(self, field: str, kind: pa.DataType) -> pa.Array:
        return self.values[field] if field in self.values else pa.nulls(len(self.sheet), kind)

    def label(self, field: str) -> str:
        """The column that the field came from."""
        return self._labels.get(field, field)

    def require(self, valid: Any, field: str, problem: Callable[[int], str]) -> None:
        self.sheet.require(valid, self.label(field), problem)
