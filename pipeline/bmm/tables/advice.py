"""Says what limits a plan and what a change would save. Every figure is the model's, for the changed case."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import set_formats
from pipeline.bmm.plans import SPECIAL
from pipeline.bmm.tables.plan_columns import named
from pipeline.bmm.tables.texts import joined, microseconds
from pipeline.bmm.timing.total import REDUCE, time_plans
from pipeline.hardware.dtypes import BF16, DTYPE_BYTES, DTYPES, FP8, FP32, HF32, INT8, INT32
from pipeline.hardware.machine import Machine
from pipeline.records import Records

# In the order of BOTTLENECKS, and then the launch.
_LIMITS = (
    "GM reads", "L2 reads and load commands", "L1-to-L0 loads", "MMAD work", "Output writes", "Scalar issue",
    "StreamK's reduction", "The vector stage", "Launch",
)  # fmt: skip
_LEAST_SHARE = 0.02  # A smaller gain is within the model's error.


def advise(cases: Records, plans: Records, timings: Records, machine: Machine, stock_ticks: np.ndarray) -> pa.Array:
    total = np.maximum(timings.total, 1e-9)
    slowest = np.maximum(timings.steady, np.where(timings.bottleneck == REDUCE, timings.reduce, 0))
    short = timings.launch > slowest
    # No faster stage makes much of a kernel that is mostly its launch.
    changes, savings = _changes(cases, plans, timings, machine, ~short & (timings.violations == 0))
    # The first change that is worth making, since they come in order of how little they ask of the user.
    worthwhile = savings >= _LEAST_SHARE * total
    worthwhile[-1] |= ~worthwhile.any(axis=0)
    chosen = worthwhile.argmax(axis=0)
    gain = stock_ticks - total
    saves = joined("this plan saves ", microseconds(gain / machine.clock_mhz), " on the stock one; ")
    return joined(
        named(np.where(short, len(_LIMITS) - 1, timings.bottleneck), _LIMITS),
        ": ",
        np.round(100 * np.maximum(slowest, timings.launch) / total).astype(np.int64),
        "% of the time; ",
        pc.if_else(gain >= _LEAST_SHARE * stock_ticks, saves, ""),
        named(chosen, changes),
        " would save ",
        microseconds(savings[chosen, np.arange(len(chosen))] / machine.clock_mhz),
    )


def _quantising_ticks(cases: Records, machine: Machine) -> np.ndarray:
    """One more launch, which reads 16-bit activations from GM. Weights are quantised beforehand."""
    chip = machine.chips[0]
    elements = cases.batch_a * (cases.rows / cases.batch) * cases.k
    return machine["launch_us"] * machine.clock_mhz + elements * (2 / chip.gm_rate + 1 / chip.l2_rate)


def _changes(
    cases: Records, plans: Records, timings: Records, machine: Machine, wanted: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Each change's name, and the ticks that it saves with the same tiles: in `wanted` rows, until one pays."""
    narrow = FP8 if "fp8" in machine.input_dtypes else INT8
    size_a, size_c = DTYPE_BYTES[cases.dtype_a], DTYPE_BYTES[cases.dtype_c]
    trials: dict[str, tuple[np.ndarray, dict[str, int]]]
    trials = {
        "storing B in NZ format": (~cases.b_nz & (size_a == 2), {"b_nz": True}),
        "hf32 in place of fp32": (cases.dtype_a == FP32, {"dtype_a": HF32, "dtype_b": HF32}),
        "bf16 inputs": (cases.dtype_a == HF32, {"dtype_a": BF16, "dtype_b": BF16}),
        "a 16-bit output": ((size_c == 4) & (cases.dtype_c != INT32), {"dtype_c": BF16}),
        f"{DTYPES[narrow]} inputs, with the scaling and a kernel that quantises A,": (
            size_a == 2,
            {"dtype_a": narrow, "dtype_b": narrow},
        ),
    }
    one_cube_type = (cases.dtype_a == cases.dtype_b) & (plans.branch != SPECIAL)
    savings = np.zeros((len(trials) + 1, len(cases)))
    for saved, (applies, fields) in zip(savings, trials.values(), strict=False):
        rows = np.flatnonzero(applies & wanted & (one_cube_type | ("dtype_c" in fields)))
        changed = cases.take(rows)
        for name, value in fields.items():
            changed[name] = value
        set_formats(changed)
        rescaled = plans.take(rows)
        if "dtype_a" in fields:  # Loads and steps keep their bytes.
            for name in ("k_l1", "base_k"):
                rescaled[name] *= (size_a[rows] / DTYPE_BYTES[changed.dtype_a]).astype(np.int64)
        after = time_plans(changed, rescaled, machine)
        saved[rows] = np.where(after.violations == 0, timings.total[rows] - after.total, 0)
        if fields.get("dtype_a") == narrow:
            saved[rows] -= _quantising_ticks(changed, machine)
        wanted = wanted & (saved < _LEAST_SHARE * timings.total)
    savings[-1] = timings.launch + timings.drain
    return [*trials, "fusing it with the next kernel, to hide launch and drain,"], savings
