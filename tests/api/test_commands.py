"""Every command that computes is a function of the package, with the same options."""

import inspect
import logging
import os
import re
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
import typer

import pipeline
from pipeline import InputError
from pipeline.cli.main import COMMANDS as PANELS
from pipeline.cli.main import make_app
from tests.jobs.in_process import sweep_in_process
from tests.report.nights import run, write_night

COMMANDS = typer.main.get_command(make_app([name for names in PANELS.values() for name in names])).commands
# They only show, export or delete what is there. Any other command, a new one too, must have its function.
WITHOUT_FUNCTION = {"devices", "report", "trace", "sql", "tables", "prune"}
FUNCTIONS = sorted(COMMANDS.keys() - WITHOUT_FUNCTION)
FOR_PRINTING = {"format", "output", "limit"}
CASE = {"batch": 2, "m": 64, "n": 64, "k": 128}


class Frame:
    """Has only the interface by which pandas and Polars give their rows to Arrow."""

    def __init__(self, rows):
        self.__arrow_c_stream__ = pa.Table.from_pylist(rows).__arrow_c_stream__


@pytest.fixture(autouse=True)
def silent(capfd, tmp_path, monkeypatch):
    """Runs in an empty folder, with logging as in a new process, and fails a test whose calls print."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("npupipe"), "handlers", [logging.NullHandler()])
    yield
    assert tuple(capfd.readouterr()) == ("", "")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_option_is_a_parameter_with_the_same_name_and_default(name):
    parameters = inspect.signature(getattr(pipeline, name)).parameters
    for option in COMMANDS[name].params:
        spelling = max(option.opts, key=len).lstrip("-").replace("-", "_")
        if spelling in FOR_PRINTING and spelling not in parameters:
            continue
        parameter = parameters[{"set": "overrides"}.get(spelling, spelling)]
        assert option.required if parameter.default is parameter.empty else option.default == parameter.default


def test_the_manual_describes_each_function():
    page = (Path(pipeline.__file__).parents[1] / "docs" / "sql.md").read_text(encoding="utf-8")
    assert set(FUNCTIONS) <= set(re.findall(r"^\| `(\w+)\(", page, re.MULTILINE))


def test_recommended_plans_go_on_to_evaluate_and_verify():
    plans = pipeline.recommend(Frame([CASE]), top=2)
    assert pipeline.evaluate(plans)["t_total"] == plans["t_total"]
    assert pipeline.verify(duckdb.from_arrow(plans))["status"].to_pylist() == ["passed", "passed"]


def test_shapes_may_be_several_and_set_is_overrides():
    plans = pipeline.recommend(shape=[(1, 16, 32, 64), "2,8,8,8"], bias=True, set={"t_cmd_ns": 50})
    assert plans.select(["batch_a", "k", "has_bias"]).to_pydict() == {
        "batch_a": [1, 2],
        "k": [64, 8],
        "has_bias": [1, 1],
    }
    assert plans == pipeline.recommend(shape=["1,16,32,64", "2,8,8,8"], has_bias=True, overrides=["t_cmd_ns=50"])


def test_a_profile_in_a_table_needs_its_chip():
    row = {"Type": "BatchMatMulV2", "Duration(us)": 9.0, "Input Shapes": "2,64,128;2,128,64"}
    row |= {"Input Data Types": "FLOAT16;FLOAT16", "Output Shapes": "2,64,64", "Output Data Types": "FLOAT16"}
    with pytest.raises(InputError, match="does not name its chip"):
        pipeline.recommend([row])
    plans = pipeline.recommend([row], device="910B2")
    assert plans.select(["k", "measured_us"]).to_pylist() == [{"k": 128, "measured_us": 9.0}]


def test_a_sweeps_picks_outlive_its_replacement(monkeypatch):
    sweep_in_process(monkeypatch)
    assert pipeline.sweep([CASE], dry_run=True)["cases"].to_pylist() == [1]
    first = pipeline.sweep([CASE | {"team": "a"}], name="one", top=1)
    second = pipeline.sweep(Frame([CASE | {"k": 256}]), name="one", top=1, replace=True)
    assert first.picks.select(["k", "team"]).to_pylist() == [{"k": 128, "team": "a"}]
    assert (second.name, second.picks["k"].to_pylist(), second.has_failures) == ("one", [256], False)
    assert pipeline.diagnose(second.picks["case_id"][0].as_py()).findings["run_id"][0] == second.picks["run_id"][0]


def test_tables_of_timings_are_ingested_once_and_fitted():
    rows = [CASE | {"k": 64 * step, "measured_us": 4.0 + step} for step in range(1, 5)]
    both = pipeline.ingest([Frame(rows), rows[:1]], name="bench", device="910B2")
    assert both.inputs.select(["origin", "measurements"]).to_pydict() == {
        "origin": ["table-1", "table-2"],
        "measurements": [4, 1],
    }
    pipeline.ingest(rows, name="bench", device="910B2")
    with pytest.raises(InputError, match="already holds table-1"):
        pipeline.ingest(rows[1:], name="bench", device="910B2")
    fit = pipeline.calibrate(name="bench", folds=0, output="mine.toml")
    assert sorted(fit.residuals["measured_us"].to_pylist()) == [5, 5, 6, 7, 8]
    assert pipeline.recommend([CASE], device="910B2", params=Path("mine.toml")).num_rows == 1


def test_compare_returns_a_regression_and_raises_nothing():
    write_night(Path("lake"), "monday", [run("a", 1.0)])
    write_night(Path("lake"), "tuesday", [run("a", 2.0)])
    found = pipeline.compare()
    assert (found.outcome, found.changed["change_pct"].to_pylist()) == ("REGRESSED", [100])
    assert pipeline.compare(threshold=101).outcome == "PASSED"


def test_the_callers_environment_is_left_as_it_was(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    pipeline.verify(shape=(1, 16, 16, 16))
    assert "OPENBLAS_NUM_THREADS" not in os.environ


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("sweep", {"source": [CASE], "top": 101}, "top must be a whole number from 0 to 100"),
        ("sweep", {"source": [CASE], "replace": "no"}, "replace must be True or False"),
        ("sweep", {"source": [CASE], "backend": "chip"}, "one of embedded, npusim, msprof"),
        ("sweep", {"source": [CASE], "workers": 0}, "workers"),
        ("sweep", {"source": 5}, "source must be a file"),
        ("ingest", {"paths": []}, "give a file"),
        ("ingest", {"paths": "absent.csv"}, "absent.csv"),
        ("ingest", {"paths": [CASE], "device": "910B2"}, "no measured_us"),
        ("evaluate", {"plans": [CASE]}, "no plan columns"),
        ("evaluate", {"plans": None}, "plans must be a file"),
        ("verify", {"cases": [CASE], "overrides": {"t_cmd": 1}}, "did you mean t_cmd_ns"),
        ("verify", {"cases": [CASE], "overrides": 5}, "NAME=NUMBER"),
        ("diagnose", {"kernel": "absent"}, "no such file"),
        ("analyze", {"lake": None}, "lake must be a path"),
        ("calibrate", {"name": [3]}, "name must be text"),
        ("compare", {"threshold": float("nan")}, "threshold must be a number"),
    ],
)
def test_bad_input_raises_input_error_and_writes_nothing(name, arguments, cause, monkeypatch):
    sweep_in_process(monkeypatch)
    with pytest.raises(InputError, match=cause):
        getattr(pipeline, name)(**arguments)
    assert not list(Path().iterdir())
