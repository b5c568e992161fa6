"""Finds simulator output and tables of timings under any folder, and groups the files into launches."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.file_guard import reads
from pipeline.readers.board.op_folder import op_tables
from pipeline.readers.sheets.workbook import WORKBOOK_SUFFIXES
from pipeline.readers.timings.profiler_db import is_profiler_database
from pipeline.readers.traces.chrome.stream import looks_like_trace
from pipeline.readers.traces.dialects import named_subcore
from pipeline.readers.traces.summaries import holds_summary
from pipeline.readers.traces.trace_files import Trace, TraceName, trace_name, traces_from
from pipeline.unread_files import unread_kind

_TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", *WORKBOOK_SUFFIXES)
_JSON_SUFFIXES = (".json", ".json.gz")
_SIDE_FILES = {"summary": "summary", "aicore_utilization": "utilization"}
_NEVER_READ = re.compile(r"critical_path_report|warp_utilization_report|_vf_report|^pc_source_map|^\._")
_LAUNCH_NUMBER = re.compile(r"(?:kernel_)?(\d+)(?:_.*)?")
_CHIP = re.compile(r"chip(\d+)(?:_result)?")
_MERGED = re.compile(r"trace_(?:chip(\d+)_kernel(\d+)|allchips)")


@dataclass
class Launch:
    """The files of one kernel execution. Its events come from `record` if there is one, or else from `traces`."""

    origin: Path
    record: Path | None = None
    traces: list[Trace] = field(default_factory=list)
    board_tables: list[Path] = field(default_factory=list)  # Of `msprof op` on a chip, which leaves no events.
    summary: Path | None = None
    utilization: Path | None = None
    instruction_tables: list[Path] = field(default_factory=list)
    given_tables: list[Path] = field(default_factory=list)  # Those of them under the paths that the user gave.
    source_map: Path | None = None
    shares_source_map: bool = False  # With the other launches of its report.
    copies: list[Path] = field(default_factory=list)  # The same events again; never read.

    @property
    def files(self) -> list[Path]:
        """Those that are read."""
        single = (self.record, self.summary, self.utilization, self.source_map)
        return [
            *filter(None, single),
            *(path for trace in self.traces for path in trace.paths),
            *self.instruction_tables,
            *self.board_tables,
        ]


class Inputs(NamedTuple):
    launches: list[Launch]
    tables: list[Path]  # Measurements and profiles.


def find_inputs(paths: Sequence[Path]) -> Inputs:
    named = {file for path in paths if not path.is_dir() for file in _files_under(path)}
    found = dict.fromkeys(file for path in paths for file in _files_under(path))
    families: defaultdict[str, dict[Path, list[Path]]] = defaultdict(dict)
    for path in found:
        if role := _role(path, path in named):
            place, family = role
            families[family].setdefault(place, []).append(path)
    tables, records, merged = (list(families.pop(family, ())) for family in ("table", "record", "merged"))
    launches = [_launch(place, members, named) for place, members in families.pop("npusim", {}).items()]
    _adopt_report_summaries(launches)
    _add_records(launches, records)
    _add_merged(launches, merged)
    launches += [Launch(place, board_tables=op_tables(files[0])) for place, files in families.pop("board", {}).items()]
    launches += [Launch(path, summary=path) for path in families.pop("summary", ())]
    launches += [_launch(place, members, named) for places in families.values() for place, members in places.items()]
    _add_source_maps(launches)
    for launch in launches:
        launch.given_tables = [table for table in launch.instruction_tables if table in found]
    # A profile's timeline sits beside its kernel table, and is no instruction trace.
    profiled = {path.parent for path in tables}
    on_board = {launch.origin for launch in launches if launch.board_tables}  # Its trace.json is none either.
    launches = [launch for launch in launches if launch.board_tables or launch.origin not in on_board]
    launches = [
        launch
        for launch in launches
        if launch.origin in named or not (launch.origin.parent in profiled and _is_timeline(launch.origin))
    ]
    if not launches and not tables:
        scripts = (path.with_name("run.py") for path in found if path.name == "runs.json")
        if script := next(filter(Path.is_file, scripts), None):
            raise InputError(f"{script.parent}: no run has been timed yet; run {script} on the NPU host first")
        unread = next((f". {path.name} is {kind}" for path in found if (kind := unread_kind(path))), "")
        raise InputError(
            f"{', '.join(map(str, paths))}: found no trace, record database, summary.json, profile or measurement table"
            + unread.partition("; ")[0]
        )
    reads(*tables, *(file for launch in launches for file in (*launch.files, *launch.copies)))
    return Inputs(sorted(launches, key=lambda launch: launch.origin), sorted(tables))


def _files_under(path: Path) -> Iterator[Path]:
    """Follows links to folders, each once. Hidden folders and lakes are left out."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        yield path.parent.resolve() / path.name  # A link's own name says what the file is.
        return

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    seen = set()
    for name, folders, files in os.walk(path, onerror=refuse, followlinks=True):
        folder = Path(name).resolve()
        is_new = folder not in seen and not (folder / "_staging").is_dir()
        seen.add(folder)
        folders[:] = sorted(item for item in folders if is_new and not item.startswith((".", "__MACOSX")))
        yield from (folder / item for item in sorted(files) if is_new and (folder / item).is_file())


def _stem(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").removesuffix(".json")


def _is_timeline(path: Path) -> bool:
    return _stem(path).startswith(("trace_view", "msprof")) and not path.is_dir()


def _holds_timings(path: Path) -> bool:
    from pipeline.readers.timings.measurements import holds_timings  # It loads every reader of cases.

    return holds_timings(path)


def _role(path: Path, is_named: bool) -> tuple[Path, str] | None:
    """The folder or file that stands for the launch that a file belongs to, and the family of its format."""
    name, stem = path.name.lower(), _stem(path)
    if is_named and (kind := unread_kind(path)):
        raise InputError(f"{path}: this is {kind}")
    if is_profiler_database(path):
        return (path, "table") if is_named or _holds_timings(path) else None
    if name.endswith(".db"):
        is_record = is_named or "record" in (path.parent.name, path.parent.parent.name) or re.match(r"\d{4}_", name)
        return (path, "record") if is_record else None
    if op_tables(path):
        return path.parent, "board"
    if not name.endswith(_JSON_SUFFIXES):
        # A run folder's summary keeps the times of export's input, which its script did not measure.
        is_table = is_named or (
            name.endswith(_TABLE_SUFFIXES) and name != "exported_kernel.csv" and _holds_timings(path)
        )
        return (path, "table") if is_table else None
    if stem in _SIDE_FILES:  # Other programs write a summary.json too. A damaged one may be npusim's, and fails as one.
        return None if stem == "summary" and not is_named and holds_summary(path) is False else (path.parent, "npusim")
    if _MERGED.fullmatch(stem):
        return path, "merged"
    if parsed := trace_name(path):
        return parsed.folder, parsed.family
    if (is_named or "summary" in stem) and not looks_like_trace(path) and holds_summary(path):
        return path, "summary"
    if is_named or (not _NEVER_READ.search(stem) and (stem.startswith("trace") or looks_like_trace(path))):
        return path.with_name(path.name.removesuffix(".gz")), "lone"
    return None


def _launch(folder: Path, members: list[Path], named: set[Path]) -> Launch:
    names: dict[Path, TraceName | None] = {}
    launch = Launch(members[0] if (len(members) == 1 and members[0] in named) or not folder.is_dir() else folder)
    for path in members:
        if _stem(path) in _SIDE_FILES:
            setattr(launch, _SIDE_FILES[_stem(path)], path)
        else:
            names[path] = trace_name(path)
    launch.traces, launch.copies = traces_from(names)
    if any(name is None or name.family == "msprof" for name in names.values()):
        top = folder if folder.is_dir() else folder.parent
        folders = [top, *(item for item in sorted(top.glob("core*")) if named_subcore(item.name))]
        launch.instruction_tables = [table for item in folders for table in sorted(item.glob("*_instr_exe*.csv"))]
    return launch


class _Position(NamedTuple):
    """Where a launch stands in an npusim run folder."""

    run: Path
    chip: int
    number: int | None


def _position(path: Path) -> _Position:
    """For a database under record/, or a report's folder or file."""
    parts = (path, *path.parents)[:5]
    names = [part.name for part in parts]
    top = next((index for index, name in enumerate(names) if name in ("record", "report")), None)
    if top is not None:
        run = parts[top].parent
    else:  # The folder of `npusim report -o` can have any name.
        top = 2 + bool(_CHIP.fullmatch(names[2])) if names[1:2] == ["results"] else int(not path.is_dir())
        run = parts[top].parent if (parts[top].parent / "record").is_dir() else parts[top]
    chip = next((int(match[1]) for part in parts[:top] if (match := _CHIP.fullmatch(part.stem))), 0)
    number = _LAUNCH_NUMBER.fullmatch(path.stem if path.suffix == ".db" else path.name)
    return _Position(run.parent if run.name == "record" else run, chip, int(number[1]) if number else None)


def _adopt_report_summaries(launches: list[Launch]) -> None:
    """A summary.json beside results/ is no launch. It is read only for a single launch that has none of its own."""
    by_report: defaultdict[Path, list[Launch]] = defaultdict(list)
    for launch in launches:
        if launch.origin.parent.name == "results":
            by_report[launch.origin.parent.parent].append(launch)
    for launch in list(launches):
        if launch.summary and not launch.traces and (below := by_report[launch.summary.parent]):
            launches.remove(launch)
            if len(below) == 1:
                below[0].summary = below[0].summary or launch.summary
                below[0].utilization = below[0].utilization or launch.utilization
            below[0].copies += [file for file in launch.files if file not in below[0].files]


def _add_records(launches: list[Launch], records: list[Path]) -> None:
    """A database replaces the traces of the reports that were made from it."""
    reports: defaultdict[object, list[tuple[int | None, Launch]]] = defaultdict(list)
    for launch in launches:
        position = _position(launch.origin)
        reports[position[:2]].append((position.number, launch))
    positions = {path: _position(path) for path in records}
    repeated: set[Path] = set()
    on_chip = Counter(position[:2] for position in positions.values())
    for path, position in positions.items():
        made = [
            launch
            for number, launch in reports[position[:2]]
            if launch.record is None
            and (number == position.number or (on_chip[position[:2]] == len(reports[position[:2]]) == 1))
        ]
        if not made:
            launches.append(Launch(path, record=path))
            continue
        made[0].record = path
        for launch in made:
            made[0].copies += [file for trace in launch.traces for file in trace.paths]
            launch.traces = []
        repeated |= {launch.origin for launch in made[1:]}
    launches[:] = [launch for launch in launches if launch.origin not in repeated]


def _add_merged(launches: list[Launch], merged: list[Path]) -> None:
    """A merged trace is read only where its run has nothing else. Those of one launch come before that of all."""
    by_run: defaultdict[Path, list[tuple[_Position, Launch]]] = defaultdict(list)
    for launch in launches:
        position = _position(launch.origin)
        by_run[position.run].append((position, launch))
    for path in sorted(merged, key=lambda path: (_stem(path) == "trace_allchips", path)):
        match, run = _MERGED.fullmatch(_stem(path)), _position(path).run
        wanted = (int(match[1]), int(match[2])) if match and match[1] else None
        others = [launch for position, launch in by_run[run] if wanted in (None, position[1:])]
        if not others and len(by_run[run]) == 1 and by_run[run][0][0].number is None:
            others = [by_run[run][0][1]]
        if holder := next((launch for launch in others if launch.record or launch.traces), None):
            holder.copies.append(path)
        elif wanted and others:
            others[0].traces.append(Trace((path,)))
        else:
            launches.append(Launch(path, traces=[Trace((path,))]))
            by_run[run].append((_Position(run, *(wanted or (0, -1))), launches[-1]))


def _add_source_maps(launches: list[Launch]) -> None:
    for launch in launches:
        if (path := _position(launch.origin).run / "report/pc_source_map.json").is_file():
            launch.source_map = path
            launch.shares_source_map = len(list(islice(path.parent.glob("**/*_reports"), 2))) > 1
