from pathlib import Path
from typing import Any

from pipeline.cli import options


def dispatch(result: Any, out: Path | None, format: options.Format = "table") -> None:
    """A few rules from shapes to plans, and what that simplicity costs on shapes held out.

    \b
    npupipe dispatch cases.csv --max-rules 16 -o rules.json
    npupipe dispatch kernel_details.csv --device Ascend910B2 --deployable -o rules.h
    npupipe dispatch latest -o rules.csv      with a stored sweep's times
    """
    from pipeline.report.text.rules import emit_rules

    options.log.info("%s", result.account)
    emit_rules(result.rules, result.kept, format)
    if out:
        options.log.info("Wrote the rules to %s", out)
