import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from pipeline import InputError, connect, recommend
from tests.report.nights import run, write_night


def test_importing_the_package_loads_nothing():
    code = "import sys, pipeline; print([name for name in ('pyarrow', 'duckdb', 'numpy') if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_connect_sees_all_sweeps_or_the_named_ones(tmp_path):
    write_night(tmp_path, "monday", [run("a", 1.0)])
    write_night(tmp_path, "tuesday", [run("a", 2.0)])

    def times(*sweeps):
        return (
            connect(str(tmp_path), *sweeps).sql("FROM runs ORDER BY total_us").to_arrow_table()["total_us"].to_pylist()
        )

    assert (times(), times("latest"), times(["monday", "previous"])) == ([1, 2], [2], [1])
    with pytest.raises(InputError, match="did you mean monday"):
        times("munday")


def test_every_way_to_give_a_case_agrees_with_the_command(npupipe):
    case = {"batch": 128, "m": 8, "n": 128, "k": 512, "dtype": "fp16"}
    Path("cases.csv").write_text("batch,m,n,k,dtype\n128,8,128,512,fp16\n")
    printed = json.loads(npupipe("recommend", "cases.csv", "--set", "t_cmd_ns=50", "--format", "json").out)
    ways = [{"shape": (128, 8, 128, 512), "dtype": "fp16"}]
    ways += [{"cases": cases} for cases in ("cases.csv", [case], pa.Table.from_pylist([case]))]
    for way in ways:
        assert recommend(**way, overrides={"t_cmd_ns": 50}).to_pylist() == printed


def test_numpy_numbers_serve_as_overrides():
    plain, from_numpy = (recommend(shape=(8, 64, 64, 64), overrides={"t_cmd_ns": ns}) for ns in (50, np.int64(50)))
    assert from_numpy == plain


def test_a_key_that_the_first_dict_lacks_is_kept():
    shape = {"m": 16, "n": 16, "k": 16}
    assert recommend([shape, shape | {"trans_b": True}])["trans_b"].to_pylist() == [False, True]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either a case"),
        ({"cases": "cases.csv", "dtype": "fp16"}, "go with --shape"),
        ({"shape": (1, 0, 8, 8)}, "m"),
        ({"shape": (1, 8, 8, 8), "transb": True}, "did you mean trans_b"),
        ({"shape": (1, 8, 8, 8), "top": 0}, "top"),
        ({"shape": (1, 8, 8, 8), "top": 2.5}, "top"),
        ({"shape": 8}, "shape"),
        ({"cases": [(1, 8, 8, 8)]}, "list of dicts"),
    ],
)
def test_bad_input_raises_input_error(arguments, cause):
    with pytest.raises(InputError, match=cause):
        recommend(**arguments)
