"""Small lakes, the commands that change them, and what a query sees of them."""

import os
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pyarrow as pa

from pipeline.calibration import calibrate as fitting
from pipeline.cli.main import main
from pipeline.jobs.sweep import setup as sweep_setup
from pipeline.lake.connection import connect
from pipeline.lake.tables.registry import TABLES
from pipeline.report.text.sweep_summary import SweepSummary
from tests.jobs.in_process import analyse_with, sweep_in_process
from tests.readers.traces import writers

TIMINGS = "m,n,k,measured_us,device\n64,64,64,{},Ascend910B2\n"
_VOLATILE = "* EXCLUDE (started_at, finished_at) REPLACE (pruned_at IS NULL AS pruned_at)"


def run(command):
    try:
        main(command.split())
    except SystemExit as stop:
        return stop.code or 0


def without_waste(monkeypatch):
    """No cluster, no waits for the disk, no tables of results, and each fit only once."""
    sweep_in_process(monkeypatch)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for name in ("write_files", "show"):
        monkeypatch.setattr(SweepSummary, name, lambda *_: None)
    fits, fit = {}, fitting.calibrate

    def remembered(lake, dataset, machine, *rest):
        key = dataset, machine.parameter_set
        return fits.get(key) or fits.setdefault(key, fit(lake, dataset, machine, *rest))

    monkeypatch.setattr(fitting, "calibrate", remembered)


def quick(monkeypatch):
    """Two small tables in place of the analysis."""

    def analysed(_, tables, thresholds=None, devices=None):
        rows = pa.table({"run_id": tables["runs"]["run_id"]})
        mark = pa.repeat("again" if thresholds else "first", len(rows))
        return {"run_metrics": rows.append_column("bound", mark), "diagnoses": rows.append_column("title", mark)}

    without_waste(monkeypatch)
    analyse_with(monkeypatch, analysed)


def outside_simulator(monkeypatch):
    """Each job writes its number into its folder. Those in `failing` fail, and those in `stopping` stop the sweep."""
    jobs = SimpleNamespace(count=0, failing=(), stopping=())

    def run_job(fields, run_id, folder, device):
        jobs.count += 1
        if jobs.count in jobs.stopping:
            raise OSError("stopped")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "output").write_text(str(jobs.count))
        outcome = {"status": "failed", "error": "planted"} if jobs.count in jobs.failing else {"status": "ok"}
        return {"runs": pa.Table.from_pylist([outcome | {"total_us": 1.0, "origin": str(folder)}])}

    backend = SimpleNamespace(version="1", max_jobs=1, takes_plan=True, emits_kernels=False, run=run_job)
    monkeypatch.setattr(sweep_setup, "prepare_backend", lambda *_: backend)
    return jobs


def write_inputs(steps=2):
    """`steps` changes the case, the launch in/a and the timings, but not the launch in/b."""
    Path("c.csv").write_text(f"case_id,m,n,k\nc{steps},64,64,{64 * steps}\n")
    trace = writers.write_npusim(Path("in/a"), writers.cube_kernel(steps))
    writers.write_npusim(Path("in/b"), writers.cube_kernel(1))
    Path("in/t.csv").write_text(TIMINGS.format(steps))
    Path("wide.toml").write_text("short_gap_ticks = 100000\nissue_gap_ticks = 50000\nlong_gap_ticks = 200000\n")
    return trace


def seen(tables=None, sweeps=None):
    """The rows of each table that has any."""
    names = tables or TABLES.keys() & {path.parts[-3] for path in Path("lake").glob("**/sweep=*/*.parquet")}
    with connect("lake", sweeps, names, threads=1) as connection:
        queries = {name: f"SELECT {_VOLATILE if name == 'sweeps' else '*'} FROM {name} ORDER BY ALL" for name in names}
        return {name: repr(rows) for name, query in queries.items() if (rows := connection.execute(query).fetchall())}


class Change(NamedTuple):
    before: tuple[str, ...]  # Commands that make the lake. The inputs change after them.
    command: str


SWEEP = "sweep c.csv --top 0"
CHANGES = {
    "sweep": Change((SWEEP,), f"{SWEEP} --replace"),
    "ingest": Change(("ingest in",), "ingest in --replace"),
    "analyze": Change((SWEEP,), "analyze --thresholds wide.toml"),
    "calibrate": Change(("ingest in/t.csv", "calibrate --folds 0"), "calibrate --folds 0 --params theory -o p.toml"),
    "prune": Change((SWEEP,), "prune --keep 0"),
    "prune_whole": Change(("ingest in/t.csv", SWEEP), "prune --name latest --whole"),
}


def prepare(change):
    write_inputs()
    for command in change.before:
        assert run(command) == 0
    write_inputs(3)


def at_each_step(monkeypatch, act):
    """Calls `act` before every rename and unlink."""
    for name in ("rename", "replace", "unlink"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *paths, real=real, **options: act() or real(*paths, **options))


def check_after_kill(change, old, new, caplog):
    """Returns whether the change had taken effect."""
    caplog.clear()
    state = seen()
    assert state in (old, new)
    assert "lacks rows" not in caplog.text
    assert (run(change.command), seen()) == (0, new)
    return state == new
