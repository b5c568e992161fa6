"""Runs one body of code either as plain Python or compiled by numba, and holds the policy: when and how.

Only a process that has to compile imports numba, and only one that runs compiled code imports LLVM.
"""

import os
from collections.abc import Callable, Hashable
from functools import partial
from threading import Lock
from typing import Any, TypeVar, cast

from pipeline import compile_cache
from pipeline.records import quick_to_read

Function = TypeVar("Function", bound=Callable[..., Any])

# Above these sizes, loading the compiled code is quicker than running the plain code.
MANY_CASES = 6
MANY_RANGES = 24
MANY_PLANS = 200
MANY_INSTRUCTIONS = 10_000
COMPILES_PER_LOAD = 40  # Compiling takes about this many times as long as loading.

_unregistered: list[Callable[..., Any]] = []
_compiled: dict[Callable[..., Any], dict[Hashable, Any]] = {}  # By the kinds of its arguments.
_compiling = Lock()


def jitable(function: Function) -> Function:
    """Marks a plain function as callable from compiled code."""
    _unregistered.append(function)
    return function


def quotient(value: int, divisor: int) -> int:
    """`//` where neither is negative, which spares compiled code the rounding of negative results."""
    return value // divisor


def _load(function: Callable[..., Any], arguments: tuple[Any, ...], kinds: tuple[tuple[Any, ...], ...]) -> Any:
    from pipeline.machine_code import Loaded, MachineCode, processor

    def compile_now() -> MachineCode:
        from pipeline import compiler

        while _unregistered:
            compiler.register(_unregistered.pop())
        return compiler.machine_code(function, arguments)

    key = [(dtype.descr, *rest) for dtype, *rest in kinds], processor()  # Equal dtypes may print differently.
    return Loaded(compile_cache.cached(function, key, compile_now), arguments)


def _plain(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Callable[[], Any]:
    return partial(function, *map(quick_to_read, arguments))


def bound(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """A call of the compiled function that is quick to repeat, with whatever the arrays hold by then."""
    from pipeline.machine_code import kind_of

    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        return _plain(function, arguments)
    kinds = tuple(map(kind_of, arguments))
    if kinds not in _compiled.get(function, ()):
        with _compiling:
            if kinds not in _compiled.setdefault(function, {}):
                _compiled[function][kinds] = _load(function, arguments, kinds)
    return cast(Callable[[], Any], _compiled[function][kinds].bound(arguments))


def compiled(function: Function) -> Function:
    """The compiled version of an entry point, cached on disk.

    It may call any `jitable` function, takes arrays and numbers, and returns a number or nothing.
    """
    return cast(Function, lambda *arguments: bound(function, *arguments)())


def is_many(count: int, many: int) -> bool:
    """Whether a job of this size is worth the wait for the compiled model."""
    return count > many * (COMPILES_PER_LOAD if compile_cache.is_unfinished() else 1)


def compiled_if(worthwhile: bool, function: Function) -> Function:
    """The plain function for a small job, unless this process has its compiled version already."""
    if worthwhile or function in _compiled:
        return compiled(function)
    return cast(Function, lambda *arguments: _plain(function, arguments)())
