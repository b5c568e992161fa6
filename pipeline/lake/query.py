"""Runs a user's SQL over the lake, with bound parameters, and streams the last statement's rows."""

import glob
import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa

from pipeline.errors import InputError, did_you_mean
from pipeline.file_guard import reads
from pipeline.lake.connection import connect, sql_text
from pipeline.lake.damage import find_damage, has_left_out_rows, refuse
from pipeline.lake.layout import FORMAT_FILE, require_lake
from pipeline.lake.saved_queries import Query
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.steps import new_connection
from pipeline.lake.tables.registry import TABLES

_BATCH_ROWS = 65_536
_SWEEP_PARAMETERS = {"sweep": "latest", "latest": "latest", "previous": "previous"}
# With one of these words a query can reach a table that it does not name.
_CATALOG = re.compile(r"show|describe|pragma\w*|export|query(_table)?|information_schema|(duckdb|pg|sqlite)_\w+")
# A text is sought from each quote, since one in a comment would turn the rest inside out.
_NAMES = (r"(?<!')'(?=((?:[^'\n]|''){1,4096})')", r'"(?=([^"\n]{1,4096})")', r"[\w.]+")
_ONE_SWEEP = re.compile(r"\bsweep\s*=\s*'([^']+)'", re.IGNORECASE)
_INTEGER = r"-?(0|[1-9]\d{0,17})"

log = logging.getLogger("npupipe")


def parse_assignments(option: str, assignments: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        name = name.strip().removeprefix("$").lower()
        if not equals or not name.isidentifier():
            raise InputError(f"{option} {assignment}: write a name of letters, digits and _, then =, then the value")
        if name in values:
            raise InputError(f"{option} {name} is given twice")
        values[name] = value
    return values


@contextmanager
def run_query(
    lake: Path, query: Query, parameters: Mapping[str, str], own_tables: Mapping[str, pa.Table]
) -> Iterator[pa.RecordBatchReader | None]:
    """Yields the rows, or None if the last statement has none. An error while they are read is explained too."""
    words = set(re.findall(r"\w+", query.text.lower()))
    reads(*_named_files(query, parameters))
    if clash := TABLES.keys() & own_tables.keys():
        raise InputError(f"--table {min(clash)}: the lake has a table of that name; choose another")
    # Views cost time in a large lake, and a query on files alone needs no lake.
    tables = TABLES.keys() if any(map(_CATALOG.fullmatch, words)) else TABLES.keys() & words
    uses_lake = bool(tables) and (lake / FORMAT_FILE).exists()
    connection = connect(lake, tables={"sweeps", *tables}, for_users=True) if uses_lake else new_connection()
    with connection, _explained(lake, query, [*TABLES, *own_tables]):
        connection.execute("SET python_enable_replacements = false")
        for name, table in own_tables.items():
            connection.register(name, table)
        statements = connection.extract_statements(query.text)
        if not statements:
            raise InputError(f"{query.origin or 'the query'} has no SQL statement")
        wanted = {name.lower() for statement in statements for name in statement.named_parameters}
        values = _values(lake, query, parameters, wanted, "sweep" if "recommendations" in words else None)
        if uses_lake:
            chosen = [str(values[name]) for name in _SWEEP_PARAMETERS if name in values]
            for sweep in {*chosen, *_ONE_SWEEP.findall(query.text)} & set(Snapshot(lake).sweeps()):
                refuse(find_damage(Snapshot(lake.absolute()), sweep, {"sweeps", "runs", *tables}))
            _warn_of_incomplete(connection, chosen)
        for statement in statements:
            bound = {name: values[name.lower()] for name in statement.named_parameters}
            rows = connection.sql(statement, params=bound or None)
        has_rows = rows is not None and duckdb.ExpectedResultType.QUERY_RESULT in statement.expected_result_type
        yield rows.to_arrow_reader(_BATCH_ROWS) if has_rows else None


def may_lack_rows(lake: Path, query: Query) -> bool:
    """After `run_query`: damaged files were left out, and the query does not choose its sweeps."""
    if not has_left_out_rows():
        return False
    choices = [*(f"${name}" for name in _SWEEP_PARAMETERS), *map(sql_text, Snapshot(lake).sweeps())]
    return not any(choice in query.text for choice in choices)


def _named_files(query: Query, parameters: Mapping[str, str]) -> Iterator[str]:
    """DuckDB opens files itself, so any text or name in the query that ends like a table file counts as an input."""
    names = (name for pattern in _NAMES for name in re.findall(pattern, query.text))
    for name in {*names, *query.defaults.values(), *parameters.values()}:
        if name.lower().endswith((".csv", ".parquet", ".xlsx")):
            path = os.path.expanduser(name.replace("''", "'"))  # noqa: PTH111 - Path raises on an unknown user
            yield from (path, *glob.glob(path, recursive=True))  # noqa: PTH207 - the pattern may be absolute


def _values(
    lake: Path, query: Query, given: Mapping[str, str], wanted: set[str], kind: str | None
) -> dict[str, object]:
    if unused := given.keys() - wanted:
        raise InputError(f"-p {min(unused)}: the query has no ${min(unused)}{did_you_mean(min(unused), wanted)}")
    texts = _SWEEP_PARAMETERS | query.defaults | dict(given)
    values: dict[str, object] = {}
    for name in sorted(wanted):
        if name.isdigit():
            raise InputError("parameters go by name: write $name in the query, and add -p name=VALUE")
        if name not in texts:
            raise InputError(f"the query needs a value for ${name}: add -p {name}=VALUE")
        if name in _SWEEP_PARAMETERS:
            from pipeline.lake.sweeps import resolve_name

            values[name] = resolve_name(lake, texts[name], kind)
            if values[name] != texts[name]:
                log.info("$%s is %r.", name, values[name])
        else:
            values[name] = _typed(name, texts[name])
    return values


def _typed(name: str, text: str) -> object:
    """Bound as text, 0.5 would be rounded beside an integer. A number with no exponent casts back unchanged."""
    if any(column.name == name and column.type == pa.string() for table in TABLES.values() for column in table.columns):
        return text
    if re.fullmatch(_INTEGER, text, re.ASCII):
        return duckdb.LongValue(int(text))  # An INTEGER would overflow in a product of sizes.
    if re.fullmatch(rf"({_INTEGER})?\.\d{{1,18}}", text, re.ASCII):
        return Decimal(text)
    if re.fullmatch(r"-?\d{1,3}(\.\d+)?[eE][+-]?\d{1,3}", text, re.ASCII):
        return float(text)
    return text


def _warn_of_incomplete(connection: duckdb.DuckDBPyConnection, chosen: list[str]) -> None:
    query = (
        "SELECT sweep FROM sweeps WHERE NOT complete AND finished_at IS NULL AND kind IS NOT NULL ORDER BY started_at"
    )
    rows = connection.sql(query).to_arrow_table()  # Not the damaged ones, which have had their own warning.
    if names := [repr(name) for name in rows["sweep"].to_pylist() if name in chosen or not chosen]:
        log.warning("warning: still running or stopped early, so rows are missing: %s", ", ".join(names))


@contextmanager
def _explained(lake: Path, query: Query, tables: list[str]) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # A real one of the system; Arrow passes on a query's failure without.
            raise
        message, _, place = str(error).partition("\nLINE ")
        if missing := re.search(r"Table with name (.+) does not exist", message):
            if missing[1].lower() in TABLES:
                require_lake(lake)
            message = f"no table {missing[1]}{did_you_mean(missing[1], tables)}; `npupipe tables` lists them"
        where = [query.origin] + [f"line {place.partition(':')[0]}"] * bool(place and "\n" in query.text.strip())
        prefix = ", ".join(filter(None, where))
        raise InputError(f"{prefix}{': ' * bool(prefix)}{' '.join(message.split())[:500]}") from None
