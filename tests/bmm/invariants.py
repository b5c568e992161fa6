"""What must hold for any recommendation, worked out from its columns alone."""

import numpy as np

from tests.bmm.recount import broken_limits

SIZES = {"fp16": 2, "bf16": 2, "fp32": 4, "hf32": 4, "fp8": 1, "fp8_e5m2": 1, "hif8": 1, "int8": 1, "fp4": 0.5}
SLACK = 1 + 1e-9


def assert_sound(result, machine):
    column = {name: result[name].to_numpy() for name in result.column_names}
    plan = {name.removeprefix("plan_"): values for name, values in column.items() if name.startswith("plan_")}
    device, cube = machine.device, plan["branch"] != "Special"
    size_a, size_b = (np.array([SIZES[name] for name in column[f"dtype_{side}"]]) for side in "ab")
    m, n, k = (column[name].astype(float) for name in "mnk")
    batch = np.maximum(column["batch_a"], column["batch_b"])

    assert column["feasible"].all()
    assert broken_limits(result, device) == {}
    assert (column["l1_bytes"] <= device.l1_size).all() and (column["ub_bytes"] <= device.ub_size).all()

    factors = {name: machine[f"cube_factor.{name.removesuffix('_e5m2')}"] for name in machine.input_dtypes}
    factor = np.minimum(*(np.array([factors[name] for name in column[f"dtype_{side}"]]) for side in "ab"))
    compute_us = 2 * batch * m * n * k / (machine["cube_tflops"] * factor * 1e6)
    inputs = (column["batch_a"] * m * size_a + column["batch_b"] * n * size_b) * k
    outputs = batch * m * n * np.array([SIZES[name] for name in column["dtype_c"]])
    memory_us = (inputs + np.maximum(outputs - device.l2_size_bytes, 0)) / (machine["gm_bandwidth_gbps"] * 1e3)
    for name in ("t_total", "vendor_t_total"):
        assert np.isfinite(column[name]).all()
        assert (column[name] * SLACK >= memory_us).all()
    assert (column["t_total"] * SLACK >= compute_us)[cube].all()
    assert (column["t_total"] <= column["vendor_t_total"] * SLACK).all()
    terms = sum(column[name] for name in ("t_launch", "t_fill", "t_steady", "t_stall", "t_drain"))
    np.testing.assert_allclose(terms, column["t_total"])
