"""Runs one body of code either as plain Python or compiled by numba, and holds the policy: when, how and where.

Importing numba and loading its cache takes longer than modelling a few cases, so nothing here touches numba
until `compiled` is called.
"""

import hashlib
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import Any, TypeVar, cast

from pipeline.records import quick_to_read

Function = TypeVar("Function", bound=Callable[..., Any])

# Above these sizes, loading the compiled code is quicker than running the plain code.
MANY_CASES = 6
MANY_RANGES = 24
MANY_PLANS = 200
MANY_INSTRUCTIONS = 10_000

_unregistered: list[tuple[Callable[..., Any], dict[str, Any]]] = []
_compiled: dict[Callable[..., Any], Any] = {}
_PACKAGE = Path(__file__).parent
# A division by zero cannot happen in checked plans, and testing for one slows every formula.
# Compiled code allocates nothing, so it needs no reference counting either, which costs the engine most of its speed.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
# This is branchy scalar code, which a higher level only takes longer to compile.
_QUICK_COMPILE = {"NUMBA_OPT": "1", "NUMBA_LOOP_VECTORIZE": "0", "NUMBA_LLVM_REFPRUNE_PASS": "0"}


def jitable(function: Function) -> Function:
    """Marks a plain function as callable from compiled code."""
    _unregistered.append((function, _OPTIONS))
    return function


def inlined(function: Function) -> Function:
    """The same, for a function with one caller and large arguments, which are slow to pass."""
    _unregistered.append((function, _OPTIONS | {"forceinline": True}))
    return function


@cache
def source_digest(*parts: str) -> str:
    """Identifies the code in these folders and files of the package."""
    digest = hashlib.sha256()
    for part in parts:
        for path in [_PACKAGE / part] if part.endswith(".py") else sorted((_PACKAGE / part).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _layer(function: Callable[..., Any]) -> str:
    return function.__module__.split(".")[1]


def _cache_folder(layer: str) -> Path:
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or cache_home / "npupipe")
    return root / f"{layer}-{source_digest('jit.py', 'events.py', 'hardware', 'bmm', layer)}"


def _can_cache(layer: str) -> bool:
    folder = _cache_folder(layer)
    return os.access(next(path for path in (folder, *folder.absolute().parents) if path.exists()), os.W_OK)


class CacheLocator:
    """Tells numba to cache by the content of all our source. Its own locators see only the entry point's file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._folder = _cache_folder(_layer(function))

    @classmethod
    def from_function(cls, function: Callable[..., Any], _file: str) -> "CacheLocator":
        return cls(function)

    def ensure_cache_path(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        return str(self._folder)

    def get_source_stamp(self) -> str:
        return self._folder.name

    def get_disambiguator(self) -> str:
        return "0"


def _announce(layer: str) -> None:
    if not _cache_folder(layer).exists():
        logging.getLogger("npupipe").info(
            "Compiling the %s; only the first run after an install does this.",
            "simulator" if layer == "sim" else "model",
        )


def _compile(function: Callable[..., Any]) -> Any:
    import numba
    from numba.extending import register_jitable

    while _unregistered:
        callee, options = _unregistered.pop()
        register_jitable(**options)(callee)
    layer = _layer(function)
    _announce(layer)
    config: Any = numba.config
    previous, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{__name__}.CacheLocator"
    try:
        # Inlining speeds the engine by a third; in the model it costs more compile time than it is worth.
        return numba.njit(cache=_can_cache(layer), nogil=True, forceinline=layer == "sim", **_OPTIONS)(function)
    finally:
        config.CACHE_LOCATOR_CLASSES = previous


@contextmanager
def precompiling(*warm_ups: Callable[[], None]) -> Iterator[None]:
    """Fills a cold cache during the block: each function, all of one layer, runs in a process of its own."""
    layer = _layer(warm_ups[0])
    done = _cache_folder(layer) / "precompiled"
    if done.exists() or not _can_cache(layer):
        yield
        return
    _announce(layer)
    environment = os.environ | _QUICK_COMPILE | {"PYTHONPATH": os.pathsep.join(sys.path)}
    programs = [f"import gc; gc.disable(); from {f.__module__} import {f.__name__} as run; run()" for f in warm_ups]
    with ExitStack() as stack:
        # If one fails, this process compiles that part itself and meets the error then.
        children = [
            stack.enter_context(Popen([sys.executable, "-P", "-c", program], env=environment, stderr=DEVNULL))
            for program in programs
        ]
        try:
            yield
        except BaseException:
            for child in children:
                child.kill()
            raise
    if done.parent.exists() and not any(child.returncode for child in children):
        done.touch()


def compiled(function: Function) -> Function:
    """The numba version of an entry point, cached on disk. It may call any `jitable` function."""
    if function not in _compiled:
        _compiled[function] = _compile(function)
    return cast(Function, _compiled[function])


def compiled_if(worthwhile: bool, function: Function) -> Function:
    """The plain function for a small job, unless this process has its compiled version already."""
    if worthwhile or function in _compiled:
        return compiled(function)
    return cast(Function, lambda *arguments: function(*map(quick_to_read, arguments)))
