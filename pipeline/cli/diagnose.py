from typing import Any

from pipeline.cli import options


def diagnose(result: Any, format: options.Format = "table", output: options.Output = None) -> None:
    """Say what limits one kernel, what fixing it could gain, and what to change.

    Other formats, and -o, give every finding as a row.

    \b
    npupipe diagnose OPPROF_20270102/simulator --device Ascend950PR_9589
    npupipe diagnose report/summary.json
    npupipe diagnose kernel_details.csv --op GroupedMatmul
    npupipe diagnose 3f9a1c --format json
    """
    if output or format != "table":
        from pipeline.report.output import emit

        emit(result.findings, format, output)
    else:
        from pipeline.report.text.diagnosis import diagnosis_text

        print("\n\n".join(map(diagnosis_text, result.kernels)))
    for failure in result.failures:
        options.log.warning("failed: %s", failure)
    options.exit_if_failed(result.failures)
