"""Imitates `npusim record` and `msprof op simulator`: their command lines, folders, process groups and exit codes.

The program launches the KERNELS of the environment. Launch number i loads for 165 x (M + i) ticks and then computes
for 330, where M is the program's first argument, or else 1. One whose name has "empty" runs nothing, and
"early" only loads.
"""

import argparse
import fnmatch
import json
import os
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

TICKS_PER_US = 1650
PIPES = {"MTE2": (60, 4), "CUBE": (40, 2)}  # msprof's pid, and npusim's instruction type.
OUTCOME = os.environ.get("REPORT")


def launches(argument):
    m = int(argument) if argument.isdigit() else 1
    for number, kernel in enumerate(os.environ.get("KERNELS", "bmm").split()):
        ticks = 165 * (m + number)
        instructions = [("MTE2", "MOV_OUT_TO_L1_MULTI_ND2NZ", 0, ticks), ("CUBE", "MMAD", ticks, 330)]
        yield kernel, instructions[: 0 if "empty" in kernel else 1 if "early" in kernel else 2]


def write_trace(path, instructions, process_name, args):
    events = []
    for pipe, op, start, ticks in instructions:
        place = {"pid": PIPES[pipe][0], "tid": 1}
        events.append({"ph": "M", "name": "process_name", "args": {"name": process_name(pipe)}, **place})
        times = {"ts": start / TICKS_PER_US, "dur": ticks / TICKS_PER_US}
        events.append({"ph": "X", "name": op, "args": args(pipe), **times, **place})
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}))


def write_record(path, instructions):
    path.parent.mkdir(exist_ok=True)
    database = sqlite3.connect(path)
    database.execute("PRAGMA synchronous = OFF")
    database.executescript(Path(__file__).parents[2].joinpath("readers/traces/record_schema.sql").read_text())
    database.executemany(
        "INSERT INTO ExecutedInstructions (InstrTypeId, ExecInstrName, ExecInstrTickStart, ExecInstrTickEnd, "
        "ExecInstrCoreId, CoreTypeId) VALUES (?, ?, ?, ?, 0, 1)",
        [(PIPES[pipe][1], op, start, start + ticks) for pipe, op, start, ticks in instructions],
    )
    database.commit()


def run_program(command, log):
    program = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    try:
        return program.wait()
    except KeyboardInterrupt:
        os.killpg(program.pid, signal.SIGTERM)
        sys.exit("Simulation INTERRUPTED")


def npusim(words):
    parser = argparse.ArgumentParser()
    parser.add_argument("user_app")
    parser.add_argument("-s", required=True, choices=["Ascend950", "Ascend950DT"])
    parser.add_argument("-o", type=Path, default=Path())
    parser.add_argument("-g", nargs="?", const=True)
    parser.add_argument("-n")
    parser.add_argument("-u", "--user-option", default="")
    options = parser.parse_args(words)
    if "ASCEND_TOOLKIT_HOME" not in os.environ:
        sys.exit("Missing environment variable: ASCEND_TOOLKIT_HOME")
    run = options.o / "npusim_20270101000000_app"
    run.mkdir()
    with (run / "npusim.log").open("w") as log:
        code = run_program(["bash", "-c", f"{options.user_app} {options.user_option}"], log)
    ran = list(launches(shlex.split(options.user_option)[0]))
    for number, (kernel, instructions) in enumerate(ran if OUTCOME not in ("nothing", "no record") else ()):
        write_record(run / f"record/{number:04}_{kernel}.db", instructions)
    if code:
        sys.exit(f"Simulation FAILED, exit {code}")
    if not options.g or OUTCOME in ("none", "nothing") or not all(instructions for _, instructions in ran):
        print("auto generate report failed!")
        return
    for number, (kernel, instructions) in enumerate(ran):
        report = run / f"report/results/{number:04}_{kernel}_reports"
        name, args = (lambda pipe: f"AIC_{pipe} ({pipe.lower()}_instr)"), (lambda pipe: {"task_id": f"{pipe}_SLOT00"})
        write_trace(report / "core_0/trace_core0.json", instructions, name, args)
        summary = json.dumps({"kernel_info": {"ai_core_active": int(os.environ.get("CORES", 1))}})
        (report / "summary.json").write_text(summary[:20] if OUTCOME == "broken" else summary)


def msprof(words):
    parser = argparse.ArgumentParser()
    parser.add_argument("--soc-version", required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--core-id")
    parser.add_argument("--kernel-name")
    parser.add_argument("--launch-count", type=int, default=1, choices=range(1, 5001))
    parser.add_argument("program", nargs=argparse.REMAINDER)
    options = parser.parse_args(words)
    if re.search(r"[^A-Za-z0-9_*|]", options.kernel_name or ""):
        sys.exit("[ERROR] Invalid kernel name")
    code = run_program(options.program, None)  # It goes on, parses what ran, and exits with 0.
    if code:
        print(f"[WARN] Child process {f'exited with return value {code}' if code > 0 else f'killed by signal {-code}'}")
    ran = list(launches(options.program[1]))
    prefixes = options.kernel_name.split("|") if options.kernel_name else None
    matching = [item for item in ran if any(fnmatch.fnmatchcase(item[0], f"{prefix}*") for prefix in prefixes or ())]
    collected = matching[: options.launch_count] if prefixes else ran[:1]
    for index, (kernel, instructions) in enumerate(collected):
        call = [name for name, _ in collected[:index]].count(kernel)
        top = options.output / "OPPROF_20270101000000_ABC" / (f"{kernel}/{call}" if collected[1:] else "") / "simulator"
        write_trace(top / "core0.cubecore0/trace.json", instructions, str, lambda _: {"pc_addr": "0x10", "detail": ""})
        if OUTCOME == "lost core":
            (lost := top / "core1.cubecore0").mkdir()
            table = "instr,addr,pipe,call_count,cycles,running_time(us),detail\nMMAD,16,CUBE,1,330,0.20,\n"
            (lost / "core1.cubecore0_instr_exe.csv").write_text(table)
    print("[INFO] Op profiling finish.")


if __name__ == "__main__":
    if sys.argv[1] == "record":
        npusim(sys.argv[2:])
    elif sys.argv[1:3] == ["op", "simulator"]:
        msprof(sys.argv[3:])
    else:
        sys.exit(1)
