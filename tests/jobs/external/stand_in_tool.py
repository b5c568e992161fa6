"""Imitates `npusim record` and `msprof op simulator`: their command lines, folders, process groups and exit codes.

The kernel that it reports loads for 165 x M ticks and then computes for 330, where M is the program's first argument.
"""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

TICKS_PER_US = 1650


def instructions(m):
    return [("MTE2", "MOV_OUT_TO_L1_MULTI_ND2NZ", 0, 165 * m), ("CUBE", "MMAD", 165 * m, 330)]


def write_trace(path, m, process_name, args):
    events = []
    for pipe, op, start, ticks in instructions(m):
        place = {"pid": {"MTE2": 60, "CUBE": 40}[pipe], "tid": 1}
        events.append({"ph": "M", "name": "process_name", "args": {"name": process_name(pipe)}, **place})
        times = {"ts": start / TICKS_PER_US, "dur": ticks / TICKS_PER_US}
        events.append({"ph": "X", "name": op, "args": args(pipe), **times, **place})
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}))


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
    if code:
        sys.exit(f"Simulation FAILED, exit {code}")
    if not options.g or os.environ.get("REPORT") == "none":
        print("auto generate report failed!")
        return
    m = int(shlex.split(options.user_option)[0])
    for launch, kernel in enumerate(os.environ.get("KERNELS", "bmm").split()):
        path = run / f"report/results/{launch:04}_{kernel}_reports/core_0/trace_core0.json"
        name, args = (lambda pipe: f"AIC_{pipe} ({pipe.lower()}_instr)"), (lambda pipe: {"task_id": f"{pipe}_SLOT00"})
        write_trace(path, m + launch, name, args)
        if os.environ.get("REPORT") == "broken":
            path.write_text('{"traceEvents": [{"ph": nonsense')


def msprof(words):
    parser = argparse.ArgumentParser()
    parser.add_argument("--soc-version", required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--core-id")
    parser.add_argument("program", nargs=argparse.REMAINDER)
    options = parser.parse_args(words)
    if run_program(options.program, None):
        sys.exit("[ERROR] Running task failed")
    path = options.output / "OPPROF_20270101000000_ABC/simulator/core0.cubecore0/trace.json"
    write_trace(path, int(options.program[1]), str, lambda pipe: {"pc_addr": "0x10", "detail": ""})


if __name__ == "__main__":
    if sys.argv[1] == "record":
        npusim(sys.argv[2:])
    elif sys.argv[1:3] == ["op", "simulator"]:
        msprof(sys.argv[3:])
    else:
        sys.exit(1)
