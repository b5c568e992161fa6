"""Kernels with published timings on the 950, for the tests and the benchmark that prints them."""

import numpy as np

from pipeline.hardware.machine import load_machine
from pipeline.sim import places
from pipeline.sim.listing import Listing
from pipeline.sim.simulate import simulate
from tests.sim.kernels import kernel, spans

CORES = 32
SIDE = 12_288  # The copied fp16 matrix is 302 MB.
COPIED = {"m": SIDE, "n": 1, "k": SIDE, "dtype_a": "fp16"}

CUBE_8192_US = 2572.0
DMA_US = {  # Bytes in a row of a command, elements in a row of the matrix, and the time.
    "64 x 128 B": (128, SIDE, 241.56),
    "64 x 512 B": (512, SIDE, 187.19),
    "64 x 512 B, odd pitch": (512, SIDE - 1, 202.97),
}
REUSE = {"the whole matrix four times": (1, 3.9, 732.8), "four slices, each four times": (4, 71.5, 390.3)}
# The tiles are unpublished, so these are the stock operator's. Each step changes only what its name says.
VARIANTS = {
    "untuned": ({"l1_stages": 1, "l0_stages": 1, "k_l1": 256}, 86.9),
    "multi-buffered": ({"k_l1": 256}, 66.0),
    "sliding window": ({"k_l1": 256, "swizzle_w": 4}, 49.7),
}
LOOP_PERIOD_TICKS = 612


def microseconds(case, **fields):
    machine = load_machine()
    return simulate(*kernel(case, (256, 256, 64), CORES, **fields), machine, False).total_ticks / machine.clock_mhz


def cube_8192_us():
    return microseconds({"m": 8192, "n": 8192, "k": 8192}, k_l1=256, swizzle_w=4, fixpipe_unitflag=True)


def variant_us(fields):
    return microseconds({"m": 1024, "k": 2048, "n": 4096}, **fields)


def copy(row_bytes, slices=1, repeats=1, pitch=SIDE):
    """All cores read the matrix into L1, 64 rows a command. Gives MTE2's µs, the task's µs and the hits in percent."""
    machine, listing = load_machine(), Listing(COPIED | {"k": pitch}, 64, 16, row_bytes // 2)
    across = SIDE // (row_bytes // 2)
    for blocks in np.arange(SIDE // 64 * across).reshape(slices, -1).tolist():
        for turn, block in enumerate(blocks * repeats):
            listing.add(places.LOAD_CHUNK_A, turn % CORES, (block // across, 0, block % across))
    run = listing.run(machine)
    task_us = run.total_ticks / machine.clock_mhz
    return task_us - machine["launch_us"], task_us, 100 * run.l2_read_bytes / (run.l2_read_bytes + run.gm_read_bytes)


def loop_period_ticks(**overrides):
    """One core at 1.8 GHz, in fp16 steps of M = 32, K = 32, N = 256 through four L1 slots."""
    case = {"m": 32, "n": 256, "k": 1024, "dtype_a": "fp16", "dtype_b": "fp16"}
    machine = load_machine("Ascend950PR_9599", overrides=overrides)
    starts = [start for start, _ in spans(simulate(*kernel(case, (32, 256, 32), l1_stages=4), machine, True), "CUBE")]
    return float(np.median(np.diff(starts)))
