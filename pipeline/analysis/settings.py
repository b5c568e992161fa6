"""What the analysis SQL is filled in with: thresholds, and the integer codes that stand for names."""

from functools import cache
from pathlib import Path
from typing import Any

from pipeline.errors import InputError, did_you_mean
from pipeline.events import KINDS, MEMORIES, PIPES, SUBCORES
from pipeline.resources import read_config
from pipeline.toml_file import read_toml

Thresholds = dict[str, float]

MAX_THRESHOLD = 1_000_000
EVIDENCE = ("flag", "timing", "coverage", "none")
# After the pipes come the conditions that have a lane of their own; ALL and CACHE are barriers and cache misses.
LANES = (*PIPES, "QUEUE", "CROSS_CORE_LANE", "SIMT")
_LANE_BITS = 21 + len(LANES)  # See idle_bits in sql/intervals/macros.sql.


@cache
def subtypes() -> list[dict[str, Any]]:
    """One entry for each label of a bubble. Its position is its code."""
    by_category = read_config("bubble_subtypes.toml")
    return [
        {"name": name, "category": code, **entry}
        for code, labels in enumerate(by_category.values())
        for name, entry in labels.items()
    ]


def categories() -> tuple[str, ...]:
    return tuple(read_config("bubble_subtypes.toml"))


def subtype_names() -> tuple[str, ...]:
    return tuple(entry["name"] for entry in subtypes())


@cache
def codes() -> dict[str, int]:
    """Every $NAME in capitals that the SQL may use."""
    vocabularies = (
        LANES,
        SUBCORES,
        MEMORIES,
        categories(),
        subtype_names(),  # UNATTRIBUTED is both; the SQL means the subtype.
        [kind.upper() for kind in KINDS],
        [f"BY_{name.upper()}" for name in EVIDENCE],
        ("AT_LEAD_IN", "AT_BODY", "AT_TAIL"),
    )
    named = {name: code for vocabulary in vocabularies for code, name in enumerate(vocabulary)}
    # A gap is released by an execution pipe, or by one of these: another sub-core, instruction issue, something
    # unknown, or nothing, where the trace lacks the lane.
    on_subcore = PIPES.index("FIXP") + 1
    on_issue = on_subcore + len(SUBCORES)
    return named | {
        "ON_SUBCORE": on_subcore,
        "ON_ISSUE": on_issue,
        "ON_UNKNOWN": on_issue + 1,
        "ON_NOTHING": on_issue + 2,
        "NO_PIPE": len(PIPES),
        "LANE_COUNT": len(LANES),
        "SUBCORE_ROOT": 16,  # A root is a lane, or this + another sub-core.
        "VECTOR_MAIN_BIT": _LANE_BITS,
        "STATE_BITS": _LANE_BITS + 1,
    }


def load_thresholds(path: Path | None = None) -> Thresholds:
    """The bundled thresholds, with those of a user's file on top. Its section headers are optional."""
    thresholds = _without_sections(read_config("thresholds.toml"))
    for given, value in _without_sections(read_toml(path) if path else {}).items():
        name = given.strip().lower()
        if name not in thresholds:
            raise InputError(f"{path}: unknown threshold {given!r}{did_you_mean(name, thresholds)}")
        is_count = isinstance(thresholds[name], int)
        if type(value) not in (int, float) or not 0 <= value <= MAX_THRESHOLD or (is_count and value != int(value)):
            kind = "a whole number" if is_count else "a number"
            raise InputError(f"{path}: {name} must be {kind} from 0 to {MAX_THRESHOLD}, not {value!r}")
        thresholds[name] = int(value) if is_count else float(value)
    return thresholds


def _without_sections(document: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in document.items():
        flat |= value if isinstance(value, dict) else {key: value}
    return flat
