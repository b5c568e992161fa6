import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from pipeline.lake import saved_queries
from pipeline.lake.tables.registry import TABLES
from pipeline.report.text.catalog import manual_page
from tests.report.nights import HOSTILE_NAMES, run, write_night

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = tmp_path_factory.mktemp("sql") / "lake"
    write_night(lake, "a'b/../x", [run(name, 1.0) for name in (*HOSTILE_NAMES, "007")])
    stock = run("large", 40.0, is_vendor=True, is_pick=False)
    write_night(lake, "20270101", [run("small", 2.0, is_vendor=True), run("large", 5.0, stock_us=40.0), stock])
    stalled = run("large", 10.0, {"D_MTE2_WAIT": 4.0}, stock_us=40.0)
    write_night(lake, "tuesday", [run("small", 2.0, {}, stock_us=2.0), stalled])
    return lake


@pytest.fixture
def rows(npupipe, lake):
    def answer(*arguments):
        outcome = npupipe("sql", "--lake", lake, "--format", "json", *arguments)
        assert outcome.code == 0, outcome.err
        return [tuple(row.values()) for row in json.loads(outcome.out)]

    return answer


def test_a_query_comes_from_text_a_file_or_stdin(rows, monkeypatch):
    text = "SELECT sum(total_us) FROM runs WHERE sweep = 'tuesday';\r\n-- µs\r\n"
    Path("saved on windows.sql").write_text(text, encoding="utf-8-sig")
    assert rows(text) == rows("saved on windows.sql") == [(12.0,)]
    for arguments in ([], ["-"]):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        assert rows(*arguments) == [(12.0,)]


def test_the_last_statement_gives_the_rows(rows):
    script = "CREATE TABLE t AS SELECT $a AS a; SELECT 0; SELECT a + $b FROM t"
    assert rows(script, "-p", "a=1", "-p", "b=2") == [(3,)]


def test_sweep_parameters_follow_the_lake(rows):
    assert rows("SELECT $sweep, $latest, $previous") == [("tuesday", "tuesday", "20270101")]
    assert rows("SELECT count(*) FROM runs WHERE sweep = $sweep", "-p", "sweep=20270101") == [(3,)]
    assert rows("SELECT count(*) FROM runs WHERE sweep = $sweep", "-p", "sweep=a'b/../x") == [(10,)]


@pytest.mark.parametrize(
    ("query", "value", "expected"),
    [
        ("2 * $x", "0.25", 0.5),
        ("5 > $x", "4.6", True),
        ("$x * $x", "4096000", 4096000**2),
        ("$x / 2", "1e3", 500),
        ("$x::VARCHAR", "1.10", "1.10"),
        ("$x", "007", "007"),
        ("$x", "a=b", "a=b"),
        ("$X", "", ""),
    ],
)
def test_a_parameter_keeps_its_value(rows, query, value, expected):
    assert rows(f"SELECT {query}", "-p", f"x={value}") == [(expected,)]


@pytest.mark.parametrize("name", HOSTILE_NAMES)
def test_a_name_stays_text_in_sql(rows, name):
    assert rows("SELECT case_id FROM runs WHERE case_id = $name", "-p", f"name={name}") == [(name,)]


def test_names_stay_text_in_csv_and_join_back(npupipe, lake, rows):
    npupipe("sql", "SELECT DISTINCT case_id, 1 AS one FROM runs", "--lake", lake, "-o", "names.csv")
    cells = [row["case_id"] for row in csv.DictReader(Path("names.csv").read_text(encoding="utf-8-sig").splitlines())]
    assert "'=1+1" in cells and "=1+1" not in cells
    assert rows("SELECT count(*) FROM runs JOIN mine USING (case_id)", "--table", "mine=names.csv") == [(15,)]


@pytest.mark.parametrize(
    "text",
    [
        "case_id,calls,weight\nlarge,1024,0.5\n007,3,1.5\n",
        "\ufeffOur calls\r\n\r\nCase ID;calls;Weight\r\nlarge;1024;0,5\r\n\r\n007;3;1,5\r\n",
        'CASE_ID\tcalls\tweight\nlarge\t"1,024"\t0.5\n007\t3.0\t1.5\n',
    ],
)
def test_an_own_table_joins_however_it_was_saved(rows, text):
    Path("mine.csv").write_text(text, encoding="utf-8", newline="")
    query = "SELECT case_id, sum(calls * weight * total_us) FROM runs JOIN mine USING (case_id) GROUP BY 1 ORDER BY 1"
    assert rows(query, "--table", "mine=mine.csv") == [("007", 4.5), ("large", 512 * (5 + 40 + 10))]


def test_an_ambiguous_number_in_an_own_table_is_refused(npupipe):
    Path("mine.csv").write_text("case_id;weight\na;1,5\nb;2.5\nc;1,024\n")
    outcome = npupipe("sql", "FROM mine", "--table", "mine=mine.csv")
    assert outcome.code == 2 and "row 4, weight: '1,024' may mean" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["FROM run"], "no table run (did you mean runs?)"),
        (["SELECT total_uss FROM runs"], "total_us"),
        (["SELECT 1;\nSELEC 2"], "line 2"),
        (["winz"], "did you mean wins?"),
        (["runs"], "write 'FROM runs'"),
        (["lost.sql"], "no such file"),
        (["/* nothing */"], "no SQL statement"),
        (["SELECT $x"], "add -p x=VALUE"),
        (["SELECT ?"], "go by name"),
        (["wins", "-p", "limt=3"], "did you mean limit?"),
        (["wins", "-p", "limit"], "then ="),
        (["wins", "-p", "sweep=tusday"], "did you mean tuesday?"),
        (["FROM mine", "--table", "mine=lost.csv"], "lost.csv"),
        (["FROM lake"], "no table lake"),
        (["SET threads = 1", "-o", "a.csv"], "no rows to write"),
        (["SELECT 1", "-o", "a.txt"], ".csv or .parquet"),
    ],
)
def test_a_mistake_gets_one_line(npupipe, lake, arguments, cause):
    outcome = npupipe("sql", "--lake", lake, *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err and outcome.err.count("\n") == 1


def test_a_query_that_fails_late_leaves_no_file(npupipe):
    outcome = npupipe("sql", "SELECT if(range < 400000, '1', 'x')::INTEGER FROM range(500000)", "-o", "a.parquet")
    assert outcome.code == 2 and "Could not convert" in outcome.err
    assert not list(Path().iterdir())


def test_parquet_output_has_every_row(npupipe):
    assert npupipe("sql", "FROM range(100000)", "-o", "a.parquet").code == 0
    assert pq.read_table("a.parquet")["range"].to_pylist() == list(range(100000))


def test_an_endless_result_streams_and_a_closed_pipe_is_quiet():
    query = ["FROM range($count)", "-p", f"count={10**15}", "--format", "csv"]
    command = [sys.executable, "-m", "pipeline", "sql", *query]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert [process.stdout.readline() for _ in range(2)] == [b"range\n", b"0\n"]
            process.stdout.close()
            assert (process.wait(60), process.stderr.read()) == (0, b"")
        finally:
            process.kill()


def test_a_partial_sweep_is_pointed_out(npupipe):
    write_night(Path("lake"), "whole", [run("a", 1.0)])
    write_night(Path("lake"), "partial", [run("a", 1.0)], complete=False)
    assert "rows are missing: 'partial'" in npupipe("sql", "FROM runs").err
    assert "rows are missing: 'partial'" in npupipe("sql", "wins").err
    assert npupipe("sql", "wins", "-p", "sweep=whole").err == ""


def test_a_lake_is_needed_only_for_its_tables(npupipe):
    Path("runs.csv").write_text("a\n1\n")
    assert npupipe("sql", "FROM 'runs.csv'", "--format", "csv").out == "a\n1\n"
    assert "no lake at" in npupipe("sql", "FROM runs").err


def test_the_catalog_shows_tables_that_the_query_does_not_name(rows):
    assert {name for (name,) in rows("SHOW TABLES")} == set(TABLES)


@pytest.mark.parametrize("name", saved_queries.saved_queries())
def test_a_saved_query_runs_and_is_documented(npupipe, lake, name):
    outcome = npupipe("sql", name, "--lake", lake)
    assert outcome.code == 0, outcome.err
    assert f"`{name}`" in (DOCS / "sql.md").read_text(encoding="utf-8")


def test_saved_queries_give_the_planted_figures(rows):
    assert [(row[0], row[-4]) for row in rows("wins")] == [("large", 4.0)]
    assert rows("nights")[1][5:10] == (2, 3, 0, 0, pytest.approx(8**0.5))
    assert [row[-1] for row in rows("case_history", "-p", "case=la*")] == [None, 100.0]
    assert [row[-2:] for row in rows("bubble_classes")] == [(4.0, pytest.approx(100 * 4 / 12))]


def test_saved_queries_can_be_listed_and_shown(npupipe, rows):
    [(about, parameters)] = [row[1:] for row in rows("--list") if row[0] == "wins"]
    assert (about.startswith("The cases whose pick beats"), parameters) == (True, "limit=20")
    assert "LIMIT $limit" in npupipe("sql", "wins", "--show").out


def test_tables_describes_what_sql_serves(npupipe, rows):
    listed = json.loads(npupipe("tables", "events", "--format", "json").out)
    assert [(row["column"], row["type"]) for row in listed] == [row[:2] for row in rows("DESCRIBE events")]
    assert {row["column"]: row["unit"] for row in listed}["start_tick"] == "ticks"
    assert "did you mean bubbles?" in npupipe("tables", "bubles").err
    assert all(name in npupipe("tables").out for name in ("runs", "events"))


@pytest.mark.parametrize(("suffix", "unit"), [("_us", "µs"), ("_ticks", "ticks"), ("_pct", "%")])
def test_every_column_has_a_meaning_and_every_time_its_unit(suffix, unit):
    columns = [column for table in TABLES.values() for column in table.columns]
    assert [c.name for c in columns if not c.meaning or (c.name.endswith(suffix) and c.unit != unit)] == []


def test_the_tables_page_is_current():
    stale = "run: python -m pipeline.report.text.catalog > docs/tables.md"
    assert (DOCS / "tables.md").read_text(encoding="utf-8") == "".join(manual_page()), stale
