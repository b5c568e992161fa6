import pytest

from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.timing.roofline import roofline_us
from pipeline.hardware.machine import load_machine

L2_BYTES = 128 * 2**20


@pytest.mark.parametrize(
    ("case", "expected_us"),
    [
        ({"m": 4096, "n": 4096, "k": 4096}, 2 * 4096**3 / 400e6),
        ({"batch_a": 8, "m": 16, "n": 4096, "k": 1024}, (8 * 16 + 4096) * 1024 * 2 / 1e6),
        ({"m": 16384, "n": 16384, "k": 16}, (2 * 16384 * 16 * 2 + 16384**2 * 2 - L2_BYTES) / 1e6),
        ({"batch_b": 4, "m": 64, "n": 4096, "k": 1024, "group_sizes": "9 0 0 7"}, (16 + 2 * 4096) * 1024 * 2 / 1e6),
        ({"m": 16, "n": 4096, "k": 1024, "dtype_b": "int4"}, (16 * 2 + 4096 / 2) * 1024 / 1e6),
        ({"m": 4096, "n": 4096, "k": 4096, "dtype_b": "int8"}, 2 * 4096**3 / 400e6),
    ],
    ids=["compute", "operands", "output beyond L2", "empty groups", "narrow weights", "widened weights"],
)
def test_the_roofline(case, expected_us):
    machine = load_machine("950PR_9589", "datasheet", {"cube_tflops": 400, "gm_bandwidth_gbps": 1000})
    assert roofline_us(case_records(case_table([case])), machine)[0] == pytest.approx(expected_us)
