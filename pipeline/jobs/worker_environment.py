"""The environment variables that tune local workers, and the way back to the user's own for the programs they start."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# A task needs about the memory that the last one freed, and getting it from the system again takes a tenth of its time.
_KEEP_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
    "MIMALLOC_PURGE_DELAY": "10000",  # Arrow's allocator, and DuckDB's below, in milliseconds.
    "DUCKDB_JE_MALLOC_CONF": "dirty_decay_ms:60000",
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=60000",  # Planning SQL makes and frees many small objects.
}
_CHANGED = (*_ONE_THREAD, *_KEEP_MEMORY, "PYTHONHASHSEED")  # Dask sets the last.
_USERS_VALUES = "NPUPIPE_USERS_VALUES"  # Of those, as JSON.


def worker_environment() -> dict[str, str]:
    users_values = json.dumps({name: os.environ.get(name) for name in _CHANGED})
    return _KEEP_MEMORY | dict(os.environ) | _ONE_THREAD | {_USERS_VALUES: users_values}


def users_environment() -> dict[str, str]:
    environment = dict(os.environ)
    environment |= json.loads(environment.pop(_USERS_VALUES, "{}"))
    return {name: value for name, value in environment.items() if value is not None}


@contextmanager
def environment_kept() -> Iterator[None]:
    """Undoes the block's changes. Libraries read these variables once, on import, and keep the setting for good."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
