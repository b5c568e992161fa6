import re
import shutil
import subprocess

import pytest

from pipeline import InputError, evaluate, export
from pipeline.bmm.sampling import random_cases

PLAN = {"m": 2048, "n": 2176, "k": 1024, "base_m": 128, "base_n": 256, "base_k": 64, "k_l1": 256, "l1_stages": 2}
# The parameters of CATLASS's templates, and nothing of their bodies.
DECLARATIONS = """
#include <cstdint>
struct half; struct bfloat16_t;
namespace tla { template <int> struct Int; template <class...> struct Shape; }
namespace Catlass {
template <uint32_t, uint32_t, uint32_t> struct GemmShape;
namespace Arch { struct AtlasA2; struct Ascend950; }
namespace layout { struct RowMajor; struct ColumnMajor; struct zN; struct nZ; }
namespace Gemm {
template <bool> struct MmadAtlasA2Pingpong;
template <class, bool, bool, uint32_t, bool, uint32_t, uint32_t, uint32_t, uint32_t> struct MmadPingpong;
template <class, bool, uint32_t> struct MmadMultiBatch;
namespace Block {
template <uint32_t, uint32_t> struct GemmIdentityBlockSwizzle;
template <uint32_t, uint32_t> struct SplitkGemmIdentityBlockSwizzle;
template <uint32_t, uint32_t> struct TailSplitkGemmIdentityBlockSwizzle;
}}}
"""


def exported(plans, folder, device):
    result = export(plans, to="catlass", out=folder, device=device)
    return result, (folder / result["export_file"].drop_null()[0].as_py()).read_text()


@pytest.mark.parametrize(
    ("change", "device", "parts"),
    [
        ({}, "910B2", ["::BasicMatmul.", "GemmShape<128, 256, 256>", "GemmShape<128, 256, 64>", "A2Pingpong<true>"]),
        ({"batch": 3, "trans_b": True}, "910B2", ["::BatchedMatmul.", "LayoutB = Catlass::layout::ColumnMajor"]),
        ({"l1_stages_b": 1}, "910B2", ["::BasicMatmulTla.", "false, 2, 1, 2, 2>"]),
        ({"swizzle_w": 0}, "910B2", ["GemmIdentityBlockSwizzle<9, 1>"]),
        (
            {"k_l1": 128, "l1_stages": 4, "l0c_stages": 1},
            "950PR_9589",
            ["<ArchTag, true, false, 1, false, 4, 4, 2, 2>"],
        ),
        ({"m": 128, "n": 256, "grid_k": 4}, "950PR_9589", ["::MultiCoreSplitkMatmulTla."]),
        ({"batch": 512, "m": 16, "n": 32, "k": 64, "b_l1": 4}, "950PR_9589", ["MmadMultiBatch<ArchTag, false, 2>"]),
    ],
)
def test_a_plan_becomes_template_arguments(tmp_path, change, device, parts):
    _, header = exported([PLAN | change], tmp_path, device)
    assert [part for part in parts if part not in header] == []


@pytest.mark.parametrize("device", ["910B2", "950PR_9589"])
def test_an_export_read_back_as_rows_of_mstuner_is_the_same_plan(tmp_path, device):
    cases = random_cases(30, 2, ("fp16", "bf16", "fp32")).select(["m", "n", "k", "trans_a", "trans_b"])
    result, _ = exported(cases, tmp_path, device)
    tiled = [row for row in result.to_pylist() if row["exported"] and row["plan_branch"] != "StreamK"]
    back = evaluate(tmp_path / f"Ascend{device}" / "mstuner.csv")
    names = [name for name in back.column_names if name.startswith(("plan_", "t_")) and name != "plan_case_id"]
    assert len(tiled) > 20
    assert back.select(names).to_pylist() == [{name: row[name] for name in names} for row in tiled]


def test_the_unit_flag_never_goes_with_two_l0c_stages(tmp_path):
    result, _ = exported([PLAN | {"l0c_stages": 2, "fixpipe_unitflag": True}], tmp_path, "950PR_9589")
    (row,) = result.to_pylist()
    assert "the unit flag with two L0C stages" in row["not_expressed"]
    assert row["plan_l0c_stages"] == 2 - row["plan_fixpipe_unitflag"]


def test_a_type_that_needs_another_kernel_is_refused(tmp_path):
    with pytest.raises(InputError, match="int8 to int32"):
        exported([PLAN | {"dtype": "int8"}], tmp_path, "910B2")


@pytest.mark.parametrize(("device", "l0c"), [("910B3", 128 << 10), ("950PR_9589", 256 << 10)])
def test_headers_keep_the_limits_that_catlass_asserts(tmp_path, device, l0c):
    result, header = exported(random_cases(20, 11, ("bf16", "fp32")), tmp_path, device)
    rows = result.filter(result["exported"]).to_pylist()
    assert len(rows) >= 10
    for row, struct in zip(rows, header.split("\nstruct ")[1:], strict=True):
        (m, n, chunk), (m0, n0, step) = (
            map(int, re.findall(r"\d+", re.search(f"{level}TileShape = (.*)", struct)[1])) for level in ("L1", "L0")
        )
        size = 4 if row["dtype_a"] == "fp32" else 2
        stages_a, stages_b = (row[f"plan_l1_stages_{side}"] or row["plan_l1_stages"] for side in "ab")
        assert (m, n) == (m0, n0) and step <= chunk and stages_a + stages_b + row["has_bias"] <= 8
        assert (m * stages_a + n * stages_b) * chunk * size <= 512 << 10 and m * n * 4 * row["plan_l0c_stages"] <= l0c
        assert max(m, n) * step * size * row["plan_l0_stages"] <= 64 << 10


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_header_is_cpp_whatever_the_cases_are_called(tmp_path):
    names = ["1 */ }; #error", "注意力", "a\\", "b\nc"]
    changes = [{}, {"batch": 512, "m": 16, "n": 32, "k": 64, "b_l1": 4}, {"m": 128, "n": 256, "grid_k": 4}, {}]
    plans = [PLAN | change | {"case_id": name} for name, change in zip(names, changes, strict=True)]
    _, header = exported(plans, tmp_path, "950PR_9589")
    source = DECLARATIONS + re.sub("#(include|pragma).*", "", header) + "static_assert(npupipe::Plan3_a::n == 256);"
    subprocess.run(["g++", "-std=c++17", "-fsyntax-only", "-x", "c++", "-"], input=source.encode(), check=True)
