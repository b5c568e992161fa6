"""Forms that the vendor's tools and their users produce, written out event by event."""

import sqlite3
from contextlib import closing

import pytest

from pipeline.errors import InputError
from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.launch import NothingToReadError
from tests.readers.traces.test_dialects import rows
from tests.readers.traces.writers import write_json

SUMMARY = {"kernel_info": {"kernel_total_clocks": 1650}}


def process(pid, name):
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}


def span(pid, name, ts, dur, **args):
    return {"ph": "X", "name": name, "pid": pid, "tid": 0, "ts": ts, "dur": dur, "args": args}


@pytest.mark.parametrize(("ts", "dur", "ticks"), [(3900, 88, (3900, 3988)), (2, 1, (3300, 4950))])
def test_ticks_under_npusims_process_names_are_not_microseconds(ts, dur, ticks, tmp_path, read):
    write_json(tmp_path / "trace_core0.json", [process(1, "AIV0_MTE2"), span(1, "MOV_OUT_TO_UB", ts, dur)])
    assert rows(read()["events"], "start_tick", "end_tick") == [ticks]


def test_an_end_may_come_before_its_begin_at_the_same_time(tmp_path, read):
    flag = {"name": "SET_FLAG", "pid": "core0.veccore0", "tid": "MTE2", "id": "core0.veccore0_0", "ts": 1.5}
    write_json(tmp_path / "trace.json", [flag | {"ph": "E"}, flag | {"ph": "B"}])
    assert rows(read(clock_mhz=1000)["events"], "op", "start_tick", "end_tick") == [("SET_FLAG", 1500, 1500)]


def test_detail_may_be_a_json_object(tmp_path, read):
    detail = {"m": 128, "n": 256, "k": 32, "matrix_a_dtype": "f16"}
    write_json(tmp_path / "core0.cubecore0/trace.json", [span(40, "MMAD", 1.5, 0.2, pc_addr="0x10", detail=detail)])
    assert rows(read(clock_mhz=1000)["events"], "m", "n", "k", "dtype") == [(128, 256, 32, "fp16")]


def test_a_lock_recorded_on_the_scalar_pipe_blocks_the_pipe_that_it_names(tmp_path, read):
    release = span(1, "RLS_BUF", 2.4, 0.2, target_pipe="MTE1", sync_buffer_id=3)
    acquire = span(1, "GET_BUF", 2.0, 0.6, target_pipe="CUBE", sync_buffer_id=3)
    write_json(tmp_path / "trace_core0.json", [process(1, "AIC_SCALAR (scalar_instr)"), release, acquire])
    assert rows(read()["events"], "pipe", "waits_for", kind="wait") == [("CUBE", "MTE1")]


def test_an_old_trace_of_both_sides_keeps_their_loads_apart(tmp_path, read):
    loads = [span(4, "MOV_OUT_TO_L1_MULTI_ND2NZ", 4000, 50), span(4, "MOV_SRC_TO_DST_ALIGNv2", 4000, 70)]
    compute = [span(6, "MMAD", 4100, 9), span(12, "RV_VADD", 4100, 9)]
    write_json(tmp_path / "trace_core0.json", [process(4, "04_MTE2"), *loads, *compute])
    assert rows(read()["events"], "subcore", "end_tick", pipe="MTE2") == [("AIC", 4050), ("AIV0", 4070)]


def test_a_database_without_tables_is_a_warm_up_launch(tmp_path, read):
    (tmp_path / "0000_warm.db").touch()
    with pytest.raises(NothingToReadError, match="warm-up"):
        read()
    with closing(sqlite3.connect(tmp_path / "0000_warm.db")) as connection:
        connection.execute("CREATE TABLE other (value)")
    with pytest.raises(InputError, match="not a record of npusim"):
        read()


def test_a_summary_is_known_by_its_content(tmp_path, read):
    write_json(tmp_path / "summary_before.json", SUMMARY)
    write_json(tmp_path / "after.json", SUMMARY)
    write_json(tmp_path / "accuracy/summary.json", {"passed": True})
    assert [launch.origin.name for launch in find_inputs([tmp_path]).launches] == ["summary_before.json"]
    assert rows(read(tmp_path / "after.json")["runs"], "total_us") == [(1.0,)]


def test_the_stack_gives_the_users_line_where_the_source_is_a_toolkit_header(tmp_path, read):
    header = "/usr/asc/include/kernel_operator.h:9"
    mmad = span(1, "MMAD", 2.0, 0.2, pc="0x30", source=header, stack=[header, "matmul.asc:41"])
    write_json(tmp_path / "trace_core0.json", [process(1, "AIC_CUBE (cube_instr)"), mmad])
    assert rows(read()["source_lines"], "pc", "file", "line") == [(0x30, "matmul.asc", 41)]


def test_null_args_are_no_args(tmp_path, read):
    events = [process(1, "AIC_CUBE (cube_instr)"), span(1, "MMAD", 2.0, 0.2) | {"args": None}]
    write_json(tmp_path / "trace_core0.json", events)
    assert rows(read()["events"], "op", "pc") == [("MMAD", None)]


@pytest.mark.parametrize(("kernels", "has_own", "is_read"), [(1, False, True), (1, True, False), (2, False, False)])
def test_a_summary_beside_the_results_is_no_launch(tmp_path, kernels, has_own, is_read):
    outer = tmp_path / "report/summary.json"
    write_json(outer, SUMMARY)
    for number in range(kernels):
        folder = tmp_path / f"report/results/000{number}_matmul_reports"
        write_json(folder / "core_0/trace_core0.json", [])
        if has_own:
            write_json(folder / "summary.json", SUMMARY)
    launches = find_inputs([tmp_path]).launches
    assert (len(launches), launches[0].summary == outer, outer in launches[0].copies) == (kernels, is_read, not is_read)
