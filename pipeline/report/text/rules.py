"""Dispatch rules: a short view for people, and every column for programs."""

import pyarrow as pa

from pipeline.report.output import emit
from pipeline.report.text.plans import range_text, wants_everything

_MOST_KINDS = 2


def emit_rules(rules: pa.Table, kept: pa.Table, format: str) -> None:
    if wants_everything(format, None):
        emit(rules, format)
        return
    view = {name: rules[name] for name in ("rule", "batch", "m", "n", "k")}
    view["kinds"] = [_shortened(text.split("; ")) for text in rules["kinds"].to_pylist()]
    view |= {name: rules[name] for name in ("share_pct", "speedup")}
    view["range"] = range_text(rules["speedup_low"], rules["speedup_high"])
    view |= {name: rules[name] for name in ("worst_loss_pct", "speedup_seen")}
    view["range_seen"] = range_text(rules["speedup_low_seen"], rules["speedup_high_seen"])
    emit(pa.table(view | {"plan": rules["plan"]}), format)
    print()
    emit(kept, format)


def _shortened(kinds: list[str]) -> str:
    return "; ".join(kinds) if len(kinds) <= _MOST_KINDS else f"{kinds[0]}; {len(kinds) - 1} more"
