"""Writes sweeps from literal times, so that every expected figure can be checked by eye."""

import pyarrow as pa

from pipeline.bmm.cases import case_table
from pipeline.lake.store import commit_batch, write_sweep_tables, writing
from pipeline.lake.sweeps import begin_sweep, finish_sweep
from pipeline.lake.tables.registry import TABLES

HOSTILE_NAMES = (
    "=1+1",
    "</script><script>window.hacked=1</script>",
    "<img src=x onerror=window.hacked=1>",
    "<b>bold</b> &amp;",
    "a'b",
    "'); DROP VIEW runs; --",
    "../x",
    "{{ 7 * 7 }}",
    "解码",
)
_PARAMETERS = {"t_cmd_ns": 20.0, "cube_tflops": 400.0, "gm_bandwidth_gbps": 1000.0, "cube_factor.bf16": 1.0}
_USUAL = case_table([{"m": 16, "n": 32, "k": 64}]).to_pylist()[0] | {
    "family": "attention",
    "variant": "",
    "device": "Ascend950PR_9589",
    "source": "embedded",
    "status": "ok",
    "clock_mhz": 1000.0,
    "is_pick": True,
    "is_vendor": False,
    "is_user_plan": False,
    "feasible": True,
    "plan_branch": "IterBatch",
    "plan_base_m": 16,
    "plan_base_n": 32,
    "plan_base_k": 64,
    "plan_l1_stages": 2,
    "gm_read_bytes": 4096.0,
    "gm_write_bytes": 0.0,
}


def run(case, us=None, bubbles=None, stock_us=None, **columns):
    """A run and its plan. `bubbles` gives the µs in each subtype, all rooted in MTE2."""
    row = _USUAL | {"case_id": case, "case_key": f"key of {case}", "total_us": us, "sim_us": us, "t_total": us}
    row |= {"vendor_sim_us": stock_us, "sim_speedup_vs_vendor": stock_us and stock_us / us, "bubble_us": bubbles}
    return row | columns


def tables_of(**rows):
    return {name: pa.Table.from_pylist(list(listed), TABLES[name].arrow) for name, listed in rows.items()}


def write_night(lake, name, runs, parameters=None, complete=True, kind="sweep", more=None, **columns):
    """`more` holds rows of further tables. The runs' ids are run0, run1, ..."""
    runs = [{"run_id": f"run{index}"} | row for index, row in enumerate(runs)]
    analysed = [row for row in runs if row["bubble_us"] is not None]
    metrics = [
        {"run_id": row["run_id"], "main_pipe": "CUBE", "critical_core": 0, "critical_subcore": "AIC"}
        | {"bubble_density": sum(row["bubble_us"].values()) / row["total_us"]}
        for row in analysed
    ]
    bubbles = [
        {"run_id": row["run_id"], "is_leading": True, "category": "DATA_STALL", "root_pipe": "MTE2"}
        | {"subtype": subtype, "share": us / row["total_us"]}
        for row in analysed
        for subtype, us in row["bubble_us"].items()
    ]
    tables = tables_of(runs=runs, run_metrics=metrics, bubble_summary=bubbles, **more or {})
    figures = [
        {"variant": "", "parameter": key, "value": value} for key, value in (_PARAMETERS | (parameters or {})).items()
    ]
    if kind == "sweep":
        planned = [row for row in runs if row["plan_branch"]]
        tables |= tables_of(recommendations=planned, run_plans=planned)
        columns = {"case_count": len({row["case_key"] for row in runs}), "device": _USUAL["device"]} | columns
    with writing(lake, name):
        begin_sweep(lake, name, kind, **{"model_version": "aaaa"} | columns)
        if kind == "sweep":
            write_sweep_tables(lake, name, tables_of(sweep_parameters=figures))
        commit_batch(lake, name, "batch", tables)
        if complete:
            finish_sweep(lake, name)


def write_measurements(lake, name, rows, **more):
    with writing(lake, name):
        begin_sweep(lake, name, "ingest")
        usual = _USUAL | {"source": "silicon", "method": f"{name}.csv", "spread_us": 0.0, "samples": 1}
        write_sweep_tables(lake, name, tables_of(measurements=[usual | row for row in rows], **more))
        finish_sweep(lake, name)
