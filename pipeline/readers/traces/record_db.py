"""Reads npusim's record database, which has integer ticks, every recorded core and full operands."""

import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.events import SUBCORES
from pipeline.readers.traces import limits
from pipeline.readers.traces.chrome.stream import Scalar
from pipeline.readers.traces.clock import NPUSIM_MHZ
from pipeline.readers.traces.normalize import (
    OUTCOMES,
    STORED,
    UNKNOWN,
    Codes,
    Part,
    accounting_rows,
    combinations,
    event_table,
    outcomes_of,
    per_code,
    require_few_enough,
)
from pipeline.readers.traces.operands import FIELDS, from_fields, from_text, program_counter, stable_texts
from pipeline.readers.traces.options import ReadOptions
from pipeline.readers.traces.sites import Outcome, Site, classify

DIALECT = "npusim_db"

_BATCH_ROWS = 1 << 14
_INSTRUCTIONS = "ExecutedInstructions"
_REQUIRED = ("ExecInstrCoreId", "CoreTypeId", "InstrTypeId", "ExecInstrName", "ExecInstrTickStart", "ExecInstrTickEnd")
_OPTIONAL = ("SourceInstrAddr", "ExecInstrId", "ExecInstrParams", "ExtendParams")
_TYPES = dict(enumerate(("SCALAR", "CUBE", "MTE1", "MTE2", "MTE3", "FC", "FIXP"), 1))
_TYPES |= dict(enumerate(("RVECEX", "RVECLP", "RVECSU", "RVECST", "RVECLD", "PUSHQ"), 50)) | {99: "ALL"}
# Tables with a row for some instructions, and the operand field that each of their columns fills.
_DETAILS = {
    "DmaMovProcessedBytes": {"ProcessedBytes": "processed_bytes"},
    "MmadParams": {"M": "m", "N": "n", "K": "k", "MatrixADtype": "matrix_a_dtype"},
    "FixpParams": {"M": "m", "ProcessedBytes": "processed_bytes"},
    "UBBankConflicts": {"ReadConflicts": "read_conflicts", "WriteConflicts": "write_conflicts"},
}
# Marks, as rows like those of instructions. Tables share column names, so each column names its table.
_MARKS = {
    "ICacheEvents": "SELECT mark.CoreId, mark.CoreTypeId, 0, 'ICACHE_MISS', mark.EventTimeTick, mark.EventTimeTick, "
    "mark.SourceInstrAddr FROM ICacheEvents AS mark WHERE upper(mark.HitStatus) IN ('0', 'MISS', 'FALSE')",
    "ICacheRefillEvents": "SELECT mark.CoreId, mark.CoreTypeId, 0, 'ICACHE_REFILL', mark.EventBeginTick, "
    "mark.EventEndTick, NULL FROM ICacheRefillEvents AS mark",
    "QueueFullEvents": "SELECT held.ExecInstrCoreId, held.CoreTypeId, held.InstrTypeId, 'QUEUE_FULL', "
    "mark.EventBeginTick, mark.EventEndTick, held.SourceInstrAddr FROM QueueFullEvents AS mark "
    f"JOIN {_INSTRUCTIONS} AS held ON held.ExecInstrId = mark.ExecInstrId",
}
_Extended = msgspec.defstruct("_Extended", [(name, Scalar, None) for name in FIELDS], frozen=True, gc=False)
_EXTENDED = msgspec.json.Decoder(_Extended)


def read_record(path: Path, options: ReadOptions) -> Part:
    try:
        with _open(path) as connection:
            return _Record(connection, path, options).part()
    except (sqlite3.Error, OSError) as error:
        raise InputError(f"{path}: cannot be read as a record database: {error}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: ExtendParams of an instruction is not a flat JSON object: {error}") from None
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: a column holds a value of the wrong type: {error}") from None


@contextmanager
def _open(path: Path) -> Iterator[sqlite3.Connection]:
    """SQLite writes beside a database that has a log, even to read it, so that one is read from a copy."""
    if path.stat().st_size > limits.MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {limits.MAX_FILE_BYTES >> 30} GiB for a database")
    with tempfile.TemporaryDirectory(prefix="npupipe-") as scratch:
        address, log = f"{path.absolute().as_uri()}?immutable=1", Path(f"{path}-wal")
        if log.exists() and log.stat().st_size:
            shutil.copyfile(log, Path(scratch, "copy.db-wal"))
            address = shutil.copyfile(path, Path(scratch, "copy.db")).as_uri()
        with closing(sqlite3.connect(address, uri=True)) as connection:
            yield connection


class _Record:
    def __init__(self, connection: sqlite3.Connection, path: Path, options: ReadOptions) -> None:
        self._connection, self._path, self._options = connection, path, options
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        self._tables = {
            name: {row[0] for row in connection.execute("SELECT name FROM pragma_table_info(?)", (name,))}
            for (name,) in names
        }
        self._shapes, self._pcs, self._texts, self._extended = Codes(), Codes(), Codes(), Codes()
        self._columns: defaultdict[str, list[np.ndarray]] = defaultdict(list)

    def part(self) -> Part:
        info = self._pairs("KernelInfo", "KernelInfoAttr", "KernelInfoVal")
        other_cores = self._read_events()
        columns = {name: np.concatenate(self._columns.pop(name)) for name in list(self._columns)}
        counts, events = np.zeros(len(OUTCOMES), np.int64), None
        if columns:
            subcores = dict(enumerate(SUBCORES, 1)) | self._pairs("CoreTypes", "CoreTypeId", "CoreTypeName")
            types = _TYPES | self._pairs("InstrTypes", "InstrTypeId", "InstrTypeName")
            sites = [_site(core, subcores.get(kind), types.get(pipe), op) for core, kind, pipe, op in self._shapes]
            outcome = outcomes_of(sites)[columns["shape"]]
            is_timed = (
                (columns["start"] >= 0) & (columns["start"] <= columns["end"]) & (columns["end"] < limits.MAX_TICK)
            )
            outcome[(outcome == STORED) & ~is_timed] = OUTCOMES.index(Outcome.BAD_TIME)
            counts += np.bincount(outcome, minlength=len(OUTCOMES))
            events = self._events(sites, {name: values[outcome == STORED] for name, values in columns.items()})
        counts[OUTCOMES.index(Outcome.OTHER_CORE)] = other_cores
        accounting = accounting_rows(self._path, DIALECT, int(counts.sum()), counts)
        clock_mhz = self._options.clock_mhz or round(float(info.get("frequency_ghz") or 0) * 1000, 3) or NPUSIM_MHZ
        return Part(events, "npusim", accounting, clock_mhz, kernel_info=info)

    def _has(self, table: str, *columns: str) -> bool:
        return table in self._tables and self._tables[table] >= set(columns)

    def _pairs(self, table: str, key: str, value: str) -> dict[Any, Any]:
        if not self._has(table, key, value):
            return {}
        return dict(self._connection.execute(f"SELECT {key}, {value} FROM {table} LIMIT 10000"))

    def _batches(self, query: str) -> Iterator[list[tuple[Any, ...]]]:
        """The query's rows, some at a time, as columns."""
        cursor, count = self._connection.execute(query), 0
        while rows := cursor.fetchmany(_BATCH_ROWS):
            require_few_enough(count := count + len(rows), self._path)
            yield list(zip(*rows, strict=True))

    def _read_events(self) -> int:
        """Returns how many are on cores that were not selected."""
        if not self._tables:  # A warm-up launch.
            return 0
        if not self._has(_INSTRUCTIONS, *_REQUIRED):
            raise InputError(f"{self._path}: not a record of npusim: it needs {_INSTRUCTIONS}({', '.join(_REQUIRED)})")
        optional = [name if self._has(_INSTRUCTIONS, name) else "NULL" for name in _OPTIONAL]
        queries = [f"SELECT {', '.join((*_REQUIRED, *optional))} FROM {_INSTRUCTIONS}"]
        queries += [f"SELECT *, NULL, NULL, NULL FROM ({query})" for table, query in _MARKS.items() if self._has(table)]
        other_cores = 0
        for query in queries:
            if self._options.cores is not None:
                named = f"WITH found(core, b, c, d, e, f, g, h, i, j) AS ({query})"
                cores = ", ".join(map(str, self._options.cores))
                count = f"{named} SELECT count(*) FROM found WHERE core IS NULL OR core NOT IN ({cores})"
                other_cores += self._connection.execute(count).fetchone()[0]
                query = f"{named} SELECT * FROM found WHERE core IN ({cores})"
            for batch in self._batches(query):
                self._add(*batch)
        return other_cores

    def _add(self, *batch: Sequence[Any]) -> None:
        *shape, start, end, pc, identity, text, extended = batch
        count, path = len(start), self._path
        stable = stable_texts(list(text))
        distinct = Codes()
        extended_codes = distinct.of(extended, count, path)
        decoded = (_EXTENDED.decode(item or "{}") for item in distinct)
        columns = {
            "shape": self._shapes.of(zip(*shape, strict=True), count, path),
            "start": np.array(start, np.float64),  # A NULL becomes NaN.
            "end": np.array(end, np.float64),
            "pc": self._pcs.of(pc, count, path),
            "id": _identities(identity),
            "text": self._texts.of(stable.dictionary.to_pylist(), len(stable.dictionary), path)[stable.indices],
            "extended": self._extended.of(decoded, len(distinct), path)[extended_codes],
        }
        for name, values in columns.items():
            self._columns[name].append(values)

    def _lookup(self, table: str, names: Sequence[str], identities: np.ndarray, values: Codes) -> np.ndarray:
        """For each instruction, the code of its row in a side table, or 0."""
        found: list[tuple[np.ndarray, np.ndarray]] = []
        if self._has(table, "ExecInstrId", *names):
            for keys, *columns in self._batches(f"SELECT ExecInstrId, {', '.join(names)} FROM {table}"):
                labelled = ((table, *row) for row in zip(*columns, strict=True))
                found.append((_identities(keys), values.of(labelled, len(keys), self._path)))
        return _joined(identities, found, 0)

    def _events(self, sites: list[Site], columns: dict[str, np.ndarray]) -> pa.Table:
        rows = Codes({(): 0})
        detail = np.zeros(len(columns["id"]), np.int32)
        for table, names in _DETAILS.items():
            detail = np.maximum(detail, self._lookup(table, list(names), columns["id"], rows))
        details = [
            from_fields(dict(zip(_DETAILS[row[0]].values(), row[1:], strict=True)) if row else {}) for row in rows
        ]
        named = [from_fields(msgspec.structs.asdict(item)) for item in self._extended]
        texts, ops = list(self._texts), Codes()
        op_codes = ops.of((site.op or "" for site in sites), len(sites), self._path)[columns["shape"]]
        combined, operand_codes = combinations(op_codes, columns["text"], columns["extended"], detail)
        mnemonics = list(ops)
        operands = [
            named[fields].filled_from(details[row]).filled_from(from_text(mnemonics[op], texts[text]))
            for op, text, fields, row in zip(*combined, strict=True)
        ]
        dispatches = []
        if self._has("DispatchTime", "ExecInstrId", "DispatchTimeTick"):
            for keys, ticks in self._batches("SELECT ExecInstrId, DispatchTimeTick FROM DispatchTime"):
                dispatches.append((_identities(keys), _identities(ticks)))
        numbers = {
            "start_tick": columns["start"].astype(np.int64),
            "end_tick": columns["end"].astype(np.int64),
            "pc": per_code(list(self._pcs), program_counter)[columns["pc"]],
            "dispatch_tick": _joined(columns["id"], dispatches, UNKNOWN),
            "channel": np.full(len(detail), UNKNOWN),
        }
        return event_table(sites, columns["shape"], operands, operand_codes, numbers)


def _site(core: Any, subcore: Any, track: Any, op: Any) -> Site:
    site, subcore = classify(str(track), str(op or "")), str(subcore).upper()
    if site.outcome is Outcome.STORED and (subcore not in SUBCORES or core not in range(limits.MAX_CORE + 1)):
        return Site(Outcome.NO_SUBCORE)
    return site._replace(core=core, subcore=subcore)


def _identities(values: Sequence[Any]) -> np.ndarray:
    return np.array([UNKNOWN if value is None else value for value in values] if None in values else values, np.int64)


def _joined(wanted: np.ndarray, batches: list[tuple[np.ndarray, np.ndarray]], absent: int) -> np.ndarray:
    """The value for each wanted key, from batches of keys and values."""
    if not batches:
        return np.full(len(wanted), absent)
    keys, values = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
    order = np.argsort(keys, kind="stable")
    nearest = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    return np.where((keys[nearest] == wanted) & (wanted != UNKNOWN), values[nearest], absent)
