"""Diagnoses a run of the lake from its stored tables."""

from pathlib import Path

from pipeline.analysis.diagnosis import DIAGNOSIS_TABLES, Diagnosis, gather_diagnosis
from pipeline.errors import InputError
from pipeline.lake.connection import connect
from pipeline.lake.find_run import find_run
from pipeline.lake.layout import FORMAT_FILE
from pipeline.lake.steps import Steps
from pipeline.sim.places import PC_LABELS


def diagnose_stored(lake: Path, text: str, sweep: str | None, device: str | None) -> Diagnosis:
    if not (lake / FORMAT_FILE).exists():
        raise InputError(f"{text}: no such file or folder, and no lake at {lake} in which it could be a run")
    run = find_run(lake, text, sweep, device)
    if run["status"] != "ok":
        raise InputError(f"run {run['run_id']} has status {run['status']}: {run['error']}")
    with connect(lake, [run["sweep"]], DIAGNOSIS_TABLES) as connection:
        select = Steps(connection, run_id=run["run_id"]).select
        tables = {name: select(f"FROM {name} WHERE run_id = $run_id") for name in DIAGNOSIS_TABLES}
        found = gather_diagnosis(connection, tables, run)
    if found.metrics is None and not found.findings.num_rows:
        raise InputError(
            f"run {run['run_id']} was only timed. A sweep analyses each case's fastest plan, the stock one and "
            "your own; name the case, or sweep a file with this plan"
        )
    if run["source"] == "embedded":
        for bubble in found.key_bubbles:
            bubble["source"] = PC_LABELS.get(bubble["pc"])
    return found
