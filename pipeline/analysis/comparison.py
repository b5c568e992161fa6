"""What changed between two sweeps, and whether the new one passes."""

import logging
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.lake.connection import connect
from pipeline.lake.steps import Steps
from pipeline.lake.sweeps import RELATIVE_NAMES, SweepRow, list_sweeps, resolve_name

DEFAULT_THRESHOLD_PCT = 1.0
DEFAULT_NOISE_PCT = 5.0
TIMING_STEPS = ("compare/run_paths", "compare/timings")
TIMING_TABLES = ("sweeps", "runs", "recommendations", "run_plans", "measurements")
COMPARED_TABLES = (*TIMING_TABLES, "sweep_parameters", "run_metrics", "bubble_summary")
_REGRESSIONS = {"slower": "slower", "failed": "newly failed"}
_LOSSES = {"missing": "missing", "skipped": "no longer simulated"}
CHANGE_LABELS = _REGRESSIONS | _LOSSES | {"still_failed": "still failing"}
CHANGE_LABELS |= {"new": "new", "fixed": "fixed", "faster": "faster", "same": "unchanged"}

log = logging.getLogger("npupipe")


@dataclass(frozen=True)
class Comparison:
    old: str
    new: str
    cases: pa.Table  # sql/compare/changes.sql
    inputs: list[str]  # Each parameter, version and option that differs.
    incomplete: list[str]  # A phrase for each side that is not whole.
    allow_missing: bool

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.cases["change"].to_pylist())

    @property
    def changed(self) -> pa.Table:
        return self.cases.filter((pc.field("change") != "same") | pc.field("pick_changed"))

    @property
    def regressions(self) -> list[str]:
        return self._counted(_REGRESSIONS)

    @property
    def gaps(self) -> list[str]:
        """Why the absence of a regression would prove nothing."""
        all_failed = ["every case failed"] * (self.counts.keys() == {"still_failed"})
        return self.incomplete + all_failed + ([] if self.allow_missing else self._counted(_LOSSES))

    @property
    def outcome(self) -> str:
        return "REGRESSED" if self.regressions else "INCOMPLETE" if self.gaps else "PASSED"

    @property
    def verdict(self) -> str:
        return f"{self.outcome}: {'; '.join(self.regressions + self.gaps) or 'no regression'}."

    @property
    def tally(self) -> str:
        picks = pc.sum(self.cases["pick_changed"]).as_py()
        parts = self._counted(CHANGE_LABELS) + [f"{picks:,} with another pick"] * bool(picks) if self.counts else []
        return f"{len(self.cases):,} case{'s' * (len(self.cases) != 1)}: {', '.join(parts) or 'nothing to compare'}."

    def _counted(self, labels: dict[str, str]) -> list[str]:
        return [f"{self.counts[change]:,} {label}" for change, label in labels.items() if self.counts[change]]


def compare_sweeps(
    lake: Path,
    old: str,
    new: str,
    threshold: float = DEFAULT_THRESHOLD_PCT,
    noise: float = DEFAULT_NOISE_PCT,
    stock: bool = False,
    allow_missing: bool = False,
) -> Comparison:
    """`threshold` is the tolerance of simulated times and `noise` that of measured ones, in percent."""
    # Read before the views are made: a sweep that ends in between must not pass with a part of its rows.
    rows = {row["sweep"]: row for row in list_sweeps(lake)}
    old, new = _resolve_pair(lake, rows, old, new)
    with connect(lake, {old, new}, ("sweeps", *COMPARED_TABLES), may_be_incomplete=True) as connection:
        steps = Steps(connection, old=old, new=new, threshold=threshold, noise=noise, stock=stock)
        steps.build(*TIMING_STEPS, "compare/pairs", "compare/plan_changes", "compare/bubble_changes")
        inputs = list(dict.fromkeys(steps.rows("compare/input_changes")["text"].to_pylist()))
        cases = steps.rows("compare/changes")
        incomplete = [text for name in dict.fromkeys((old, new)) if (text := shortfall(steps, rows[name]))]
    comparison = Comparison(old, new, cases, inputs, incomplete, allow_missing)
    if not incomplete and comparison.counts.keys() <= {"new", "missing"}:
        raise InputError(f"{old!r} and {new!r} have no case in common, so there is nothing to compare")
    return comparison


def shortfall(steps: Steps, row: SweepRow) -> str | None:
    """What a sweep lacks, if anything. The count also catches a lake that was copied in part."""
    query = "SELECT count(DISTINCT case_key) FROM runs WHERE sweep = $name"
    [(present,)] = steps.connection.sql(query, params={"name": row["sweep"]}).fetchall()
    expected = row["case_count"] or 0
    query = "FROM sweeps WHERE sweep = $name AND complete"  # The connection knows of missing files.
    if (
        row["complete"]
        and present >= expected
        and steps.connection.sql(query, params={"name": row["sweep"]}).fetchall()
    ):
        return None
    state = "has lost files" if row["complete"] or row["damage"] else "is still running or was stopped"
    return f"{row['sweep']!r} {state}" + f", with {present:,} of {expected:,} cases" * bool(expected)


def _resolve_pair(lake: Path, rows: dict[str, SweepRow], old: str, new: str) -> tuple[str, str]:
    """latest and previous stay within one kind, so that an ingest between two nights is not taken for a night."""
    named = [resolve_name(lake, name) for name in (new, old) if name not in RELATIVE_NAMES]
    kinds = [row["kind"] for row in reversed(rows.values())]
    kind = rows[named[0]]["kind"] if named else next((kind for kind in kinds if kinds.count(kind) > 1), None)
    after = resolve_name(lake, new, kind)
    before = _night_before(rows, after) if old == "previous" != new else resolve_name(lake, old, kind)
    if before == after and old != new:
        raise InputError(f"{old} and {new} are both {before!r}; name two sweeps")
    return before, after


def _night_before(rows: dict[str, SweepRow], name: str) -> str:
    """A trial between two nights, or a night that was cut short, would hide what changed across it."""
    new = rows[name]
    earlier = [row for row in rows.values() if row["kind"] == new["kind"] and row["started_at"] < new["started_at"]]
    if not earlier:
        raise InputError(f"no previous sweep: {name!r} is the first of its kind in the lake")
    chosen = max(earlier, key=lambda row: (row["origin"] == new["origin"], row["complete"], row["started_at"]))
    if chosen is not earlier[-1]:
        reason = "is from another source" if earlier[-1]["complete"] else "is incomplete"
        log.info("previous is %r, since %r %s.", chosen["sweep"], earlier[-1]["sweep"], reason)
    return str(chosen["sweep"])
