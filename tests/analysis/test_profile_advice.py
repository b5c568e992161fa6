"""A profile's measurements outrank the model."""

from pathlib import Path

import pytest

import pipeline
from pipeline.errors import InputError
from tests.jobs.in_process import sweep_in_process

HEADER = "Type,Accelerator Core,Duration(us),Block Dim,Input Shapes,Input Data Types,Output Shapes,Output Data Types"
COUNTERS = ",aicore_time(us),aic_total_cycles,cube_utilization(%)"
SHAPES = '"64,512,64;64,64,512",DT_BF16;DT_BF16,"64,512,512",DT_BF16'
CHIP = "950PR_9589"


def profile(*calls, more=""):
    """Each call is its duration, its blocks and the cells of `more` columns."""
    lines = [
        ",".join(map(str, ("BatchMatMulV3,AI_CORE", time, blocks, SHAPES, *rest))) for time, blocks, *rest in calls
    ]
    Path("p.csv").write_text("\n".join([HEADER + more, *lines]))
    return "p.csv"


def advised(*calls, more=""):
    return pipeline.recommend(profile(*calls, more=more), device=CHIP).to_pylist()[0]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (row,) = pipeline.recommend(shape="64,512,512,64").to_pylist()
    assert row["speedup_low"] > 1
    return row


def test_a_kernel_that_runs_as_modelled_saves_the_difference_on_each_call(model):
    row = advised(*[(model["vendor_t_total"], 32)] * 3)
    assert (row["stock_error_pct"], row["excess_us"]) == (pytest.approx(0), 0)
    assert row["saving_us"] == pytest.approx(3 * (model["vendor_t_total"] - model["t_total"]))
    assert 0 < row["saving_low_us"] < row["saving_us"] < row["saving_high_us"]


def test_a_plan_that_is_slower_than_the_measurement_saves_nothing(model):
    row = advised((0.9 * model["t_total"], 32))
    assert (row["saving_us"], row["saving_high_us"]) == (0, 0)
    assert row["speedup_low"] == pytest.approx(0.9)
    assert "no saving" in row["advice"] and "saves" not in row["advice"]


def test_a_slow_kernel_is_named_and_its_error_swamps_the_saving(model, caplog):
    row = advised(*[(2 * model["vendor_t_total"], 32)] * 2)
    assert (row["stock_error_pct"], row["saving_us"]) == (pytest.approx(-50), 0)
    assert row["excess_us"] == pytest.approx(2 * model["vendor_t_total"])
    assert "2.0 times" in row["advice"] and f"{row['case_id']} (2.0 times" in caplog.text


@pytest.mark.parametrize("times", [(20, 400_000), (400_000, 20), (20, 400_000, 20, 400_000)])
def test_an_absurd_call_does_not_count(model, times):
    assert advised(*((time, 32) for time in times))["measured_us"] == 20


def test_advice_gives_the_recorded_pipe_times(model):
    time = model["vendor_t_total"]
    row = advised(
        (time, 32, 0.35 * time, 0.4 * time, 0.9 * time), more=",aic_mac_time(us),aic_mte2_time(us),aic_scalar_time(us)"
    )
    assert row["advice"].startswith("Measured: scalar 90%, loads (MTE2) 40%, MMAD 35% of the time")
    assert "would save" not in row["advice"]


def counted(blocks, cores, mhz):
    """A call of 100 µs, whose blocks take 90 µs in all their rounds."""
    cycles = 90 * mhz * blocks / -(-blocks // cores)
    return 100, blocks, 90, cycles, 100 * cycles / (mhz * cores * 100)


def test_counters_give_the_cores_and_the_clock(model, caplog):
    path = profile(counted(8, 20, 1800), counted(16, 20, 1800), counted(32, 20, 1800), more=COUNTERS)
    for device in (None, "910B2", "910B4"):
        with pytest.raises(InputError, match=r"20 cube cores at 1800 MHz, which fits Ascend910B3, Ascend910_9372($|;)"):
            pipeline.recommend(path, device=device)
    for refused in (
        lambda: pipeline.sweep(path, device="910B2", dry_run=True),
        lambda: pipeline.ingest([path], device="910B2"),
    ):
        with pytest.raises(InputError, match="Ascend910B2 has 24"):
            refused()
    assert len(pipeline.recommend(path, device="910B3")) == 1
    pipeline.recommend(profile(counted(24, 24, 1850), more=COUNTERS), device="910B2")
    assert "Ascend910B2 has 24 at 1800 MHz" in caplog.text


def test_blocks_alone_rule_out_a_chip_with_fewer_cores(model):
    with pytest.raises(InputError, match="at least 22 cube cores"):
        pipeline.recommend(profile((30, 20), (30, 22)), device="910B4")


def test_a_sweep_of_a_profile_promises_no_more(model, monkeypatch):
    sweep_in_process(monkeypatch)
    result = pipeline.sweep(profile((0.9 * model["t_total"], 32)), device=CHIP, top=1)
    assert "no saving" in result.picks["advice"][0].as_py()
    assert result.picks["sim_speedup_low"][0].as_py() < 1
    query = Path(pipeline.__file__).parents[1].joinpath("sql/queries/nights.sql").read_text()
    [night] = pipeline.connect().sql(query).to_arrow_table().to_pylist()
    assert night["low"] < 1 < night["speedup"] < night["high"]


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("profiles/kernel_details_24core.csv", "910B2"),
        ("profiles/kernel_details_bmm.csv", "910B1"),
        ("profiles/op_summary_910c.csv.gz", "910B4-1"),
        ("board/kernel_details_llm_decode.csv.gz", "910B2"),
        ("board/ascend_pytorch_profiler_0.db", "910B2"),
    ],
)
def test_no_real_profile_saves_with_a_plan_slower_than_its_measurement(shared_data, name, device):
    rows = pipeline.recommend(shared_data / name, device=device, top=2).to_pylist()
    for row in rows:
        assert row["saving_high_us"] <= row["calls"] * max(row["measured_us"] - row["t_roofline"], 0) + 1e-6
        if row["t_total"] >= row["measured_us"]:
            assert row["saving_high_us"] == 0 and "saves" not in row["advice"]
