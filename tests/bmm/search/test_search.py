import pyarrow as pa
import pyarrow.compute as pc
import pytest

from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.plans import BRANCHES
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.search import best as search
from pipeline.bmm.tables.results import evaluate, recommend
from pipeline.errors import InputError
from pipeline.hardware.machine import load_machine
from tests.bmm.invariants import assert_sound

MACHINE = load_machine()
CASES = random_cases(400, 7, MACHINE.input_dtypes)


def one(**columns):
    return case_table([{"batch_a": 4, "batch_b": 4, "m": 64, "n": 64, "k": 64} | columns])


@pytest.mark.parametrize("sku", ["950PR_9589", "950DT_9591", "950PR_950z", "910B2", "910B4", "310B1"])
def test_picks_fit_and_respect_the_physical_limits(sku):
    machine = load_machine(sku)
    usual = random_cases(1500, 2, machine.input_dtypes)
    huge = random_cases(500, 3, machine.input_dtypes, max_size=50_000, max_batch=2000)
    assert_sound(recommend(pa.concat_tables([usual, huge]), machine), machine)


@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1), (2**31 - 1, 1, 1, 2), (1, 2**31 - 1, 1, 5), (1, 1, 1, 2**31 - 1), (1, 2**20, 2**20, 2**20)]
)
def test_extreme_sizes(sizes):
    batch, m, n, k = sizes
    rows = [{"batch_a": batch, "batch_b": other, "m": m, "n": n, "k": k} for other in (batch, 1)] * 4
    assert_sound(recommend(case_table(rows), MACHINE), MACHINE)


def test_plain_and_compiled_code_agree(monkeypatch):
    cases = case_records(CASES.slice(0, 12))
    compiled = search.best_plans(cases, MACHINE, 3).plans
    monkeypatch.setattr(search, "compiled_if", lambda _, function: function)
    assert (search.best_plans(cases, MACHINE, 3).plans == compiled).all()


def test_runners_up_are_distinct_sorted_and_leave_the_winner_alone():
    rows = recommend(CASES, MACHINE, top=5).to_pylist()
    assert [row for row in rows if row["rank"] == 1] == recommend(CASES, MACHINE).to_pylist()
    outlines = {tuple(value for name, value in row.items() if name.startswith("plan_")) for row in rows}
    assert len(outlines) == len(rows) > 3 * len(CASES)
    assert all(rows[at - 1]["t_total"] <= row["t_total"] for at, row in enumerate(rows) if row["rank"] > 2)
    assert all(rows[at - 1]["t_total"] <= 1.01 * row["t_total"] for at, row in enumerate(rows) if row["rank"] == 2)


def test_a_recommendation_read_back_gives_the_same_plan_and_time():
    recommended = recommend(CASES, MACHINE, top=6, with_stock=True)
    evaluated = evaluate(recommended, MACHINE)
    for name in recommended.column_names:
        if name.startswith(("plan_", "t_")):
            assert evaluated[name].to_pylist() == recommended[name].to_pylist(), name


@pytest.mark.parametrize("stated", [[], ["base_m", "base_n"], ["k_l1", "used_core_num"], ["merge_b0", "resident"]])
def test_a_part_of_a_recommendation_is_completed_to_all_of_it(stated):
    for branch in BRANCHES:
        picks = recommend(CASES.slice(0, 100), MACHINE, branch=branch).filter(pc.field("feasible"))
        partial = picks.select([*CASES.column_names, *(f"plan_{name}" for name in ("branch", *stated))])
        assert evaluate(partial, MACHINE)["t_total"] == picks["t_total"]


@pytest.mark.parametrize("stated", [{"k_l1": 128}, {"used_core_num": 5}, {"base_m": 64, "base_n": 128, "base_k": 64}])
def test_what_a_plan_states_stays(stated):
    cases = CASES.filter(pc.field("k") > 1)
    columns = {f"plan_{name}": [value] * len(cases) for name, value in stated.items()}
    result = evaluate(pa.table(cases.to_pydict() | columns), MACHINE)
    assert result.select(list(columns)).to_pydict() == columns


@pytest.mark.parametrize("branch", BRANCHES)
def test_a_branch_gives_its_own_plan_or_a_reason(branch):
    rows = recommend(CASES, MACHINE, branch=branch).to_pylist()
    assert len(rows) == len(CASES)
    assert {row["plan_branch"] for row in rows} == {branch}
    assert any(row["feasible"] for row in rows)
    assert all(bool(row["violations"]) == (row["t_total"] is None) != row["feasible"] for row in rows)


@pytest.mark.parametrize(
    ("columns", "branch", "reason"),
    [
        ({"m": 512, "n": 512}, "MergeBatch", "needs 4,194,304 B of L0C's 262,144"),
        ({"deterministic_level": 2, "k": 9000}, "StreamK", "deterministic_level < 2"),
        ({"out_nd": False, "k": 9000}, "StreamK", "out_nd"),
        ({}, "转Matmul", "batch_b is 4"),
        ({}, "Special", "K is 64"),
    ],
)
def test_refusals_name_the_cause(columns, branch, reason):
    assert reason in recommend(one(**columns), MACHINE, branch=branch)["violations"][0].as_py()


def test_a_dtype_that_the_chip_lacks_is_refused():
    with pytest.raises(InputError, match="Ascend910B2 has no fp8"):
        recommend(one(dtype_b="fp8"), load_machine("910B2"))


def test_true_fp32_is_eight_times_slower_than_hf32():
    machine = load_machine(params="datasheet")
    plan = {"plan_base_m": [256], "plan_base_n": [256]}

    def t_mmad(dtype_a, dtype_b):
        table = one(m=2048, n=2048, k=2048, dtype_a=dtype_a, dtype_b=dtype_b)
        return evaluate(pa.table(table.to_pydict() | plan), machine)["t_mmad"][0].as_py()

    bf16 = 4 * 128**3 / 32 / 1650
    times = [t_mmad(*pair) for pair in (("hf32", "hf32"), ("fp32", "fp32"), ("fp4", "fp4"), ("fp8", "fp8_e5m2"))]
    assert times == pytest.approx([2 * bf16, 16 * bf16, bf16 / 4, bf16 / 2])


def test_a_search_that_runs_out_of_seeds_stops(monkeypatch):
    monkeypatch.setattr(search, "MAX_SEEDS", 8)
    with pytest.raises(IndexError, match="MAX_SEEDS"):
        search.best_plans(case_records(CASES), MACHINE)


def test_batches_with_a_bias_each_share_an_l0_stage():
    row = {"batch_a": 1024, "batch_b": 1024, "m": 4, "n": 64, "k": 32, "has_bias": True, "bias_batched": True}
    pick = search.best_plans(case_records(case_table([row])), MACHINE).plans[0, 0]
    assert 1 < pick.b_l0 <= 4096 // (64 * 4)  # The bias table's bytes, over those of a row.
