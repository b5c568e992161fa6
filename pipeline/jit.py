"""Runs one body of code either as plain Python or compiled by numba.

Importing numba and loading its cache takes longer than modelling a few cases, so nothing here touches numba
until `compiled` is called.
"""

import hashlib
import logging
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_unregistered: list[Callable[..., Any]] = []
_compiled: dict[Callable[..., Any], Any] = {}
_PACKAGE = Path(__file__).parent
# A division by zero cannot happen in checked plans, and testing for one slows every formula.
# Compiled code allocates nothing, so it needs no reference counting either, which costs the engine most of its speed.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def jitable(function: Function) -> Function:
    """Marks a plain function as callable from compiled code."""
    _unregistered.append(function)
    return function


@cache
def source_digest(*folders: str) -> str:
    """Identifies the code in these folders of the package."""
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted((_PACKAGE / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _compile(function: Callable[..., Any]) -> Any:
    import numba
    from numba.extending import register_jitable

    while _unregistered:
        register_jitable(**_OPTIONS)(_unregistered.pop())
    # numba's cache sees edits only in the entry point's own file, so each state of the source gets its own folder.
    layer = function.__module__.split(".")[1]
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or cache_home / "npupipe")
    folder = root / f"{layer}-{source_digest('hardware', layer)}"
    if not folder.exists():
        logging.getLogger("npupipe").info(
            "Compiling the %s; only the first run after an install does this.",
            "simulator" if layer == "sim" else "model",
        )
    config: Any = numba.config
    previous, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        # Inlining speeds the engine by a third; in the model it costs more compile time than it is worth.
        return numba.njit(cache=True, nogil=True, forceinline=layer == "sim", **_OPTIONS)(function)
    finally:
        config.CACHE_DIR = previous


def compiled(function: Function) -> Function:
    """The numba version of an entry point, cached on disk. It may call any `jitable` function."""
    if function not in _compiled:
        _compiled[function] = _compile(function)
    return cast(Function, _compiled[function])


def compiled_if(worthwhile: bool, function: Function) -> Function:
    """The plain function for a small job, unless this process has its compiled version already."""
    return compiled(function) if worthwhile or function in _compiled else function
