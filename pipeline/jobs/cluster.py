"""A Dask cluster, local or the user's own, and the map that isolates failures."""

import logging
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import os
import signal
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pipeline import __version__
from pipeline.errors import InputError
from pipeline.jobs.progress import progress_bar
from pipeline.jobs.worker_environment import environment_kept, worker_environment
from pipeline.lake.layout import create_lake
from pipeline.source_digest import source_digest

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")
Task = Callable[[Any], Any]

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 3600  # A job queue may take long to start the first worker.
_SCHEDULER_WORKERS = 16  # Work for a user's cluster is cut as for this many, since workers come and go.
_LOOPBACK = "127.0.0.1"
_LOCAL_CONFIG = {
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.worker.profile.enabled": False,
    # Nobody reads these checks, which would take 3% of two cores.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.worker.memory.monitor-interval": "60s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.allowed-failures": 1,
    # A task may hold the interpreter for minutes; a dead worker is noticed by its closed connection.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}

log = logging.getLogger("npupipe")


class TaskFailure(NamedTuple):
    """What the map gives for an item whose task raised, or killed every worker that tried it."""

    error: str


_DIED = TaskFailure("every worker that tried it died: a crash, or out of memory")


class Cluster(NamedTuple):
    client: "Client"
    version: str | None  # Of the code, where workers may run another.

    def map(self, function: Task, items: Sequence[Item], limit: int | None = None) -> Iterator[tuple[Item, Any]]:
        """Yields each item with its result as it ends, and runs at most `limit` at once. Jobs use `map_isolating`."""
        blamed = []
        for item, result in self._bounded(function, items, limit):
            if result is _DIED:
                blamed.append(item)
            else:
                yield item, result
        # Dask blames every task that was queued on a dead worker, so each of them is tried alone.
        yield from self._bounded(function, blamed, 1)

    def _bounded(self, function: Task, items: Sequence[Item], limit: int | None) -> Iterator[tuple[Item, Any]]:
        from distributed import KilledWorker

        waiting = list(reversed(items))
        running: dict[Any, Item] = {}
        ended: SimpleQueue[Any] = SimpleQueue()
        try:
            while waiting or running:
                # One spare task hides the round trip. Near the end it would queue behind a long one instead.
                threads = sum(self.client.nthreads().values())
                room = limit or max(1, threads + (len(waiting) > 2 * threads))
                while waiting and len(running) < room:
                    item = waiting.pop()
                    task = partial(attempt, function, item, self.version)
                    future = self.client.submit(task, key=f"npupipe-{uuid.uuid4().hex}")
                    running[future] = item
                    future.add_done_callback(ended.put)
                try:
                    future = ended.get(timeout=5)
                except Empty:
                    self.client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)  # All may have gone for good.
                    continue  # More may have joined.
                try:
                    result = future.result()
                except KilledWorker:
                    result = _DIED
                except CancelledError:
                    raise ConnectionError("lost the connection to the Dask scheduler") from None
                future.release()
                yield running.pop(future), result
        finally:
            for future in running:
                future.release()


def map_isolating(
    cluster: Cluster,
    function: Callable[[Item], Result],
    items: Sequence[Item],
    label: str,
    weight: Callable[[Item], float] = lambda _: 1,
    limit: int | None = None,
    split: Callable[[Item], Sequence[Item]] = lambda _: (),
    undo: Callable[[Item], None] = lambda _: None,
) -> Iterator[tuple[Item, Result | TaskFailure]]:
    """An item that fails is split and its pieces are run, so a failure is given only for one that cannot be split.

    A task must be safe to run twice. An OSError, such as a full disk, is no item's fault, so it stops the map.
    `undo` removes what a failed item has stored, since a worker may die just after its commit.
    """
    while items:
        retries: list[Item] = []
        with progress_bar(label, sum(map(weight, items))) as advance:
            for item, result in cluster.map(function, items, limit):
                advance(weight(item))
                if isinstance(result, TaskFailure):
                    undo(item)
                    if len(pieces := split(item)) > 1:
                        retries += pieces
                        continue
                yield item, result
        items, label = retries, "Isolating failed cases"


def attempt(function: Callable[[Item], Result], item: Item, version: str | None = None) -> Result | TaskFailure:
    """Runs on a worker, which on a user's cluster may have joined after the first check."""
    import pyarrow as pa

    if version and version != _code_version():
        raise InputError(f"a worker joined that runs npupipe {_code_version()}, and this command runs {version}")
    pa.set_cpu_count(1)
    try:
        return function(item)
    except OSError:
        raise
    except Exception as error:
        return TaskFailure(describe(error))


def describe(error: Exception) -> str:
    """One line for the error column."""
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"


def start_early(*preload: str) -> None:
    """Starts the process that local workers are forked from, which imports `preload` once for them all.

    Calling this before the driver's own slow imports lets the two overlap.
    """
    multiprocessing.forkserver.set_forkserver_preload(["pipeline.jobs.worker_setup", "distributed", *preload])
    multiprocessing.resource_tracker.ensure_running()  # Starting it would reset the mask below.
    # Workers inherit the mask, so Ctrl-C reaches only the driver, which stops them in order.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with environment_kept():
            os.environ.update(worker_environment())
            multiprocessing.forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def check_options(workers: int | None, scheduler: str | None) -> None:
    if workers and scheduler:
        raise InputError("give --workers for a local cluster or --scheduler for your own, not both")
    if scheduler is not None and ":" not in scheduler and not Path(scheduler).is_file():
        raise InputError(f"--scheduler {scheduler}: no such file, and not an address such as tcp://HOST:8786")


@contextmanager
def open_cluster(
    workers: int | None, scheduler: str | None, lake: Path, preload: Sequence[str] = (), tasks: int = sys.maxsize
) -> Iterator[Cluster]:
    """A local cluster of at most `tasks` workers that have imported `preload`, or the user's own once it is checked."""
    check_options(workers, scheduler)
    create_lake(lake)
    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(_connect(scheduler))
            _check_workers(client, lake.absolute())
        else:
            # A new worker would run the caller's script again, unless Python takes that script for a package's main.
            main = sys.modules["__main__"]
            stack.callback(setattr, main, "__spec__", main.__spec__)
            main.__spec__ = ModuleSpec("__main__", None)
            start_early(*preload)
            client = stack.enter_context(_local_client(min(worker_count(workers), tasks)))
        yield Cluster(client, _code_version() if scheduler else None)


def worker_count(workers: int | None, scheduler: str | None = None) -> int:
    from dask.system import CPU_COUNT

    return _SCHEDULER_WORKERS if scheduler else workers or CPU_COUNT


@contextmanager
def _local_client(count: int) -> Iterator["Client"]:
    import dask
    from distributed import Client, LocalCluster

    with (
        environment_kept(),  # Dask sets its workers' variables in this process too.
        tempfile.TemporaryDirectory(prefix="npupipe-") as scratch,
        dask.config.set(_LOCAL_CONFIG | {"temporary-directory": scratch}),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            processes=True,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            env=worker_environment(),  # The process that they are forked from may be older than the last change.
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _connect(scheduler: str) -> "Client":
    from distributed import Client

    # It reports a lost scheduler with a traceback, and the map says the same in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        where = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
        return Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {scheduler}: cannot connect: {error}") from None


def _check_workers(client: "Client", lake: Path) -> None:
    if not client.nthreads():
        log.info("Waiting for the scheduler's first worker.")
        client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
    with tempfile.NamedTemporaryFile(dir=lake, prefix=".probe-") as probe:
        answers = client.run(_worker_problem, _code_version(), Path(probe.name), on_error="return")
    for address, problem in answers.items():
        if problem:
            raise InputError(f"worker {address}: {problem}")


def _code_version() -> str:
    return f"{__version__} ({source_digest('')})"


def _worker_problem(version: str, probe: Path) -> str:
    if _code_version() != version:
        return f"it runs npupipe {_code_version()} and this command runs {version}; install the same on both"
    if not probe.exists():
        return f"it does not see the lake at {probe.parent}; put the lake on a shared file system, at the same path"
    try:
        tempfile.TemporaryFile(dir=probe.parent).close()
    except OSError as error:
        return f"it cannot write the lake at {probe.parent}: {error.strerror}"
    return ""
