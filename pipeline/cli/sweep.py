from typing import Any

from pipeline.cli import options


def sweep(result: Any, dry_run: bool, format: options.Format = "table", output: options.Output = None) -> None:
    """Simulate each case's best plans and the stock operator's, analyse them, and recommend one.

    Options win over the sweep file. Running a command again does only what is missing or failed.

    \b
    npupipe sweep demo
    npupipe sweep cases.csv --device Ascend910B4 --top 8
    npupipe sweep nightly --dry-run
    """
    from pipeline.report.output import emit

    if dry_run:
        emit(result, format, output)
        return
    result.show(format, output)
    options.log.info("%s", result.account)
    options.exit_if_failed(result.has_failures)
