"""Hands the rules of configs/diagnosis_rules.toml to SQL, and words the findings that come back."""

from itertools import compress
from string import Formatter
from typing import Any

import pyarrow as pa

from pipeline.lake.steps import Steps
from pipeline.resources import read_config

_DEFAULTS = {"severity": "fault", "step": 2, "stops": False, "fallback": False, "gain": "NULL", "fits": "true"}
_DEFAULTS |= {"always": False, "shortens": [], "options": {}}
_SHORTENED = ("main", "MTE1", "MTE2")
_NO_OPTION = "This plan leaves no simple change for it; `npupipe evaluate` shows whether another plan is faster."
_UNKNOWN_FIT = " Whether that fits cannot be told without the kernel's plan and device."


class _Unknown:
    def __format__(self, _: str) -> str:
        return "unknown"


def rules() -> list[dict[str, Any]]:
    return [_DEFAULTS | {"name": name} | rule for name, rule in read_config("diagnosis_rules.toml").items()]


def findings(steps: Steps) -> pa.Table:
    """The rows of `diagnoses` for the table `facts`."""
    catalogue = rules()
    names = [rule["name"] for rule in catalogue]
    order = [
        {"rule": code, "step": rule["step"], "stops": rule["stops"], "is_fallback": rule["fallback"]}
        | {
            "is_note": rule["severity"] == "note",
            "is_always_reported": rule["always"],
            "replaces": names.index(rule["replaces"]) if "replaces" in rule else -1,
        }
        | {f"keeps_{pipe}": pipe not in rule["shortens"] for pipe in _SHORTENED}
        for code, rule in enumerate(catalogue)
    ]
    steps.provide({"rules": pa.Table.from_pylist(order)})
    found = steps.rows(findings_step(steps))
    quoted = {name for rule in catalogue for _, name, _, _ in Formatter().parse(rule["evidence"]) if name}
    facts = {
        row["run"]: {name: _Unknown() if value is None else value for name, value in row.items()}
        for row in steps.select(f"SELECT run, {', '.join(quoted)} FROM facts").to_pylist()
    }
    matched = [catalogue[code] for code in found["rule"].to_pylist()]
    texts = {
        "rule": [rule["name"] for rule in matched],
        **{field: [rule.get(field) for rule in matched] for field in ("severity", "title", "subtype", "guide")},
        "evidence": [
            rule["evidence"].format_map(facts[run]) for rule, run in zip(matched, found["run"].to_pylist(), strict=True)
        ],
        "advice": list(map(_advice, matched, found["fits"].to_pylist(), found["possible"].to_pylist())),
    }
    numbers = {name: found[name] for name in ("run", "rank", "gain_share", "gain_ticks")}
    return pa.table(numbers | {name: pa.array(values, pa.string()) for name, values in texts.items()})


def findings_step(steps: Steps) -> str:
    """Gives that step its lists, with an item for each rule. DuckDB would plan one list of structs more slowly."""
    catalogue = rules()
    options = [", ".join(f"({when}) IS NOT false" for when in rule["options"].values()) for rule in catalogue]
    lists = {name.upper(): [rule[name] for rule in catalogue] for name in ("when", "gain", "fits")}
    lists["OPTIONS"] = [f"[{conditions}]" if conditions else "NULL" for conditions in options]
    steps.constants |= {name: steps.fill(", ".join(items)) for name, items in lists.items()}
    return "diagnosis/findings"


def _advice(rule: dict[str, Any], fits: bool | None, possible: list[bool] | None) -> str:
    text = rule["otherwise" if fits is False else "advice"]
    if "{options}" in text:
        if not (possible and any(possible)):
            return _NO_OPTION
        text = text.format(options=", or ".join(compress(rule["options"], possible)))
    return text + (_UNKNOWN_FIT if fits is None else "")
