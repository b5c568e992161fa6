"""`recommend` and `evaluate` as users call them."""

import json

import pytest


def rows(outcome):
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def test_a_written_recommendation_evaluates_to_the_same_time(npupipe):
    npupipe("recommend", "--shape", "128,8,128,512", "--shape", "3,700,900,33", "--device", "910B2", "-o", "r.csv")
    scored = rows(npupipe("evaluate", "r.csv", "--format", "json"))
    assert [(row["plan_npu"], row["slowdown_vs_best"]) for row in scored] == [("Ascend910B2", 1)] * 2


def test_broken_limits_come_with_their_numbers(npupipe, tmp_path):
    (tmp_path / "p.csv").write_text("m,n,k,base_m,base_n,base_k,k_l1,l1_stages\n4096,4096,4096,512,256,64,512,2\n")
    (row,) = rows(npupipe("evaluate", "p.csv", "--format", "json"))
    assert not row["feasible"] and row["t_total"] is None and row["best_t_total"] > 0
    assert row["violations"].split("; ") == [
        f"L1 needs {2 * (512 + 256) * 512 * 2:,} B of 524,288",
        f"L0A needs {2 * 512 * 64 * 2:,} B of 65,536",
        f"L0C needs {512 * 256 * 4:,} B of 262,144",
    ]


def test_a_poor_plan_is_shown_beside_the_best(npupipe, tmp_path):
    (tmp_path / "p.csv").write_text("m,n,k,plan_base_m,plan_base_n,owner\n4096,4096,4096,32,32,=me\n")
    (row,) = rows(npupipe("evaluate", "p.csv", "--format", "json"))
    assert row["gm_read_bytes"] + row["l2_read_bytes"] == 2 * 4096 * 4096 * 2 * (4096 // 32)
    assert row["slowdown_vs_best"] > 2 and "would save" in row["advice"] and row["owner"] == "=me"
    assert [line.split()[1] for line in npupipe("evaluate", "p.csv").out.splitlines()[2:]] == ["yours", "best"]


def test_a_plan_beyond_the_stock_kernels_says_so(npupipe, tmp_path):
    (tmp_path / "p.csv").write_text("batch,m,n,k,base_m,base_n,tail_m_cnt,tail_n_cnt\n9,512,512,512,256,256,2,2\n")
    (row,) = rows(npupipe("evaluate", "p.csv", "--format", "json"))
    assert (row["plan_tail_block_cnt"], row["plan_tail_strategy"]) == (36 % 32, "A1a")
    assert "a cut last round in a batched kernel" in row["plan_note"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--shape", "1,0,4,4"], "m"),
        (["--shape", "1,4,4,4", "--dtype", "fp12"], "unknown dtype"),
        (["--shape", "1,4,4,4", "--device", "Ascend910B9"], "unknown device"),
        (["--shape", "1,4,4,4", "--branch", "Merge_Batch"], "did you mean MergeBatch"),
        (["--shape", "1,4,4,4", "--params", "nothing.toml"], "no such file"),
        (["nothing.csv"], "nothing.csv"),
        ([], "give either"),
    ],
)
def test_bad_input_gets_one_line(npupipe, arguments, cause):
    outcome = npupipe("recommend", *arguments)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert cause in outcome.err


def test_a_profile_needs_a_device_and_is_sorted_by_saving(npupipe, shared_data):
    profile = shared_data / "profiles" / "kernel_details_bmm.csv"
    assert "--device" in npupipe("recommend", profile).err
    advised = rows(npupipe("recommend", profile, "--device", "910B1", "--format", "json"))
    assert (len(advised), sum(row["calls"] for row in advised)) == (7, 13)
    savings = [(row["saving_us"], row["excess_us"], row["saving_high_us"]) for row in advised]
    assert savings == sorted(savings, reverse=True) and savings[0] > savings[-1]


def test_one_row_of_a_is_the_same_transposed_or_not(npupipe):
    plain, transposed = (
        rows(npupipe("recommend", "--shape", "1,1,4096,4096", *flag, "--format", "json"))[0]
        for flag in ([], ["--trans-a"])
    )
    assert (plain["t_total"], plain["vendor_t_total"]) == (transposed["t_total"], transposed["vendor_t_total"])


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ({"k": 1, "branch": "Special", "used_core_num": 8}, {"used_core_num": 8}),
        ({"branch": "IterBatch", "l1_form": "d", "split_b": 3}, {"used_core_num": 3, "b_core": 3}),
        ({"branch": "IterBatch", "l1_form": "d", "b_core": 2}, {"used_core_num": 5}),
        ({"base_m": 128, "base_n": 256, "m_cnt": 2}, {"single_core_m": 256}),
        # 36 tiles leave 4 in the last round, and 32 cores take 8 pieces of each.
        ({"base_m": 256, "base_n": 256, "tail_strategy": "A1a"}, {"tail_strategy": "A1a", "tail_block_cnt": 4}),
    ],
)
def test_a_partial_plan_is_completed_around_what_it_states(npupipe, tmp_path, plan, expected):
    row = scored(npupipe, tmp_path, {"batch": 9, "m": 512, "n": 512, "k": 512} | plan)
    assert row["feasible"]
    assert {name: row[f"plan_{name}"] for name in expected} == expected


def scored(npupipe, tmp_path, plan, *options):
    (tmp_path / "p.csv").write_text(f"{','.join(plan)}\n{','.join(map(str, plan.values()))}\n")
    return rows(npupipe("evaluate", "p.csv", "--format", "json", *options))[0]


@pytest.mark.parametrize("counts", [{}, {"single_core_m": 8192, "single_core_n": 4096}])
def test_counts_left_at_one_do_not_put_a_tiled_plan_on_one_core(npupipe, tmp_path, counts):
    plan = {"batch_a": 8, "m": 1024, "n": 4096, "k": 4096, "branch": "转Matmul", "used_core_num": 32, "base_m": 256}
    row = scored(npupipe, tmp_path, plan | {"base_n": 256, "m_cnt": 1, "n_cnt": 1, "grid_k": 1} | counts)
    assert (row["plan_m_cnt"], row["plan_n_cnt"]) == (8192 // 256, 4096 // 256) and row["slowdown_vs_best"] < 1.1
    assert "m_cnt 1 was scored as 32" in row["not_followed"]


def test_b_in_one_slot_beside_two_of_a(npupipe, tmp_path):
    plan = {"batch": 16, "m": 512, "n": 512, "k": 512, "single_core_m": 512, "base_m": 128, "base_n": 256, "k_l1": 512}
    plan |= {"resident": "b", "l1_stages": 2}
    assert "L1 needs 786,432 B" in scored(npupipe, tmp_path, plan, "--device", "910B3")["violations"]
    row = scored(npupipe, tmp_path, plan | {"l1_stages_b": 1}, "--device", "910B3")
    assert row["feasible"] and row["l1_bytes"] == (2 * 128 + 256) * 512 * 2
    assert rows(npupipe("verify", "p.csv", "--device", "910B3", "--format", "json"))[0]["status"] == "passed"


def test_k_slices_over_several_rounds(npupipe, tmp_path):
    plan = {"m": 16, "n": 1024, "k": 1792, "branch": "StreamK", "base_n": 256, "single_core_k": 256}
    row = scored(npupipe, tmp_path, plan, "--device", "910B3")
    assert (row["plan_tail_wave_num"], row["plan_workspace_bytes"]) == (2, 7 * 16 * 1024 * 4)
    assert rows(npupipe("verify", "p.csv", "--device", "910B3", "--format", "json"))[0]["status"] == "passed"


def test_a_tiny_kernel_is_advised_to_fuse(npupipe):
    (row,) = rows(npupipe("recommend", "--shape", "1,16,16,16", "--set", "launch_us=5", "--format", "json"))
    assert row["advice"].startswith("Launch: ") and "fusing" in row["advice"]


def test_a_derived_chip_has_its_own_name_and_its_models_parameters(npupipe, tmp_path):
    (tmp_path / "same.toml").write_text('like = "Ascend950PR_9589"')
    real, derived = (
        rows(npupipe("recommend", "--shape", "3,200,300,400", "--device", device, "--format", "json"))[0]
        for device in ("950PR_9589", "same.toml")
    )
    assert (derived["plan_npu"], derived["t_total"]) == ("same", real["t_total"])
