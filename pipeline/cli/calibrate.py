from pathlib import Path
from typing import Any

from pipeline.cli import options


def calibrate(result: Any, params: str, output: Path | None, format: options.Format = "table") -> None:
    """Fit the model's parameters to measurements, profiles and traces, and validate the fit.

    \b
    npupipe ingest measurements.csv && npupipe calibrate -o params.toml
    npupipe sweep calibration --set t_cmd_ns=50 && npupipe calibrate
    npupipe calibrate --name monday --name tuesday --device Ascend910B2 --params theory
    """
    from pipeline.report.text.calibration import emit_calibration, emit_fits

    for part in result.by_dataset:
        if format in ("table", "markdown"):
            emit_calibration(part, params, format)
            print()
        if output and part is result.by_dataset[0]:
            options.log.info("Wrote %s from the %s data; use it with --params %s", output, part.dataset.source, output)
    if format in ("csv", "json"):
        emit_fits(result.fits, format)
    options.log.info("The tables are in %s", result.folder)
