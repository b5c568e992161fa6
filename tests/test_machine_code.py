import subprocess
import sys

import numpy as np
import pytest

from pipeline import compile_cache, jit
from pipeline.bmm.compiling import precompile
from pipeline.hardware.arithmetic import ceil_div


@pytest.fixture(autouse=True)
def uncached(monkeypatch):
    monkeypatch.setattr(compile_cache, "cached", lambda function, key, compile_now: compile_now())


def weighted_corner(values, weight, is_negated, offset):
    if offset < 0:
        raise IndexError("before the start")
    return (-weight if is_negated else weight) * values[offset, values.shape[1] - 1]


def test_arguments_of_every_kind_arrive_and_errors_come_back():
    corner, values = jit.compiled(weighted_corner), np.arange(12).reshape(3, 4)
    assert corner(values, 0.5, True, 1) == -3.5 and corner(values, np.float64(2), np.False_, np.int64(2)) == 22
    assert corner(values.T, 1.0, False, 1) == 9 and corner(values[::-1, ::2], 1.0, False, 0) == 10
    with pytest.raises(IndexError, match="before the start"):
        corner(values, 1.0, False, -1)
    with pytest.raises(TypeError, match="not list"):
        corner([[1]], 1.0, False, 0)


def count_pieces(lengths, piece):
    for index in range(len(lengths)):
        lengths[index] = ceil_div(lengths[index], piece)


def test_a_bound_call_sees_what_its_arrays_hold_now():
    lengths = np.array([0, 1, 16, 17, 2**60 + 1])
    call = jit.bound(count_pieces, lengths, 4)
    assert call() is None and lengths.tolist() == [0, 1, 4, 5, 2**58 + 1]
    assert call() is None and lengths.tolist() == [0, 1, 1, 2, 2**56 + 1]


def draws():
    return np.random.random()


def test_code_that_needs_numba_to_run_is_refused():
    with pytest.raises(TypeError, match="draws cannot run without numba"):
        jit.compiled(draws)()


def test_a_warm_start_does_not_import_numba():
    precompile()
    program = "import sys, pipeline; pipeline.recommend([{'m': 99, 'n': 99, 'k': 99}] * 300); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "llvmlite" in modules and "numba" not in modules
