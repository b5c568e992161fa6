"""The boundary query, and the columns that only users' SQL has."""

import json
import shutil
from pathlib import Path

import pyarrow as pa

import pipeline
from pipeline.lake.layout import create_lake
from pipeline.lake.store import commit_batch, write_sweep_tables
from pipeline.lake.sweeps import begin_sweep, finish_sweep
from pipeline.lake.tables.registry import TABLES

# For each t_cmd_ns, the winner at M = 1, 2, 4 and 8, and its margin in the model.
WINNERS = {
    5: [("MergeBatch", 20), ("MergeBatch", 2), ("ASW_Basic", 8), ("ASW_Basic_ReducedCores", 7)],
    50: [("MergeBatch", 30), ("MergeBatch", 20), ("MergeBatch", 10), ("ASW_Basic", 40)],
}
RANGE = {"is_vendor": False, "speedup_vs_vendor": 2.0, "speedup_high": 2.18}  # An error of 9%.


def write_sweep(lake):
    rows = []
    for value, winners in WINNERS.items():
        for m, (branch, margin) in zip((1, 2, 4, 8), winners, strict=True):
            row = {"case_key": f"{value} {m}", "run_id": f"{value} {m}", "variant": f"t_cmd_ns={value}", "family": "f"}
            row |= {"batch_a": 64, "batch_b": 64, "m": m, "n": 128, "k": 512, "dtype_a": "bf16", "out_nd": True}
            row |= {"plan_branch": branch, "rival_branch": "IterBatch", "branch_margin_pct": margin, "sim_us": 100}
            rows.append(row | {"feasible": True, "is_pick": True} | RANGE)
    # The simulator has the last winner only 1% ahead.
    rows.append(rows[-1] | {"run_id": "rival", "is_pick": False, "plan_branch": "MergeBatch", "sim_us": 101})
    create_lake(lake)
    begin_sweep(lake, "night", "sweep")
    tables = {name: pa.Table.from_pylist(rows, TABLES[name].arrow) for name in ("recommendations", "runs")}
    commit_batch(lake, "night", "first", tables)
    write_sweep_tables(
        lake, "night", {"sweep_parameters": pa.Table.from_pylist(rows, TABLES["sweep_parameters"].arrow)}
    )
    finish_sweep(lake, "night")


def stretches(npupipe, *arguments):
    outcome = npupipe("sql", "boundary", "--format", "json", *arguments)
    assert outcome.code == 0, outcome.err
    names = ("variant", "from", "to", "branch", "overtakes", "verdict")
    return [tuple(row[name] for name in names) for row in json.loads(outcome.out)]


def test_a_boundary_along_a_size_and_along_a_parameter(npupipe):
    write_sweep(Path("lake"))
    assert stretches(npupipe) == [
        ("t_cmd_ns=5", 1, 1, "MergeBatch", None, "clear"),
        ("t_cmd_ns=5", 2, 2, "MergeBatch", None, "too close"),
        ("t_cmd_ns=5", 4, 8, "ASW_Basic", "MergeBatch", "likely"),
        ("t_cmd_ns=50", 1, 4, "MergeBatch", None, "clear"),
        ("t_cmd_ns=50", 8, 8, "ASW_Basic", "MergeBatch", "too close"),
    ]
    assert stretches(npupipe, "-p", "along=t_cmd_ns", "-p", "close=0.5") == [
        ("t_cmd_ns=*", 5, 50, "MergeBatch", None, "clear"),
        ("t_cmd_ns=*", 5, 5, "MergeBatch", None, "likely"),
        ("t_cmd_ns=*", 50, 50, "MergeBatch", None, "clear"),
        ("t_cmd_ns=*", 5, 5, "ASW_Basic", None, "likely"),
        ("t_cmd_ns=*", 50, 50, "MergeBatch", "ASW_Basic", "clear"),
        ("t_cmd_ns=*", 5, 50, "ASW_Basic", None, "likely"),
    ]
    outcome = npupipe("sql", "boundary", "-p", "along=width")
    assert outcome.code == 2 and "along must be" in outcome.err


def test_batch_and_swept_parameters_are_columns(npupipe):
    write_sweep(Path("lake"))
    query = "SELECT DISTINCT batch, t_cmd_ns FROM recommendations ORDER BY ALL"
    assert pipeline.connect().sql(query).fetchall() == [(64, 5), (64, 50)]


def test_batch_counts_a_broadcast_on_both_sides(npupipe):
    create_lake(lake := Path("lake"))
    rows = [{"run_id": "r", "batch_a": 10, "batch_b": 3, "batch_shape_a": "5x1x2", "batch_shape_b": "3x1"}]
    commit_batch(
        lake, "s", "b", {name: pa.Table.from_pylist(rows, TABLES[name].arrow) for name in ("run_plans", "runs")}
    )
    assert pipeline.connect().sql("SELECT batch FROM run_plans").fetchall() == [(5 * 3 * 2,)]


def test_a_released_lake_has_them_too(npupipe):
    shutil.copytree(Path(__file__).parent / "format_1" / "lake", "lake")
    query = "SELECT count(*) FILTER (batch = greatest(batch_a, batch_b)) FROM recommendations"
    assert pipeline.connect().sql(query).fetchall() == [(8,)]
    assert stretches(npupipe)
    assert npupipe("dispatch", "latest").code == 0
