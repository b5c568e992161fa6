"""Made-up kernels, and a writer for each format that a vendor tool could have recorded them in."""

import gzip
import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

CLOCK = 1650
STEP_TICKS = 700
FOLDERS = {"AIC": "cubecore0", "AIV0": "veccore0", "AIV1": "veccore1"}
TYPE_IDS = {"SCALAR": 1, "CUBE": 2, "MTE1": 3, "MTE2": 4, "MTE3": 5, "FIXP": 7, "RVECEX": 50, "RVECLD": 54, "PUSHQ": 55}
OLD_PIDS = {"SCALAR": 1, "MTE1": 3, "MTE2": 4, "VEC": 5, "CUBE": 6, "MTE3": 7, "PUSHQ": 10, "RVECEX": 12}
OLD_PIDS |= {"RVECLD": 13, "FIXP": 17}
MSPROF_PIDS = {"SCALAR": 10, "VECTOR": 30, "CUBE": 40, "MTE1": 50, "MTE2": 60, "MTE3": 70, "FIXP": 80}


class Instruction(NamedTuple):
    subcore: str
    pipe: str  # As the vendor spells it; VEC for the vector pipe's flags.
    op: str
    start: int
    end: int
    pc: int
    flag: tuple[str, str] | None = None  # The producer and the waiter.
    bytes: int | None = None
    shape: tuple[int, int, int] | None = None  # m, n and k.
    link: int = 0  # Shared by a set and its wait.


def _flag(subcore, producer, waiter, blocked_from, tick, pc):
    link = tick * 100 + pc
    yield Instruction(subcore, producer, "SET_FLAG", tick - 1, tick, pc, (producer, waiter), link=link)
    yield Instruction(subcore, waiter, "WAIT_FLAG", blocked_from, tick, pc + 4, (producer, waiter), link=link)


def cube_kernel(steps=8):
    """Each step loads for 500 ticks, moves for 100 and multiplies for 100, with no overlap."""
    yield Instruction("AIC", "SCALAR", "LD_XD_XN", 4000, 4040, 0x100)
    for step in range(steps):
        at = 4040 + step * STEP_TICKS
        yield Instruction("AIC", "SCALAR", "ADD_IMM", at, at + 1, 0x104)
        yield Instruction("AIC", "MTE2", "MOV_OUT_TO_L1_MULTI_ND2NZ", at, at + 500, 0x108, bytes=32768)
        yield Instruction("AIC", "MTE2", "MOV_SPR_XN", at + 2, at + 500, 0x10C)
        yield from _flag("AIC", "MTE2", "MTE1", at, at + 500, 0x110)
        yield Instruction("AIC", "MTE1", "LOAD_2Dv2", at + 500, at + 600, 0x118, bytes=16384)
        yield from _flag("AIC", "MTE1", "CUBE", at, at + 600, 0x11C)
        yield Instruction("AIC", "CUBE", "MMAD", at + 600, at + 700, 0x124, shape=(64, 128, 48))
    end = 4040 + steps * STEP_TICKS
    yield from _flag("AIC", "CUBE", "FIXP", 4040, end, 0x128)
    yield Instruction("AIC", "FIXP", "FIX_L0C_TO_DST", end, end + 300, 0x130, bytes=16384)


def vector_kernel(steps=8):
    """Each step loads for 400 ticks, computes for 100 and stores for 200."""
    yield Instruction("AIV0", "SCALAR", "LD_XD_XN", 4000, 4040, 0x200)
    for step in range(steps):
        at = 4040 + step * STEP_TICKS
        yield Instruction("AIV0", "MTE2", "MOV_SRC_TO_DST_ALIGNv2", at, at + 400, 0x204, bytes=8192)
        yield from _flag("AIV0", "MTE2", "VEC", at, at + 400, 0x208)
        yield Instruction("AIV0", "PUSHQ", "VF", at + 400, at + 500, 0x210)
        yield Instruction("AIV0", "RVECLD", "RV_VLDI", at + 400, at + 440, 0x300)
        yield Instruction("AIV0", "RVECEX", "RV_VADD", at + 420, at + 500, 0x304)
        yield from _flag("AIV0", "VEC", "MTE3", at, at + 500, 0x214)
        yield Instruction("AIV0", "MTE3", "MOV_SRC_TO_DST_ALIGNv2", at + 500, at + 700, 0x21C, bytes=8192)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"traceEvents": content, "displayTimeUnit": "ns"} if isinstance(content, list) else content)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def named(pid, name, tid=0, what="process_name"):
    return {"name": what, "pid": pid, "tid": tid, "ph": "M", "args": {"name": name}}


def npusim_events(kernel, lite=False, merged_as=None, divisor=CLOCK):
    by_process = defaultdict(list)
    for item in kernel:
        by_process[item.subcore, "PUSHQ" if item.pipe == "VEC" else item.pipe].append(item)
    events = [named(0, "SCALAR"), {"name": "TICK_START_EVENT", "pid": 0, "tid": 0, "ph": "X", "ts": 0, "dur": 0}]
    events = [] if merged_as else events
    for pid, ((subcore, pipe), items) in enumerate(by_process.items(), 1):
        lane = pipe if merged_as else f"{pipe}_SLOT00"
        track = {"pid": f"{merged_as}.{subcore}" if merged_as else pid, "tid": lane if lite else 0}
        if not merged_as:
            events.append(named(pid, f"{subcore}_{pipe} ({pipe.lower()}_instr)", "" if lite else 0))
        for number, item in enumerate(items):
            args = {"unit": pid, "task_id": lane, "pc": hex(item.pc), "instr_id": number, **_npusim_args(item, lite)}
            time = {"ts": item.start / divisor, "dur": (item.end - item.start) / divisor}
            phase = "X" if item.end - item.start > 1 else "i"
            events.append({"name": item.op, **track, "ph": phase, **time, "cname": "", "args": args})
            if item.flag:
                name = f"{item.flag[1]} awaiting {item.flag[0]} " + ("flag, pipe is blocked." if lite else "event #0")
                identity = f"{track['pid']}_{item.link}" if merged_as else 2**60 + item.link
                arrow = {"ph": "s" if item.op == "WAIT_FLAG" else "f", "ts": time["ts"], "id": identity}
                events.append({"name": name, **track, **arrow, "cat": "Pipe dependency (flags)"})
    return events


def _npusim_args(item, lite):
    args = {} if lite else {"arguments": "", "source": f"kernel.cpp:{item.pc // 4}", "wait_time": 3, "stack": []}
    if item.flag and lite:
        args |= {"target_pipe": item.flag[0], "sync_flag_id": 0, "sync_consumer_pipe": item.flag[1]}
    if item.bytes:
        args |= {"processed_bytes": item.bytes, "memory_traffic_gb_sec": 97.5}
    if item.shape:
        args |= {f"matrix_dim_{name}": size for name, size in zip("mnk", item.shape, strict=True)}
        args["matrix_a_dtype"] = "f16"
    return args


def report_folder(run, launch="0000_kernel"):
    return run / "report" / "results" / f"{launch}_reports"


def write_npusim(run, kernel, core=0, launch="0000_kernel", suffix=".json", **options):
    path = report_folder(run, launch) / f"core_{core}" / f"trace_core{core}{suffix}"
    return write_json(path, npusim_events(kernel, **options))


def write_lite(run, kernel):
    return write_npusim(run, kernel, lite=True, suffix=".json.gz")


def write_chunks(run, kernel):
    """Cut between a wait and its arrow; each chunk repeats the metadata."""
    events, folder = npusim_events(kernel), report_folder(run) / "core_0"
    metadata, rest = (
        [event for event in events if event["ph"] == "M"],
        [event for event in events if event["ph"] != "M"],
    )
    cut = next(index for index, event in enumerate(rest) if event["ph"] == "s")
    write_json(folder / "trace_core0.json.gz", metadata + rest[:cut])
    write_json(folder / "trace_core0_1.json", metadata + rest[cut:])


def write_merged(run, kernel):
    return write_json(run / "report" / "trace_chip0_kernel0.json", npusim_events(kernel, merged_as="CORE0"))


def write_cannsim(run, kernel):
    kernel = list(kernel)
    events = [named(OLD_PIDS[pipe], f"{OLD_PIDS[pipe]:02}_{pipe}") for pipe in sorted({item.pipe for item in kernel})]
    for item in kernel:
        name = f"WAIT_FLAG_{item.flag[0]}" if item.op == "WAIT_FLAG" else item.op
        time = {"ts": item.start, "dur": item.end - item.start}
        events.append({"name": name, "ph": "X", "pid": OLD_PIDS[item.pipe], "tid": 1, **time})
    (run / "report").mkdir(parents=True)
    (run / "report" / "trace_core0.json").write_text(json.dumps(events))


def _detail(item, number):
    if item.flag:
        return f"PIPE:{item.flag[0]},TRIGGERPIPE:{item.flag[1]},FLAGID:0,"
    if item.shape:
        m, n, k = item.shape
        return f"dtype:F16F32XD:0x0XN:{number % 4 << 11:#x}XM:0x4000XT:{2 << 60 | n << 24 | k << 12 | m:#x}id:{number}"
    return f"XD:X2={number * 32:#x},XN:X1={0x13B2D600 + number * 64:#x},Dtype:B16,Id:{number}id:{number}"


def _msprof_event(item, number, clock):
    args = {"code": f"kernel.cpp:{item.pc // 4}", "detail": _detail(item, number), "pc_addr": hex(item.pc)}
    args |= {"process_bytes": str(item.bytes)} if item.bytes else {}
    start, duration = (float(np.float32(ticks / clock)) for ticks in (item.start, item.end - item.start))
    return {"args": args, "dur": duration, "name": item.op, "ph": "X", "ts": start}


def msprof_subcore_events(kernel, clock=CLOCK):
    events = [named(pid, pipe) for pipe, pid in MSPROF_PIDS.items()] + [named(0, "RVECEX")]
    for number, item in enumerate(kernel):
        pid = MSPROF_PIDS.get(item.pipe.replace("VEC", "VECTOR") if item.flag else item.pipe, 0)
        events.append(_msprof_event(item, number, clock) | {"pid": pid, "tid": 1})
        if item.flag:
            events.append({"cat": "MTE2ToVECTOR", "id": "0", "name": "flow", "ph": "t", "pid": str(pid), "tid": "1"})
    return events


def write_instruction_table(folder, clock=CLOCK):
    folder.mkdir(parents=True, exist_ok=True)
    rows = f'instr,addr,pipe,call_count,cycles,running_time(us),detail\nMMAD,292,CUBE,8,{4 * clock},4.000000,"a,b"\n'
    (folder / f"{folder.name}_instr_exe.csv").write_text(rows)


def write_msprof(run, kernel, core=0, clock=CLOCK):
    kernel = list(kernel)
    for subcore in {item.subcore for item in kernel}:
        folder = run / "simulator" / f"core{core}.{FOLDERS[subcore]}"
        write_json(folder / "trace.json", msprof_subcore_events((i for i in kernel if i.subcore == subcore), clock))
        write_instruction_table(folder, clock)


def write_msprof_all_cores(run, kernel):
    events = []
    for number, item in enumerate(kernel):
        pid = f"core0.{FOLDERS[item.subcore]}"
        event = _msprof_event(item, number, CLOCK) | {"pid": pid, "tid": "VECTOR" if item.pipe == "VEC" else item.pipe}
        if item.flag:
            del event["dur"]
            event |= {"id": f"{pid}_{item.link}", "ph": "B"}
            events.append(event | {"ph": "E", "args": {}, "ts": float(np.float32(item.end / CLOCK))})
        events.append(event)
    write_instruction_table(run / "simulator" / pid)
    return write_json(run / "simulator" / "trace.json", events)


def write_dump2trace(run, kernel):
    events = []
    for number, item in enumerate(kernel):
        text = (
            f"  PIPE:{item.flag[0]}, TRIGGER PIPE:{item.flag[1]}, FLAG ID:0, #V:0," if item.flag else f"   id: {number}"
        )
        track = {"pid": f"core0_{FOLDERS[item.subcore]}", "tid": "VECTOR" if item.pipe == "VEC" else item.pipe}
        args = {"addr": hex(item.pc), "detail": f"(ID: {number:06}) {item.op}{text}"}
        events.append({"name": "", "ph": "X", "ts": item.start, "dur": item.end - item.start, **track, "args": args})
    return write_json(run / "dump2trace_core0.json", events)


def write_record(run, kernel, cores=(0,), launch="0000_kernel", info=(), extended=None):
    """`extended` gives an instruction further ExtendParams."""
    path, kernel = run / "record" / f"{launch}.db", list(kernel)
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    for core in cores:
        for number, item in enumerate(kernel):
            fields = {"instr_type": item.pipe, "src_addr": number * 64} | (extended(item) if extended else {})
            fields |= {"target_pipe": item.flag[0], "consumer_pipe": item.flag[1], "flag_id": 0} if item.flag else {}
            fields |= {"processed_bytes": item.bytes} if item.bytes else {}
            fields |= dict(zip("mnk", item.shape, strict=True), matrix_a_dtype="f16") if item.shape else {}
            pipe, subcore = TYPE_IDS.get(item.pipe, TYPE_IDS["PUSHQ"]), list(FOLDERS).index(item.subcore) + 1
            rows.append(
                (
                    core << 32 | number,
                    item.pc,
                    item.start,
                    item.end,
                    item.op,
                    "",
                    pipe,
                    core,
                    subcore,
                    json.dumps(fields),
                )
            )
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.executescript(Path(__file__).with_name("record_schema.sql").read_text())
        facts = {"name": "kernel", "arch": "v100", "frequency_ghz": "1.65"} | dict(info)
        database.executemany("INSERT INTO KernelInfo VALUES (?, ?)", facts.items())
        database.executemany(f"INSERT INTO ExecutedInstructions VALUES ({', '.join('?' * 10)}{', NULL' * 6})", rows)
    return path


WRITERS = {
    "npusim_full": write_npusim,
    "npusim_lite": write_lite,
    "npusim_merged": write_merged,
    "cannsim": write_cannsim,
    "msprof_subcore": write_msprof,
    "msprof_all_cores": write_msprof_all_cores,
    "dump2trace": write_dump2trace,
    "npusim_db": write_record,
}
