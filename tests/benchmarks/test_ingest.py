"""Ingest, cluster start and analysis included, beside one process that only parses the same files."""

import json
import random
import shutil

import pytest

from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.launch import read_launch
from tests.benchmarks.harness import best_seconds, run_command, run_python, show
from tests.readers.traces import writers
from tests.readers.traces.writers import Instruction

JSON_LOAD = "import json, pathlib, sys\nfor path in pathlib.Path(sys.argv[1]).rglob('*.json'): json.load(path.open())"
SCALAR_OPS = ("ADD", "ADD_IMM", "CMP_IMM", "MOV_XD_IMM", "LD_XD_XN", "ST_XD_XN_IMM", "JUMPC", "SHL")
# The cluster's workers are not this process's children, so the task runs here to have its CPU time and memory measured.
ONE_TASK = """
import pathlib, sys, time
from pipeline.jobs.ingest.task import LaunchBatch, Destination, Item, ingest_batch
from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.options import ReadOptions
items = [Item(launch, ReadOptions()) for launch in find_inputs([pathlib.Path("in")]).launches]
started = time.process_time()
assert not ingest_batch(Destination(pathlib.Path("lake"), "bench", None), LaunchBatch("only", items))
print(time.process_time() - started)
"""


def kernel(steps, seed):
    """A cube loop and a vector loop, unrolled four times, with address arithmetic and uneven step lengths."""
    generator = random.Random(seed)
    one_step = [*writers.cube_kernel(1), *writers.vector_kernel(1)]
    one_step += [
        Instruction(subcore, "SCALAR", op, 4050 + 7 * index, 4054 + 7 * index, 0x400 + 4 * index)
        for subcore in ("AIC", "AIV0")
        for index, op in enumerate(SCALAR_OPS)
    ]
    one_step += [Instruction("AIV0", "RVECEX", "RV_VMULS", 4470 + 9 * i, 4477 + 9 * i, 0x500 + 4 * i) for i in range(8)]
    shift = 0
    for step in range(steps):
        for item in one_step:
            pc = 0x9000D0D000 + item.pc + step % 4 * 0x1000
            yield item._replace(start=item.start + shift, end=item.end + shift, pc=pc, link=item.link + shift * 100)
        shift += 1040 + generator.randrange(60)


def events_text(events, seed):
    """The text of at least this many instructions, with the keys that a real npusim trace has."""
    steps = -(-events // len(list(kernel(1, 0))))
    written = writers.npusim_events(kernel(steps, seed))
    for index, event in enumerate(written):
        if "pc" in event.get("args", ()):
            event["args"] |= {"spr.ctrl": "0x1001000000000008", "ipc_value": index % 99991 / 1e5}
    return json.dumps({"traceEvents": written, "displayTimeUnit": "ns"})


@pytest.fixture(scope="module")
def core_trace():
    return events_text(125_000, seed=1)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def ingest(folder, *options):
    usage = run_command("ingest", "in", "--format", "json", *options, cwd=folder)
    shutil.rmtree(folder / "lake")
    return usage, sum(row["events"] for row in json.loads(usage.out))


def test_four_million_events(tmp_path, core_trace):
    for core in range(32):
        # A core that repeats another exactly is not analysed, so one transfer differs on each.
        text = core_trace.replace('"processed_bytes": 8192', f'"processed_bytes": {8192 + 32 * core}', 1)
        write(tmp_path / "in" / f"trace_core{core}.json", text)
    baseline = run_python("-c", JSON_LOAD, tmp_path / "in")
    show("json.load of 32 traces", baseline)
    for layout in ("one launch", "32 launches"):
        usage, events = ingest(tmp_path, "--workers", 2)
        assert events >= 4_000_000
        show(f"ingest of 32 traces, {layout}, 2 workers", usage.wall_s, "s wall")
        show("  over json.load", usage.wall_s / baseline.wall_s, "times", "0.35; the goal is 0.25")
        for core, path in enumerate(sorted((tmp_path / "in").glob("*.json"))):
            (path.parent / f"run{core}").mkdir()
            path.rename(path.parent / f"run{core}" / path.name)
    show("the 32 launches in one process, with no cluster", run_python("-c", ONE_TASK, cwd=tmp_path))
    shutil.rmtree(tmp_path / "in")


def write_long_trace(path, megabytes):
    """Pieces of one kernel that follow each other in time, in one file. Returns the number of instructions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    piece, count = list(kernel(500, seed=2)), 0
    with path.open("w") as file:
        while file.tell() < megabytes * 1e6:
            shift = count // len(piece) * piece[-1].end
            moved = (i._replace(start=i.start + shift, end=i.end + shift, link=i.link + shift * 100) for i in piece)
            file.write(("," if count else '{"traceEvents": [') + json.dumps(writers.npusim_events(moved))[1:-1])
            count += len(piece)
        file.write("]}")
    return count


def test_one_large_trace(tmp_path):
    for megabytes in (10, 100, 1000):
        events = write_long_trace(tmp_path / "in" / "trace_core0.json", megabytes)
        usage = run_python("-c", ONE_TASK, cwd=tmp_path)
        show(f"one trace of {megabytes} MB, {events:,} events, read, analysed and stored", usage, target="under 2 GB")
        show("  for each event", float(usage.out) / events * 1e6, "µs CPU", "the same at 100 MB and 1 GB")
    shutil.rmtree(tmp_path / "in")


def test_a_small_trace(tmp_path):
    writers.write_npusim(tmp_path / "in", kernel(20, seed=3))
    show("ingest of 1,000 events", ingest(tmp_path)[0])


@pytest.mark.parametrize("dialect", writers.WRITERS)
def test_reading_each_format(dialect, tmp_path):
    instructions = list(kernel(2000, seed=4))
    writers.WRITERS[dialect](tmp_path, instructions)
    (launch,) = find_inputs([tmp_path]).launches
    assert read_launch(launch)["events"].num_rows == len(instructions)
    show(f"reading {dialect}", len(instructions) / best_seconds(lambda: read_launch(launch)) / 1e6, "M events/s CPU")
