from datetime import timedelta

import pyarrow as pa
import pytest

from pipeline.lake.connection import connect
from pipeline.lake.store import commit_batch
from pipeline.lake.sweeps import begin_sweep, finish_sweep, utc_now


@pytest.fixture
def sweeps_with(npupipe, tmp_path):
    """Three finished nights of 20, 10 and 0 days ago, after an ingest and an unfinished night."""
    lake = tmp_path / "lake"
    for name, days in [("real", 40), ("cut", 30), ("n1", 20), ("n2", 10), ("n3", 0)]:
        kind, backend = ("ingest", None) if name == "real" else ("sweep", "embedded")
        begin_sweep(lake, name, kind, backend=backend, started_at=utc_now() - timedelta(days))
        row = pa.table({"run_id": ["r"], "events_stored": [True]})
        commit_batch(lake, name, "b", {"runs": row, "events": row})
        if name != "cut":
            finish_sweep(lake, name)
    return lambda source: " ".join(
        row[0] for row in connect(lake).sql(f"SELECT sweep FROM {source} ORDER BY 1").fetchall()
    )


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ("--keep 1", "cut n3 real"),
        ("--keep 4", "cut n1 n2 n3 real"),
        ("--older-than 15", "cut n2 n3 real"),
        ("--older-than 5 --keep 2", "cut n2 n3 real"),
        ("--name real --name latest", "cut n1 n2"),
        ("--keep 0 --dry-run", "cut n1 n2 n3 real"),
    ],
)
def test_events_go_and_runs_stay(npupipe, sweeps_with, options, left):
    assert npupipe("prune", *options.split()).code == 0
    assert sweeps_with("events") == sweeps_with("runs WHERE events_stored") == left
    assert sweeps_with("sweeps WHERE pruned_at IS NULL") == left
    assert sweeps_with("runs") == "cut n1 n2 n3 real"


@pytest.mark.parametrize(
    ("nights", "trials"),
    [
        ("nightly-2027-01-01 nightly-2027-01-02 nightly-2027-01-03", "nightly-2027-01-03-2 mine other"),
        ("night night-2 night-3", "try1 try2"),
        ("mon tue wed", "cases.csv:cases cases.csv:cases-2"),
    ],
)
def test_trials_do_not_push_out_nights(npupipe, tmp_path, nights, trials):
    for origin, _, name in (text.rpartition(":") for text in f"{nights} {trials}".split()):
        begin_sweep(tmp_path / "lake", name, "sweep", backend="embedded", origin=origin or "nightly")
        commit_batch(tmp_path / "lake", name, "b", dict.fromkeys(("runs", "events"), pa.table({"run_id": ["r"]})))
        finish_sweep(tmp_path / "lake", name)
    outcome = npupipe("prune", "--keep", 2)
    assert [line.partition(":")[0] for line in outcome.out.splitlines()] == nights.split()[:1]
    assert repr(nights.split()[0]) in outcome.err


def test_whole_removes_the_sweep(npupipe, sweeps_with):
    assert npupipe("prune", "--name", "n2", "--whole").out.startswith("n2: deleted the whole sweep")
    assert sweeps_with("sweeps") == sweeps_with("runs") == "cut n1 n3 real"


@pytest.mark.parametrize("options", ["", "--whole", "--name n1 --keep 1", "--name n1 --name nope"])
def test_nothing_is_deleted_without_a_clear_choice(npupipe, sweeps_with, options):
    assert npupipe("prune", *options.split()).code == 2
    assert sweeps_with("events") == "cut n1 n2 n3 real"
