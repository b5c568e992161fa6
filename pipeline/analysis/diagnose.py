"""Diagnoses a tool's output in this process, where it lies."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pipeline.analysis.diagnosis import Diagnoses, diagnose_runs
from pipeline.analysis.settings import Thresholds
from pipeline.analysis.steps import AuditError
from pipeline.errors import InputError
from pipeline.lake.steps import new_connection
from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.launch import NothingToReadError, read_launch
from pipeline.readers.traces.options import ReadOptions

MAX_LAUNCHES = 20

log = logging.getLogger("npupipe")


def diagnose_path(path: Path, options: ReadOptions, thresholds: Thresholds, op: str | None, top: int) -> Diagnoses:
    """`op` and `top` choose among the kernels of a profile, which is read only where there is no launch."""
    launches, tables = find_inputs([path])
    if op is not None and not tables:
        raise InputError(f"{path}: --op chooses among the kernels of a profile, and this is none")
    if not launches or op is not None:
        from pipeline.analysis.diagnose_profiles import diagnose_profiles  # Traces need none of the table readers.

        return diagnose_profiles(tables, options, thresholds, op, top)
    if len(launches) > MAX_LAUNCHES:
        raise InputError(
            f"{path} holds {len(launches)} launches, and diagnose takes {MAX_LAUNCHES}; "
            "name one's folder, or ingest them all and read the diagnoses table"
        )
    diagnoses, failures = [], []
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(new_connection)  # While the first launch is read.
        for launch in launches:
            try:
                read = read_launch(launch, **vars(options))
                diagnoses += diagnose_runs(opening.result(), read, options.device, thresholds)
            except NothingToReadError as error:
                if len(launches) == 1:
                    raise
                log.info("Skipped %s", error)
            except AuditError as error:
                failures.append(f"{launch.origin}: {error}")
            except InputError as error:
                failures.append(str(error))
    if not diagnoses:
        raise InputError(failures[0] if failures else f"{path}: no launch holds instructions")
    return Diagnoses(diagnoses, failures)
