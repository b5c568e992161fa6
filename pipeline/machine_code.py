"""Loads a compiled entry point and calls it without numba, whose start takes ten times as long as LLVM's alone.

The call follows numba's convention: status = entry(&result, &exception, arguments), with each array spread out.
"""

import ctypes
import pickle
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

ENTRY = "entry_point"
_RETURNED = (0, -2)  # The statuses for a value and for None.
_RESULTS: dict[str, Any] = {"bool": ctypes.c_bool, "int64": ctypes.c_int64, "float64": ctypes.c_double}
_SCALARS: dict[type, Any] = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double}
_SCALARS |= {np.bool_: ctypes.c_bool, np.int64: ctypes.c_int64, np.float64: ctypes.c_double}


class MachineCode(NamedTuple):
    object_file: bytes
    result: str  # numba's name for the type that it returns.


class _Exception(ctypes.Structure):
    _fields_ = (("pickled", ctypes.c_void_p), ("size", ctypes.c_int32))


@cache
def processor() -> tuple[str, str]:
    """The name and the features that code is compiled for."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # Not every system tells.
        features = ""
    return llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    name, features = processor()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(name, features, jit=True)


def kind_of(argument: Any) -> tuple[Any, ...]:
    """Arguments of one kind run the same code. The first part is the type of their values."""
    if isinstance(argument, np.ndarray):
        array = np.asarray(argument)
        flags = array.flags
        return array.dtype, array.ndim, flags.c_contiguous or -flags.f_contiguous, flags.writeable, flags.aligned
    if type(argument) not in _SCALARS:
        raise TypeError(f"a compiled entry point takes arrays, bool, int and float, not {type(argument).__name__}")
    return (np.dtype(type(argument)),)


class Loaded:
    """Machine code in this process's memory. It runs without Python's lock."""

    def __init__(self, code: MachineCode, arguments: tuple[Any, ...]) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
        self._engine.finalize_object()
        self._result = None if code.result == "none" else _RESULTS[code.result]
        types = [ctypes.c_void_p] * 2
        for argument in arguments:
            is_array = isinstance(argument, np.ndarray)
            types += [ctypes.c_void_p] * (5 + 2 * argument.ndim) if is_array else [_SCALARS[type(argument)]]
        self._run = ctypes.CFUNCTYPE(ctypes.c_int32, *types)(self._engine.get_function_address(ENTRY))

    def bound(self, arguments: tuple[Any, ...]) -> Callable[[], Any]:
        words: list[Any] = []
        for argument in arguments:
            if isinstance(argument, np.ndarray):  # The first two would name its owner.
                array = np.asarray(argument)
                words += (0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides)
            else:
                words.append(_SCALARS[type(argument)](argument))

        def call(_kept_alive: object = arguments) -> Any:
            result, exception = (self._result or ctypes.c_void_p)(), ctypes.POINTER(_Exception)()
            if self._run(ctypes.byref(result), ctypes.byref(exception), *words) in _RETURNED:
                return result.value if self._result else None
            kind, values, _ = pickle.loads(ctypes.string_at(exception[0].pickled, exception[0].size))
            raise kind(*values or ())

        return call
