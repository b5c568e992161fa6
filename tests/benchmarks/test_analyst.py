"""sql, compare, report and the Python API on the demo sweep, and on nights made of copies of it."""

import os
import shutil
import time

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from playwright.sync_api import expect, sync_playwright

from pipeline import connect, recommend
from pipeline.bmm.sampling import random_cases
from pipeline.lake import layout
from pipeline.lake.store import commit_batch, writing
from pipeline.lake.sweeps import begin_sweep, finish_sweep, read_sweep
from pipeline.lake.tables.registry import TABLES
from tests.benchmarks.harness import best_seconds, run_command, run_python, show

SUMMARIES = ("runs", "recommendations", "run_plans", "run_metrics", "bubble_summary", "diagnoses")
BY_STATUS = "SELECT sweep, status, count(*), sum(total_us) FROM runs GROUP BY ALL"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("analyst")
    run_command("sweep", "demo", "--name", "demo", cwd=folder)
    return folder / "lake"


def write_nights(demo, lake, cases, nights):
    """Each batch is a copy of the demo under other keys: about as many files as a real night has.

    The nights are links to the same files, except that the last is 1% slower. Only its first batch has events.
    """
    with connect(demo) as connection:
        tables = {name: connection.table(name).to_arrow_table() for name in (*SUMMARIES, "events", "bubbles")}
    row = read_sweep(demo, "demo")
    batches = -(-cases // row["case_count"])
    for night in range(nights):
        name, is_last = f"night-{night:02}", night == nights - 1
        with writing(lake, name):
            begin_sweep(lake, name, "sweep", case_count=batches * row["case_count"], device=row["device"])
            for table, source in (("sweep_parameters", demo), *((table, lake) for table in SUMMARIES)):
                if source == demo or not (is_last or night == 0):
                    folder = layout.sweep_folder(source, table, "demo" if source == demo else "night-00")
                    target = layout.sweep_folder(lake, table, name)
                    shutil.copytree(folder, target, copy_function=os.link)
            for batch in range(batches * (is_last or night == 0)):
                names = tables if is_last and batch == 0 else SUMMARIES
                commit_batch(lake, name, f"b{batch}", {key: copied(tables[key], batch, is_last) for key in names})
            finish_sweep(lake, name)
    return lake


def copied(table, batch, slower):
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name in columns.keys() & {"run_id", "case_key", "case_id"}:
        columns[name] = pc.binary_join_element_wise(columns[name], f"{batch:03}" if batch else "", "")
    for name in columns.keys() & {"total_us", "sim_us"}:
        columns[name] = pc.multiply(columns[name], 1.01 if slower else 1.0)
    return pa.table(columns)


def quickest(*arguments):
    return min(run_command(*arguments) for _ in range(3))


def test_small_lake(demo):
    query = BY_STATUS.replace("runs", f"'{demo}/runs/*/*.parquet'")
    bare = f"import duckdb; duckdb.sql({query!r}).to_arrow_table()"
    show("bare DuckDB and Arrow, demo lake", min(run_python("-c", bare) for _ in range(3)))
    show("sql, demo lake", quickest("sql", BY_STATUS, "--lake", demo), target="0.6 s")
    show("sql wins, demo lake", quickest("sql", "wins", "--lake", demo), target="0.6 s")
    show("tables", quickest("tables"))
    show("compare, demo lake", quickest("compare", "demo", "demo", "--lake", demo))
    show("report, demo lake", run_command("report", "--lake", demo, "-o", demo.parent / "demo.html"))
    show("connect() to all tables, demo lake", best_seconds(lambda: connect(demo)), f"s CPU for {len(TABLES)} views")


@pytest.mark.parametrize("rows", [10**6, 10**7])
def test_streaming(tmp_path, rows):
    query = f"SELECT range AS id, range / 7 AS us, 'MTE' || range % 3 AS pipe FROM range({rows})"
    show(f"sql, {rows:,} rows to CSV", run_command("sql", query, "-o", tmp_path / "rows.csv"))
    (tmp_path / "rows.csv").unlink()


@pytest.mark.parametrize(("cases", "nights"), [(10_000, 30), (100_000, 2)])
def test_nights(demo, tmp_path, cases, nights):
    lake, size = write_nights(demo, tmp_path / "lake", cases, nights), f"{nights} nights of {cases:,} cases"
    target = "1 s" if nights == 30 else ""
    show(f"sql, runs by status, {size}", quickest("sql", BY_STATUS, "--lake", lake), target=target)
    show(f"sql nights, {size}", quickest("sql", "nights", "--lake", lake), target=target)
    show(f"sql wins, {size}", quickest("sql", "wins", "--lake", lake))
    show(f"compare, every case slower, {size}", run_command("compare", "--lake", lake, codes=(3,)))
    page = tmp_path / "report.html"
    show(f"report, {size}", run_command("report", "--lake", lake, "-o", page))
    show(f"report's size, {size}", page.stat().st_size / 1e6, "MB")
    shutil.rmtree(lake)
    if chromium := shutil.which("chromium"):
        time_in_browser(chromium, page, cases)


def time_in_browser(chromium, path, cases):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page(offline=True)
        page.set_default_timeout(120_000)
        started = time.perf_counter()
        page.goto(path.as_uri())
        page.locator("#speedup svg").first.wait_for()
        show(f"opening the report, {cases:,} cases", time.perf_counter() - started, "s")
        started = time.perf_counter()
        page.locator("#filters select[name=family]").select_option(label="linear")
        expect(page.locator("#speedup")).not_to_contain_text("awkward", timeout=120_000)
        show(f"filtering it, {cases:,} cases", time.perf_counter() - started, "s")


@pytest.mark.parametrize("count", [1, 1_000, 10_000])
def test_recommend_from_python(count):
    cases = random_cases(count, 0)
    show(f"recommend(), {count:,} cases", best_seconds(lambda: recommend(cases), 2), "s CPU")
