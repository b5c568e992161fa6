"""The new is safe before the old goes, and only the right thing goes."""

import errno
import shutil
from pathlib import Path

import pytest

from pipeline.jobs.ingest import run as ingest
from pipeline.jobs.ingest import task as ingest_task
from pipeline.lake.connection import connect
from pipeline.report.text.sweep_summary import SweepSummary
from tests.lake import scenes
from tests.lake.scenes import SWEEP, run, seen, write_inputs
from tests.readers.traces import writers

WRITE_FILES = SweepSummary.write_files
OUTSIDE = "sweep c.csv --backend npusim --top 2"


@pytest.fixture(autouse=True)
def trace(npupipe, monkeypatch):
    scenes.quick(monkeypatch)
    return write_inputs()


def column(query):
    return [row[0] for row in connect("lake").sql(query).fetchall()]


@pytest.mark.parametrize("fault", ["truncated", "unseen by the worker"])
def test_a_launch_that_cannot_be_read_keeps_its_stored_run(npupipe, trace, monkeypatch, fault):
    run("ingest in/a")
    old = seen()
    write_inputs(3)
    if fault == "truncated":
        trace.write_bytes(trace.read_bytes()[:-100])
    else:
        monkeypatch.setattr(ingest, "ingest_batch", lambda *task: trace.unlink() or ingest_task.ingest_batch(*task))
    outcome = npupipe("ingest", "in/a", "--replace")
    assert seen() == old
    assert (outcome.code, "its stored run stays" in outcome.err) == (1, True)


@pytest.mark.parametrize("is_run_again", [False, True])
def test_what_is_left_of_a_launch_does_not_replace_the_whole(npupipe, trace, is_run_again):
    other = writers.write_npusim(Path("in/a"), writers.cube_kernel(2), core=1)
    run("ingest in/a")
    other.unlink()
    if is_run_again:
        write_inputs(3)
    outcome = npupipe("ingest", "in/a", "--replace")
    assert column("SELECT DISTINCT core FROM events ORDER BY 1") == ([0] if is_run_again else [0, 1])
    assert (outcome.code, f"{other} is gone" in outcome.err) == ((0, False) if is_run_again else (1, True))


def test_a_stopped_ingest_resumes_and_names_what_goes(npupipe, monkeypatch):
    run("ingest in")
    old, [old_id] = seen(), column("SELECT run_id FROM runs WHERE origin LIKE '%/in/a%'")
    write_inputs(3)

    def read_and_stop(*task):
        ingest_task.ingest_batch(*task)
        raise OSError("stopped")

    monkeypatch.setattr(ingest, "ingest_batch", read_and_stop)
    assert (run("ingest in --replace"), seen()) == (2, old)
    outcome = npupipe("ingest", "in", "--replace")  # It would stop again if it read anything.
    assert (outcome.code, f"run {old_id}" in outcome.err, "timings of" in outcome.err) == (0, True, True)
    assert column("SELECT count(*) FROM events WHERE op = 'MMAD' GROUP BY run_id ORDER BY 1") == [1, 3]


def test_pruned_events_are_stored_again(npupipe):
    run("ingest in")
    whole = seen()
    run("prune --name in")
    again = npupipe("ingest", "in")
    assert (run("ingest in/a --name in --replace"), run("analyze")) == (0, 0)
    assert column("SELECT bound FROM run_metrics ORDER BY 1") == ["again", "first"]
    assert run("ingest in --replace") == 0
    assert all(seen()[table] == whole[table] for table in ("events", "runs"))
    assert column("SELECT pruned_at FROM sweeps") == [None]
    assert "--replace stores them again" in again.err


@pytest.mark.parametrize(("fault", "code"), [("stopping", 2), ("failing", 1)])
def test_the_old_sweep_and_its_jobs_stay_until_the_new_one_is_whole(npupipe, monkeypatch, fault, code):
    jobs = scenes.outside_simulator(monkeypatch)
    run(OUTSIDE)
    old, count = seen(), jobs.count

    def outputs():
        return sorted(int(Path(folder, "output").read_text()) for folder in column("SELECT origin FROM runs"))

    setattr(jobs, fault, [2 * count])
    assert (run(f"{OUTSIDE} --replace"), seen(), outputs()) == (code, old, [*range(1, count + 1)])
    outcome = npupipe(*OUTSIDE.split(), "--replace")
    assert (outcome.code, f"output of its {count} jobs" in outcome.err) == (0, True)
    assert (seen(), outputs()) == (old, [*range(count + 1, 2 * count), 2 * count + 1])


def test_replace_takes_only_what_this_command_made(npupipe, monkeypatch):
    scenes.outside_simulator(monkeypatch)
    shutil.copy("c.csv", "t.csv")
    Path("in/c.csv").write_text("m,n,k\n32,32,32\n")
    for command in ("ingest in/t.csv", OUTSIDE):
        run(command)
    old = seen()
    assert run("sweep t.csv --name t --replace") == 2
    for source in ("t.csv", "c.csv", "in/c.csv"):
        assert run(f"sweep {source} --top 0 --replace") == 0
    assert seen(sweeps=["c", "t"]) == old
    assert column("SELECT sweep FROM sweeps ORDER BY 1") == ["c", "c-2", "c-3", "t", "t-2"]


@pytest.mark.parametrize("command", [SWEEP, "ingest in --name c"])
def test_a_folder_that_is_no_lake_is_not_adopted(command):
    (mine := Path("mine/events/sweep=c/0123456789abcdef.parquet")).parent.mkdir(parents=True)
    mine.touch()
    assert run(f"{command} --lake mine") == 2
    assert [path for path in Path("mine").rglob("*") if path.is_file()] == [mine]


def test_the_users_files_in_a_lake_are_never_deleted():
    run(SWEEP)
    Path("lake/_jobs/c").mkdir(parents=True)
    mine = [Path("lake", name) for name in ("events/sweep=c/mine.parquet", "runs/sweep=c/notes.txt", "_jobs/c/a.sh")]
    for path in mine:
        path.write_text("mine")
    for command in (SWEEP, f"{SWEEP} --replace", "prune --name c", "prune --name c --whole"):
        assert (run(command), all(path.exists() for path in mine)) == (0, True)
    assert seen() == {}


@pytest.mark.parametrize("options", ["", "--whole"])
@pytest.mark.parametrize("has_inodes", [True, False])
def test_prune_frees_a_full_disk(monkeypatch, options, has_inodes):
    run(SWEEP)
    [events] = Path("lake/events").glob("*/*")
    for folder in () if has_inodes else ("_staging", "_changes"):
        shutil.rmtree(Path("lake", folder), ignore_errors=True)

    def mkdir(path, *arguments, real=Path.mkdir, **flags):
        if not path.exists() and (has_inodes or events.exists()):  # With inodes, the disk fills again at once.
            raise OSError(errno.ENOSPC, "No space left on device")
        real(path, *arguments, **flags)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "mkdir", mkdir)
        assert (run(f"prune --keep 0 {options}"), events.exists()) == (0, False)
    assert column("SELECT events_stored OR pruned_at IS NULL FROM runs, sweeps") == ([] if options else [False])


def test_a_trace_is_not_exported_over_its_source(trace):
    run("ingest in/a")
    before, [run_id] = trace.read_bytes(), column("SELECT run_id FROM runs")
    assert (run(f"trace {run_id} -o {trace}"), trace.read_bytes()) == (2, before)


def test_a_sweep_that_was_deleted_by_hand_leaves_no_damage():
    run("ingest in")
    for folder in Path("lake").glob("[a-z]*/sweep=in"):
        shutil.rmtree(folder)
    assert (run("ingest in/t.csv --name in"), column("SELECT complete FROM sweeps")) == (0, [True])


def test_a_name_of_60_chinese_characters(monkeypatch):
    monkeypatch.setattr(SweepSummary, "write_files", WRITE_FILES)
    name = "夜间测试\uff0c" * 12
    for command in (f"{SWEEP} --name {name}", f"{SWEEP} --name {name} --replace", f"prune --name {name}"):
        assert run(command) == 0
    assert column("SELECT sweep FROM runs") == [name]
