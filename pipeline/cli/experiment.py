from pathlib import Path
from typing import Any

from pipeline.cli import options


def experiment(result: Any, out: Path, format: options.Format = "table") -> None:
    """Choose the runs that would teach most about your chip, and write a folder that times them.

    \b
    npupipe experiment --budget 50 -o runs --device Ascend910B2
    npupipe experiment cases.csv --budget 80 -o runs --params params.toml
    npupipe experiment --stock-only -o runs
    """
    import shlex

    from pipeline.report.text.calibration import emit_experiment

    emit_experiment(result, format)
    script, folder = (shlex.quote(str(path)) for path in (out / "run.py", out))
    options.log.info(
        "Runs written: %d. On the NPU host: python %s\nThen: npupipe ingest %s && npupipe calibrate -o params.toml",
        *(len(result.runs), script, folder),
    )
