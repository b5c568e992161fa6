"""Where compiled code is kept, how it gets there after an install, and when it is removed."""

import logging
import os
import pickle
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, Popen
from threading import Thread
from typing import Any, TypeVar

from pipeline.short_hash import short_hash
from pipeline.source_digest import PACKAGE, source_digest

WarmUp = Callable[[], None]
Code = TypeVar("Code")

UNUSED_DAYS = 30
COMMON_SOURCE = ("jit.py", "compiler.py", "machine_code.py", "events.py", "hardware", "bmm")
_LAYERS = {"bmm": "model", "sim": "simulator", "calibration": "fit", "deploy": "dispatch rules and exports"}
_FOLDER = re.compile(f"({'|'.join(_LAYERS)})-[0-9a-f]{{16}}")
_OWN_FILE = re.compile(r".*\.(code|nbi|nbc|lock|done|user)|precompiled")
# numba would optimise a function again for each of its callers, and compiler.py does it once for all.
_QUICK_COMPILE = {"NUMBA_OPT": "0", "NUMBA_LOOP_VECTORIZE": "0", "NUMBA_LLVM_REFPRUNE_PASS": "0"}

_unfinished: list[WarmUp] = []  # What this process left to the background.

log = logging.getLogger("npupipe")


def layer_of(function: Callable[..., Any]) -> str:
    return function.__module__.split(".")[1]


def cache_folder(layer: str) -> Path:
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or cache_home / "npupipe").absolute()
    code = source_digest(*COMMON_SOURCE, *(() if layer == "bmm" else ("sim", layer)))
    return root / f"{layer}-{short_hash(code, sys.version_info[:2])}"


def can_cache(layer: str) -> bool:
    folder = cache_folder(layer)
    return os.access(next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK)


def cached(function: Callable[..., Any], key: object, compile_now: Callable[[], Code]) -> Code:
    """The function's code for this key, from the cache if it is there and whole."""
    layer = layer_of(function)
    folder = cache_folder(layer)
    path = folder / f"{function.__module__.rpartition('.')[2]}.{function.__name__}-{short_hash(key)}.code"
    try:
        code: Code = pickle.loads(zlib.decompress(path.read_bytes()))  # zlib is here for its checksum.
    except (OSError, zlib.error):
        announce(layer)
        code = compile_now()
        with suppress(OSError):  # Without a cache, every process compiles.
            folder.mkdir(parents=True, exist_ok=True)
            temporary = folder / f"{os.urandom(8).hex()}.code"
            temporary.write_bytes(zlib.compress(pickle.dumps(code), 0))
            temporary.replace(path)
    with suppress(OSError):
        mark_as_used(folder)
    return code


@cache
def mark_as_used(folder: Path) -> None:
    """Removes the folders that only this install's earlier code used, and those that nobody has used for long.

    Several installs may share the cache, so each leaves a file of its own in the folders that it uses.
    """
    mark = f"{short_hash(PACKAGE, sys.prefix)}.user"
    with suppress(OSError):  # The disk may be full.
        (folder / mark).touch()
    for other in folder.parent.iterdir():
        if other == folder or not (name := _FOLDER.fullmatch(other.name)) or other.is_symlink():
            continue
        with suppress(OSError):  # Another process is at it too, or the folder holds somebody else's file.
            files = [path for path in other.iterdir() if _OWN_FILE.fullmatch(path.name)]
            users = [path.name for path in files if path.suffix == ".user"]
            is_replaced = folder.name.startswith(name[1]) and mark in users
            last_use = max(path.stat().st_mtime for path in files or [other])
            if (is_replaced and users == [mark]) or time.time() - last_use > UNUSED_DAYS * 86_400:
                for path in files:
                    path.unlink()
                other.rmdir()
            elif is_replaced:
                (other / mark).unlink()


def announce(layer: str) -> None:
    if not cache_folder(layer).exists():
        log.info("Compiling the %s; only the first run after an install does this.", _LAYERS.get(layer, "model"))


@contextmanager
def precompiling(*warm_ups: WarmUp) -> Iterator[None]:
    """Fills a cold cache during the block: each function, all of one layer, runs in a process of its own."""
    missing = _missing(warm_ups)
    if missing:
        announce(layer_of(missing[0]))
    with ExitStack() as stack:
        # If one fails, this process compiles that part itself and meets the error then.
        children = [stack.enter_context(_start(warm_up)) for warm_up in missing]
        try:
            yield
        except BaseException:
            for child in children:
                child.kill()
            raise
    _unfinished.clear()


def compile_in_background(*warm_ups: WarmUp) -> None:
    """The same with no wait, for a job that is over sooner in plain Python. The processes may outlive this one."""
    if _unfinished:
        return
    _unfinished.extend(warm_up for warm_up in warm_ups if not is_compiled(warm_up))
    missing = _missing(warm_ups)
    if missing:
        log.info("Compiling the model in the background, once, so that later runs are quicker.")
    for warm_up in missing:
        Thread(target=_start(warm_up, start_new_session=True).wait, daemon=True).start()


def is_unfinished() -> bool:
    return not all(map(is_compiled, _unfinished))


def is_compiled(warm_up: WarmUp) -> bool:
    return _done_file(warm_up).exists()


def fill(warm_up: WarmUp) -> None:
    """Runs in a process of its own. If another is compiling the same, this one only waits for it."""
    import locket

    done = _done_file(warm_up)
    done.parent.mkdir(parents=True, exist_ok=True)
    with locket.lock_file(str(done.with_suffix(".lock"))):
        if not done.exists():
            warm_up()
            done.touch()


def _done_file(warm_up: WarmUp) -> Path:
    return cache_folder(layer_of(warm_up)) / f"{warm_up.__name__}.done"


def _missing(warm_ups: tuple[WarmUp, ...]) -> list[WarmUp]:
    return [warm_up for warm_up in warm_ups if not is_compiled(warm_up) and can_cache(layer_of(warm_up))]


def _start(warm_up: WarmUp, **options: Any) -> "Popen[bytes]":
    program = f"import gc; gc.disable(); from {warm_up.__module__} import {warm_up.__name__} as warm_up; "
    program += f"from {__name__} import fill; fill(warm_up)"
    environment = os.environ | _QUICK_COMPILE | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), DEVNULL)
    return Popen([sys.executable, "-P", "-c", program], env=environment, **streams, **options)
