"""Reads the vendor's own figures, summary.json and aicore_utilization.json, as key and value."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.readers.traces import limits
from pipeline.readers.traces.chrome.stream import read_side_file

Figure = float | str | None

_SECTIONS = ("kernel_info", "pipe_utilization", "top_level_diagnosis", "pipeline_overlap")


def holds_summary(path: Path) -> bool | None:
    """None if the file cannot be read."""
    try:
        return _is_summary(read_side_file(path))
    except InputError:
        return None


def _is_summary(document: Any) -> bool:
    return isinstance(document, dict) and any(section in document for section in _SECTIONS)


def read_summary(path: Path) -> dict[str, Figure]:
    summary = read_side_file(path)
    if not _is_summary(summary):
        raise InputError(f"{path}: not a summary of npusim: it has none of {', '.join(_SECTIONS)}")
    return _limited(_leaves(summary, (), path), path)


def read_utilization(path: Path) -> dict[str, Figure]:
    document = read_side_file(path)
    try:
        return _limited(_spans(document["traceEvents"] if isinstance(document, dict) else document), path)
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
        raise InputError(f"{path}: not a list of sub-core spans, each with pid, name, ts and dur") from None


def _limited(figures: Iterator[tuple[str, Figure]], path: Path) -> dict[str, Figure]:
    taken = list(islice(figures, limits.MAX_SUMMARY_FIGURES + 1))
    if len(taken) > limits.MAX_SUMMARY_FIGURES:
        raise InputError(f"{path}: past the limit of {limits.MAX_SUMMARY_FIGURES:,} figures")
    return dict(taken)


def _spans(events: list[dict[str, Any]]) -> Iterator[tuple[str, Figure]]:
    for event in events:
        if event.get("ph") == "X":
            prefix = f"aicore_utilization.{event['pid']}.{event['name']}"
            yield f"{prefix}.start_us", float(event["ts"])
            yield f"{prefix}.duration_us", float(event["dur"])
            if "utilization" in event.get("args", ()):
                yield f"{prefix}.percent", float(str(event["args"]["utilization"]).removesuffix("%"))


def _leaves(value: Any, keys: tuple[str, ...], path: Path) -> Iterator[tuple[str, Figure]]:
    if len(keys) > limits.MAX_SUMMARY_DEPTH:
        raise InputError(f"{path}: JSON nested past the limit of {limits.MAX_SUMMARY_DEPTH} levels")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*keys, str(key)[:200]), path)
    elif isinstance(value, int | float):
        yield ".".join(keys), float(value) if abs(value) < 1e300 else None  # Also drops NaN.
    else:
        yield ".".join(keys), value
