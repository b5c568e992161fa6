"""The limits of single instructions, in the check and in an independent recount."""

import pyarrow.compute as pc
import pytest

from pipeline import evaluate, recommend
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.tables import results
from pipeline.bmm.timing.total import time_plans
from pipeline.hardware.machine import load_machine
from pipeline.sim.simulate import simulate
from tests.bmm.recount import broken_limits
from tests.sim.kernels import kernel, round_machine

PLAN = {"batch": 8, "m": 256, "n": 256, "k": 1024, "trans_b": True, "branch": "ASW_Basic", "base_m": 128, "base_n": 128}
PLAN |= {"base_k": 64, "k_l1": 256, "l0_stages": 2, "l1_stages": 2}
INT8, FP4 = {"dtype": "int8"}, {"dtype": "fp4"}
LONG_STEP = {"m": 16, "n": 16, "k": 8192, "base_k": 4096, "k_l1": 4096, "l0_stages": 1}
BATCHES = {"branch": "IterBatch", "resident": "a+b", "k": 16, "b_l1": 2, "b_l0": 2, "l0c_stages": 1}


@pytest.mark.parametrize(
    ("device", "changes", "limit", "message"),
    [
        ("950PR_9589", INT8 | LONG_STEP, "Mmad size", "at most 4095"),
        ("950PR_9589", INT8 | {"base_k": 16}, "K step", "base_k is 16"),
        ("950PR_9589", FP4 | {"base_k": 48, "k_l1": 240}, "K step", "k_l1 240"),
        ("950PR_9589", FP4 | {"branch": "StreamK", "single_core_k": 544}, "MX slices", "single_core_k 544"),
        # Two stages of 2 x 256 rows of 1,024 values fill L1, and their scales are a sixteenth more.
        ("950PR_9589", FP4 | {"base_m": 256, "base_n": 256, "k_l1": 1024}, "L1", f"{524288 + 32768:,} B"),
        # 80 columns are stored as 96 where K is not contiguous.
        ("910B2", INT8 | {"trans_b": False, "base_m": 16, "base_n": 80, "base_k": 384, "k_l1": 384}, "L0B", "73,728 B"),
        ("950PR_9589", {"l1_stages": 8, "k_l1": 64}, "event ids", "8 event ids"),
        ("950PR_9589", {"l1_stages": 4, "k_l1": 64, "has_bias": True}, "event ids", "8 event ids"),
        ("910B2", INT8 | {"dtype_c": "fp16", "n": 512, "base_m": 64, "base_n": 512}, "scale buffer", "base_n is 512"),
        ("910B2", BATCHES, "output stride", "256 x 256 elements apart"),
        ("950PR_9589", {"m": 8, "n": 32, "branch": "MergeBatch", "fixpipe_unitflag": 1}, "unit flag", "diagonal"),
        ("950PR_9589", {"dtype_a": "bf16", "dtype_b": "fp16"}, "type pair", "multiplies bf16 by fp16"),
    ],
)
def test_each_limit_is_refused_with_its_reason(device, changes, limit, message):
    result = evaluate([PLAN | changes], device=device)
    assert not result["feasible"][0].as_py() and message in result["violations"][0].as_py()
    assert list(broken_limits(result, load_machine(device).device)) == [limit]
    assert result["t_total"][0].is_valid == (limit in ("event ids", "unit flag"))


@pytest.mark.parametrize("device", ["950PR_9589", "910B2"])
def test_types_that_no_instruction_takes_have_no_plan(device):
    types = [("fp16", "fp32", "fp32"), ("bf16", "fp16", "bf16"), ("bf16", "bf16", "int32"), ("int8", "int8", "bf16")]
    cases = [{"m": 256, "n": 256, "k": 256, "dtype_a": a, "dtype_b": b, "dtype_c": c} for a, b, c in types]
    for result in (recommend(cases, device=device), evaluate([c | {"k_l1": 256} for c in cases], device=device)):
        assert result["feasible"].to_pylist() == [False, False, False, True]
        assert [result[name].null_count for name in ("t_total", "vendor_t_total", "speedup_vs_vendor")] == [3] * 3
        assert "fp16 by fp32" in result["violations"][0].as_py() and "as int32" in result["violations"][2].as_py()


@pytest.mark.parametrize("command", ["recommend", "verify"])
def test_the_terminal_shows_why_a_case_has_no_plan(npupipe, tmp_path, command):
    (tmp_path / "c.csv").write_text("m,n,k,dtype_a,dtype_b\n16,16,16,bf16,fp16\n16,16,16,bf16,bf16\n")
    outcome = npupipe(command, "c.csv")
    assert outcome.code == 0 and "multiplies bf16 by fp16" in " ".join(outcome.out.split())


@pytest.mark.parametrize("device", ["950PR_9589", "910B2"])
def test_runners_up_and_stock_plans_break_no_limit(device):
    machine = load_machine(device)
    result = results.recommend(random_cases(1000, 14, machine.input_dtypes), machine, top=4, with_stock=True)
    assert pc.all(result["feasible"]).as_py() and broken_limits(result, machine.device) == {}


@pytest.mark.parametrize(
    ("device", "case", "commands"),
    [
        ("910B2", {"n": 65520}, 1 + 1),
        ("910B2", {"n": 65536}, 1 + 64),  # B has 64 rows.
        ("950PR_9589", {"n": 65536}, 1 + 1),
        ("950PR_9589", {"n": 65536, "dtype_a": "fp4", "dtype_b": "fp4"}, 2 + 2),  # The scales.
    ],
)
def test_the_commands_of_one_step(device, case, commands):
    """They are so slow that nothing else shows."""
    machine, tiles = load_machine(device, "datasheet", {"t_cmd_ns": 1e6}), -(-case["n"] // 256)
    plan = kernel({"m": 16, "k": 64} | case, (16, 256, 64))
    assert time_plans(*plan, machine).dma_cmd_count[0] == pytest.approx(tiles * commands, rel=0.002)
    assert round(simulate(*plan, machine, False).total_ticks / machine.chips[0].t_cmd) == tiles * commands


@pytest.mark.parametrize(("n", "waits"), [(144, 15), (160, 0)])
def test_a_small_tile_waits_between_its_steps(n, waits):
    plan = kernel({"m": 16, "n": n, "k": 256, "dtype_a": "fp32", "dtype_b": "fp32"}, (16, n, 16), k_l1=256, l0_stages=4)
    machines = [round_machine(mmad_latency=latency) for latency in (0, 20)]
    modelled = [time_plans(*plan, machine).total[0] for machine in machines]
    simulated = [simulate(*plan, machine, False).total_ticks for machine in machines]
    assert simulated[1] - simulated[0] == 20 * (1 + waits) == pytest.approx(modelled[1] - modelled[0], abs=20)
