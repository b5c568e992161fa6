"""Steps aside give what they would in order."""

import time
from contextlib import closing

import duckdb
import pyarrow as pa
import pytest

from pipeline.analysis import cores
from pipeline.analysis.derive import analyze_runs
from pipeline.analysis.two_threads import Aside, TwoThreadSteps
from pipeline.lake import steps as steps_module
from pipeline.lake.steps import new_connection
from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.launch import read_launch
from tests.readers.traces import writers

FILES = {
    "first/number.sql": "SELECT 1 AS value",
    "later/number.sql": "SELECT 100 AS value",
    "demo/total.sql": "SELECT number.value + given.value AS value FROM number, given",
    "demo/broken.sql": "SELECT error('planted')",
}


@pytest.fixture
def late_thread(monkeypatch):
    run = TwoThreadSteps._run_aside
    monkeypatch.setattr(TwoThreadSteps, "_run_aside", lambda *arguments: time.sleep(0.01) or run(*arguments))


@pytest.fixture
def steps(late_thread, monkeypatch):
    monkeypatch.setattr(steps_module, "read_sql", FILES.get)
    with new_connection(1) as connection:
        with closing(TwoThreadSteps(connection.cursor(), connection.cursor(), {})) as steps:
            yield steps
        assert connection.sql("FROM duckdb_tables()").fetchall() == []


def test_a_step_aside_reads_its_inputs_as_they_were(steps):
    steps.provide({"given": pa.table({"value": [2]})})
    steps.build("first/number", Aside("demo/total"))
    steps.provide({"given": pa.table({"value": [200]})})
    steps.build("later/number")
    assert steps.select("FROM total").to_pylist() == [{"value": 1 + 2}]


def test_its_error_reaches_the_caller(steps):
    with pytest.raises(duckdb.Error, match="planted"):
        steps.rows(Aside("demo/broken"))


def test_the_analysis_is_the_same_in_several_slices(late_thread, tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "SLICE_EVENTS", 1 << 14)
    for core in range(2):
        writers.write_npusim(tmp_path, [*writers.cube_kernel(1900 + core), *writers.vector_kernel()], core=core)
    tables = read_launch(*find_inputs([tmp_path]).launches)
    with new_connection(1) as connection:
        assert analyze_runs(connection, tables, two_threads=True) == analyze_runs(connection, tables)
