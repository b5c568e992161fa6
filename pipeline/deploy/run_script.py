#!/usr/bin/env python3
"""Times the runs of this folder on an Ascend NPU, and adds them to measurements.csv for `npupipe ingest`.

It needs torch and torch_npu, and for kernels also CANN's environment, ptoas and PTO_ISA_PATH. Run it again to go on
after a stop, or to try the failed runs once more.
"""

from __future__ import annotations

import argparse
import csv
import fcntl
import hashlib
import json
import math
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MEASUREMENTS, LOGS = HERE / "measurements.csv", HERE / "logs"
TORCH_TYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "hf32": "float32"}
PIPE_TIMES = {
    "aicore_us": "aicore_time(us)",
    "mac_us": "aic_mac_time(us)",
    "mte1_us": "aic_mte1_time(us)",
    "mte2_us": "aic_mte2_time(us)",
    "fixp_us": "aic_fixpipe_time(us)",
    "scalar_us": "aic_scalar_time(us)",
}
CHIPS = {"a3": ("Ascend910B", "Ascend910_93"), "a5": ("Ascend950", "Ascend910_95")}  # By the start of their names.
LEAST_FLUSH_BYTES = 192 << 20
WARM_UPS = 3
Row = dict[str, str]


class RunFailure(Exception):
    pass


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10, help="timed calls of each run (default 10)")
    parser.add_argument("--timeout", type=float, default=900, help="seconds for one run (default 900)")
    parser.add_argument("--npu", type=int, default=0, help="the device to use (default 0)")
    parser.add_argument("--check", metavar="RUN", help="only launch this run once, and print [PASS] or [FAIL]")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.calls < 2:
        parser.error("--calls must be 2 or more")
    runs = json.loads((HERE / "runs.json").read_text(encoding="utf-8"))
    try:
        if options.check:
            use_device(options.npu)
            checked_call(runs[options.check])
            print("[PASS]")
        elif options.one:
            rows = time_run(runs[options.one[0]], open_chip(options.npu), options.calls)
            Path(options.one[1]).write_text(json.dumps(rows), encoding="utf-8")
        else:
            with (HERE / ".running").open("w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:  # Each would write measurements.csv without the other's rows.
                    raise RunFailure("the script is running in this folder already") from None
                return time_all(runs, options)
    except RunFailure as failure:
        print(f"[FAIL] {failure}")
        return 1
    return 0


def time_all(runs: dict[str, Any], options: argparse.Namespace) -> int:
    sku, rows, failed = open_chip(options.npu)["sku"], read_rows(MEASUREMENTS) if MEASUREMENTS.exists() else [], 0
    done = {row["run"] for row in rows if row["device"] == sku}
    LOGS.mkdir(exist_ok=True)
    for number, name in enumerate(runs, 1):
        if name in done:
            continue
        try:
            new_rows = time_apart(name, options)
            rows += new_rows
            write_rows(rows)
            outcome = f"{sorted(float(row['measured_us']) for row in new_rows)[len(new_rows) // 2]:g} us"
        except RunFailure as failure:
            failed += 1
            outcome = f"no time: {failure} (logs/{name}.log)"
        print(f"{number}/{len(runs)} {name}: {outcome}", flush=True)
    print(f"{len(runs) - failed} of {len(runs)} runs are timed on {sku}. Take this folder back to: npupipe ingest")
    return 1 if failed else 0


def time_apart(name: str, options: argparse.Namespace) -> list[Row]:
    """A process for each run, since a kernel can hang, or leave the device unusable for its process."""
    log = LOGS / f"{name}.log"
    with tempfile.TemporaryDirectory() as scratch, log.open("w") as output:
        result = Path(scratch) / "rows.json"
        command = [sys.executable, str(HERE / Path(__file__).name), "--one", name, str(result)]
        command += ["--calls", str(options.calls), "--npu", str(options.npu)]
        try:
            code = subprocess.run(command, stdout=output, stderr=output, timeout=options.timeout).returncode
        except subprocess.TimeoutExpired:
            raise RunFailure(f"still running after {options.timeout:g} s") from None
        if code == 0:
            return json.loads(result.read_text(encoding="utf-8"))
    lines = log.read_text(errors="replace").strip().splitlines()
    reasons = [line.removeprefix("[FAIL] ") for line in lines if line.startswith("[FAIL] ")]
    raise RunFailure((reasons or lines or [f"exit code {code}"])[-1])


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_rows(rows: list[Row]) -> None:
    unfinished = MEASUREMENTS.with_suffix(".tmp")
    with unfinished.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    unfinished.replace(MEASUREMENTS)


def use_device(number: int) -> None:
    try:
        import torch
        import torch_npu  # noqa: F401
    except ImportError as error:
        raise RunFailure(f"{error}; install torch and torch_npu, and source CANN's set_env.sh") from None
    torch.npu.set_device(number)


def open_chip(number: int) -> dict[str, Any]:
    use_device(number)
    import torch

    properties = torch.npu.get_device_properties(number)
    return {"sku": torch.npu.get_device_name(number), "cores": properties.cube_core_num, "l2": properties.L2_cache_size}


def time_run(run: dict[str, Any], chip: dict[str, Any], calls: int) -> list[Row]:
    """A row for each call."""
    import torch

    if run["kernel"] and (not chip["sku"].startswith(CHIPS[run["target"]]) or chip["cores"] < run["cores"]):
        raise RunFailure(f"this kernel is for {run['row']['device']}, and the chip is {chip['sku']}")
    call, inputs = checked_call(run)
    if run["kernel"]:
        require_unedited(HERE / "kernels" / f"{run['kernel']}.py")
    for tensor in inputs:  # Small whole numbers draw less power than real data, which can raise the clock.
        tensor.copy_((torch.randn(tensor.shape) * (1 if tensor.is_floating_point() else 30)).to(tensor.dtype))
    crowd = torch.zeros(max(LEAST_FLUSH_BYTES, 2 * chip["l2"]) // 4, device=inputs[0].device)
    for _ in range(WARM_UPS):
        crowd.sum()
        call()
    rows = []
    for kernels in split_calls(profile([crowd.sum] + [crowd.sum, call] * calls), calls):
        # An operator that also transposes or converts is more than the model's one kernel.
        method = "emitted_kernel" if run["kernel"] else "stock_operator" if len(kernels) == 1 else "stock_sequence"
        row = run["row"] | {"device": chip["sku"], "source": "silicon", "method": f"{method}:{run['dtype_a']}"}
        row["measured_us"] = f"{sum(float(kernel['Duration(us)']) for kernel in kernels):.3f}"
        times = {name: kernels[0].get(column, "") if len(kernels) == 1 else "" for name, column in PIPE_TIMES.items()}
        rows.append(row | {name: time.strip().replace("N/A", "") for name, time in times.items()})
    return rows


def require_unedited(kernel: Path) -> None:
    """A kernel is named by a digest of its source. An edited one may give right numbers, and follow another plan."""
    source = kernel.read_text(encoding="utf-8").replace(kernel.stem, "<name>")
    if not hashlib.sha256(source.encode()).hexdigest().startswith(kernel.stem.removeprefix("bmm_")):
        raise RunFailure(f"kernels/{kernel.name} was edited, so its time is not its plan's; export the changed plan")


def checked_call(run: dict[str, Any]) -> tuple[Callable[[], Any], list[Any]]:
    """A function that launches the run, once that has given the right numbers, and its inputs on the device."""
    import torch

    torch.manual_seed(0)
    dtype, output = (getattr(torch, TORCH_TYPES.get(run[name], run[name])) for name in ("dtype_a", "dtype_c"))
    a, b = (torch.randint(-2, 3, run[name], dtype=torch.int8) for name in ("stored_a", "stored_b"))
    bias = torch.randint(-2, 3, (run["n"],)) if run["has_bias"] else None
    inputs = [values.to(dtype).npu() for values in (a, b, bias) if values is not None]
    expected = as_operand(a, run["trans_a"]).float() @ as_operand(b, run["trans_b"]).float()
    expected += 0 if bias is None else bias
    if run["kernel"]:
        launch = runpy.run_path(str(HERE / "kernels" / f"{run['kernel']}.py"))["build"]()
        c = torch.full(expected.shape, 30_000, dtype=output).npu()

        def call() -> Any:
            launch(*inputs, c)
            return c

    else:
        call = stock_call(run, inputs, output)
    torch.npu.synchronize()
    result = call()
    torch.npu.synchronize()
    # The sums are exact, so only the rounding to a 16-bit output may differ.
    tolerance = torch.finfo(output).eps if output.itemsize == 2 else 0
    wrong = ~torch.isclose(result.cpu().float().reshape(expected.shape), expected, rtol=tolerance, atol=0)
    if wrong.any():
        raise RunFailure(f"{int(wrong.sum()):,} of {wrong.numel():,} outputs are wrong")
    return call, inputs


def as_operand(stored: Any, transposed: bool) -> Any:
    return stored.transpose(-1, -2) if transposed else stored


def stock_call(run: dict[str, Any], inputs: list[Any], output: Any) -> Callable[[], Any]:
    import torch
    import torch_npu

    a, b = as_operand(inputs[0], run["trans_a"]), as_operand(inputs[1], run["trans_b"])
    torch.npu.matmul.allow_hf32 = run["dtype_a"] == "hf32"
    if run["dtype_a"] == "int8":
        scale = torch.ones(1).npu()
        return lambda: torch_npu.npu_quant_matmul(a, b, scale, output_dtype=output)
    if run["has_bias"]:
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return lambda: torch.addmm(inputs[2], rows, b)
    return lambda: torch.matmul(a, b)


def profile(steps: list[Callable[[], Any]]) -> list[Row]:
    """The device's kernels, in the order in which they started."""
    import torch
    from torch_npu import profiler

    # The default level leaves out the pipes' times.
    detail = profiler._ExperimentalConfig(
        profiler_level=profiler.ProfilerLevel.Level1, aic_metrics=profiler.AiCMetrics.PipeUtilization
    )
    torch.npu.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        with profiler.profile(
            activities=[profiler.ProfilerActivity.NPU],
            on_trace_ready=profiler.tensorboard_trace_handler(folder),
            experimental_config=detail,
        ):
            for step in steps:
                step()
                torch.npu.synchronize()  # A kernel's launch does not pass through torch's queue, and could overtake.
        table = next(Path(folder).glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv"), None)
        if table is None:  # The profiler prints its errors, and raises none.
            raise RunFailure("the profiler wrote no kernel_details.csv")
        return sorted(read_rows(table), key=lambda kernel: float(kernel["Start Time(us)"]))


def split_calls(kernels: list[Row], calls: int) -> list[list[Row]]:
    """The kernels of each call, from those of one flush and then `calls` flushes and calls. Either may be several."""
    kinds = [kernel["Type"] for kernel in kernels]
    for flush in range(1, len(kinds)):
        period, rest = (len(kinds) - flush) // calls, kinds[flush:]
        if period > flush and rest[:flush] == kinds[:flush] and rest == rest[:period] * calls:
            return [kernels[start + flush : start + period] for start in range(flush, len(kinds), period)]
    raise RunFailure(f"the profile's {len(kinds)} kernels are not {calls} equal calls")


if __name__ == "__main__":
    sys.exit(main())
