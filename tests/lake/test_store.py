import json

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.errors import InputError
from pipeline.lake import layout
from pipeline.lake.connection import connect
from pipeline.lake.store import BatchWriter, commit_batch, write_sweep_tables, writing
from pipeline.lake.sweeps import begin_sweep, expand_name, finish_sweep, read_sweep, resolve_name
from pipeline.lake.tables.registry import TABLES


def batch(run_id, ticks=(0, 5)):
    events = pa.table({"run_id": [run_id] * len(ticks), "start_tick": ticks, "pipe": ["CUBE"] * len(ticks)})
    return {"runs": pa.table({"run_id": [run_id], "total_ticks": [9]}), "events": events}


def rows(lake, query):
    return connect(lake).execute(query).fetchall()


def test_every_table_has_a_view_with_its_columns_whether_or_not_it_has_files(tmp_path):
    layout.create_lake(tmp_path)
    empty = {name: connect(tmp_path, tables=[name]).sql(f"FROM {name}").to_arrow_table().schema for name in TABLES}
    commit_batch(tmp_path, "s", "b", {name: schema.arrow.empty_table() for name, schema in TABLES.items()})
    connection = connect(tmp_path)
    for name, schema in TABLES.items():
        assert empty[name].names == ["sweep", *schema.arrow.names]
        assert connection.sql(f"FROM {name}").to_arrow_table().schema == empty[name]


def test_a_batch_without_its_runs_file_is_unseen_and_the_next_writer_deletes_it(tmp_path):
    commit_batch(tmp_path, "s", "whole", batch("a"))
    commit_batch(tmp_path, "s", "c" * 16, batch("b"))
    layout.batch_file(tmp_path, "runs", "s", "c" * 16).unlink()
    assert rows(tmp_path, "SELECT DISTINCT run_id FROM events") == [("a",)]
    with writing(tmp_path, "s"):
        assert layout.file_stems(tmp_path, "events", "s") == ["whole"]


def test_a_sweep_that_ends_after_connecting_does_not_look_complete(tmp_path):
    begin_sweep(tmp_path, "s", "sweep")
    commit_batch(tmp_path, "s", "first", batch("a"))
    during = connect(tmp_path)
    commit_batch(tmp_path, "s", "second", batch("b"))
    finish_sweep(tmp_path, "s")
    assert during.sql("SELECT complete, run_id FROM sweeps JOIN runs USING (sweep)").fetchall() == [(False, "a")]


def test_an_error_while_writing_leaves_no_file(tmp_path):
    with pytest.raises(OSError), BatchWriter(tmp_path, "s", "b") as writer:
        writer.add(batch("a", range(200_000)))
        raise OSError(28, "No space left on device")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [layout.FORMAT_FILE]


def test_pieces_make_one_file_in_order(tmp_path):
    with BatchWriter(tmp_path, "s", "b") as writer:
        writer.add(batch("a", range(150_000)))
        writer.add(batch("b", range(150_000, 150_010)))
    assert pq.read_table(tmp_path / "events")["start_tick"].to_pylist() == list(range(150_010))


def test_a_task_of_an_earlier_driver_cannot_commit(tmp_path):
    with writing(tmp_path, "s") as old_staging:
        pass
    with writing(tmp_path, "s"), pytest.raises(FileNotFoundError):
        commit_batch(tmp_path, "s", "late", batch("a"), old_staging)
    assert rows(tmp_path, "FROM runs") == []


def test_one_driver_a_sweep_but_many_sweeps_a_lake(tmp_path):
    refusal = pytest.raises(InputError, match="another npupipe is writing 'a'")
    with writing(tmp_path, "a"), writing(tmp_path, "b"), refusal, writing(tmp_path, "a"):
        pass


def test_tables_of_a_committed_batch_can_be_replaced(tmp_path):
    commit_batch(tmp_path, "s", "b", batch("a"))
    commit_batch(tmp_path, "s", "b", {"events": batch("a", [7])["events"]})
    assert rows(tmp_path, "SELECT start_tick, total_ticks FROM events JOIN runs USING (sweep, run_id)") == [(7, 9)]


def test_sweep_tables_need_no_runs(tmp_path):
    for value in (1.0, 2.0):
        write_sweep_tables(tmp_path, "s", {"sweep_parameters": pa.table({"value": [value]})})
    with writing(tmp_path, "s"):
        assert rows(tmp_path, "SELECT sweep, value FROM sweep_parameters") == [("s", 2.0)]


def test_files_of_other_releases_may_lack_or_add_columns(tmp_path):
    commit_batch(tmp_path, "s", "now", batch("b"))
    other = pa.table({"later": [1], "run_id": ["a"], "plan_rank": pa.array([3], pa.int8())})
    pq.write_table(other, layout.batch_file(tmp_path, "runs", "s", "first"))
    assert rows(tmp_path, "SELECT run_id, plan_rank, total_ticks FROM runs ORDER BY 1") == [
        ("a", 3, None),
        ("b", None, 9),
    ]


@pytest.mark.parametrize(
    "name",
    ["007", "2027-01-02", "-1", "../x", "..", "a'b", "<script>", "=1+1", "a/k=1", "夜 %41*", "夜" * 60, "夜/%41=" * 12],
)
def test_any_name_stays_text_and_inside_the_lake(tmp_path, name):
    lake = tmp_path / "lake"
    with writing(lake, name) as staging:
        commit_batch(lake, name, "b", batch("a"), staging)
    assert list(tmp_path.iterdir()) == [lake]
    assert rows(lake, "SELECT sweep FROM runs") == [(name,)]
    assert duckdb.execute(f"SELECT sweep FROM '{lake}/runs/*/*.parquet'").fetchall() == [(name,)]
    assert pq.read_table(lake / "runs")["sweep"].to_pylist() == [name]  # What pandas calls.


@pytest.mark.parametrize("name", ["", " ", "a\nb", "null", "latest", "x" * 300])
def test_unusable_names_are_refused(name):
    with pytest.raises(InputError):
        expand_name(name)


def test_the_folders_above_a_lake_do_not_change_its_rows(tmp_path):
    lake = tmp_path / "total_ticks=1" / "sweep=z" / "it's [a]*"
    commit_batch(lake, "s", "b", batch("a"))
    assert rows(lake, "SELECT sweep, total_ticks FROM runs") == [("s", 9)]


def test_a_newer_format_is_refused_for_reading_and_writing(tmp_path):
    (tmp_path / layout.FORMAT_FILE).write_text(json.dumps({"format_version": layout.FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="upgrade"):
        connect(tmp_path)
    with pytest.raises(InputError, match="upgrade"):
        commit_batch(tmp_path, "s", "b", batch("a"))


def test_latest_and_previous_go_by_first_start(tmp_path):
    for name, kind in [("z", "sweep"), ("a", "sweep"), ("m", "ingest"), ("z", "sweep")]:
        begin_sweep(tmp_path, name, kind)
    finish_sweep(tmp_path, "a")
    assert [resolve_name(tmp_path, name) for name in ("latest", "previous", "z")] == ["m", "a", "z"]
    assert resolve_name(tmp_path, "previous", "sweep") == "z"
    assert [read_sweep(tmp_path, name)["complete"] for name in "az"] == [True, False]
    with pytest.raises(InputError, match="no sweep 'b'"):
        resolve_name(tmp_path, "b")
