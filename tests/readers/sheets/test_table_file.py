import gzip
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import InputError
from pipeline.readers.sheets import limits
from pipeline.readers.sheets.cells import number_readings, parse_shape
from pipeline.readers.sheets.table_file import read_sheet

KNOWN = ("name", "m", "time_us")
CLEAN = "name,m,time_us\n甲,1024,1.5\nb,32,1234.25\n"
FORMS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "german": "sep=;\nname;m;time_us\n甲;1.024;1,5\nb;32;1.234,25\n",
    "french": "name;m;time_us\n甲;1\u202f024;1,5\nb;32;1\u00a0234,25\n",
    "thousands": 'name,m,time_us\n甲,"1,024",1.5\nb,32.0,"1,234.25"\n',
    "quoted decimal commas": 'name,m,time_us\n甲,1024,"1,5"\nb,32,"1234,25"\n',
    "exponents and units": "name,m,time_us\n甲,1.024E+03,1.5 µs\nb,\uff13\uff12,1234.25us\n",
    "header case": " Name ,M,Time (µs)\n甲,1024,1.5\nb,32,1234.25\n",
    "title": "Shapes, May,,\n,,\n# exported today\n" + CLEAN,
    "empty rows": "name,m,time_us\n\n甲,1024,1.5\n,,\n  \n# a comment\n# another,,\nb,32,1234.25\n\n",
    "spaces": 'name, m, time_us\n "甲", "1,024", 1.5\t\nb, 32 , 1234.25\n',
    "trailing separators": "name,m,time_us,\n甲,1024,1.5,,\nb,32,1234.25\n",
    "pandas index": ",name,m,time_us\n0,甲,1024,1.5\n1,b,32,1234.25\n",
    "units row": CLEAN.replace("time_us\n", "time\n,(elements),[µs]\n"),
    "units said twice": CLEAN.replace("time_us\n", "time_us\n单位,-,微秒\n"),
    "ruler": CLEAN.replace("time_us\n", "time_us\n,---,-\n"),
    "joined files": CLEAN.replace("\nb", "\n\ufeffname,m,time_us\nb"),
    "totals": CLEAN + "Total,1056,1235.75\nAverage:,528,617.9\n",
    "totals first": CLEAN.replace("\n甲", "\n合计,-,1235.75\n甲"),
    "subtotals": ",name,m,time_us\n1,甲,1024,1.5\n,小计,1024,1.5\n2,b,32,1234.25\n,小计,32,1234.25\n,总计,,1236\n",
    "code fence": f"```csv\n{CLEAN}```\n",
}


def read(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    sheet = read_sheet(path, KNOWN)
    name, m, time = map(sheet.find, KNOWN)
    return sheet.text(name).to_pylist(), sheet.integers(m).to_pylist(), sheet.floats(time, "us").to_pylist()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_values(tmp_path, form):
    assert read(tmp_path, FORMS[form]) == (["甲", "b"], [1024, 32], [1.5, 1234.25])


@pytest.mark.parametrize("encoding", ["gbk", "gb18030", "utf-16", "utf-16-be"])
def test_the_encodings_that_excel_saves(tmp_path, encoding):
    text = "\ufeff" * (encoding in ("gb18030", "utf-16-be")) + CLEAN.replace(",", "\t").replace("\n", "\r\n")
    assert read(tmp_path, text.encode(encoding)) == (["甲", "b"], [1024, 32], [1.5, 1234.25])


@pytest.mark.parametrize("name", ["µ", "é°", "\u00d7\u00d7\u00d7", "★★", "\x1b[0m注意"])
def test_utf8_is_never_taken_for_gbk(tmp_path, name):
    assert read(tmp_path, f"name,m,time_us\n{name},1,2\n")[0] == [name]


def test_a_case_may_be_named_like_a_summary(tmp_path):
    assert read(tmp_path, "name,m,time_us\na,16,1\nsum,16,3\nb,16,4\nmean,16,9\n")[0] == ["a", "sum", "b", "mean"]


def test_gzip(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "TABLE.CSV.GZ") == read(tmp_path, CLEAN)
    with pytest.raises(InputError, match="not a whole gzip file"):
        read(tmp_path, gzip.compress(CLEAN.encode())[:-9], "table.csv.gz")


@pytest.mark.parametrize(
    ("rows", "times"),
    [
        ("a;1;1,024;\nb;1;2,5;", [1.024, 2.5]),
        ("a;1;1,024;\nb;1;2.5;", [1024, 2.5]),
        ("a;1;1.024;0,25", [1024]),
        ("a;1;1.024;0.25", [1.024]),
    ],
)
def test_other_cells_settle_the_decimal_mark(tmp_path, rows, times):
    assert read(tmp_path, f"name;m;time_us;other\n{rows}\n")[2] == times


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (CLEAN.encode() + b"\xff,1,2\n", "not text in UTF-8, GBK or UTF-16"),
        ("name;m;time_us\na;1;1.024\n", "row 2, time_us: '1.024' may mean 1.024 or 1024"),
        ("name;m;time_us\na;1.000;2\n", "row 2, m: '1.000' may mean 1 or 1000"),
        ("title\nname,m,time_us\n\na,1.5,2\n", "row 4, m: '1.5' is not a whole number"),
        ("name,m,time_us\na,1.024,2\n", "is not a whole number"),
        ("name,m,time_us\na,10³,2\n", "is not a number"),
        ("name,m,time_us\na,1e999,2\n", "too large"),
        ("name,m,time_us\na,1,2 ms\n", "'2 ms' is not a number"),
        ("name,m,time_us\na,1,024,2\n", "row 2: has 4 cells and the header has 3"),
        ("name,m,time_us,\na,1,024,2\n", "row 2, column 4: has a value but no name"),
        ("name,m,time_us\na,1,2\nb,1", "row 3: has 2 cells"),
        ('m,time_us,name\n1,2,"a\n3,4,b\n', "row 2: a quote is misplaced"),
        ("name,m,m,time_us\na,1,2,3\n", "two different columns are named 'm'"),
        (CLEAN + "Total,1056,99\n", "row 4, name: 'Total' looks like a totals row"),
        ("name,m,time_us\n,,ms\na,1,2\n", "row 2, time_us: the unit 'ms' is not the one"),
        ("m,64\nname,m,time_us\na,1,2\n", "row 1: m is set above the header"),
        ("name,m,time_us\na," + "1" * 2000 + ",2\n", "longer than the limit"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_files_that_are_no_tables(tmp_path):
    for name, message in {"a.xlsx": "not a workbook", "a.parquet": "a.parquet: Parquet"}.items():
        with pytest.raises(InputError, match=message):
            read(tmp_path, CLEAN, name)
    with pytest.raises(InputError, match="No such file"):
        read_sheet(tmp_path / "absent.csv", KNOWN)


@pytest.mark.parametrize(("unit", "most"), [("bytes", 1000), ("rows", 100), ("columns", 2)])
def test_limits_count_what_is_decompressed(tmp_path, monkeypatch, unit, most):
    monkeypatch.setitem(limits.MOST, unit, most)
    with pytest.raises(InputError, match=f"limit of {most:,} {unit}"):
        read(tmp_path, gzip.compress((CLEAN + "a,1,2\n" * 1000).encode()), "table.csv.gz")


@pytest.mark.parametrize(
    "text", ["8x64x32", "8 X 64 X 32", "8\u00d764\u00d732", '"8,64,32"', "(8, 64, 32,)", "[8,64,32]"]
)
def test_shapes(text):
    assert parse_shape(text) == (8, 64, 32)


@pytest.mark.parametrize("text", ["1,024x512", "8,1,024", "8x", "-1x4", "1.5x2", "1x" * 8 + "1", "(8,4"])
def test_unclear_shapes_are_refused(text):
    with pytest.raises(InputError):
        parse_shape(text)


@given(st.text("0123456789x,.()[]*e+- '\"²٣\uff11", max_size=14))
def test_cell_parsers_give_a_value_or_an_input_error(text):
    with suppress(InputError):
        assert all(length >= 0 for length in parse_shape(text))
    with suppress(InputError):
        assert all(value.is_finite() for value in number_readings(text).values())


@given(st.integers(0, 10**12), st.integers(0, 99), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_grouped_number_has_one_reading(whole, cents, marks):
    text = f"{whole:,}".replace(",", marks[0]) + f"{marks[1]}{cents:02}"
    assert [value * 100 for value in number_readings(text).values()] == [whole * 100 + cents]


@settings(max_examples=150)
@given(st.text('a1,;"\n\r #.\0', max_size=30))
def test_any_text_gives_rows_or_an_input_error(tmp_path_factory, body):
    with suppress(InputError):
        names, sizes, times = read(tmp_path_factory.getbasetemp(), "name,m,time_us\n" + body)
        assert len(names) == len(sizes) == len(times) <= len(body.splitlines())
