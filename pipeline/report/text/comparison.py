"""A comparison for people, in sections, or for programs as one table."""

import logging
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.analysis.comparison import CHANGE_LABELS, Comparison
from pipeline.report.output import emit

_LISTED_CHANGES = 4  # Of a plan's or a sweep's settings; the CSV has them all.
_TIMES = ("old_us", "new_us", "change_pct")
_MOVED = ("plan", "basis", *_TIMES, "bubble", "bubble_us", "cause")
_SECTIONS = {
    "slower": _MOVED,
    "failed": ("plan", "old_us", "error"),
    "missing": ("family", "old_us"),
    "skipped": ("error",),
    "still_failed": ("error",),
    "new": ("family", "new_us"),
    "fixed": ("new_us",),
    "faster": _MOVED,
}
# A column that says only this in every row is left out.
_USUAL = {"plan": "pick", "basis": "simulated"}


def emit_comparison(comparison: Comparison, format: str, output: Path | None, limit: int) -> None:
    heading = f"{comparison.old} -> {comparison.new}: {comparison.tally}"
    if output is not None or format in ("csv", "json"):
        emit(comparison.changed, format, output)
        logging.getLogger("npupipe").info("%s\n%s", heading, comparison.verdict)
        return
    margin = "    " * (format == "markdown")  # A code block, in which names stay text.
    print(margin + heading)
    if comparison.inputs:
        print(f"{margin}Changed inputs: {_first_few(', '.join(comparison.inputs), 3 * _LISTED_CHANGES)}.")
    changed = comparison.changed
    sections = [
        (CHANGE_LABELS[change], changed.filter(pc.field("change") == change), columns)
        for change, columns in _SECTIONS.items()
    ]
    sections.append(
        ("changed picks", changed.filter(pc.field("pick_changed")), ("old_pick", "new_pick", *_TIMES, "cause"))
    )
    for label, rows, columns in sections:
        if len(rows):
            shown = f"the first {limit:,} of " * (len(rows) > limit)
            print(f"\n{'### ' * (format == 'markdown')}{label.capitalize()} ({shown}{len(rows):,})\n")
            emit(_telling(with_summaries(rows.slice(0, limit)), ("case_id", "variant", *columns)), format)
    print(f"\n{margin}{comparison.verdict}")


def with_summaries(changes: pa.Table) -> pa.Table:
    """`bubble` and `cause` as short phrases."""
    rows = changes.to_pylist()
    bubbles = [
        row["bubble_subtype"] and row["bubble_subtype"] + f" ({row['root_pipe']})" * bool(row["root_pipe"])
        for row in rows
    ]
    changes = changes.drop_columns("cause").append_column("bubble", pa.array(bubbles, pa.string()))
    return changes.append_column("cause", pa.array(map(_cause, rows), pa.string()))


def _cause(row: dict[str, str]) -> str | None:
    parts = [_first_few(row["input_changes"], _LISTED_CHANGES)] if row["input_changes"] else []
    if row["plan_changes"]:  # A user's plan is an input; a pick follows from the others.
        parts.insert(0 if row["plan"] == "yours" else 1, f"plan: {_first_few(row['plan_changes'], _LISTED_CHANGES)}")
    return "; ".join(parts) or ("no recorded input changed" if row["change"] in ("slower", "faster") else None)


def _first_few(text: str, count: int) -> str:
    items = text.split(", ")
    return ", ".join(items[:count]) + f" and {len(items) - count} more" * (len(items) > count)


def _telling(rows: pa.Table, columns: tuple[str, ...]) -> pa.Table:
    return rows.select([name for name in columns if set(rows[name].to_pylist()) - {None, _USUAL.get(name)}])
