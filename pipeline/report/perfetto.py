"""Writes a run as a Chrome trace: a process for each sub-core, and a thread for each lane of a pipe."""

import gzip
import heapq
import json
import logging
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.atomic_file import replacing
from pipeline.errors import InputError
from pipeline.events import PIPES, SUBCORES
from pipeline.file_guard import reads
from pipeline.lake.connection import connect
from pipeline.lake.find_run import RunRow, find_run
from pipeline.resources import read_sql
from pipeline.sim.places import PC_LABELS

BUBBLE_TRACK = "Bubbles"
TRACKS = (BUBBLE_TRACK, *PIPES)  # From the top of a process.
_ABOUT = ("sweep", "run_id", "case_id", "source", "device", "clock_mhz", "total_us", "skips_ahead")
_UNKNOWN_CLOCK_MHZ = 1000.0
_SORT_MEMORY = "1GB"  # A longer run spills to disk.
_BATCH_ROWS = 65_536

log = logging.getLogger("npupipe")


def export_trace(lake: Path, name: str, sweep: str | None, cores: Collection[int] | None, output: Path | None) -> None:
    if output and (not output.name.lower().endswith((".json", ".json.gz")) or output.is_dir()):
        raise InputError(f"-o {output}: give a file whose name ends in .json or .json.gz")
    run = find_run(lake, name, sweep)
    output = output or Path(f"npupipe_{run['run_id']}.json")  # trace.json would be msprof's own file.
    if not run["events_stored"]:
        raise InputError(f"run {run['run_id']} has no events: {_why_no_events(run)}")
    if not run["clock_mhz"]:
        log.warning("The run's clock is unknown, so a tick is shown as 1 ns.")
    if run["skips_ahead"]:
        log.warning("The run skips ahead. This is its shorter sample, and each slice stands for `weight` like it.")
    opener: Any = gzip.open if output.suffix.lower() == ".gz" else open
    tables = ("events", "bubbles", "source_lines", "ingest_accounting")
    with connect(lake, [run["sweep"]], tables, memory=_SORT_MEMORY) as connection:
        reads(*(file for (file,) in connection.sql("SELECT DISTINCT file FROM ingest_accounting").fetchall()))
        lanes = _Lanes()
        with replacing(output) as temporary, opener(temporary, "wb") as file:
            file.write(b'{"displayTimeUnit":"ns","traceEvents":[\n')
            for batch in _slices(connection, run, cores):
                file.write(_lines(batch, lanes))
            if not lanes.slices:
                raise InputError(f"run {run['run_id']} has no events on these cores")
            file.write(",\n".join(map(json.dumps, lanes.metadata())).encode())
            file.write(f'\n],"otherData":{json.dumps({name: run[name] for name in _ABOUT})}}}\n'.encode())
    log.info(
        "Wrote %s events and bubbles of run %s to %s; open it in Perfetto.", f"{lanes.slices:,}", run["run_id"], output
    )


def _why_no_events(run: RunRow) -> str:
    if run["status"] != "ok":
        return f"its status is {run['status']} ({run['error']})"
    if run["backend"] == "embedded":
        return "a sweep keeps only those of each case's pick, the stock plan and your own plans, until they are pruned"
    return "its source had none, or they were pruned"


def _slices(connection: duckdb.DuckDBPyConnection, run: RunRow, cores: Collection[int] | None) -> pa.RecordBatchReader:
    labels = PC_LABELS if run["backend"] == "embedded" else {}
    connection.register(
        "pc_labels", pa.table({"pc": pa.array(labels, pa.int64()), "label": pa.array(labels.values(), pa.string())})
    )
    parameters = {
        "run_id": run["run_id"],
        "cores": None if cores is None else sorted(cores),
        "clock_mhz": run["clock_mhz"] or _UNKNOWN_CLOCK_MHZ,
        "subcores": SUBCORES,
        "tracks": TRACKS,
    }
    return connection.sql(read_sql("export/perfetto.sql"), params=parameters).to_arrow_reader(_BATCH_ROWS)


def _lines(batch: pa.RecordBatch, lanes: "_Lanes") -> pa.Buffer:
    threads = lanes.assign(*(batch[name].to_numpy().tolist() for name in ("process", "track", "start_ns", "end_ns")))
    lines = pc.binary_join_element_wise(batch["opening"], pa.array(threads).cast(pa.string()), "},\n", "")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


class _Lanes:
    """Gives each slice the first lane of its track that is free. Slices come ordered by track and start."""

    def __init__(self) -> None:
        self.slices = 0
        self._threads: list[tuple[int, int, int]] = []  # Process, track and lane. A thread's id is its index + 1.
        self._busy: list[tuple[int, int]] = []  # A heap of the current track's ends and threads.
        self._free: list[int] = []
        self._current = (-1, -1)

    def assign(self, processes: list[int], tracks: list[int], starts: list[int], ends: list[int]) -> list[int]:
        threads, busy, free = [], self._busy, self._free
        for process, track, start, end in zip(processes, tracks, starts, ends, strict=True):
            if (process, track) != self._current:
                self._current = process, track
                busy.clear()
                free.clear()
            while busy and busy[0][0] <= start:
                heapq.heappush(free, heapq.heappop(busy)[1])
            if not free:
                self._threads.append((process, track, len(busy)))
                free.append(len(self._threads))
            thread = heapq.heappop(free)
            heapq.heappush(busy, (end, thread))
            threads.append(thread)
        self.slices += len(threads)
        return threads

    def metadata(self) -> Iterator[dict[str, Any]]:
        for process in dict.fromkeys(process for process, _, _ in self._threads):
            core, subcore = divmod(process - 1, len(SUBCORES))
            yield {
                "ph": "M",
                "pid": process,
                "name": "process_name",
                "args": {"name": f"core {core} {SUBCORES[subcore]}"},
            }
            yield {"ph": "M", "pid": process, "name": "process_sort_index", "args": {"sort_index": process}}
        for thread, (process, track, lane) in enumerate(self._threads, 1):
            about = {"ph": "M", "pid": process, "tid": thread}
            yield about | {"name": "thread_name", "args": {"name": TRACKS[track] + (f" +{lane}" if lane else "")}}
            yield about | {"name": "thread_sort_index", "args": {"sort_index": thread}}
