"""What release 0.1.0 wrote opens whole. The figures here are those that it printed."""

import json
import shutil
import tomllib
from pathlib import Path

import pyarrow.dataset as ds
import pytest

import pipeline
from pipeline.hardware.machine import load_machine
from pipeline.jobs.sweep.setup import SweepRequest, prepare_sweep
from tests.jobs.in_process import sweep_in_process

RELEASED = Path(__file__).parent / "format_1"
EXAMPLES = Path(__file__).parents[2] / "examples"
MONDAY = "周一 a/b"
ROWS = {
    "bubble_summary": 33,
    "bubbles": 489,
    "calibration_errors": 9,
    "calibration_fits": 74,
    "calibration_flips": 0,
    "calibration_residuals": 3,
    "calibration_stages": 5,
    "core_metrics": 145,
    "diagnoses": 19,
    "events": 3040,
    "ingest_accounting": 4,
    "measurement_accounting": 3,
    "measurements": 2,
    "path_metrics": 35,
    "periodicity": 145,
    "pipe_metrics": 726,
    "recommendations": 8,
    "run_metrics": 9,
    "run_plans": 9,
    "runs": 9,
    "source_lines": 13,
    "sweep_parameters": 184,
    "sweeps": 3,
    "vendor_summaries": 0,
}


@pytest.fixture
def lake(npupipe):
    return shutil.copytree(RELEASED / "lake", Path("lake"))


def test_every_table_has_every_row_and_column(lake, caplog):
    connection = pipeline.connect(lake)
    for table, count in ROWS.items():
        written = ds.dataset(lake / table, partitioning="hive").to_table()
        read = connection.sql(f"FROM {table}").to_arrow_table().select(written.column_names)
        assert sorted(map(repr, read.to_pylist())) == sorted(map(repr, written.to_pylist()))
        assert read.num_rows == count
    assert caplog.text == ""


def test_todays_case_keys_are_those_of_the_release(lake):
    job = prepare_sweep(SweepRequest(str(EXAMPLES / "compare_tuesday.csv")), lake)
    stored = pipeline.connect(lake).sql("SELECT DISTINCT case_key FROM runs WHERE sweep = 'tuesday' ORDER BY 1")
    assert job.listing["case_key"].to_pylist() == ["2d731ae9de52b26f", "ca5ee7ed1d761e84"]
    assert stored.fetchall() == [("2d731ae9de52b26f",), ("ca5ee7ed1d761e84",)]


def test_the_commands_read_it(npupipe, lake, monkeypatch):
    compared = npupipe("compare", MONDAY, "tuesday")
    assert (compared.code, "65.13" in compared.out, "l1_stages 2 -> 1" in compared.out) == (3, True, True)
    for name in (MONDAY, "tuesday", "real"):
        assert npupipe("report", "--name", name).code == 0
    assert "warning" not in npupipe("sql", "nights").err
    assert npupipe("trace", "small_matmul", "-o", "t.json").code == 0
    assert sum(event["ph"] == "X" for event in json.loads(Path("t.json").read_text())["traceEvents"]) >= 76
    sweep_in_process(monkeypatch)
    assert pipeline.analyze(name="tuesday").select(["runs", "events"]).to_pylist() == [{"runs": 4, "events": 2964}]
    assert npupipe("compare", MONDAY, "tuesday").code == 3


def test_it_takes_more_data_and_can_be_pruned(npupipe, lake):
    assert npupipe("ingest", EXAMPLES / "op_summary.csv", "--device", "910B2", "--name", "real").code == 0
    assert npupipe("prune", "--name", "tuesday").code == npupipe("prune", "--name", MONDAY, "--whole").code == 0
    connection = pipeline.connect(lake)
    assert connection.sql("SELECT sweep, count(*) FROM events GROUP BY 1").fetchall() == [("real", 76)]
    assert connection.sql("SELECT sweep FROM sweeps WHERE complete ORDER BY 1").fetchall() == [("real",), ("tuesday",)]


def test_a_damaged_sweep_of_the_release_is_to_be_replaced(npupipe, lake):
    next(lake.glob("runs/sweep=tuesday/*")).unlink()
    assert "`--name tuesday --replace`" in npupipe("analyze", "--name", "tuesday").err


def test_the_parameter_file_gives_its_values():
    written = tomllib.loads((RELEASED / "params.toml").read_text())["parameters"]
    parameters = load_machine("Ascend950PR_9589", str(RELEASED / "params.toml")).parameters
    assert {name: (parameters[name].value, parameters[name].status) for name in written} == {
        name: (value, "fitted") for name, value in written.items()
    }
