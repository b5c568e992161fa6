"""Tables that a Python caller gives."""

import pyarrow as pa
import pytest

import pipeline
from pipeline.given_table import given_table
from pipeline.readers.cases.read import read_cases
from pipeline.readers.timings.measurements import read_measurements

SIZES = {"m": [16], "n": [32], "k": [64]}


def cases(value, *columns):
    return [tuple(row.values()) for row in read_cases(given_table("cases", value)).select(columns).to_pylist()]


def test_one_dict_is_a_row():
    assert cases({"m": 16, "n": 32, "k": 64, "dtype": "fp16"}, "m", "dtype_a") == [(16, "fp16")]


def test_cells_of_several_types_are_read_as_in_a_file():
    rows = [{"m": m, "n": 1, "k": 1, "note": note} for m, note in (("1,024", 7), (16, "x"), (2.0, float("nan")))]
    assert cases(rows, "m", "note") == [(1024, "7"), (16, "x"), (2, None)]


def test_the_column_types_of_polars():
    dtypes = pa.DictionaryArray.from_arrays([0], pa.array(["fp16"], pa.string_view()))
    table = pa.table({"shape": pa.array([[2, 16, 32, 64]], pa.large_list(pa.int64())), "dtype": dtypes})
    assert cases(table, "batch_a", "k", "dtype_a") == [(2, 64, "fp16")]


@pytest.mark.parametrize(("name", "count", "unit"), [("measured_us", 3_000_000, "ns"), ("duration", 3, "ms")])
def test_a_time_span_keeps_its_unit(name, count, unit):
    table = given_table("times", SIZES | {name: pa.array([count], pa.duration(unit))})
    assert read_measurements(table, "910B2")["measurements"]["measured_us"].to_pylist() == [3000]


def test_only_a_named_index_of_pandas_is_a_column():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"m": 16, "n": 32, "k": 64}, pandas.RangeIndex(2, 5, name="batch"))
    assert cases(frame, "batch_a") == [(2,), (3,), (4,)]
    assert given_table("cases", frame.reset_index().iloc[[2, 0, 1]]).table.column_names == ["batch", "m", "n", "k"]


def test_a_table_is_compared_with_a_file_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "old.csv").write_text("m,n,k,measured_us\n16,32,64,5\n")
    assert pipeline.compare("~/old.csv", SIZES | {"measured_us": [9]}, device="910B2").outcome == "REGRESSED"
