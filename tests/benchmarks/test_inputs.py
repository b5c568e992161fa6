"""Reading and writing tables, beside Python's csv module, which only splits the text and checks nothing."""

import csv
import gzip
from pathlib import Path

import pytest

from pipeline.bmm.sampling import random_cases
from pipeline.readers.cases.read import read_cases
from pipeline.readers.sweeps.sweep_file import load_sweep
from pipeline.report.output import write_table
from tests.benchmarks.harness import best_seconds, run_command, run_python, show

PROFILE = Path(__file__).parents[2] / "examples" / "op_summary.csv"
READ = "import sys, pathlib, pipeline.readers.cases.read as c; c.read_cases(pathlib.Path(sys.argv[1]))"


def split_only(path):
    with path.open(newline="") as file:
        return sum(1 for _ in csv.DictReader(file))


@pytest.mark.parametrize("count", [100, 100_000, 1_000_000])
def test_case_files(tmp_path, count):
    cases, path = random_cases(count, 7), tmp_path / "cases.csv"
    show(f"write {count:,} cases as CSV", best_seconds(lambda: write_table(cases, path), 1), "s")
    assert read_cases(path).num_rows == count
    show(f"read {count:,} cases", best_seconds(lambda: read_cases(path), 1), "s")
    show(f"csv.DictReader on {count:,} cases", best_seconds(lambda: split_only(path), 1), "s")
    show(f"read {count:,} cases in a new process", run_python("-c", READ, path))


@pytest.mark.parametrize("copies", [200, 5_000, 50_000])
def test_profiles(tmp_path, copies):
    _, header, *rows = PROFILE.read_text().splitlines(keepends=True)
    path = tmp_path / "op_summary.csv"
    path.write_text(header + "".join(rows) * copies)
    assert read_cases(path)["calls"].to_pylist() == [3 * copies] * 4
    show(f"read a profile of {len(rows) * copies:,} kernels", best_seconds(lambda: read_cases(path), 1), "s")
    show(f"csv.DictReader on {len(rows) * copies:,} kernels", best_seconds(lambda: split_only(path), 1), "s")


def test_sweep_files(tmp_path):
    show("expand the nightly sweep", best_seconds(lambda: load_sweep("nightly")), "s")
    path = tmp_path / "large.toml"
    path.write_text('[[family]]\nname = "f"\nm = "1..100"\nn = "1..100"\nk = "1..100"\n')
    show("expand 1,000,000 cases", best_seconds(lambda: load_sweep(path), 1), "s")


def test_refusals_past_the_limits(tmp_path):
    bomb, wide = tmp_path / "bomb.csv.gz", tmp_path / "wide.toml"
    bomb.write_bytes(gzip.compress(b"m,n,k\n") + gzip.compress(b"1,1,1\n" * 10_000_000) * 100)
    wide.write_text('[[family]]\nname = "f"\nm = "1..2000000000"\nn = "1..2000000000"\nk = 1\n')
    show("refuse a gzip file of 6 GB", run_command("recommend", bomb, codes=(2,)))
    show("refuse a family of 4e18 cases", run_command("sweep", wide, "--dry-run", cwd=tmp_path, codes=(2,)))
