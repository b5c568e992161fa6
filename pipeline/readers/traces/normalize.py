"""Builds the events table from coded columns. Python runs once for each distinct site and operand list."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.events import EVENTS, KINDS, MEMORIES, PIPES, SUBCORES, coded
from pipeline.readers.traces import limits
from pipeline.readers.traces.operands import Operands, memory_name
from pipeline.readers.traces.sites import TRANSFER_PIPES, Outcome, Site

UNKNOWN = -1  # In an integer column.
PLACEHOLDER_PC = 0x11111111
OUTCOMES = tuple(Outcome)
STORED = OUTCOMES.index(Outcome.STORED)

_VOCABULARIES = {"subcore": SUBCORES, "pipe": PIPES, "kind": KINDS, "src_mem": MEMORIES, "dst_mem": MEMORIES}
_VOCABULARIES |= {"waits_for": PIPES, "waits_for_subcore": SUBCORES}
_COPY = re.compile(r"MOV|LOAD|FIX|ND_DMA|COPY")
_ROUTE = re.compile(r"_(OUT|L1|L0C|UB)_TO_(\w+)")
_IDS_PER_VECTOR_CORE = 16
_NEVER_BLOCKS = 1  # The mode of a GET_BUF.


class Codes(dict[Any, int]):
    """Numbers values in order of appearance. Looking up a known value runs no Python code."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return len(self) - 1

    def of(self, values: Iterable[Hashable], count: int, path: Path) -> np.ndarray:
        codes = np.fromiter(map(self.__getitem__, values), np.int32, count)
        if len(self) > limits.MAX_DISTINCT:
            raise InputError(f"{path}: past the limit of {limits.MAX_DISTINCT:,} different names, tracks or operands")
        return codes


@dataclass
class Part:
    """What one core's files, or one database, hold of one launch."""

    events: pa.Table | None  # Without run_id, and with `channel`, which a wait shares with whatever can release it.
    backend: str | None
    accounting: list[dict[str, Any]]
    clock_mhz: float | None = None
    launch: str = ""
    source_lines: dict[int, tuple[str, int, str | None]] = field(default_factory=dict)
    kernel_info: dict[str, Any] = field(default_factory=dict)


def require_few_enough(events: int, path: Path) -> None:
    if events > limits.MAX_EVENTS:
        raise InputError(f"{path}: past the limit of {limits.MAX_EVENTS:,} events a run; select cores with --cores")


def outcomes_of(sites: Sequence[Site]) -> np.ndarray:
    return np.array([OUTCOMES.index(site.outcome) for site in sites], np.int8)


def accounting_rows(path: Path, dialect: str | None, events_read: int, counts: np.ndarray) -> list[dict[str, Any]]:
    """`counts` has a figure for each Outcome."""
    common = {"file": str(path), "dialect": dialect, "events_read": events_read}
    shown = [code for code, count in enumerate(counts) if count or code == STORED]
    return [common | {"outcome": OUTCOMES[code].value, "events": int(counts[code])} for code in shown]


def per_code(values: Sequence[Any], convert: Callable[[Any], int | None]) -> np.ndarray:
    """A lookup array. It has UNKNOWN at the end, so that the code -1 is unknown too."""
    numbers = (convert(value) for value in values)
    return np.array([*(UNKNOWN if number is None else number for number in numbers), UNKNOWN], np.int64)


def combinations(*columns: np.ndarray) -> tuple[list[list[int]], np.ndarray]:
    """The distinct rows of some columns of codes, as columns, and each row's index among them."""
    codes = np.zeros(len(columns[0]), np.int32)
    distinct: list[np.ndarray] = []
    for column in columns:
        encoded = pa.array(codes.astype(np.int64) << 32 | column).dictionary_encode()
        codes, pairs = encoded.indices.to_numpy(), encoded.dictionary.to_numpy()
        distinct = [*(earlier[pairs >> 32] for earlier in distinct), pairs & 0xFFFFFFFF]
    return [column.tolist() for column in distinct], codes


def event_table(
    sites: Sequence[Site],
    site_codes: np.ndarray,
    operands: Sequence[Operands],
    operand_codes: np.ndarray,
    columns: dict[str, np.ndarray],
) -> pa.Table:
    """`columns` holds start_tick, end_tick, pc, dispatch_tick and channel, with UNKNOWN where they have no value."""
    unique_sites, unique_operands = Codes(), Codes()
    (site_of, operands_of), codes = combinations(
        np.array([unique_sites[site] for site in sites], np.int32)[site_codes],
        np.array([unique_operands[item] for item in operands], np.int32)[operand_codes],
    )
    sites, operands = list(unique_sites), list(unique_operands)
    # The count of matrices is known to sit in these bits only where it is 1.
    one_matrix = {operand.matrices for operand in operands} - {None} == {1}
    rows = [
        _shared_fields(sites[site], operands[item], one_matrix) for site, item in zip(site_of, operands_of, strict=True)
    ]
    channel = per_code(rows, lambda row: row.get("channel"))[codes]
    is_work = np.array([row["kind"] == "work" for row in rows], bool)[codes]
    columns = columns | {
        "channel": np.where(channel == UNKNOWN, columns["channel"], channel),
        "end_tick": np.maximum(columns["end_tick"], columns["start_tick"] + is_work),  # Work takes at least a tick.
        "pc": np.where(columns["pc"] == PLACEHOLDER_PC, UNKNOWN, columns["pc"]),
    }
    arrays = {name: _nullable(values) for name, values in columns.items()}
    for column in EVENTS.columns[1:]:
        if column.name not in arrays:
            arrays[column.name] = _spread([row.get(column.name) for row in rows], codes, column.name, column.type)
    return pa.table(arrays)


def _nullable(values: np.ndarray) -> pa.Array:
    unknown = values == UNKNOWN
    return pa.array(values, mask=unknown if unknown.any() else None)


def _spread(values: list[Any], codes: np.ndarray, name: str, arrow_type: pa.DataType) -> pa.Array:
    if vocabulary := _VOCABULARIES.get(name):
        indices = np.array([vocabulary.index(value) if value else -1 for value in values], np.int8)
        return coded(indices[codes], vocabulary)
    if values.count(None) == len(values):
        return pa.nulls(len(codes), arrow_type)
    return pa.array(values, arrow_type).take(codes)


def _shared_fields(site: Site, operands: Operands, one_matrix: bool) -> dict[str, Any]:
    row = site._asdict()
    if site.kind == "work":
        return row | _work_fields(site, operands, one_matrix)
    op = (site.op or "").upper()
    if site.pipe in ("SCALAR", "FLOWCTRL") and ("INTRA_BLOCK" in op or "_BUF" in op):
        row["pipe"] = operands.producer or site.pipe  # Recorded where it was issued, but it acts on the pipe it names.
    if "INTRA_BLOCK" in op:
        return row | _intra_block_fields(site, operands.sync_id)
    if site.kind == "wait" and operands.buffer_mode == _NEVER_BLOCKS:
        return row | {"kind": "sync"}
    if "_BUF" in op:
        known = operands.buffer_id is not None
        return row | {"channel": _channel(site.core, site.subcore, operands.buffer_id or 0) if known else None}
    if site.kind == "wait" and "_DEV" not in op:  # The pipe in a cross-core wait's operands is its own.
        row["waits_for"] = site.waits_for or operands.producer
    return row


def _work_fields(site: Site, operands: Operands, one_matrix: bool) -> dict[str, Any]:
    if site.pipe == "CUBE":
        return {"m": operands.m, "n": operands.n, "k": operands.k, "dtype": operands.dtype}
    if site.pipe == "VECTOR":
        return {"bytes": operands.bytes, "dtype": operands.dtype, "bank_conflicts": operands.bank_conflicts}
    if site.pipe not in TRANSFER_PIPES:
        return {}
    source, destination = _usual_route(site)
    size, rows = operands.bytes, operands.rows
    if operands.matrix_bytes is not None and size is None:
        size, rows = (operands.matrix_bytes, rows) if one_matrix else (None, None)
    return {
        "bytes": size,
        "rows": operands.m if rows is None and site.pipe == "FIXP" else rows,
        "src_mem": operands.src_mem or source,
        "dst_mem": operands.dst_mem or destination,
    }


def _usual_route(site: Site) -> tuple[str | None, str | None]:
    """The memories that the mnemonic names, or the only ones that its pipe can have."""
    op = (site.op or "").upper()
    if not _COPY.match(op):
        return None, None
    if route := _ROUTE.search(op):
        return memory_name(route[1]), memory_name(route[2])
    on_vector_core = site.subcore != "AIC"
    return {
        "MTE1": ("L1", None),
        "MTE2": ("GM", "UB" if on_vector_core else None),
        "MTE3": ("UB" if on_vector_core else "L1", "GM"),
        "FIXP": ("L0C", None),
    }[site.pipe or ""]


def _intra_block_fields(site: Site, sync_id: int | None) -> dict[str, Any]:
    """On the cube core, ids 0 to 15 speak to AIV0 and 16 to 31 to AIV1."""
    is_wait, on_cube = site.kind == "wait", site.subcore == "AIC"
    if sync_id is None:
        return {"waits_for_subcore": "AIC"} if is_wait and not on_cube else {}
    vector_core = ("AIV0" if sync_id < _IDS_PER_VECTOR_CORE else "AIV1") if on_cube else site.subcore
    towards_cube = is_wait == on_cube
    number = 1 << 31 | towards_cube << 8 | sync_id % _IDS_PER_VECTOR_CORE
    return {
        "channel": _channel(site.core, vector_core, number),
        "waits_for_subcore": (vector_core if on_cube else "AIC") if is_wait else None,
    }


def _channel(core: int, subcore: str | None, number: int) -> int:
    return (core * len(SUBCORES) + SUBCORES.index(subcore or "AIC")) << 32 | number
