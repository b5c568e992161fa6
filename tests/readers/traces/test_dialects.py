import sqlite3
from collections import Counter
from contextlib import closing

import pyarrow as pa
import pytest

from pipeline.analysis.derive import analyze_runs
from pipeline.errors import InputError
from pipeline.hardware.devices import load_device
from pipeline.lake.connection import new_connection
from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.launch import read_launch
from tests.readers.traces import writers
from tests.readers.traces.writers import WRITERS, Instruction, cube_kernel, named, vector_kernel, write_json

OUR_PIPES = {"VEC": "VECTOR", "RVECEX": "VECTOR", "RVECLD": "VECTOR"}
KINDS = {"WAIT_FLAG": "wait", "SET_FLAG": "sync", "MOV_SPR_XN": "sync", "VF": "sync"}


def rows(table, *names, **where):
    chosen = (row for row in table.to_pylist() if where.items() <= row.items())
    return sorted((tuple(row[name] for name in names) for row in chosen), key=repr)


def outcomes(tables):
    counts = Counter()
    for outcome, events in rows(tables["ingest_accounting"], "outcome", "events"):
        counts[outcome] += events
    return +counts


def expected(item):
    pipe = "SCALARLDST" if item.op.startswith("LD") else OUR_PIPES.get(item.pipe, item.pipe)
    waits_for = OUR_PIPES.get(item.flag[0], item.flag[0]) if item.op == "WAIT_FLAG" else None
    return item.subcore, pipe, item.op, KINDS.get(item.op, "work"), item.start, item.end, waits_for


@pytest.mark.parametrize("kernel", [cube_kernel, vector_kernel])
@pytest.mark.parametrize("dialect", [*WRITERS, "chunks"])
def test_a_known_kernel_gives_the_same_events_in_every_format(dialect, kernel, tmp_path, read):
    WRITERS.get(dialect, writers.write_chunks)(tmp_path, kernel())
    tables = read()
    found = rows(tables["events"], "subcore", "pipe", "op", "kind", "start_tick", "end_tick", "waits_for")
    assert found == sorted(map(expected, kernel()), key=repr)
    assert set(tables["ingest_accounting"]["dialect"].to_pylist()) == {dialect.replace("chunks", "npusim_full")}
    assert rows(tables["runs"], "total_ticks", "device") == [(max(item.end for item in kernel()) - 4000, None)]
    for file, total in set(rows(tables["ingest_accounting"], "file", "events_read")):
        assert sum(count for (count,) in rows(tables["ingest_accounting"], "events", file=file)) == total


def test_a_known_kernel_gives_the_same_bubbles_in_every_format(tmp_path):
    for dialect, write in WRITERS.items():
        for kernel in (cube_kernel, vector_kernel):
            write(tmp_path / kernel.__name__ / dialect, kernel())
    read = [read_launch(launch) for launch in find_inputs([tmp_path]).launches]
    tables = {name: pa.concat_tables(each[name] for each in read) for name in ("runs", "events")}
    bubbles = analyze_runs(new_connection(1), tables)["bubbles"]
    seen = {"cube": set(), "vector": set()}
    for run_id, origin in rows(tables["runs"], "run_id", "origin"):
        found = rows(bubbles, "start_tick", "end_tick", "blocked_by", "root_pipe", "subtype", run_id=run_id)
        seen["cube" if "cube_kernel" in origin else "vector"].add(tuple(sorted(found)))
    assert len(read) == 16
    (cube,), (vector,) = seen["cube"], seen["vector"]
    assert [bubble[:4] for bubble in cube[1:-1]] == [
        (4040 + step * 700, 4640 + step * 700, "MTE1", "MTE2") for step in range(1, 8)
    ]
    assert [bubble[:2] for bubble in vector[1:-1]] == [(3840 + step * 700, 4440 + step * 700) for step in range(1, 8)]


@pytest.mark.parametrize("dialect", sorted(WRITERS.keys() - {"cannsim", "dump2trace"}))
def test_sizes_shapes_and_routes(dialect, tmp_path, read):
    WRITERS[dialect](tmp_path, cube_kernel(1))
    events = read()["events"]
    assert rows(events, "m", "n", "k", "dtype", "pc", op="MMAD") == [(64, 128, 48, "fp16", 0x124)]
    assert rows(events, "bytes", "src_mem", "dst_mem", "dtype", pipe="MTE2", kind="work") == [(32768, "GM", "L1", None)]


def test_dispatch_ticks_and_source_lines_of_the_full_backend(tmp_path, read):
    writers.write_npusim(tmp_path, cube_kernel(1))
    tables = read()
    assert rows(tables["events"], "dispatch_tick", op="MMAD") == [(4640 - 3,)]
    assert rows(tables["source_lines"], "file", "line", pc=0x124) == [("kernel.cpp", 0x124 // 4)]


def test_npusim_ticks_survive_another_divisor_and_another_device(tmp_path, read):
    writers.write_npusim(tmp_path, cube_kernel(1), divisor=1000)
    tables = read(device=load_device("910B1"))
    assert rows(tables["events"], "start_tick", "end_tick", op="MMAD") == [(4640, 4740)]
    assert rows(tables["runs"], "clock_mhz", "device") == [(1650, "Ascend910B1")]


def test_msprof_clock_comes_from_the_option_then_its_table_then_the_device(tmp_path, read):
    writers.write_msprof(tmp_path, cube_kernel(1), clock=1800)
    device = load_device("910B1")
    assert rows(read(device=device)["runs"], "clock_mhz", "total_ticks") == [(1800, 1040)]
    assert rows(read(clock_mhz=900)["runs"], "clock_mhz") == [(900,)]
    next(tmp_path.rglob("*.csv")).unlink()
    assert rows(read(device=device)["runs"], "clock_mhz") == [(1850,)]
    with pytest.raises(InputError, match=r"clock is unknown.*--device"):
        read()


def test_a_trace_in_ticks_has_no_time_until_its_chip_is_named(tmp_path, read):
    writers.write_dump2trace(tmp_path, cube_kernel(1))
    assert rows(read()["runs"], "total_ticks", "total_us", "clock_mhz") == [(1040, None, None)]
    assert rows(read(device=load_device("910B2"))["runs"], "total_us") == [(1040 / 1800,)]


def test_marks_are_kept_and_annotations_are_counted(tmp_path, read):
    def event(pid, name, phase="X", **more):
        return {"name": name, "pid": pid, "tid": 0, "ph": phase, "ts": 1.0, "dur": 0.2} | more

    extras = [
        *(named(50, "AIC_ICACHE_EVENTS (icache_events)"), event(50, "ICACHE REFILL"), event(50, "ICACHE_HIT", "i")),
        *(named(51, "AIC_QUEUE_EVENTS (queue_events)"), named(51, "MTE2", what="thread_name"), event(51, "QUEUE FULL")),
        *(
            named(52, "AIC_MTE2_DISPATCH (mte2_pre)"),
            event(52, "MMAD", "i"),
            named(53, "AIC_BUBBLES"),
            event(53, "BUBBLE"),
        ),
        *(event(54, "unit_utilization", "C"), named(55, "AIC_NEWPIPE (new_instr)"), event(55, "NEW"), {}),
        *(
            event(56, "RV_VADD", args={"ub_bank_conflicts_read": 2, "ub_bank_conflicts_write": 1}),
            named(56, "AIV1_RVECEX"),
        ),
        *(event(56, "RV_SEND", dur=-0.1), event(56, "RV_VMUL", ts=None), event(56, "RV_VMAX", "B")),
    ]
    write_json(tmp_path / "trace_core3.json", writers.npusim_events(cube_kernel(0)) + extras)
    tables = read()
    assert rows(tables["events"], "core", "pipe", "op", kind="mark") == [
        (3, "CACHE", "ICACHE_REFILL"),
        (3, "MTE2", "QUEUE_FULL"),
    ]
    assert rows(tables["events"], "subcore", "unit", "bank_conflicts", pipe="VECTOR") == [("AIV1", "RVECEX", 3)]
    assert outcomes(tables) == {
        "stored": 4 + 3,
        "metadata": 4 + 7,
        "flow arrow": 2,
        "not an instruction": 4,
        "counter": 1,
        "empty event": 1,
        "unknown pipe": 1,
        "missing or negative time": 2,
        "begin or end without its partner": 1,
    }


LOCKS = [
    Instruction("AIC", "MTE2", "RLS_BUF", 99, 100, 4),
    Instruction("AIC", "MTE1", "GET_BUF", 10, 100, 8),
    Instruction("AIC", "MTE1", "RLS_BUF", 199, 200, 12),
    Instruction("AIC", "MTE2", "GET_BUF", 110, 200, 16),
    Instruction("AIC", "FIXP", "SET_INTRA_BLOCK", 299, 300, 20),
    Instruction("AIV1", "VEC", "WAIT_INTRA_BLOCK", 20, 300, 24),
    Instruction("AIV1", "MTE3", "SET_INTRA_BLOCK", 399, 400, 28),
    Instruction("AIC", "FIXP", "WAIT_INTRA_BLOCK", 310, 400, 32),
]
RELEASED_BY = [(16, "MTE1", None), (24, "FIXP", "AIC"), (32, "MTE3", "AIV1"), (8, "MTE2", None)]


def test_locks_and_signals_between_subcores_are_paired_by_their_ids(tmp_path, read):
    def ids(item):
        return (
            {"buf_id": 10, "target_pipe": item.pipe}
            if "BUF" in item.op
            else {"sync_id": 17 if item.subcore == "AIC" else 1}
        )

    writers.write_record(tmp_path, LOCKS, extended=ids)
    assert rows(read()["events"], "pc", "waits_for", "waits_for_subcore", kind="wait") == RELEASED_BY


@pytest.mark.parametrize("merged_as", [None, "CORE0"])
def test_locks_and_signals_between_subcores_are_paired_by_their_arrows(merged_as, tmp_path, read):
    names = ["MTE1 pipe awaiting RLS_BUF ID: 10, count: 0, pipe is blocked.", "MTE2 pipe awaiting RLS_BUF ID: 10"]
    names += ["Vector 1 awaiting Cube, sync ID #1", "Cube awaiting Vector 1, sync ID #1"]
    events = []
    for event in writers.npusim_events(LOCKS, merged_as=merged_as):
        events.append(event)
        if "pc" in event.get("args", ()):
            pair = (int(event["args"]["pc"], 16) - 4) // 8
            identity = f"{event['pid']}_{pair}" if merged_as else 2**63 + pair  # Equal as doubles.
            events.append(event | {"name": names[pair], "ph": "s", "id": identity, "args": {}})
    write_json(tmp_path / "kernel.json", events)
    assert rows(read()["events"], "pc", "waits_for", "waits_for_subcore", kind="wait") == RELEASED_BY


def test_the_side_tables_of_a_record(tmp_path, read):
    kernel = [Instruction("AIC", "MTE2", "MOV_OUT_TO_L1", 10, 90, 4), Instruction("AIC", "CUBE", "MMAD", 90, 99, 8)]
    kernel.append(Instruction("AIV0", "RVECLD", "RV_VLD", 5, 5, 0x11111111))
    path = writers.write_record(tmp_path, kernel, cores=(0, 1), info={"arch": "ascend950pr_9599"})
    with closing(sqlite3.connect(path)) as database:
        database.executescript("""
            CREATE TABLE DmaMovProcessedBytes AS SELECT 0 AS ExecInstrId, 4096 AS ProcessedBytes;
            CREATE TABLE MmadParams AS SELECT 1 AS ExecInstrId, 16 AS M, 32 AS K, 48 AS N, 'bf16' AS MatrixADtype;
            CREATE TABLE UBBankConflicts AS SELECT 2 AS ExecInstrId, 4 AS ReadConflicts, 1 AS WriteConflicts;
            INSERT INTO DispatchTime VALUES (1, 12);
            INSERT INTO QueueFullEvents VALUES (1, 0, 0, 1, 2, 9);
            INSERT INTO ICacheEvents (CoreId, CoreTypeId, SourceInstrAddr, EventTimeTick, HitStatus)
                VALUES (0, 1, 8, 1, 0), (0, 1, 8, 3, 1), (1, 1, 8, 1, 0);
        """)
    tables = read(cores=frozenset({0}))
    events = tables["events"]
    assert rows(events, "bytes", op="MOV_OUT_TO_L1") == [(4096,)]
    assert rows(events, "m", "n", "k", "dtype", "dispatch_tick", op="MMAD") == [(16, 48, 32, "bf16", 12)]
    assert rows(events, "bank_conflicts", "end_tick", "pc", op="RV_VLD") == [(5, 6, None)]
    assert rows(events, "op", "pipe", "start_tick", kind="mark") == [
        ("ICACHE_MISS", "CACHE", 1),
        ("QUEUE_FULL", "MTE2", 2),
    ]
    assert rows(tables["runs"], "device", "total_ticks") == [("Ascend950PR_9599", 99 - 5)]
    assert outcomes(tables) == {"stored": 5, "core not selected": 4}


def test_a_record_with_a_log_is_read_whole_and_left_alone(tmp_path, read):
    path = writers.write_record(tmp_path, cube_kernel(1))
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("DELETE FROM ExecutedInstructions WHERE ExecInstrName <> 'MMAD'")
        before = {file: file.read_bytes() for file in path.parent.iterdir()}
        assert read()["events"].num_rows == 1
        assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


def test_the_real_matmul_trace(shared_data, read):
    tables = read(shared_data / "traces" / "msprof_950_matmul")
    events = tables["events"]
    assert rows(tables["runs"], "clock_mhz", "device") == [(1800, None)]
    assert rows(events, "m", "k", "n", "dtype", op="MMAD") == [(32, 32, 256, "fp16")] * 27
    assert set(rows(events, "kind", op="MOV_SPR_XN", pipe="MTE2")) == {("sync",)}
    a_bytes, b_bytes = 32 * 32 * 2, 32 * 256 * 2
    assert set(rows(events, "dst_mem", "bytes", pipe="MTE1")) == {("L0A", a_bytes), ("L0B", b_bytes)}
    assert set(rows(events, "bytes", pipe="MTE2", kind="work")) == {(a_bytes,), (b_bytes,)}


def test_the_real_vector_trace_and_the_format_sample(shared_data, read):
    tables = read(shared_data / "traces" / "dump2trace_950_vector")
    assert outcomes(tables) == {"stored": 451, "missing or negative time": 1}
    assert rows(tables["events"], "pipe", "waits_for", kind="wait") == [
        ("ALL", "ALL"),
        ("MTE3", "VECTOR"),
        ("VECTOR", "MTE2"),
    ]
    sample = read(shared_data / "traces" / "npusim_950_format_sample.json")
    assert outcomes(sample) == {"stored": 5, "metadata": 7, "counter": 4, "sub-core not named": 6}
