"""Output never lands on input."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

import pipeline
from pipeline.jobs import cluster

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def files(npupipe, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "start_early", lambda *_: None)
    for name in ("p.csv", "it's.csv", "result_recommend.csv"):
        Path(name).write_text("m,n,k,base_m,base_n\n64,64,64,32,32\n")
    Path("kept.csv").touch(0o444)
    Path("link.csv").symlink_to("p.csv")
    Path("here").symlink_to(".")
    os.link("p.csv", "twin.csv")
    Path("s.toml").write_text('[[family]]\nname = "f"\nfile = "result_recommend.csv"\n')
    shutil.copy(EXAMPLES / "device.toml", ".")
    Path("in").mkdir()
    Path("in/t.csv").write_text("m,n,k,measured_us\n64,64,64,5\n")
    assert npupipe("ingest", "in", "--device", "device.toml").code == 0
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "recommend p.csv -o p.csv",
        "recommend p.csv -o link.csv",
        "recommend link.csv -o here/p.csv",
        "evaluate p.csv -o twin.csv",
        "evaluate p.csv -o kept.csv",
        "trace any -o lake/npupipe-lake.json",
        "verify p.csv -o in/../p.csv",
        "sql 'FROM t' --table t=p.csv -o p.csv",
        "sql 'FROM p.csv' -o p.csv",
        "sql \"/* don't */ FROM read_csv('p*.csv')\" -o p.csv",
        "sql \"FROM 'it''s.csv'\" -o \"it's.csv\"",
        "sql 'FROM read_csv($file)' -p file=p.csv -o p.csv",
        "sql 'SELECT 1' -o lake/sweeps/sweep=in/sweep-all.parquet",
        "calibrate --device device.toml -o device.toml",
        "sweep result_recommend.csv --out .",
        "sweep s.toml --out here",
        "sweep p.csv -o p.csv",
        "ingest in --device 910B2 --name other -o in/t.csv",
    ],
)
def test_it_is_refused_before_any_work(npupipe, files, command):
    before = files()
    outcome = npupipe(*shlex.split(command))
    assert (outcome.code, "write somewhere else" in outcome.err) == (2, True)
    assert files() == before


def test_the_functions_refuse_too(files):
    with pytest.raises(pipeline.InputError, match="would replace the input"):
        pipeline.calibrate(device="device.toml", output="device.toml")


def test_an_earlier_result_is_replaced_and_may_be_read_next(npupipe, files):
    for _ in range(2):
        assert npupipe("ingest", "in", "--device", "device.toml", "-o", "in/summary.csv").code == 0
        assert npupipe("sql", "FROM 'in/summary.csv'", "-o", "p.csv").code == 0
