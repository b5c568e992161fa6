"""Diagnoses a tool's output in this process, where it lies."""

import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.analysis.settings import Thresholds
from pipeline.errors import AuditError, InputError
from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.launch import NothingToReadError, Tables, read_launch
from pipeline.readers.traces.options import ReadOptions

if TYPE_CHECKING:
    from pipeline.analysis.diagnosis import Diagnoses, Diagnosis

MAX_LAUNCHES = 20

log = logging.getLogger("npupipe")


def diagnose_path(path: Path, options: ReadOptions, thresholds: Thresholds, op: str | None, top: int) -> "Diagnoses":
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
    analyser = cache(partial(_analyser, options, thresholds))
    for launch in launches:
        try:
            read = read_launch(launch, meanwhile=[analyser], **vars(options))
            diagnoses += analyser()(read)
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
    from pipeline.analysis.diagnosis import Diagnoses

    return Diagnoses(diagnoses, failures)


def _analyser(options: ReadOptions, thresholds: Thresholds) -> Callable[[Tables], list["Diagnosis"]]:
    """DuckDB is imported here, so that this too overlaps with the reading."""
    from pipeline.analysis.diagnosis import diagnose_runs, prepared_connection

    return partial(diagnose_runs, prepared_connection(thresholds), device=options.device, thresholds=thresholds)
