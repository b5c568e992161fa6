"""Stores each matmul of a profile as a run, with the diagnosis of its pipe times."""

from pathlib import Path

from pipeline.analysis.derive import analyze_runs
from pipeline.lake.steps import new_connection
from pipeline.lake.store import Tables, commit_batch
from pipeline.readers.board.profile_kernels import profile_tables, profiled_kernels
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.timings.profiles import is_profile_sheet
from pipeline.readers.traces.options import ReadOptions
from pipeline.short_hash import short_hash


def profiled_runs(sheet: Sheet, origin: Path, options: ReadOptions) -> Tables:
    """None for a table that is no profile, or that has no pipe times."""
    kernels = profiled_kernels(sheet, options.device) if is_profile_sheet(sheet) else []
    return profile_tables(kernels, str(origin), options)


def profile_batch(origin: Path) -> str:
    return f"profile-{short_hash(origin)}"


def store_profiled_runs(
    lake: Path, sweep: str, origin: Path, tables: Tables, options: ReadOptions, staging: Path
) -> None:
    if not tables["runs"].num_rows:
        return
    with new_connection() as connection:
        findings = analyze_runs(connection, tables, devices=[options.device] if options.device else [])["diagnoses"]
    kept = {name: tables[name] for name in ("runs", "vendor_summaries")}
    commit_batch(lake, sweep, profile_batch(origin), kept | {"diagnoses": findings}, staging)
