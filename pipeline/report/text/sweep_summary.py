"""What a finished sweep hands to its user: CSV files, short tables and an account of its runs."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.file_guard import will_write
from pipeline.lake.connection import connect
from pipeline.lake.layout import folder_name
from pipeline.report.output import emit, write_result
from pipeline.report.text.plans import plan_outline, range_text
from pipeline.resources import read_sql

PICKS_FILE = "result_recommend.csv"
RUN_TABLES = ("run_metrics", "bubble_summary", "periodicity")
RESULT_FILES = (PICKS_FILE, *(f"{table}.csv" for table in RUN_TABLES))
SHOWN_ROWS = 15
_BATCH_ROWS = 16_384
_MAX_NAME_BYTES = 255


def results_folder(given: Path | None, sweep: str, files: Iterable[str] = RESULT_FILES) -> Path:
    """Refuses, before any work, a folder that cannot be made, or where one of `files` is an input."""
    safe_name = re.sub(r"^\.|[^\w.-]", lambda match: quote(match[0], "").replace(".", "%2E"), sweep)
    if len(safe_name.encode()) > _MAX_NAME_BYTES:
        safe_name = folder_name(sweep).removeprefix("sweep=")
    folder = given or Path("results") / safe_name
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write results to {folder}: {nearest} is a file; give another --out")
    will_write(*(folder / name for name in files))
    return folder


class SweepSummary:
    def __init__(self, lake: Path, sweep: str, listing: pa.Table) -> None:
        """`listing` has each case's key, in the order of the source, and the user's own columns."""
        self._lake, self.name, self._cases = lake, sweep, listing.num_rows
        self._user_columns = listing.drop_columns("case_key")
        self._connection = connect(lake, [sweep], ("runs", "recommendations", *RUN_TABLES), memory="1GB")
        order = {"case_key": listing["case_key"], "position": np.arange(listing.num_rows)}
        for name in ("calls", "measured_us"):
            is_number = name in listing.column_names and listing[name].type in (pa.int64(), pa.float64())
            order[name] = listing[name] if is_number else pa.nulls(listing.num_rows, pa.float64())
        self._connection.register("listing", pa.table(order))
        self.outcomes = self._query("outcomes").read_all()  # A row for each status of a run.
        self.has_failures = "failed" in self.outcomes["status"].to_pylist()
        self.account = ""

    @cached_property
    def picks(self) -> pa.Table:
        return self._picks().read_all()

    def write_files(self, folder: Path) -> None:
        write_result(self._picks(), folder / PICKS_FILE)
        for table in RUN_TABLES:
            write_result(self._query("run_table", table=table), folder / f"{table}.csv")

    def show(self, format: str, output: Path | None) -> None:
        """Every pick for a program; for a person, the families, the largest gains and how their own plans did."""
        if output or format in ("csv", "json"):
            emit(self._picks(), format, output)
            return
        families = self._query("families").read_all()
        if 1 < families.num_rows <= 4 * SHOWN_ROWS:
            _show("Speed-up of the picks over the stock operator", families, format)
        gains = self._query("gains", rows=SHOWN_ROWS).read_all()
        _show("Picks" if gains.num_rows == self._cases else "Picks with the most to gain", _gains_view(gains), format)
        own = self._query("own_plans", rows=SHOWN_ROWS).read_all()
        if own.num_rows:
            view = _columns(own, "case_id", "variant") | plan_outline(own) | {"model_us": own["t_total"]}
            view |= _columns(own, "sim_us", "pick_branch", "pick_us", "slowdown", "violations")
            _show("Your plans, furthest from the pick first", pa.table(view), format)

    def describe(self, cases_run: int, seconds: float, folder: Path | None) -> str:
        cases = self._cases
        earlier = f", {cases - cases_run:,} of them already in the lake" if cases_run < cases else ""
        lines = [f"Sweep {self.name!r}: {_counted(cases, 'case')}{earlier}, in {seconds:.1f} s."]
        outcomes = {row["status"]: row for row in self.outcomes.to_pylist()}
        if ok := outcomes.get("ok"):
            lines.append(
                f"  simulated  {_counted(ok['runs'], 'run')} of {_counted(ok['cases'], 'case')}; "
                f"{_counted(ok['stored_events'], 'event')} of {_counted(ok['stored_runs'], 'run')} stored and analysed"
            )
            if ok["long_runs"]:
                lines.append(f"  long       {_counted(ok['long_runs'], 'run')} skipped ahead, past --max-events")
            if ok["doubtful_runs"]:
                lines[-1] += f"; {ok['doubtful_runs']:,} did not repeat, and may be off by 5% or more (timed_doubt)"
        for status in ("skipped", "failed"):
            row, text = outcomes.get(status), "none"
            if row:
                text = f"{_counted(row['runs'], 'run')} of {_counted(row['cases'], 'case')}, "
                text += f"such as {row['first_case']!r}: {row['first_error']}"
            lines.append(f"  {status:<9}  {text}")
        if self.has_failures:
            lines.append("             The runs table has every error. The same command tries these cases again.")
        if folder is None:
            lines.append(
                f"The old {self.name!r} stays, because cases that did not fail there fail now. The new runs wait in "
                f"{self._lake}; to store them as they are, sweep under another --name."
            )
            return "\n".join(lines)
        lines += [f"  tables     {folder}: {', '.join(RESULT_FILES)}", f"  lake       {self._lake}"]
        if ok:
            lines.append(
                "`npupipe diagnose CASE_ID` says what limits a kernel, and `npupipe report` shows the whole sweep."
            )
        return "\n".join(lines)

    def _query(self, name: str, **parameters: object) -> pa.RecordBatchReader:
        return self._connection.sql(read_sql(f"recommend/{name}.sql"), params=parameters).to_arrow_reader(_BATCH_ROWS)

    def _picks(self) -> pa.RecordBatchReader:
        picks = self._query("picks")
        schema = pa.schema([*picks.schema, *self._user_columns.schema])

        def with_user_columns() -> Iterator[pa.RecordBatch]:
            start = 0
            for batch in picks:
                theirs = self._user_columns.slice(start, batch.num_rows)
                yield from pa.Table.from_arrays(batch.columns + theirs.columns, schema=schema).to_batches()
                start += batch.num_rows

        return pa.RecordBatchReader.from_batches(schema, with_user_columns())


def _gains_view(gains: pa.Table) -> pa.Table:
    view = _columns(gains, "case_id", "variant")
    # The name of a generated case holds its shape already.
    names_and_shapes = zip(gains["case_id"].to_pylist(), gains["shape"].to_pylist(), strict=True)
    if not all(shape.partition("x")[2] in name for name, shape in names_and_shapes):
        view |= {"BxMxNxK": gains["shape"], "dtype": gains["dtype_a"]}
    measured = ["timed_us"] if gains["timed_us"].null_count < len(gains) else []
    view |= {"speedup": gains["speedup"], "range": range_text(gains["low"], gains["high"])}
    if pc.any(gains["vendor_stand_in"]).as_py():
        view["baseline"] = pc.if_else(gains["vendor_stand_in"], "stand-in", "stock")
    view |= _columns(gains, "stock_us", *measured, "sim_us") | {"model_us": gains["t_total"]}
    return pa.table(view | plan_outline(gains) | _columns(gains, "bottleneck"))


def _columns(table: pa.Table, *names: str) -> dict[str, pa.ChunkedArray]:
    return {name: table[name] for name in names}


def _show(title: str, table: pa.Table, format: str) -> None:
    print(f"{title}:\n")
    emit(table if pc.max(table["variant"]).as_py() else table.drop_columns("variant"), format)
    print(flush=True)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
