"""Stands in for torch_npu.profiler. Like the real one, it raises nothing when it fails, and writes no table."""

import csv
import json
import os
import sys
import time
from enum import Enum
from pathlib import Path

from torch.overrides import TorchFunctionMode

ProfilerActivity = Enum("ProfilerActivity", "CPU NPU")
ProfilerLevel = Enum("ProfilerLevel", "Level0 Level1 Level2 Level_none")
AiCMetrics = Enum("AiCMetrics", "AiCoreNone PipeUtilization ArithmeticUtilization Memory L2Cache")

_FLUSH_BYTES = 192 << 20
_KERNELS = {
    "sum": ["MemSet", "ReduceSum"],
    "matmul": ["BatchMatMulV3"],
    "addmm": ["MatMulV3"],
    "npu_quant_matmul": ["QuantBatchMatmulV3"],
}
_TIMES = json.loads(os.environ.get("STAND_IN_TIMES", "{}"))
_PLANTED = next((_TIMES[word] for word in sys.argv if word in _TIMES), 10.0)
_launched = []
_is_cold = False


def record(kind):
    """A matmul that finds its data in L2 takes half the time."""
    global _is_cold
    if _PLANTED == "hang":
        time.sleep(600)
    if _PLANTED == "crash":
        os.abort()
    if kind in _KERNELS["sum"]:
        _launched.append((kind, 150.0))
    elif _PLANTED != "lost profile":
        _launched.append((kind, _PLANTED if _is_cold else _PLANTED / 2))
        _is_cold = False


class _ExperimentalConfig:
    def __init__(self, profiler_level=ProfilerLevel.Level0, aic_metrics=AiCMetrics.AiCoreNone, l2_cache=False):
        self.has_pipes = profiler_level != ProfilerLevel.Level0


def tensorboard_trace_handler(dir_name=None, worker_name=None, analyse_flag=True, async_mode=False):
    def write(session):
        folder = Path(dir_name, f"host_{os.getpid()}_20260101000000000_ascend_pt", "ASCEND_PROFILER_OUTPUT")
        folder.mkdir(parents=True)
        if _PLANTED == "lost profile" or ProfilerActivity.NPU not in session.activities:
            print("[ERROR] profiler.py: Failed to get acl to npu flow events.")
            return
        pipes = ["aicore_time(us)", "aic_mte2_time(us)", "aic_mac_time(us)"] * session.detail.has_pipes
        with (folder / "kernel_details.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["Name", "Type", "Start Time(us)", "Duration(us)", *pipes])
            for number, (kind, duration) in enumerate(_launched):
                start, times = f"{1779440805781809 + 1000 * number}.542\t", [duration * 0.9, duration / 2, "N/A"]
                writer.writerow([f"aclnn_{kind}", kind, start, f"{duration:.3f}", *times[: len(pipes)]])

    return write


class profile(TorchFunctionMode):
    def __init__(self, *, activities=None, schedule=None, on_trace_ready=None, experimental_config=None):
        self.activities, self.on_trace_ready = activities or list(ProfilerActivity), on_trace_ready
        self.detail = experimental_config or _ExperimentalConfig()

    def __enter__(self):
        _launched.clear()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self.on_trace_ready(self)

    def __torch_function__(self, function, types, arguments=(), options=None):
        global _is_cold
        for kind in _KERNELS.get(function.__name__, ()):
            record(kind)
        _is_cold |= function.__name__ == "sum" and arguments[0].nbytes >= _FLUSH_BYTES
        return function(*arguments, **(options or {}))
