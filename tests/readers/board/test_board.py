"""Pipe times from a chip, through the commands."""

import pyarrow.csv
import pytest

import pipeline
from pipeline.errors import InputError
from tests.jobs.in_process import sweep_in_process

PIPES = (
    "aic_time(us),aic_total_cycles,aic_cube_time(us),aic_mte2_time(us),aiv_time(us),aiv_vec_time(us),aiv_mte2_time(us)"
)
PROFILE = (
    "Name,Type,Accelerator Core,Duration(us),Block Dim,Input Shapes,Input Data Types,Input Formats,Output Shapes,"
    "Output Data Types,aicore_time(us),aic_total_cycles,aic_mac_time(us),aic_mte2_time(us),aiv_vec_time(us)\n"
)


def op_folder(folder, duration, cores, suffix=""):
    """`cores` has each cube core's time, and that of its CUBE and MTE2. Their vector cores idle."""
    folder.mkdir(parents=True)
    basics = f"Op Name,Op Type,Task Duration(us),Block Dim,Current Freq,Rated Freq,\nmm,mix,{duration},4,N/A,1800,\n"
    rows = [
        f"{block},cube0,{time},{time * 1650},{cube},{mte2},N/A,N/A,N/A,\n{block},vector0,{'N/A,' * 4}1,0.01,0.001,\n"
        for block, (time, cube, mte2) in enumerate(cores)
    ]
    (folder / f"OpBasicInfo{suffix}.csv").write_text(basics)
    (folder / f"PipeUtilization{suffix}.csv").write_text(f"block_id,sub_block_id,{PIPES},\n{''.join(rows)}")
    return folder


def profile(path, *kernels):
    """Each kernel is an operator, its M, its duration, and the times of CUBE, MTE2 and VECTOR."""
    rows = (
        f'k,{op},AI_CORE,{time},24,"""{m},512;512,256""",FLOAT16;FLOAT16,ND;ND,"""{m},256""",FLOAT16,'
        f"{time},{time * 24 * 1800},{cube},{mte2},{vector}\n"
        for op, m, time, cube, mte2, vector in kernels
    )
    path.write_text(PROFILE + "".join(rows))
    return path


def first_findings(result):
    return [(row["rule"], row["gain_share"]) for row in result.findings.to_pylist() if row["rank"] == 1]


@pytest.mark.parametrize(
    ("cores", "finding"),
    [
        ([(100, 90, 60)] * 4, ("cube_bound", None)),
        ([(100, 70, 95)] * 4, ("mte2_bound", pytest.approx(0.3))),  # CUBE idles no longer than that.
        ([(100, 90, 60)] + [(2, 0, 0.002)] * 3, ("idle_blocks", 0.75)),
        ([(100, 90, 60), (40, 36, 24)], ("severe_imbalance", 0.6)),
    ],
)
def test_an_op_folder_goes_through_the_rules_of_a_summary(tmp_path, cores, finding):
    result = pipeline.diagnose(op_folder(tmp_path / "op", 100, cores))
    assert first_findings(result) == [finding]
    run = result.kernels[0].run
    assert (run["source"], run["clock_mhz"], run["total_us"], run["total_ticks"]) == ("silicon", 1650, 100, 165_000)


def test_the_real_gemv_uses_16_of_40_vector_cores(shared_data, npupipe):
    out = npupipe("diagnose", shared_data / "board/msprof_op_gemv").out
    assert "494.24 µs" in out
    assert "the busiest is MTE2" in out
    assert "only 16 of the 40" in out.partition("Finding")[2].splitlines()[0]


def test_a_profiler_database_gives_the_findings_of_its_table(shared_data):
    paths = ("board/ascend_pytorch_profiler_0.db", "profiles/kernel_details_24core.csv")
    from_database, from_table = (pipeline.diagnose(shared_data / path, top=9).findings for path in paths)
    assert len(from_database["kernel"].unique()) == 9
    assert sorted(from_database["kernel"].unique().to_pylist()) == sorted(from_table["kernel"].unique().to_pylist())


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("PipeUtilization", ",90,", ",-90,", r"row 2, aic_cube_time\(us\): -90 is not a time"),
        ("PipeUtilization", "_time(us)", "_ratio", "no row has a time"),
        ("OpBasicInfo", ",100,", ",N/A,", r"Task Duration\(us\) above 0"),
    ],
)
def test_a_bad_op_table_is_refused(tmp_path, name, old, new, message):
    path = op_folder(tmp_path / "op", 100, [(100, 90, 60)]) / f"{name}.csv"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        pipeline.diagnose(path)


def test_a_profiles_matmuls_come_by_their_total_time(tmp_path):
    calls = [("MatMulV2", 64, 30, 27, 10, 0), *[("MatMulV2", 32, 20, 4, 18, 0)] * 2, ("Add", 8, 99, 0, 0, 90)]
    path = profile(tmp_path / "kernel_details.csv", *calls)
    result = pipeline.diagnose(path)
    assert first_findings(result) == [("mte2_bound", pytest.approx(0.8)), ("cube_bound", None)]
    assert result.findings["kernel"][0].as_py() == "MatMulV2 32,512;512,256 FLOAT16"
    assert result.kernels[0].run["total_ticks"] == 20 * 1800
    assert first_findings(pipeline.diagnose(tmp_path, op="add")) == [("vector_bound", None)]
    with pytest.raises(InputError, match="no kernel like 'conv' has pipe times"):
        pipeline.diagnose(path, op="conv")


def test_a_small_kernel_of_a_model_is_not_told_to_change_its_shape(tmp_path):
    path = profile(tmp_path / "kernel_details.csv", ("MatMulV2", 4, 5, 0.1, 1, 0))
    [finding] = pipeline.diagnose(pyarrow.csv.read_csv(path)).findings.to_pylist()
    assert finding["rule"] == "too_little_work"
    assert ("fuse" in finding["advice"], "realistic" in finding["advice"]) == (True, False)


def test_ingest_stores_board_results_with_their_findings(tmp_path, npupipe, monkeypatch):
    sweep_in_process(monkeypatch)
    for call in (0, 1):
        op_folder(tmp_path / f"in/OPPROF_1_A/device0/mm/{call}", 100, [(100, 90, 60)] * 4, "_20270101")
    path = profile(tmp_path / "in/kernel_details.csv", ("MatMulV2", 32, 20, 4, 18, 0))
    query = (
        "SELECT backend, rule, count(*) FROM runs JOIN diagnoses USING (run_id) WHERE rank = 1 GROUP BY ALL ORDER BY 1"
    )
    assert npupipe("ingest", "in", "--device", "910B2").code == 0
    profile(path, ("MatMulV2", 32, 20, 19, 4, 0))
    assert npupipe("ingest", path, "--name", "in", "--device", "910B2", "--replace").code == 0
    assert npupipe("sql", query, "--format", "csv").out.split()[1:] == ["msprof_op,few_cores,2", "profile,cube_bound,1"]


def test_a_folder_named_like_a_timeline_is_read_beside_a_profile(tmp_path):
    op_folder(tmp_path / "msprof_op", 100, [(100, 90, 60)] * 4)
    profile(tmp_path / "kernel_details.csv", ("MatMulV2", 32, 20, 4, 18, 0))
    assert first_findings(pipeline.diagnose(tmp_path)) == [("cube_bound", None)]


@pytest.mark.parametrize(("duration", "code", "word"), [(104, 0, "PASSED"), (120, 3, "REGRESSED")])
def test_two_folders_are_compared_directly(tmp_path, npupipe, duration, code, word):
    op_folder(tmp_path / "before", 100, [(100, 90, 60)])
    op_folder(tmp_path / "after/OPPROF_2_B", duration, [(100, 90, 60)])
    outcome = npupipe("compare", "before", "after")
    assert (outcome.code, outcome.out.split()[:3]) == (code, ["before", "->", "after:"])
    assert word in outcome.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["after", "before"]


@pytest.mark.parametrize(
    ("op", "duration", "finding"),
    [
        ("MatMulV2", 330, ("at_memory_limit", 1 - 320.16384 / 330)),  # 500,256 x 512 x 2 bytes at 1,600 GB/s.
        ("MatMulV2", 400, ("mte2_bound", 1 - 320.16384 / 400)),
        ("GroupedMatmul", 330, ("mte2_bound", 0.9)),  # It may skip weights.
        ("MatMulV2", 200, ("mte2_bound", 0.9)),  # Faster than GM, so GM is not its limit.
    ],
)
def test_a_profiled_matmul_gains_no_more_than_its_operands_allow(tmp_path, op, duration, finding):
    path = profile(tmp_path / "kernel_details.csv", (op, 500_000, duration, 0.1 * duration, 0.97 * duration, 0))
    assert first_findings(pipeline.diagnose(path, device="910B2")) == [(finding[0], pytest.approx(finding[1]))]


def test_without_a_device_the_limit_is_that_of_the_fastest_chip_that_fits(tmp_path):
    path = profile(tmp_path / "kernel_details.csv", ("MatMulV2", 500_000, 330, 33, 320, 0))
    # 24 cores or more at 1,800 MHz may be a 950DT, with 4,000 GB/s.
    assert first_findings(pipeline.diagnose(path)) == [("mte2_bound", pytest.approx(1 - 128.065536 / 330))]


def test_a_profile_is_not_held_against_another_chips_limits(tmp_path):
    path = profile(tmp_path / "kernel_details.csv", ("MatMulV2", 32, 20, 4, 18, 0))
    with pytest.raises(InputError, match="at least 24 cube cores at 1800 MHz"):
        pipeline.diagnose(path, device="910B4")


@pytest.mark.parametrize(("device", "has_path"), [("950DT_9582", True), ("910B2", False)])
def test_results_are_sent_to_ub_only_on_a_chip_that_has_that_path(tmp_path, device, has_path):
    path = tmp_path / "kernel_details.csv"
    header = "Type,Accelerator Core,Duration(us),Input Shapes,aic_mac_time(us),aic_fixpipe_time(us)"
    path.write_text(f'{header}\nMatMulV2,AI_CORE,100,"4096,32;32,4096",20,95\n')
    [finding] = pipeline.diagnose(path, device=device).findings.to_pylist()
    assert (finding["rule"], "UB" in finding["advice"]) == ("fixp_bound", has_path)
