"""Runs one body of code either as plain Python or compiled by numba, and holds the policy: when and how.

Importing numba and loading its cache takes longer than modelling a few cases, so nothing here touches numba
until `compiled` is called.
"""

from collections.abc import Callable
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

_MOST_INLINED_LINES = 12  # Of the model. Inlining longer functions costs more compile time than it is worth.

_unregistered: list[tuple[Callable[..., Any], bool]] = []  # With whether it must be inlined.
_compiled: dict[Callable[..., Any], Any] = {}
_compiling = Lock()
# A division by zero cannot happen in checked plans, and testing for one slows every formula.
# Compiled code allocates nothing, so it needs no reference counting either, which costs the engine most of its speed.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def jitable(function: Function) -> Function:
    """Marks a plain function as callable from compiled code."""
    _unregistered.append((function, False))
    return function


def inlined(function: Function) -> Function:
    """The same, for a function with one caller and large arguments, which are slow to pass."""
    _unregistered.append((function, True))
    return function


def _is_small(function: Callable[..., Any]) -> bool:
    lines = {line for *_, line in function.__code__.co_lines()}
    return compile_cache.layer_of(function) != "sim" and len(lines) <= _MOST_INLINED_LINES


def _compile(function: Callable[..., Any]) -> Any:
    import numba
    from numba.extending import register_jitable

    while _unregistered:
        callee, must_inline = _unregistered.pop()
        register_jitable(forceinline=must_inline or _is_small(callee), **_OPTIONS)(callee)
    layer = compile_cache.layer_of(function)
    compile_cache.announce(layer)
    config: Any = numba.config
    previous, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{compile_cache.__name__}.CacheLocator"
    try:
        cached = compile_cache.can_cache(layer)
        # Inlining speeds the engine by a third.
        return numba.njit(cache=cached, nogil=True, forceinline=layer == "sim", **_OPTIONS)(function)
    finally:
        config.CACHE_LOCATOR_CLASSES = previous


def compiled(function: Function) -> Function:
    """The numba version of an entry point, cached on disk. It may call any `jitable` function."""
    with _compiling:
        if function not in _compiled:
            _compiled[function] = _compile(function)
    return cast(Function, _compiled[function])


def is_many(count: int, many: int) -> bool:
    """Whether a job of this size is worth the wait for the compiled model."""
    return count > many * (COMPILES_PER_LOAD if compile_cache.is_unfinished() else 1)


def compiled_if(worthwhile: bool, function: Function) -> Function:
    """The plain function for a small job, unless this process has its compiled version already."""
    if worthwhile or function in _compiled:
        return compiled(function)
    return cast(Function, lambda *arguments: function(*map(quick_to_read, arguments)))
