"""The simulator's speed and memory, its figures beside the published ones, and `verify` and `trace`."""

import json

import pyarrow as pa
import pytest

from pipeline.lake.store import commit_batch, writing
from pipeline.sim.simulate import simulate, warm_up
from tests.benchmarks.harness import best_seconds, run_command, run_python, show
from tests.sim import published
from tests.sim.kernels import DATASHEET, kernel, run_uncompiled


def square(batch, k_l1=256):
    """Each batch is 912 instructions with the stock operator's K chunk."""
    case = {"batch_a": batch, "batch_b": batch, "m": 1024, "n": 1024, "k": 1024}
    return kernel(case, (256, 256, 64), 32, k_l1=k_l1, swizzle_w=4, fixpipe_unitflag=True)


def rate(one, events=False):
    instructions = simulate(*one, DATASHEET, False).instructions
    return instructions, instructions / best_seconds(lambda: simulate(*one, DATASHEET, events)) / 1e6


@pytest.mark.parametrize("batch", [11, 110, 1100, 11_000])
def test_lowering_and_engine(batch):
    for label, one in (("", square(batch)), (", two loads a step", square(int(batch * 0.7), k_l1=64))):
        instructions, speed = rate(one)
        show(f"lowering + engine, {instructions:,} instructions{label}", speed, "M/s", "5 or more")


def test_with_events_and_uncompiled(monkeypatch):
    instructions, speed = rate(square(1100), events=True)
    show(f"lowering + engine + event table, {instructions:,} instructions", speed, "M/s")
    smallest = kernel({"m": 16, "n": 16, "k": 16}, (16, 16, 16))
    for events in (False, True):
        seconds = best_seconds(lambda events=events: [simulate(*smallest, DATASHEET, events) for _ in range(500)])
        show(f"the smallest run, events={events}", seconds / 500 * 1e6, "µs")
    run_uncompiled(monkeypatch)
    show("lowering + engine as plain Python", rate(square(11))[1], "M/s")


def test_memory_and_compile_time(tmp_path, monkeypatch):
    warm_up()
    run = "from tests.benchmarks.test_simulator import *; simulate(*square(11_000), DATASHEET, False)"
    show("a process that times 10 M instructions", run_python("-c", run))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    show("compiling the simulator", run_python("-c", "from pipeline.sim.simulate import warm_up; warm_up()"))


def test_published_figures():
    show("8192^3", published.cube_8192_us(), "µs", f"{published.CUBE_8192_US} within 2%")
    for name, (row_bytes, pitch, expected) in published.DMA_US.items():
        show(f"copy into L1, {name}", published.copy(row_bytes, pitch=pitch)[0], "µs", f"{expected} within 10%")
    for name, (slices, hits, task_us) in published.REUSE.items():
        _, our_us, our_hits = published.copy(2048, slices, repeats=4)
        show(f"L2 hits, {name}", our_hits, "%", f"{hits} within 5 points")
        show(f"time, {name}", our_us, f"µs; published {task_us}")
    for name, (fields, expected) in published.VARIANTS.items():
        show(f"1024 x 2048 x 4096, {name}", published.variant_us(fields), f"µs; published {expected}")
    show("period of the traced loop", published.loop_period_ticks(), f"ticks; traced {published.LOOP_PERIOD_TICKS}")


@pytest.mark.parametrize("shape", ["4,64,64,64", "8,1024,1024,1024", "40,1024,1024,1024"])
def test_verify(shape):
    show(f"verify --shape {shape}", run_command("verify", "--shape", shape))


@pytest.mark.parametrize("batch", [8, 160, 1600])
def test_trace(batch, tmp_path):
    run = simulate(*square(batch), DATASHEET, True)
    row = {"run_id": "a", "status": "ok", "backend": "embedded", "clock_mhz": 1650.0, "events_stored": True}
    tables = {"events": run.events.append_column("run_id", pa.repeat("a", run.event_count))}
    with writing(tmp_path / "lake", "bench") as staging:
        commit_batch(tmp_path / "lake", "bench", "batch", tables | {"runs": pa.Table.from_pylist([row])}, staging)
    show(f"trace, {run.event_count:,} events", run_command("trace", "a", "-o", "trace.json", cwd=tmp_path))
    if batch == 160:
        trace = json.loads((tmp_path / "trace.json").read_bytes())
        show("json.dumps of that trace alone", best_seconds(lambda: json.dumps(trace), 1), "s")
    (tmp_path / "trace.json").unlink()
