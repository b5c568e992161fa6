"""A damaged file stops only its own sweep, and the message's remedy mends it."""

import re
import shutil
from contextlib import chdir
from itertools import cycle, product
from pathlib import Path

import pytest

from pipeline.analysis.derive import analyze_runs
from pipeline.lake.damage import find_damage
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.tables.registry import TABLES
from tests.jobs.in_process import analyse_with
from tests.lake import scenes
from tests.lake.scenes import SWEEP, run, seen

COMMANDS = {"sweep": SWEEP, "ingest": "ingest in", "analyze": "analyze", "calibrate": "calibrate --folds 0"}


def zero(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 64] = bytes(64)
    data[8:72] = bytes(64)
    path.write_bytes(data)


HARMS = {"empty": lambda path: path.write_bytes(b""), "damaged": zero, "missing": Path.unlink}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The sweeps bad and in, and then good and best. The remedies get the analyses that these had."""
    with chdir(folder := tmp_path_factory.mktemp("made")), pytest.MonkeyPatch.context() as patch:
        scenes.without_waste(patch)
        known = {}

        def remembered(connection, tables, *rest, **options):
            key = tuple(sorted(tables["runs"]["run_id"].to_pylist()))
            return known.get(key) or known.setdefault(key, analyze_runs(connection, tables, *rest, **options))

        analyse_with(patch, remembered)
        scenes.write_inputs()
        for command in (
            f"{SWEEP} --name bad",
            "ingest in",
            "calibrate --folds 0",
            *(f"{SWEEP} --name {n}" for n in ("good", "best")),
        ):
            assert run(command) == 0
        shutil.copytree("lake", "whole")
        yield folder


@pytest.fixture
def harm(made, npupipe, monkeypatch):
    monkeypatch.chdir(made)
    shutil.rmtree("lake")
    shutil.copytree("whole", "lake")

    def harm(state, sweep, *tables):
        paths = [path for table in tables for path in Path("lake", table, f"sweep={sweep}").iterdir()]
        for path in paths:
            HARMS[state](path)
        return [str(path) for path in paths]

    return harm


def check_remedy(npupipe, harm, state, sweep, table):
    [path] = harm(state, sweep, table)
    outcome = npupipe("sql", f"FROM {table} WHERE sweep = '{sweep}'")
    assert (outcome.code, f"is {state}: {Path(path).absolute()}" in outcome.err) == (2, True)
    command, options = re.search(r"copy, or .*?`npupipe (\w+)(?:` command with `| )(.+?)`", outcome.err).groups()
    assert run(f"{COMMANDS[command]} {options}") == 0, outcome.err


def stored_files():
    return [
        (sweep, table) for table in TABLES for sweep in ("bad", "in") if Path("lake", table, f"sweep={sweep}").exists()
    ]


def test_every_file_is_missed(harm):
    assert {table for _, table in stored_files()} == TABLES.keys() - {"stretches"}  # Only long runs have these.
    for (sweep, table), state in product(stored_files(), HARMS):
        [path] = harm(state, sweep, table)
        found = find_damage(Snapshot(Path("lake")), sweep, TABLES)
        assert [(damage.path, damage.state) for damage in found] == [(path, state)]
        shutil.copy2(path.replace("lake", "whole", 1), path)


def test_each_remedy_works(npupipe, harm):
    """`make bench` tries every table in every state."""
    whole = seen()
    files = [("bad", table) for table in ("events", "sweeps", "bubbles")]
    files += [("in", table) for table in ("runs", "measurements", "sweeps", "calibration_fits")]
    for file, state in zip(files, cycle(HARMS)):
        check_remedy(npupipe, harm, state, *file)
    assert seen() == whole


@pytest.mark.parametrize(("state", "has_index"), [("empty", True), ("damaged", False), ("missing", False)])
def test_other_sweeps_work_and_the_damaged_one_can_be_deleted(npupipe, harm, state, has_index):
    if not has_index:
        shutil.rmtree("lake/_index", ignore_errors=True)
    harm(state, "bad", "sweeps", "runs", "recommendations")
    for command in ("report", "compare good best", "diagnose c2", "prune --name bad --whole"):
        assert run(command) == 0, command
    assert list(Path("lake").glob("*/sweep=bad")) == []


@pytest.mark.parametrize("has_index", [True, False])
def test_nothing_passes_for_whole(npupipe, harm, has_index):
    if not has_index:
        shutil.rmtree("lake/_index", ignore_errors=True)
    for state, sweep in (("missing", "bad"), ("damaged", "good")):
        [path] = harm(state, sweep, "events")
        outcome = npupipe("trace", "c2", "--name", sweep)
        assert (outcome.code, path in outcome.err, outcome.err.count("\n")) == (2, True, 1)
    [path] = harm("missing", "best", "runs")
    outcome = npupipe("sql", "nights", "--format", "csv")
    assert (outcome.code, "best,sweep,false" in outcome.out, path in outcome.err) == (1, True, True)


def test_a_batch_that_lost_its_runs_file_is_kept_for_its_return(harm):
    whole = seen()
    [path] = harm("missing", "in", "runs")
    assert run("ingest in") == 2
    shutil.copy(path.replace("lake", "whole", 1), path)
    assert seen() == whole
