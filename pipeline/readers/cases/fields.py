"""Which columns of a sheet describe a case, under which names, and what their cells say."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import SCALE_KINDS
from pipeline.bmm.group_sizes import normal_form
from pipeline.errors import InputError
from pipeline.hardware.dtypes import dtype_name
from pipeline.readers.sheets.cells import name_key, parse_shape, parse_transpose, plain, quoted, shape_text
from pipeline.readers.sheets.sheet import Sheet

DTYPE_WORD = re.compile(r"""[^\s,;()\[\]'"]+""")
_LIBRARY_MARKS = re.compile(r"^(acl_|ge::|np\.|numpy\.|tf\.|mindspore\.)|_[rt]$")
_CHINESE_DTYPES = {"半精度": "fp16", "单精度": "fp32"}
_GLOSSED = re.compile(r"(.+?)[(\[](.+)[)\]]")


class Field(NamedTuple):
    read: Callable[[Sheet, str], pa.Array]
    aliases: tuple[str, ...] = ()


def parse_dtypes(text: str) -> list[str]:
    """The first two names of `fp16`, `float16;float16` or `('float16', 'float16', 'int8')`."""
    names = [_LIBRARY_MARKS.sub("", name) for name in DTYPE_WORD.findall(plain(text))[:2]]
    return [dtype_name(_CHINESE_DTYPES.get(name, name)) for name in names or [text]]


def text_field(parse: Callable[[str], str]) -> Callable[[Sheet, str], pa.Array]:
    return lambda sheet, name: sheet.parsed(name, parse, pa.string())


def _one_dtype(text: str) -> str:
    first, *more = parse_dtypes(text)
    if more:
        raise InputError(f"{quoted(text)} is more than one dtype")
    return first


def _scale_kind(text: str) -> str:
    for kind in SCALE_KINDS:
        if name_key(text) == name_key(kind):
            return kind
    raise InputError(f"{quoted(text)} is not one of {', '.join(SCALE_KINDS[1:])}")


_OPERAND_WORDS = {
    "a": ("a", "x1", "lhs", "a矩阵", "矩阵a", "左矩阵"),
    "b": ("b", "x2", "rhs", "b矩阵", "矩阵b", "右矩阵", "权重"),
}


def _sided(field: str, read: Callable[[Sheet, str], pa.Array], *patterns: str) -> dict[str, Field]:
    """A field of each operand. `{}` stands for a or x1, and for b or x2."""
    return {
        field.format(side): Field(read, tuple(pattern.format(word) for pattern in (field, *patterns) for word in words))
        for side, words in _OPERAND_WORDS.items()
    }


_DTYPE = text_field(_one_dtype)
_SHAPE = text_field(lambda text: shape_text(parse_shape(text)))

# The columns of a case table, and shorthands that fill them.
CASE_FIELDS: dict[str, Field] = {
    "batch": Field(
        Sheet.integers,
        (
            *("b", "bs", "batch_size", "batch_count", "batch_num", "batch_dim", "batches", "num_batches"),
            *(
                word + end
                for word in ("批", "批次", "批量", "批处理", "batch")
                for end in ("", "大小", "数", "数量", "维度")
            ),
        ),
    ),
    **_sided("batch_{}", Sheet.integers, "{}_batch", "batch_size_{}", "{}批次", "{}批大小"),
    **{
        size: Field(
            Sheet.integers,
            tuple(
                name.format(size)
                for name in ("dim_{}", "{}_dim", "size_{}", "{}_size", "{}维", "{}维度", "维度{}", "{}轴")
            ),
        )
        for size in "mnk"
    },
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
            "tensor_dtypes",
            *("数据类型", "输入类型", "输入数据类型", "输入dtype", "输入精度", "数据精度"),
        ),
    ),
    **_sided("dtype_{}", _DTYPE, "{}_dtype", "{}_type", "type_{}", "{}类型", "{}数据类型", "{}精度"),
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
            *("输出类型", "输出数据类型", "输出dtype", "输出精度", "c类型", "c数据类型"),
        ),
    ),
    "enable_hf32": Field(Sheet.flags, ("hf32", "allow_hf32", "allow_tf32")),
    **_sided(
        "trans_{}",
        lambda sheet, name: sheet.parsed(name, parse_transpose, pa.bool_()),
        "t{}",
        "{}_trans",
        "transpose_{}",
        "{}_transpose",
        "transposed_{}",
        "{}_transposed",
        "is_trans_{}",
        "adj_{}",
        *("转置{}", "{}转置", "{}是否转置", "是否转置{}"),
    ),
    "has_bias": Field(
        Sheet.flags,
        (
            "bias",
            "is_bias",
            "use_bias",
            "with_bias",
            "偏置",
            "有偏置",
            "带偏置",
            "是否有偏置",
            "是否带偏置",
            "是否有bias",
            "是否带bias",
        ),
    ),
    "bias_batched": Field(Sheet.flags, ("batched_bias",)),
    "out_nd": Field(Sheet.flags),
    "b_nz": Field(Sheet.flags, ("weight_nz",)),
    "deterministic_level": Field(Sheet.integers),
    **_sided("batch_shape_{}", _SHAPE),
    "op_type": Field(Sheet.text),
    **{f"pitch_{side}": Field(Sheet.integers) for side in "abc"},
    "scale_kind": Field(text_field(_scale_kind)),
    "group_sizes": Field(text_field(lambda text: text and normal_form(text))),
    "shape": Field(_SHAPE, ("bmnk", "mnk", "形状")),
    **_sided("{}_shape", _SHAPE, "shape_{}", "{}形状"),
    "bias_shape": Field(_SHAPE, ("shape_bias", "偏置形状")),
}
# Of several columns that could name the case, the first here does, and the others are carried through.
ID_NAMES: tuple[str, ...] = ("case_id", "case_name", "testcase_name", "test_case", "case", "plan_case_id", "name", "id")
ID_NAMES += ("用例名", "用例名称", "用例", "名称", "名字", "用例编号")
DEVICE_NAMES = ("device", "sku", "soc_version", "芯片", "芯片型号", "设备", "设备型号")
# These may also head a column of something else, such as an accuracy, so their cells decide.
_MAYBE_DTYPE = ("精度", "类型", "数据格式")


def names_of(fields: dict[str, Field]) -> list[str]:
    return [name for field, (_, aliases) in fields.items() for name in (field, *aliases)]


def _is_dtype(text: str) -> bool:
    try:
        parse_dtypes(text)
    except InputError:
        return False
    return True


def holds_dtypes(sheet: Sheet, name: str) -> bool:
    cells = sheet.table[name].drop_null()
    return len(cells) > 0 and _is_dtype(str(cells[0])[:100])


def _glossed_keys(name: str) -> list[str]:
    """A Chinese header often explains itself in brackets, as in M(行数) or 行数(M)."""
    match = _GLOSSED.fullmatch(plain(name))
    if not match or plain(name).isascii():
        return []
    return [name_key(match[1]), *({name_key(match[2])} & set("mnk"))]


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
        for name in (name for name in sheet.keys if name not in self.columns and not name.isascii()):
            for field in fields.keys() - self.values.keys():
                is_dtype = field == "dtype" and sheet.keys[name] in _MAYBE_DTYPE and holds_dtypes(sheet, name)
                if is_dtype or any(
                    key in map(name_key, names_of({field: fields[field]})) for key in _glossed_keys(name)
                ):
                    self.add(field, fields[field].read(sheet, name), name)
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
