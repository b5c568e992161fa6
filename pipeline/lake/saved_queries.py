"""Where a query comes from: its text, a file, stdin or sql/queries/. A file's first comment lines describe it."""

import re
import sys
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from pipeline.errors import InputError, did_you_mean
from pipeline.resources import sql_path
from pipeline.unread_files import naming_mistaken

MAX_QUERY_BYTES = 16 << 20

_DEFAULT = re.compile(r"\$(\w+)\s*=\s*(.*)")


@dataclass(frozen=True)
class Query:
    text: str
    origin: str = ""  # The file or saved name, for messages.

    @property
    def header(self) -> list[str]:
        comments = takewhile(lambda line: line.startswith("--"), self.text.lstrip().splitlines())
        return [line.removeprefix("--").strip() for line in comments]

    @property
    def defaults(self) -> dict[str, str]:
        """From header lines like `-- $limit = 20`."""
        return {match[1].lower(): match[2] for match in map(_DEFAULT.fullmatch, self.header) if match}


def saved_queries() -> dict[str, Path]:
    return {path.stem: path for path in sorted(sql_path("queries").glob("*.sql"))}


def list_saved() -> pa.Table:
    queries = {name: find_query(name) for name in saved_queries()}
    defaults = [" ".join(f"{key}={value}" for key, value in query.defaults.items()) for query in queries.values()]
    shows = [query.header[0] for query in queries.values()]
    return pa.table({"query": list(queries), "shows": shows, "parameters": defaults})


def find_query(source: str) -> Query:
    """`source` is `-` for stdin, a saved query's name, a file, or else SQL."""
    saved = saved_queries()
    if source == "-":
        return _decoded(sys.stdin.buffer.read(MAX_QUERY_BYTES + 1), "stdin")
    if source in saved:
        return _decoded(saved[source].read_bytes(), source)
    if source.lower().endswith(".sql") or re.fullmatch(r"[\w./\\-]+", source):
        if not Path(source).exists():
            hint = did_you_mean(source, saved) or f"; to see a table, write 'FROM {source}'" * source.isidentifier()
            raise InputError(f"{source}: no such file or saved query{hint}")
        with naming_mistaken(Path(source)), Path(source).open("rb") as file:
            return _decoded(file.read(MAX_QUERY_BYTES + 1), source)
    return Query(source)


def _decoded(data: bytes, origin: str) -> Query:
    if len(data) > MAX_QUERY_BYTES:
        raise InputError(f"{origin}: longer than the limit of {MAX_QUERY_BYTES >> 20} MB for a query")
    try:
        return Query(data.decode("utf-8-sig"), origin)
    except UnicodeDecodeError:
        raise InputError(f"{origin}: not UTF-8 text; save it as UTF-8") from None
