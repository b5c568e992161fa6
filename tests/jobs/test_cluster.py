import os
import time

import psutil
import pytest

from pipeline.errors import InputError
from pipeline.jobs.cluster import TaskFailure, _code_version, _worker_problem, open_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with open_cluster(2, None, tmp_path_factory.mktemp("lake")) as cluster:
        yield cluster


def test_an_error_or_a_crash_fails_only_its_own_item(cluster):
    def task(number):
        if number == 2:
            os._exit(1)
        return 12 // number

    results = dict(cluster.map(task, range(5)))
    assert "died" in results.pop(2).error
    assert results == {0: TaskFailure("ZeroDivisionError: integer division or modulo by zero"), 1: 12, 3: 4, 4: 3}


def test_no_more_than_the_limit_is_in_flight(cluster):
    def task(_):
        started = time.monotonic()
        time.sleep(0.02)
        return started, time.monotonic()

    spans = sorted(span for _, span in cluster.map(task, range(4), limit=1))
    assert all(spans[index][1] <= spans[index + 1][0] for index in range(3))


def test_a_full_disk_stops_the_map(cluster):
    def task(_):
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        list(cluster.map(task, range(9)))


def test_a_worker_must_see_the_drivers_file_in_the_lake(tmp_path):
    assert "shared file system" in _worker_problem(_code_version(), tmp_path / "probe")
    (tmp_path / "probe").touch()
    assert _worker_problem(_code_version(), tmp_path / "probe") == ""


def test_nothing_listens_beyond_loopback(cluster):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes if process.status() != "zombie" for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("workers", "scheduler", "cause"), [(2, "a.json", "not both"), (None, "a.json", "no such file")]
)
def test_bad_cluster_options_are_refused(tmp_path, workers, scheduler, cause):
    with pytest.raises(InputError, match=cause), open_cluster(workers, scheduler, tmp_path):
        pass
