"""Turns an entry point into machine code: numba translates each function, and LLVM optimises them all at once."""

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.extending import overload, register_jitable

from pipeline.jit import quotient
from pipeline.machine_code import ENTRY, MachineCode, target_machine

# A division by zero cannot happen in checked plans, and testing for one slows every formula.
# Compiled code allocates nothing, so it needs no reference counting either, which costs the engine most of its speed.
_OPTIONS: Any = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True, "_nrt": False}
_INLINED_COST, _USUAL_INLINED_COST = 12000, 225  # Ours makes the timing formula one function.


@overload(quotient, jit_options=_OPTIONS)
def _unsigned_quotient(value, divisor):  # type: ignore[no-untyped-def]  # numba compares the two signatures.
    return lambda value, divisor: np.int64(np.uint64(value) // np.uint64(divisor))


def register(function: Callable[..., Any]) -> None:
    register_jitable(**_OPTIONS)(function)


def machine_code(function: Callable[..., Any], arguments: tuple[Any, ...]) -> MachineCode:
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    types = tuple(map(numba.typeof, arguments))
    dispatcher.compile(types)
    translated = dispatcher.overloads[types]
    module = llvm.parse_assembly(translated.library.get_llvm_str())
    module.get_function(translated.fndesc.mangled_name).name = ENTRY
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != ENTRY:
            value.linkage = "internal"
    machine = target_machine()
    _optimise(module, machine)
    # A later process has the C library, but none of numba's helpers, and no array at the same address.
    needed = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    lacking = [name for name in needed if not name.startswith("llvm.") and not hasattr(ctypes.pythonapi, name)]
    if lacking or translated.library.has_dynamic_globals:
        raise TypeError(f"{function.__name__} cannot run without numba: it uses {lacking or 'a large global array'}")
    return MachineCode(machine.emit_object(module), str(numba.types.unliteral(translated.signature.return_type)))


def _optimise(module: Any, machine: Any) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_unrolling = False
    tuning.slp_vectorization = True  # Like steps for A and B then share one division.
    llvm.set_option("", f"-inline-threshold={_INLINED_COST}")  # It holds for the whole process.
    try:
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
    finally:
        llvm.set_option("", f"-inline-threshold={_USUAL_INLINED_COST}")
