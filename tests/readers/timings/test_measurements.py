import pytest

from pipeline.errors import InputError
from pipeline.lake.tables.measurements import MEASUREMENTS
from pipeline.readers.cases.read import is_profile, read_cases
from pipeline.readers.timings.measurements import holds_timings, read_measurements

PROFILE_HEADER = (
    "Task ID|OP Type|Task Duration(us)|Input Shapes|Input Data Types|Input Formats|Output Shapes|Output Formats|"
    "HF32 Eligible|aic_mte2_time(us)\n"
)


@pytest.fixture
def write(tmp_path):
    def path(text):
        (tmp_path / "times.csv").write_text(text, encoding="utf-8")
        return tmp_path / "times.csv"

    return path


def kernel(shapes, output, us=10, op="MatMulV2", formats="ND;ND", out_format="ND", dtype="FLOAT16", hf32="NO", mte2=""):
    return f'1|{op}|{us}\t|"""{shapes}"""|{dtype};{dtype}|{formats}|"""{output}"""|{out_format}|{hf32}|{mte2}\n'


def accounting(tables):
    return {row["reason"]: row["row_count"] for row in tables["measurement_accounting"].to_pylist()}


def test_repeats_are_reduced_and_every_row_is_accounted_for(write):
    times = [500, 10, 12, "N/A", 11, 0, -3, 9000, "", 1.8e13, "inf"]
    rows = "".join(f"910b2,64,64,64,{time}\n" for time in times) + "910b2,8192,8192,8192,2.5\n910b2,8,8,8,5\n"
    tables = read_measurements(write("device,m,n,k,measured_us\n" + rows))
    assert tables["measurements"].schema == MEASUREMENTS.arrow
    columns = ["m", "measured_us", "spread_us", "calls", "samples", "device", "source", "method"]
    assert [tuple(row.values()) for row in tables["measurements"].select(columns).to_pylist()] == [
        (64, 11, 1, 11, 3, "Ascend910B2", "silicon", "times:bf16"),
        (8, 5, 0, 1, 1, "Ascend910B2", "silicon", "times:bf16"),
    ]
    # 8192 cubed in 2.5 µs would be 440 PFLOPS: someone wrote milliseconds.
    assert accounting(tables) == {"used": 4, "warm_up": 1, "no_duration": 2, "absurd_duration": 6}


def test_devices_sources_and_methods_are_never_pooled(write):
    text = (
        "m,n,k,Latency (ms),Device,Source,Method\n8,8,8,1,,,\n8,8,8,2,910B3,,\n8,8,8,3,,Vendor Sim,\n8,8,8,4,,,graph\n"
    )
    measured = read_measurements(write(text), "910B2")["measurements"]
    assert [
        tuple(row.values()) for row in measured.select(["device", "source", "method", "measured_us"]).to_pylist()
    ] == [
        ("Ascend910B2", "silicon", "times:bf16", 1000),
        ("Ascend910B3", "silicon", "times:bf16", 2000),
        ("Ascend910B2", "vendor_sim", "times:bf16", 3000),
        ("Ascend910B2", "silicon", "graph", 4000),
    ]


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("measured_us", "5", "does not name its chip"),
        ("measured_us,device", "5,", "row 2, device: is empty"),
        ("measured_us,device", "5,A100", "row 2, device: unknown device"),
        ("time,device", "5,910B2", "time has no unit"),
        ("time_us,latency_ms,device", "5,6,910B2", "both .* are times"),
        ("measured_us,device", "N/A,910B2", "no row has a usable time.*1 no_duration"),
        ("measured_us,device,source", "5,910B2,silicone", "did you mean silicon"),
        ("measured_us,device,sorce", "5,910B2,vendor_sim", "did you mean source"),
        ("measured_us,device,base_m", "5,910B2,-1", "times.csv: case .*, base_m: -1 is not from 0"),
    ],
)
def test_a_refusal_names_its_cause(write, columns, cells, message):
    with pytest.raises(InputError, match=message):
        read_measurements(write(f"m,n,k,{columns}\n8,8,8,{cells}\n"))


@pytest.mark.parametrize(
    "text",
    [
        "M维,N维,K维,time_ms,芯片\n1,2,3,0.004,910B4\n",  # Valid UTF-8 too.
        "m,n,k,Time (usec),device\n1,2,3,4,910B4\n",
        "M,N,K,性能,芯片\n,,,纳秒,\n1,2,3,4000,910B4\n合计,,,4000,\n",
    ],
)
def test_headers_and_units_of_a_gbk_file(write, text):
    (path := write("")).write_bytes(text.encode("gbk"))
    [row] = read_measurements(path, "910B2")["measurements"].to_pylist()
    assert [row[name] for name in ("m", "n", "k", "measured_us", "device")] == [1, 2, 3, 4, "Ascend910B4"]


def test_timings_are_recognised_by_their_header(write):
    (path := write("")).write_bytes("名称,m,n,k,time_us\n甲,1,2,3,4\n".encode("gbk"))
    assert holds_timings(path)
    assert holds_timings(write("Results\nM;N;K;Time (µs)\n"))
    assert holds_timings(write(PROFILE_HEADER))
    assert not holds_timings(write("m,n,k\n1,2,3\n"))
    assert not holds_timings(write("instr,addr,pipe,call_count,cycles,running_time(us),detail\n"))
    assert not holds_timings(write(""))


@pytest.mark.parametrize(
    ("row", "case_id", "assumed"),
    [
        (kernel("8,32;32,64", "8,64"), "1x8x64x32_fp16", False),
        (kernel("8,32;64,32;64", "8,64"), "1x8x64x32_fp16_tb_bias", False),
        (kernel("32,8;64,32", "8,64"), "1x8x64x32_fp16_ta_tb", False),
        (kernel("8,64;64,64", "8,64"), "1x8x64x64_fp16", True),
        (kernel("5,3,8,32;5,1,32,64", "5,3,8,64", op="BatchMatMulV3"), "5.3-5.1x8x64x32_fp16", False),
        (kernel("8,32;32,64", "8,64", dtype="FLOAT", hf32="YES"), "1x8x64x32_hf32", False),
        # B is [100, 40], padded to [112, 48].
        (kernel("8,100;3,7,16,16", "8,40", formats="ND;FRACTAL_NZ"), "1x8x40x100_fp16_nz", False),
        (kernel("8,40;3,7,16,16", "8,100", formats="ND;FRACTAL_NZ"), "1x8x100x40_fp16_tb_nz", False),
        (kernel("8,32;32,60", "4,1,16,16", out_format="FRACTAL_NZ"), "1x8x60x32_fp16_outnz", False),
        (kernel("8,32;32,64;64", "8,64", op="QuantBatchMatmulV3", dtype="INT8"), "1x8x64x32_int8", False),
    ],
)
def test_a_profiled_kernel_becomes_a_case(write, row, case_id, assumed):
    cases = read_cases(write(PROFILE_HEADER + row))
    assert is_profile(cases)
    assert cases.select(["case_id", "transposes_assumed"]).to_pylist() == [
        {"case_id": case_id, "transposes_assumed": assumed}
    ]


def test_a_profile_keeps_calls_and_pipe_times_and_counts_the_rest(write, caplog):
    rows = [kernel("8,32;32,64", "8,64", us, mte2=mte2) for us, mte2 in ((90, 80), (10, 4), (12, 6))]
    rows += [kernel("8", "8", op="Cast"), kernel("8,8;8,8", "8,8", op="MatmulAllReduce"), kernel("8,3;5,7", "8,7")]
    path = write(PROFILE_HEADER + "".join(rows))
    tables = read_measurements(path, "910B2")
    assert tables["measurements"].select(["calls", "measured_us", "mte2_us", "mac_us"]).to_pylist() == [
        {"calls": 3, "measured_us": 11, "mte2_us": 5, "mac_us": None}
    ]
    assert accounting(tables) == {
        "used": 2,
        "warm_up": 1,
        "other_operator": 1,
        "other_matmul": 1,
        "unreadable_shapes": 1,
    }
    assert "row 7, Input Shapes: no transposes" in caplog.text
    with pytest.raises(InputError, match="--device"):
        read_measurements(path)


def test_a_profile_with_no_matmul(write):
    with pytest.raises(InputError, match="none of its 1 kernels"):
        read_cases(write(PROFILE_HEADER + kernel("8", "8", op="Cast")))


@pytest.mark.parametrize(
    ("name", "distinct", "calls", "batched"),
    [
        ("kernel_details_24core.csv", 9, 9, 0),
        ("kernel_details_bmm.csv", 7, 13, 2),
        ("op_summary_910c.csv.gz", 9, 990, 0),
    ],
)
def test_real_profiles(shared_data, name, distinct, calls, batched):
    cases = read_cases(shared_data / "profiles" / name).to_pylist()
    assert (len(cases), sum(case["calls"] for case in cases)) == (distinct, calls)
    assert sum(case["batch_a"] > 1 for case in cases) == batched


def test_a_real_profile_without_shapes_says_so(shared_data):
    with pytest.raises(InputError, match="has no tensor shapes"):
        read_cases(shared_data / "profiles/kernel_details_no_shapes.csv")


def test_real_measurements_lose_no_row(shared_data):
    paths = sorted((shared_data / "measurements").glob("*.csv"))
    assert paths
    for path in paths:
        assert accounting(read_measurements(path)) == {"used": len(path.read_text().splitlines()) - 1}
