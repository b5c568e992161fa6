"""Forms in which the vendor's tools really write a kernel."""

import json
import sqlite3
from contextlib import closing

import pytest

from pipeline.analysis.derive import analyze_runs
from pipeline.errors import InputError
from pipeline.hardware.devices import load_device
from pipeline.lake.connection import new_connection
from tests.readers.traces.test_dialects import rows
from tests.readers.traces.writers import (
    WRITERS,
    Instruction,
    cube_kernel,
    msprof_subcore_events,
    write_dump2trace,
    write_json,
    write_msprof,
    write_record,
)


def execute(path, script):
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(script)


def bubbles(tables):
    with new_connection(1) as connection:
        found = analyze_runs(connection, tables)["bubbles"]
    return rows(found, "start_tick", "end_tick", "subtype", "root_pipe", "evidence")


def write_table(folder, *lines):
    folder.mkdir(parents=True, exist_ok=True)
    text = "".join(f"X,16,MTE2,{calls},{cycles},{time_us:.2f},\n" for calls, cycles, time_us in lines)
    header = "instr,addr,pipe,call_count,cycles,running_time(us),detail\n"
    (folder / f"{folder.name}_instr_exe.csv").write_text(header + text)


def test_a_record_with_a_full_queue_and_a_barrier_on_all_pipes(tmp_path, read):
    load = Instruction("AIC", "MTE2", "MOV_OUT_TO_L1", 100, 900, 4)
    execute(
        write_record(tmp_path, [load], cores=[3]),
        f"INSERT INTO QueueFullEvents VALUES (1, {3 << 32}, 3, 1, 40, 100);"
        "INSERT INTO ExecutedInstructions (ExecInstrId, ExecInstrTickStart, ExecInstrTickEnd, ExecInstrName, "
        "InstrTypeId, ExecInstrCoreId, CoreTypeId) VALUES (7, 900, 901, 'BAR', 99, 3, 1)",
    )
    assert rows(read()["events"], "op", "core", "pipe", "start_tick", "end_tick") == [
        ("BAR", 3, "ALL", 900, 901),
        ("MOV_OUT_TO_L1", 3, "MTE2", 100, 900),
        ("QUEUE_FULL", 3, "MTE2", 40, 100),
    ]


@pytest.mark.parametrize("dialect", ["dump2trace", "npusim_db", "msprof_subcore"])
def test_waits_of_one_tick_give_the_same_bubbles(tmp_path, read, dialect):
    kernel = list(cube_kernel(4))
    WRITERS[dialect](tmp_path / "whole", kernel)
    WRITERS[dialect](tmp_path / "cut", [i._replace(start=i.end - 1) if "WAIT" in i.op else i for i in kernel])
    found = bubbles(read(tmp_path / "cut"))
    assert found == bubbles(read(tmp_path / "whole"))
    assert [bubble[2:] for bubble in found].count(("D_MTE2_WAIT", "MTE2", "flag")) == 3


@pytest.mark.parametrize(("mode", "expected"), [(0, ("wait", 150, 901)), (1, ("sync", 900, 901))])
def test_a_lock_blocks_from_its_dispatch_unless_its_mode_is_1(tmp_path, read, mode, expected):
    kernel = [
        Instruction("AIC", "MTE1", "GET_BUF", 900, 901, 0),
        Instruction("AIC", "MTE2", "MOV_OUT_TO_L1", 100, 899, 4),
        Instruction("AIC", "MTE2", "RLS_BUF", 899, 900, 8),
    ]
    path = write_record(tmp_path, kernel, extended=lambda item: {"buf_id": 2, "buf_mode": mode})
    execute(path, "INSERT INTO DispatchTime VALUES (0, 150)")
    assert rows(read()["events"], "kind", "start_tick", "end_tick", op="GET_BUF") == [expected]


def test_a_wait_whose_flag_was_set_long_before_did_not_block(tmp_path, read):
    flag = ("MTE1", "CUBE")
    kernel = [
        Instruction("AIC", "MTE1", "LOAD_2D", 100, 200, 0),
        Instruction("AIC", "CUBE", "WAIT_FLAG", 200, 201, 4, flag),
        Instruction("AIC", "CUBE", "MMAD", 201, 300, 8),
        Instruction("AIC", "MTE1", "LOAD_2D", 300, 400, 0),
        Instruction("AIC", "SCALAR", "ADD", 300, 900, 12),
        Instruction("AIC", "MTE1", "SET_FLAG", 900, 901, 16, flag),
        Instruction("AIC", "CUBE", "WAIT_FLAG", 901, 902, 4, flag),
    ]
    write_dump2trace(tmp_path, kernel)
    assert rows(read()["events"], "start_tick", "end_tick", kind="wait") == [(100, 201), (901, 902)]


def test_a_barrier_holds_the_scalar_unit_from_its_last_instruction(tmp_path, read):
    step = [("SCALAR", "ADD", 0, 10), ("MTE2", "MOV_OUT_TO_UB", 10, 500), ("ALL", "BAR", 500, 501)]
    kernel = [Instruction("AIV0", *row[:2], at + row[2], at + row[3], 0) for at in (1000, 1501) for row in step]
    write_dump2trace(tmp_path, kernel)
    assert rows(read()["events"], "start_tick", "end_tick", op="BAR") == [(1010, 1501), (2001, 2002)]


@pytest.mark.parametrize(
    ("lines", "device", "clock"),
    [
        ([(20, 18000, 3.67), (20, 5120, 5120 / 1800)], None, 1800),
        ([(20, 18000, 3.67), (1, 17000, 10)], None, 1700),
        ([(20, 18000, 3.67)], "910B1", 1850),  # Overlapping loads only bound it.
        ([(1, 15, 0)], "910B4", 1650),
    ],
)
def test_msprofs_clock_comes_from_rows_that_do_not_overlap(tmp_path, read, lines, device, clock):
    write_json(tmp_path / "core0.cubecore0/trace.json", msprof_subcore_events(cube_kernel(1), clock))
    write_table(tmp_path / "core0.cubecore0", *lines)
    assert rows(read(device=device and load_device(device))["runs"], "clock_mhz", "total_ticks") == [(clock, 1040)]


@pytest.mark.parametrize(("line", "cause"), [((1, 15, 0), "are all 0"), ((20, 18000, 3.67), "overlap")])
def test_a_table_that_shows_no_clock_says_why(tmp_path, read, line, cause):
    write_json(tmp_path / "core0.cubecore0/trace.json", msprof_subcore_events(cube_kernel(1)))
    write_table(tmp_path / "core0.cubecore0", line)
    with pytest.raises(InputError, match=f"{cause}.*give --device"):
        read()


@pytest.mark.parametrize("trace", [None, []])
def test_a_sub_core_without_a_trace_is_named(tmp_path, read, trace):
    write_msprof(tmp_path, cube_kernel(1))
    write_table(lost := tmp_path / "simulator/core1.veccore0", (1000, 33000, 20))
    if trace is not None:
        write_json(lost / "trace.json", trace)
    with pytest.raises(InputError, match=r"core1\.veccore0 worked for at least 20\.00 µs and has no trace"):
        read()
    for tables in (read(cores=frozenset([0])), read(tmp_path / "simulator/core0.cubecore0")):
        assert rows(tables["runs"], "total_ticks") == [(1040,)]
    write_table(lost, (1, 165, 0.1))
    lost_files = rows(read()["ingest_accounting"], "file", outcome="sub-core has no trace")
    assert lost_files == [(str(lost / "core1.veccore0_instr_exe.csv"),)]


@pytest.mark.parametrize("epoch", [1_715_000_000_000_000, 1_715_012_345_678_901_234, 1_799_999_999_995_500])
def test_ticks_may_count_from_1970(tmp_path, read, epoch):
    write_dump2trace(
        tmp_path, [item._replace(start=epoch + item.start, end=epoch + item.end) for item in cube_kernel(1)]
    )
    assert rows(read()["runs"], "total_ticks") == [(1040,)]


def test_microseconds_from_1970_keep_their_ticks(tmp_path, read):
    events = msprof_subcore_events(cube_kernel(1))
    timed = [event | {"ts": f"171501234567890{event['ts']:.4f}"} if "ts" in event else event for event in events]
    write_json(tmp_path / "core0.cubecore0/trace.json", timed)
    starts = dict(rows(read(clock_mhz=1650)["events"], "op", "start_tick"))
    assert starts["MMAD"] - starts["LOAD_2Dv2"] == 100


@pytest.mark.parametrize("stray", [b"\x01", b"\t", b"\n", b"\0", "意".encode("gbk")])
def test_a_stray_byte_in_a_string_does_not_spoil_the_trace(tmp_path, read, stray):
    path = write_dump2trace(tmp_path, cube_kernel(1))
    path.write_bytes(path.read_bytes().replace(b"   id:", b" " + stray + b" id:"))
    with pytest.raises(ValueError, match=r"control character|decode"):
        json.loads(path.read_bytes())
    assert rows(read()["runs"], "total_ticks", "event_count") == [(1040, len(list(cube_kernel(1))))]
