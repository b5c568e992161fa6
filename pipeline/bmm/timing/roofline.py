"""The least time that any plan can take for a case."""

import numpy as np

from pipeline.hardware.dtypes import DTYPE_BYTES
from pipeline.hardware.machine import Machine
from pipeline.records import Records


def roofline_us(cases: Records, machine: Machine) -> np.ndarray:
    """max(2 x batch x M x N x K / peak rate, (A + B + the output that L2 cannot keep) / GM bandwidth)."""
    chip = machine.chips[0]
    m, n, k = cases.rows / cases.batch, cases.n.astype(np.float64), cases.k.astype(np.float64)
    ticks_per_k = np.maximum(chip.cube_ticks_per_k[cases.dtype_a], chip.cube_ticks_per_k[cases.dtype_b])
    compute = cases.rows * n * k / (16 * 16) * ticks_per_k / chip.cube_cores
    operands = k * (cases.batch_a * m * DTYPE_BYTES[cases.dtype_a] + cases.batch_b * n * DTYPE_BYTES[cases.dtype_b])
    evicted = np.maximum(cases.rows * n * DTYPE_BYTES[cases.dtype_c] - chip.l2, 0)
    # The vector cores take K = 1, which says nothing about the cube's rate.
    return np.maximum(np.where(k > 1, compute, 0), (operands + evicted) / chip.gm_rate) / machine.clock_mhz
