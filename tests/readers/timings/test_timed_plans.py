"""Tables that time other kernels than the stock operator."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import pipeline
from pipeline.errors import InputError
from pipeline.readers.timings.measurements import holds_timings, read_measurements

OWN_TIMINGS = """batch,m,n,k,branch,base_n,k_l1,measured_us,device
128,8,128,512,MergeBatch,128,128,14.1,Ascend950PR_9589
128,8,128,512,IterBatch,128,256,13.2,Ascend950PR_9589
"""
TUNER_HEADER = "case_id,task_duration(us),device_id,operation,description,m,n,k,A,B,C\n"


def tuner_row(time, tiles, kernel="00_basic_matmul", b="ColumnMajor"):
    description = f"catlass_gemm_{kernel}_fp16xRowMajor_fp16x{b}_fp16xRowMajor_{tiles}"
    return f"1,{time},0,Gemm,{description},384,768,2048,fp16:row,fp16:column,fp16:row\n"


@pytest.fixture
def measured(tmp_path):
    def rows(text, *columns):
        (path := tmp_path / "times.csv").write_text(text, encoding="utf-8")
        assert holds_timings(path)
        table = read_measurements(path, "910B2")["measurements"]
        return [tuple(row.values()) for row in table.select(columns).to_pylist()]

    return rows


def test_chinese_headers_and_units(measured):
    text = "\ufeffdevice,批次,M,N,K,time_us\n" + "".join(
        f"Ascend910B2,{batch},128,128,512,{time}\n" for batch, time in ((64, 55.5), (1, 5.5), (8, 9.5))
    )
    assert measured(text, "batch_a", "measured_us") == [(64, 55.5), (1, 5.5), (8, 9.5)]
    text = "序号,芯片,M,N,K,平均耗时\uff08毫秒\uff09\n1,910B3,8,8,8,0.25\n2,910B3,8,8,8,0.25毫秒\n3,910B3,8,8,8,/\n"
    assert measured(text, "device", "measured_us", "samples") == [("Ascend910B3", 250, 2)]
    text = "M,N,K,耗时\n1,8,8,12.5微秒\n2,8,8,3 ms\n3,8,8,N/A\n"
    assert measured(text, "measured_us") == [(12.5,), (3000,)]


def test_plans_are_stored_as_stated(measured):
    assert measured(OWN_TIMINGS, "kernel", "has_plan", "plan_k_l1", "plan_base_m", "measured_us") == [
        ("branch=MergeBatch k_l1=128 base_n=128", True, 128, None, 14.1),
        ("branch=IterBatch k_l1=256 base_n=128", True, 256, None, 13.2),
    ]


@pytest.mark.parametrize(
    ("columns", "first", "second", "kernels"),
    [
        ("run,tflops,cycles,timestamp", "1,0.5,900,17", "2,0.6,990,18", [None]),
        ("case_id", "1", "2", [None]),
        ("case_id", "naive", "tuned", [None, None]),
        ("备注", "旧", "新", [None, None]),
        ("cann_version", "8.1", "8.2", [None, None]),
        ("op_type", "MatMulV2", "MatMulV3", [None, None]),
        ("kernel,l1_tile_shape", "stock,", "catlass,16x128x64", [None, "kernel=catlass l1_tile_shape=16x128x64"]),
        ("实现", "torch.bmm", "自研", [None, "实现=自研"]),
        ("impl", "mine", "mine", ["impl=mine"]),
        ("tile_m", "64", "128", ["tile_m=64", "tile_m=128"]),
        ("real_tile_m", "64", "64", [None]),
        ("base_m", "", "16", [None, "base_m=16"]),
    ],
)
def test_rows_are_repeats_only_if_nothing_could_name_another_kernel(measured, columns, first, second, kernels):
    text = f"m,n,k,measured_us,{columns}\n8,8,8,10,{first}\n8,8,8,11,{second}\n"
    assert [kernel for (kernel,) in measured(text, "kernel")] == kernels


def test_tilings_of_a_named_kernel_are_never_pooled(measured):
    rows = ("stock,,14.2", "catlass,16x128x256,12.1", "catlass,16x128x64,25.0", "catlass,16x128x32,31.0")
    text = "batch,m,n,k,kernel,l1_tile_shape,measured_us\n" + "".join(f"128,8,128,512,{row}\n" for row in rows)
    found = measured(text, "measured_us", "kernel")
    assert [(time, kernel is None) for time, kernel in found] == [(14.2, True), (12.1, False), (25, False), (31, False)]


def test_the_results_of_mstuner(measured):
    text = TUNER_HEADER + tuner_row(31, "32x128x128_32x128x32_swizzle3x0")
    text += tuner_row(18.5, "128x128x128_128x128x64_swizzle3x1") + tuner_row(0, "16x16x16_16x16x16_swizzle3x0")
    text += tuner_row(17, "128x128x128_128x128x64_swizzle3x0", "06_optimized_matmul_padding_ab", "PaddingColumnMajor")
    text += tuner_row(90, "128x128x128_128x128x64_swizzle3x0", "08_grouped_matmul")
    assert measured(text, "case_id") == [("1x384x768x2048_fp16_tb",)] * 3
    assert measured(text, "has_plan", "plan_base_m", "plan_k_l1", "plan_base_k", "plan_swizzle_w", "measured_us") == [
        (True, 32, 128, 32, 3, 31),
        (True, 128, 128, 64, 0, 18.5),
        (False, None, None, None, None, 17),
    ]
    with pytest.raises(InputError, match=r"row 2, description: .* does not end in the types"):
        measured(TUNER_HEADER + tuner_row(5, "32x128"))


def test_evaluate_gives_the_error_of_each_timed_plan(npupipe):
    Path("own.csv").write_text(OWN_TIMINGS)
    for row, time in zip(pipeline.evaluate("own.csv").to_pylist(), (14.1, 13.2), strict=True):
        assert row["error_pct"] == pytest.approx(100 * (row["t_total"] / time - 1))
    assert "error_pct" in npupipe("evaluate", "own.csv").out
    npupipe("evaluate", "own.csv", "-o", "scored.csv")
    assert read_measurements(Path("scored.csv"))["measurements"]["has_plan"].to_pylist() == [True, True]


@pytest.mark.parametrize(("plan", "kernel"), [("", None), ("32", "base_m=32")])
def test_a_time_that_a_result_carries_is_not_that_of_its_recommended_plan(npupipe, plan, kernel):
    Path("times.csv").write_text(f"m,n,k,base_m,measured_us,device\n256,256,256,{plan},9,910B2\n")
    npupipe("recommend", "times.csv", "-o", "best.csv")
    npupipe("evaluate", "best.csv", "-o", "scored.csv")
    assert pipeline.evaluate("best.csv")["error_pct"].to_pylist() == [None]
    for name in ("best.csv", "scored.csv"):
        stored = read_measurements(Path(name))["measurements"]
        assert stored.select(["kernel", "has_plan"]).to_pylist() == [{"kernel": kernel, "has_plan": False}]


def test_a_table_that_the_first_release_stored_is_already_there(npupipe):
    Path("times.csv").write_text("m,n,k,measured_us,device,owner\n64,64,64,9,910B2,ann\n")
    npupipe("ingest", "times.csv")
    [path] = Path("lake/measurements").rglob("*.parquet")
    stored = pq.ParquetFile(path).read()
    pq.write_table(stored.select(range(stored.column_names.index("kernel"))), path)
    assert "already there: 1" in npupipe("ingest", "times.csv").err


def test_real_tilings_lose_no_row(shared_data):
    paths = sorted((shared_data / "tilings").glob("*.csv"))
    assert paths
    for path in paths:
        stored = read_measurements(path)["measurements"]
        assert stored["has_plan"].to_pylist() == [True] * (len(path.read_text().splitlines()) - 1)
