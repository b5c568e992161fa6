import json

import pytest

import pipeline
from pipeline.readers.cases.read import read_cases
from pipeline.readers.sweeps.sweep_file import load_sweep
from pipeline.readers.timings.coverage import left_out_of
from pipeline.readers.timings.measurements import read_measurements

HEADER = "Name,Type,Accelerator Core,Duration(us),Input Shapes,Input Data Types,Input Formats,"
HEADER += "Output Shapes,Output Data Types\n"
V3, V4, WEIGHTS = "QuantBatchMatmulV3", "QuantBatchMatmulV4", "WeightQuantBatchMatmulV2"
TRANSPOSED, GROUPED = "TransposeBatchMatMul", "GroupedMatmul"
I8, BF16, FP8 = "INT8;INT8", "DT_BF16;DT_BF16", "DT_FLOAT8_E4M3FN;DT_FLOAT8_E4M3FN"
CHIP = "910_9382"


def kernel(op, shapes, dtypes, output, out_dtype="DT_BF16", us=20, nz=False, name="k"):
    formats = "ND;FRACTAL_NZ" if nz else "ND;ND"
    return f'{name},{op},AI_CORE,{us},"""{shapes}""",{dtypes},{formats},"""{output}""",{out_dtype}\n'


def super_kernel(last, output="8,16384", us=30):
    name = f"sk_1_none_start_static_kernel_{V3}_ab12_end_static_kernel_{last}_cd34"
    return kernel(
        "SuperKernel", "8,1024;512,64,16,32;16384;8", f"{I8};DT_BF16;FLOAT", output, us=us, nz=True, name=name
    )


PLAIN = kernel("MatMulV2", "16,2048;4096,2048", BF16, "16,4096")


@pytest.fixture
def profile(tmp_path):
    def save(*rows):
        (tmp_path / "kernel_details.csv").write_text(HEADER + "".join(rows))
        return tmp_path / "kernel_details.csv"

    return save


def one_case(path, *names):
    (case,) = read_cases(path).to_pylist()
    return tuple(case[name] for name in names)


@pytest.mark.parametrize(
    ("op", "others", "dtypes", "has_bias", "scale_kind"),
    [
        (V3, "1024", f"{I8};UINT64", False, ""),
        (V3, "1;1024", f"{I8};FLOAT;INT32", True, "per_tensor"),
        (V3, "1024;64", f"{I8};DT_BF16;FLOAT", False, "per_token"),
        (V3, "1024;1024", f"{I8};FLOAT;FLOAT", True, ""),
        (V3, "1024;1024;64", f"{I8};FLOAT;DT_BF16;FLOAT", True, "per_token"),
        (V3, "1024;;;64", f"{I8};FLOAT;DT_UNDEFINED;DT_UNDEFINED;FLOAT", False, "per_token"),
        (V3, "64,1024,2;64,64,2", f"{FP8};DT_FLOAT8_E8M0;DT_FLOAT8_E8M0", False, "mx"),
        (V4, ";64;1024", f"{I8};DT_UNDEFINED;FLOAT;FLOAT", False, "per_token"),
        (V4, "64;1024", f"{I8};FLOAT;FLOAT", False, "per_token"),
        (V4, "1024;64;1", f"{I8};INT32;FLOAT;FLOAT", True, "per_token"),
        (V4, "1024;1024", f"{I8};INT32;FLOAT", True, ""),
        (V4, "64,32;32,8", f"{FP8};FLOAT;FLOAT", False, "per_token"),
        (WEIGHTS, "1024;1024", "DT_BF16;INT8;DT_BF16;DT_BF16", False, ""),
        (WEIGHTS, "32,1024;32,1024;1024", "DT_BF16;INT8;DT_BF16;DT_BF16;FLOAT", True, "per_group"),
        (WEIGHTS, "1024;;;;1024", "DT_BF16;INT8;DT_BF16;DT_BF16;UINT64;FLOAT;DT_BF16", True, ""),
    ],
)
def test_scales_are_told_from_a_bias(profile, op, others, dtypes, has_bias, scale_kind):
    path = profile(kernel(op, f"64,4096;4096,1024;{others}", dtypes, "64,1024"))
    assert one_case(path, "m", "n", "k", "has_bias", "scale_kind") == (64, 1024, 4096, has_bias, scale_kind)


def test_int4_weights_come_eight_to_a_word(profile):
    path = profile(kernel(WEIGHTS, "8,4096;4096,128;32,1024", "FLOAT16;INT32;FLOAT16", "8,1024", "FLOAT16"))
    assert one_case(path, "n", "dtype_b", "scale_kind") == (1024, "int4", "per_group")


@pytest.mark.parametrize(
    ("shapes", "output", "expected"),
    [
        ("16,8,512;16,512,128", "8,16,128", (0, 2048, False)),
        ("8,16,512;16,128,512", "8,16,128", (16 * 512, 2048, True)),
        ("16,8,512;16,512,128", "4,8,512", (0, 512, False)),
        ("16,8,512;16,512,128", "8,1,2048", (0, 2048, False)),
    ],
)
def test_a_transposed_bmm_has_pitches(profile, shapes, output, expected):
    path = profile(kernel(TRANSPOSED, shapes, BF16, output))
    assert one_case(path, "batch_a", "m", "n", "k", "pitch_a", "pitch_c", "trans_b") == (16, 8, 128, 512, *expected)


@pytest.mark.parametrize(
    ("op", "shapes", "dtypes", "output", "expected"),
    [
        (GROUPED, "512,2048;16,2048,1536", BF16, "512,1536", (False, "")),
        (GROUPED, "512,2048;16,2048,1536;16,1536;;;;;16", f"{BF16};FLOAT", "512,1536", (True, "")),
        (GROUPED, "512,2048;16,2048,1536;;16,1536;;;;16;512", I8, "512,1536", (False, "per_token")),
        (GROUPED, "512,2048;16,2048,1536;16,1536;16;512", f"{I8};FLOAT;INT64;FLOAT", "512,1536", (False, "per_token")),
        (
            f"{GROUPED}SwigluQuantV2",
            "512,2048;512;16;16,2048,1536;16,1536",
            "INT8;FLOAT;INT64;INT8;FLOAT",
            "512,768;512",
            (False, "per_token"),
        ),
    ],
)
def test_grouped_matmuls(profile, op, shapes, dtypes, output, expected):
    path = profile(kernel(op, shapes, dtypes, output))
    assert one_case(path, "batch_b", "m", "n", "k", "has_bias", "scale_kind") == (16, 512, 1536, 2048, *expected)


def test_only_a_super_kernel_of_one_matmul_is_read(profile):
    path = profile(super_kernel(V3), super_kernel("Add", us=7), super_kernel(V3, "8,16384;8,16384", us=7))
    assert one_case(path, "m", "n", "k", "dtype_a", "op_type", "calls") == (8, 16384, 1024, "int8", V3, 1)
    assert [part[1:] for part in left_out_of(read_cases(path))] == [(2, 14)]


def test_an_odd_kernel_leaves_the_others_in(profile):
    too_many = kernel(GROUPED, "512,64;5000,64,32", BF16, "512,32", us=3)
    cases = read_cases(profile(too_many, PLAIN, kernel(GROUPED, "64,512;512,32", BF16, "4,64,32", us=4)))
    assert (cases["n"].to_pylist(), [part[1:] for part in left_out_of(cases)]) == ([4096], [(2, 7)])


def test_a_time_for_unknown_groups_is_not_stored_as_a_measurement(profile):
    tables = read_measurements(profile(PLAIN, kernel(GROUPED, "512,2048;16,2048,1536", BF16, "512,1536")), CHIP)
    assert tables["measurements"]["n"].to_pylist() == [4096]
    assert {row["reason"]: row["row_count"] for row in tables["measurement_accounting"].to_pylist()} == {
        "used": 1,
        "other_matmul": 1,
    }


def test_the_routing_follows_the_measured_time(profile):
    # A group's weights are 6.3 MB, which take about 4 µs at 1.6 TB/s.
    def advice(us):
        (row,) = pipeline.recommend(
            profile(kernel(GROUPED, "512,2048;16,2048,1536", BF16, "512,1536", us=us)), device=CHIP
        ).to_pylist()
        return row

    few, full = advice(30), advice(200)
    assert 3 <= int(few["group_sizes"].split()[-1]) <= 9
    assert ("to match the measured time" in few["assumptions"], few["stock_error_pct"]) == (True, None)
    assert few["speedup_low"] <= few["speedup_vs_vendor"] <= few["speedup_high"]
    assert ("512 of 512 rows in 16 of 16 groups" in full["assumptions"], full["stock_error_pct"] < 0) == (True, True)


def test_the_closing_lines_give_shares_of_time(profile, npupipe):
    fused = kernel("MlaPrologV3", "4,3072", "DT_BF16", "4,8,512", us=40)
    path = profile(PLAIN, PLAIN, PLAIN, fused, kernel("Cast", "8", "FLOAT", "8", us=999))
    *_, whole, advised, left_out, saving = npupipe("recommend", path, "--device", CHIP, "--top", "2").out.splitlines()
    assert (whole, advised) == ("Matmul time:  100 µs in 4 calls", "Advised on:   60.0% (60.0 µs), 3 calls")
    assert left_out.startswith("Left out:     40.0% (40.0 µs): MlaPrologV3")
    assert saving.startswith("Total saving:")


def test_every_matmul_of_a_real_decode_profile_gets_advice(shared_data):
    result = pipeline.recommend(shared_data / "board" / "kernel_details_llm_decode.csv.gz", device=CHIP)
    summary = json.loads(result.schema.metadata[b"profile_summary"])
    assert (summary["advised_calls"], all(result["advice"].to_pylist())) == (835, True)
    assert summary["advised_us"] == pytest.approx(14348, rel=0.01)  # The sum of those rows' durations.
    assert [part["calls"] for part in summary["left_out"]] == [140]
    assert summary["saving_low_us"] <= summary["saving_us"] <= summary["saving_high_us"] < summary["advised_us"]


def test_a_sweep_family_may_list_such_a_profile(profile):
    path = profile(PLAIN, kernel(GROUPED, "512,2048;16,2048,1536", BF16, "512,1536"))
    (sweep := path.with_name("sweep.toml")).write_text(
        f'device = "{CHIP}"\n[[family]]\nname = "f"\nfile = "{path.name}"\n'
    )
    assert load_sweep(sweep).cases["group_sizes"].to_pylist() == ["", "uniform"]
