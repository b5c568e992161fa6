"""What the name of a trace file says, and which of a launch's trace files to read."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pipeline.readers.traces.dialects import named_subcore


class Trace(NamedTuple):
    """The chunks of one trace, and what their names say."""

    paths: tuple[Path, ...]
    core: int | None = None
    subcore: str | None = None
    missing_chunk: int | None = None


class TraceName(NamedTuple):
    folder: Path  # The launch's.
    family: str
    rank: int  # Among files with the same events, the lowest is read.
    core: int | None = None
    subcore: str | None = None
    chunk: int = 0


_PER_CORE = (
    ("npusim", re.compile(r"trace_core(\d{1,9})(?:_(\d{1,4}))?")),
    ("npusim", re.compile(r"core_(\d{1,9})_tracing_report(?:_(\d{1,4}))?")),
    ("npusim", re.compile(r"trace_core(\d{1,9})_smart_pipes?(?:_(\d{1,4}))?")),  # Its start ticks are moved.
    ("dump2trace", re.compile(r"dump2trace_core(\d{1,9})()")),
)
_CORE_FOLDER = re.compile(r"core_\d+")


def trace_name(path: Path) -> TraceName | None:
    if not path.name.lower().endswith((".json", ".json.gz")):
        return None
    stem, folder = path.name.lower().removesuffix(".gz").removesuffix(".json"), path.parent
    if stem == "trace":
        subcore = named_subcore(folder.name)
        # The file of all cores comes first: it alone names the Ascend 950's vector units.
        return TraceName(folder.parent, "msprof", 1, *subcore) if subcore else TraceName(folder, "msprof", 0)
    for rank, (family, pattern) in enumerate(_PER_CORE):
        if match := pattern.fullmatch(stem):
            top = folder.parent if _CORE_FOLDER.fullmatch(folder.name) else folder
            return TraceName(top, family, rank, int(match[1]), chunk=int(match[2] or 0))
    return None


def traces_from(names: dict[Path, TraceName | None]) -> tuple[list[Trace], list[Path]]:
    """The traces to read, and the files that only repeat them."""
    versions: defaultdict[tuple[int | None, str | None], list[tuple[TraceName, Path]]] = defaultdict(list)
    for path, name in sorted(names.items()):
        name = name or TraceName(path.parent, "lone", 0, *(named_subcore(path.parent.name) or ()))
        versions[name.core, name.subcore].append((name, path))
    wanted = [(None, None)] if (None, None) in versions else sorted(versions)
    traces = [_with_chunks(*min(versions[key], key=lambda version: version[0].rank)) for key in wanted]
    read = {path for trace in traces for path in trace.paths}
    return traces, [path for path in sorted(names) if path not in read]


def _with_chunks(name: TraceName, path: Path) -> Trace:
    """Chunks are cut by pipe and not by time, so naming one of them means all."""
    if name.family != "npusim":
        return Trace((path,), name.core, name.subcore)
    chunks: dict[int, Path] = {}
    for sibling in sorted(path.parent.glob(f"*core*{name.core}*")):
        other = trace_name(sibling)
        if other and other._replace(chunk=name.chunk) == name:
            chunks.setdefault(other.chunk, sibling)
    chunks.setdefault(name.chunk, path)
    missing = next((chunk for chunk in range(len(chunks)) if chunk not in chunks), None)
    return Trace(tuple(chunks[chunk] for chunk in sorted(chunks)), name.core, name.subcore, missing)
