from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pytest

import pipeline
from pipeline.lake.connection import connect
from pipeline.resources import read_sql
from tests.jobs.in_process import sweep_in_process

CASES = [{"name": "timed", "m": 256, "n": 256, "k": 512}, {"name": "untimed", "m": 256, "n": 256, "k": 256}]
FIELDS = ("is_measured", "plan_base_m", "plan_base_n", "timed_us", "vendor_timed_us")


@pytest.fixture
def picks(npupipe, monkeypatch):
    """Sweeps both cases on a lake with these times of the first. The model would never pick 16 x 16."""
    sweep_in_process(monkeypatch)

    def after(*rows, name="times"):
        text = "m,n,k,base_m,base_n,measured_us,device,method\n" + "".join(f"256,256,512,{row}\n" for row in rows)
        Path(f"{name}.csv").write_text(text)
        pipeline.ingest(f"{name}.csv")
        timed, untimed = pipeline.sweep(CASES, device="910B2", top=1).picks.to_pylist()
        assert not untimed["is_measured"]
        return timed

    return after


def test_the_fastest_timed_plan_is_the_pick(picks, npupipe):
    pick = picks("16,16,5,910B2,", "64,64,6,910B2,", ",,10,910B2,", "32,32,1,910B3,", "1024,1024,2,910B2,")
    assert [pick[name] for name in FIELDS] == [True, 16, 16, 5, 10]
    stored = "SELECT events_stored FROM runs JOIN recommendations USING (sweep, run_id) WHERE is_measured"
    assert pipeline.connect().sql(stored).fetchall() == [(True,)]
    Path("cases.csv").write_text("m,n,k\n256,256,512\n")
    assert "timed_us" in npupipe("sweep", "cases.csv", "--device", "910B2", "--top", "1").out


def test_the_stock_operator_stays_where_it_was_faster(picks):
    pick = picks("16,16,5,910B2,", ",,4,910B2,")
    assert (pick["is_measured"], pick["is_vendor"], pick["timed_us"]) == (True, True, 4)


def test_new_times_change_the_next_sweep_and_methods_are_not_mixed(picks, npupipe):
    assert not picks(",,30,910B2,wall_clock", "16,16,5,910B3,")["is_measured"]
    pick = picks("16,16,5,910B2,device", name="more")
    assert [pick[name] for name in FIELDS] == [True, 16, 16, 5, None]
    assert npupipe("compare", "table", "table-2").code == 0  # The simulator finds that pick slower.


@pytest.mark.parametrize("stock_method", ["stock_operator", "stock_sequence"])
def test_a_run_folders_kernels_are_held_against_its_own_stock_time(picks, stock_method):
    pick = picks("16,16,5,910B2,emitted_kernel:bf16", f",,10,910B2,{stock_method}:bf16", ",,4,910B2,warm_in_model")
    assert [pick[name] for name in FIELDS] == [True, 16, 16, 5, 10]


def test_the_report_shows_the_measured_speed_up(picks, npupipe):
    picks("16,16,5,910B2,", ",,10,910B2,")
    with connect(Path("lake")) as connection:
        connection.register("dtypes", pa.table({"dtype": ["bf16"], "rated_as": ["bf16"]}))
        rows = connection.sql(read_sql("report/cases.sql"), params={"sweep": "table"}).to_arrow_table().to_pylist()
    assert [rows[0][name] for name in ("basis", "time_us", "stock_us", "speedup")] == ["measured", 5, 10, 2]


def test_a_kernel_that_follows_the_stock_plan_is_not_the_stock_operator(npupipe, monkeypatch):
    sweep_in_process(monkeypatch)
    [stock] = pipeline.sweep(CASES[:1], device="910B2", top=0).picks.to_pylist()
    plan = {name: value for name, value in stock.items() if name.startswith("plan_") and "case" not in name}
    case = {"m": 256, "n": 256, "k": 512, "device": "910B2", "method": "device"}
    blank = dict.fromkeys(plan)
    rows = [case | plan | {"measured_us": 8}, case | blank | {"plan_base_m": 16, "plan_base_n": 16, "measured_us": 5}]
    for name, stock_rows, stock_us in (("ours", [], None), ("both", [case | blank | {"measured_us": 10}], 10)):
        pyarrow.csv.write_csv(pa.Table.from_pylist(rows + stock_rows), f"{name}.csv")
        pipeline.ingest(f"{name}.csv")
        [pick] = pipeline.sweep(CASES[:1], device="910B2", top=0).picks.to_pylist()
        assert (pick["timed_us"], pick["vendor_timed_us"]) == (5, stock_us)
