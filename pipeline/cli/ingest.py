from typing import Any

from pipeline.cli import options


def ingest(summary: Any, format: options.Format = "table", output: options.Output = None) -> None:
    """Find, read and analyse simulator output, profiles and tables of measurements.

    One launch is one run, read from its richest source. Ingesting the same files again changes nothing.

    \b
    npupipe ingest npusim_20260901120000_matmul
    npupipe ingest OPPROF_* --name tuning --cores 0-2,5
    npupipe ingest runs/ --cases plans.csv --device Ascend950PR_9589
    npupipe ingest timings.csv --device Ascend910B3
    """
    from pipeline.report.output import emit

    is_for_people = output is None and format in ("table", "markdown")
    emit(summary.short_table() if is_for_people else summary.inputs, format, output)
    for note in summary.notes:
        options.log.warning("%s", note)
    options.log.info("%s", summary.account)
    options.exit_if_failed(summary.failures)
