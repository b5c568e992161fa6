import csv
import io
import json
import math

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import InputError
from pipeline.readers.sheets.table_file import read_sheet
from pipeline.report.output import emit, write_csv, write_table
from pipeline.report.text.tables import aligned_chunks

TABLE = pa.table({"name": ["a", "b|c"], "count": [12345678901, None], "time": [1.5, 1234567.891], "ok": [True, False]})
ADVICE = "bound by GM reads: a tile of 256x256 would cut them by 1234567 bytes, if it fitted in L1"


def printed(capfd, *arguments, **options):
    emit(*arguments, **options)
    return capfd.readouterr().out


def test_the_table_format_aligns_numbers_to_the_right(capfd):
    assert printed(capfd, TABLE, "table", None).splitlines() == [
        "name        count        time  ok",
        "----  -----------  ----------  -----",
        "a     12345678901        1.50  true",
        "b|c                1234567.89  false",
    ]


def test_columns_apply_only_to_the_formats_for_people(capfd):
    assert printed(capfd, TABLE, "markdown", None, ["time", "name", "absent"]).splitlines() == [
        "| time | name |",
        "| ---: | --- |",
        "| 1.50 | a |",
        r"| 1234567.89 | b\|c |",
    ]
    assert printed(capfd, TABLE, "csv", None, ["time"]).splitlines() == [
        "name,count,time,ok",
        "a,12345678901,1.5,true",
        "b|c,,1234567.891,false",
    ]
    assert json.loads(printed(capfd, TABLE, "json", None, ["time"])) == TABLE.to_pylist()


@pytest.mark.parametrize(("format", "expected"), [("csv", "a\n"), ("json", "[]\n"), ("table", "a\n-\n")])
def test_no_rows(capfd, format, expected):
    assert printed(capfd, pa.table({"a": pa.array([], pa.int64())}), format, None) == expected


@pytest.mark.parametrize("width", [40, 60, 80, 100])
def test_a_narrow_terminal_loses_nothing(width):
    table = TABLE.append_column("bytes", pa.array([2**62, 1])).append_column("advice", pa.array([ADVICE, None]))
    text = "".join(aligned_chunks(table.column_names, table.to_batches(), width))
    assert max(map(len, text.splitlines())) <= width
    assert {"12345678901", "1234567.89", str(2**62), *ADVICE.split()} <= set(text.split())


@pytest.mark.parametrize("is_terminal", [False, True])
def test_batches_share_one_header(capfd, monkeypatch, is_terminal):
    monkeypatch.setattr("sys.stdout.isatty", lambda: is_terminal)
    batches = [pa.record_batch({"n": [number], "name": [name]}) for number, name in ((100, "a"), (2, "b"))]
    text = printed(capfd, pa.RecordBatchReader.from_batches(batches[0].schema, batches), "table", None)
    assert text.splitlines() == ["  n  name", "---  ----", "100  a", "  2  b"]


def test_small_values_do_not_print_as_zero_and_escapes_do_not_reach_the_terminal(capfd):
    text = printed(capfd, pa.table({"x": [1e-7, 0.0123], "name": ["\x1b[2J", "中文"]}), "table", None)
    assert text.split()[4:] == ["1e-07", r"\x1b[2J", "0.0123", "中文"]


def test_a_query_streams_whatever_its_types(capfd, tmp_path):
    query = "select range a, range a, 'nan'::double f, [range, 1] l, 2::hugeint h from range(40000)"
    rows = json.loads(printed(capfd, duckdb.sql(query).to_arrow_reader(), "json", None))
    assert len(rows) == 40000
    assert rows[-1] == {"a": 39999, "a_1": 39999, "f": None, "l": [39999, 1], "h": 2}
    assert printed(capfd, duckdb.sql(query).to_arrow_reader(), "csv", None).endswith('39999,nan,"[39999,1]",2\n')
    assert write_table(duckdb.sql(query).to_arrow_reader(), tmp_path / "a.PARQUET") == 40000
    assert pq.read_table(tmp_path / "a.PARQUET").column_names == ["a", "a_1", "f", "l", "h"]


def test_formulas_are_guarded_and_numbers_are_not(capfd):
    table = pa.table({"=h": ["=1+1", "@x", "-2+3", "-1.5", "a'b", "x;=1"], "n": [-1] * 6})
    text = printed(capfd, table, "csv", None)
    assert [row[0] for row in csv.reader(io.StringIO(text))] == ["'=h", "'=1+1", "'@x", "'-2+3", "-1.5", "a'b", "x;=1"]
    assert text.endswith('"x;=1",-1\n')


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.text("=+-@'\",;\n\t 1a中#", min_size=1).filter(lambda text: text == text.strip()),
            st.floats(allow_nan=False),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_text_and_floats_read_back_unchanged(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    texts, numbers = map(list, zip(*rows, strict=True))
    write_table(pa.table({"text": texts, "number": numbers}), path)
    sheet = read_sheet(path, ["text", "number"])
    assert (sheet.text("text").to_pylist(), sheet.floats("number").to_pylist()) == (texts, numbers)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def batches():
        yield pa.record_batch({"x": [math.pi]})
        raise KeyError("the query failed")

    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyError):
        write_table(pa.RecordBatchReader.from_batches(pa.schema({"x": pa.float64()}), batches()), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "old")]


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.xlsx, \.csv or \.parquet"):
        write_table(TABLE, tmp_path / "out.json")


def test_wrapped_text_is_not_read_as_markup():
    table = pa.table({"name": ["[bold]a"], "advice": [f"[/red] :smile: {ADVICE}"]})
    words = "".join(aligned_chunks(table.column_names, table.to_batches(), 50)).split()
    assert words[4:] == ["[bold]a", "[/red]", ":smile:", *ADVICE.split()]


def test_an_empty_cell_is_written_as_nothing_unless_it_is_the_whole_row(capfd):
    assert printed(capfd, pa.table({"a": ["", None], "b": [1.0, None]}), "csv") == "a,b\n,1\n,\n"
    assert printed(capfd, pa.table({"a": [1, None]}), "csv") == 'a\n1\n""\n'


def test_an_empty_batch_adds_nothing_to_a_csv_file():
    batch, file = pa.record_batch({"a": ["x"], "b": [1]}), io.BytesIO()
    write_csv(["a", "b"], [batch, batch.slice(0, 0), batch], file)
    assert file.getvalue() == b"a,b\nx,1\nx,1\n"
