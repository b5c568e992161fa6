"""What an instruction's operands say, from operand text or from named fields."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.events import MEMORIES
from pipeline.hardware.dtypes import dtype_name
from pipeline.readers.traces.sites import pipe_name


class Operands(NamedTuple):
    producer: str | None = None  # Of a flag.
    sync_id: int | None = None  # Of a signal between the sub-cores of a core.
    buffer_id: int | None = None
    buffer_mode: int | None = None
    bytes: int | None = None
    rows: int | None = None
    src_mem: str | None = None
    dst_mem: str | None = None
    m: int | None = None
    n: int | None = None
    k: int | None = None
    dtype: str | None = None
    bank_conflicts: int | None = None
    matrix_bytes: int | None = None  # Of one matrix of an ND2NZ load.
    matrices: int | None = None  # Set by the register move that says how many matrices such loads copy.

    def filled_from(self, other: "Operands") -> "Operands":
        values: list[Any] = [theirs if mine is None else mine for mine, theirs in zip(self, other, strict=True)]
        return Operands(*values)


FIELDS: tuple[str, ...] = (
    "target_pipe",
    "sync_id",
    "buf_id",
    "buf_mode",
    "processed_bytes",
    "burst_number",
    "src_mem",
    "dst_mem",
    "m",
    "n",
    "k",
)
FIELDS += ("matrix_a_dtype", "read_conflicts", "write_conflicts")
MAX_TEXT = 2000  # Characters of operand text that are looked at. Real ones are under 600.

# Addresses and sequence numbers, which make nearly every text unique and say nothing that we store.
_VOLATILE = (
    r"^\(ID: *\d+\) *|Id:\d+|id: *\d+$"
    r"|XD:(?:X\d+=)?[0-9a-fx]+,? ?XN:(?:X\d+=)?[0-9a-fx]+"
    r'|"\w*(?:addr|instr_id)": *"?\w+"?,?'
)
_PRODUCER = re.compile(r"(?:^|[,\s])(?<!TRIGGER )(?:PIPE|pipe_type): *(\w+)", re.IGNORECASE)
_SYNC_ID = re.compile(r"sync_?id: *(\w+)", re.IGNORECASE)
_BUFFER_ID = re.compile(r"buf(?:fer)?[_ ]?id: *(\w+)", re.IGNORECASE)
_BUFFER_MODE = re.compile(r"buf(?:fer)?[_ ]?mode: *(\w+)", re.IGNORECASE)
_SOURCE = re.compile(r"Src: *(\w+)", re.IGNORECASE)
_DESTINATION = re.compile(r"Dst: *(\w+)", re.IGNORECASE)
_DTYPE = re.compile(r"dtype: *(BF16|HF32|TF32|HIF8|E\dM\d|[BFSU]\d{1,2})", re.IGNORECASE)
_REGISTER = re.compile(r"(X[MNT]):(?:X\d+=)?(0x[0-9a-f]{1,16}|0)")
_FRACTAL_BYTES = 512
_LARGEST = 2**31 - 1


def stable_texts(texts: list[str | None]) -> pa.DictionaryArray:
    """The texts without their changing parts, so that a loop's instructions are parsed once."""
    distinct = pa.array(texts, pa.string()).fill_null("").dictionary_encode()
    marked = pc.replace_substring(distinct.dictionary, "_id:", "_ID:")  # Keeps sync_id from passing for `id`.
    return pc.replace_substring_regex(marked, _VOLATILE, "").dictionary_encode().take(distinct.indices)


def whole_number(value: Any, largest: int = _LARGEST) -> int | None:
    """A count written as a number, or as decimal or hexadecimal text. Anything else is unknown."""
    if value is None:
        return None
    try:
        number = int(value, 16) if isinstance(value, str) and "x" in value.lower() else int(value)
    except (ValueError, TypeError, OverflowError):
        return None
    return number if 0 <= number <= largest else None


def program_counter(value: Any) -> int | None:
    return whole_number(value, (1 << 63) - 1)


def memory_name(text: object) -> str | None:
    word = str(text).upper()
    return "GM" if word.startswith("OUT") else next((name for name in MEMORIES if word.startswith(name)), None)


def from_fields(fields: Mapping[str, Any]) -> Operands:
    """From the keys in FIELDS, which are those of a record database. Other sources rename theirs to these."""
    conflicts = [whole_number(fields.get(key), _LARGEST // 2) for key in ("read_conflicts", "write_conflicts")]
    return Operands(
        producer=pipe_name(fields.get("target_pipe")),
        sync_id=whole_number(fields.get("sync_id")),
        buffer_id=whole_number(fields.get("buf_id")),
        buffer_mode=whole_number(fields.get("buf_mode")),
        bytes=whole_number(fields.get("processed_bytes"), 1 << 40),
        rows=whole_number(fields.get("burst_number")),
        src_mem=memory_name(fields.get("src_mem")),
        dst_mem=memory_name(fields.get("dst_mem")),
        m=whole_number(fields.get("m")),
        n=whole_number(fields.get("n")),
        k=whole_number(fields.get("k")),
        dtype=_dtype(fields.get("matrix_a_dtype")),
        bank_conflicts=None if conflicts == [None, None] else sum(count or 0 for count in conflicts),
    )


def from_text(op: str, text: str) -> Operands:
    text = text[:MAX_TEXT].strip()
    if not text:
        return Operands()
    if text.startswith("{"):
        try:  # Dropping an address can leave a comma before the brace.
            return from_fields(json.loads(re.sub(r",\s*\}", "}", text)))
        except (ValueError, RecursionError):
            return Operands()
    dtype = _first(_DTYPE, text)
    named = Operands(
        producer=pipe_name(_first(_PRODUCER, text)),
        sync_id=whole_number(_first(_SYNC_ID, text)),
        buffer_id=whole_number(_first(_BUFFER_ID, text)),
        buffer_mode=whole_number(_first(_BUFFER_MODE, text)),
        src_mem=memory_name(_first(_SOURCE, text)),
        dst_mem=memory_name(_first(_DESTINATION, text)),
        dtype=_dtype(dtype),
    )
    registers = {name: int(value, 16) for name, value in _REGISTER.findall(text)}
    return named._replace(**_packed_sizes(op, text, registers, dtype))


def _packed_sizes(op: str, text: str, registers: dict[str, int], dtype: str | None) -> dict[str, Any]:
    """Only the layouts that a real Ascend 950 trace of a known kernel confirms."""

    def bits(register: str, low: int, count: int) -> int:
        return registers[register] >> low & ((1 << count) - 1)

    if op == "MMAD" and "XT:0x" in text and "XT" in registers:
        return {"m": bits("XT", 0, 12), "k": bits("XT", 12, 12), "n": bits("XT", 24, 12)}
    if op == "LOAD_2Dv2" and "XM" in registers:
        return {"bytes": bits("XM", 32, 8) * bits("XM", 40, 8) * _FRACTAL_BYTES}
    if op == "MOV_SPR_XN" and "MTE2_NZ_PARA" in text and "XN" in registers:
        return {"matrices": bits("XN", 0, 16)}
    if op == "MOV_OUT_TO_L1_MULTI_ND2NZ" and {"XM", "XT"} <= registers.keys() and dtype in ("B8", "B16", "B32"):
        rows = bits("XM", 48, 16)
        return {"rows": rows, "matrix_bytes": rows * bits("XT", 0, 21) * int(dtype[1:]) // 8}
    return {}


def _first(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text)
    return match[1] if match else None


def _dtype(text: object) -> str | None:
    if not isinstance(text, str) or not text:
        return None
    try:
        return dtype_name(text[:40])
    except InputError:
        return text[:40].lower()  # Such as b32, which gives only the width.
