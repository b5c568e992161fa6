import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import options
from pipeline.cli.analyze import ThresholdsOption
from pipeline.cli.ingest import ClockOption
from pipeline.errors import InputError


def diagnose(
    kernel: Annotated[
        str, typer.Argument(metavar="PATH|RUN_ID", help="Simulator output; or a run id, its start, or a case id.")
    ],
    name: Annotated[
        str | None, typer.Option(metavar="N", help="The sweep to look in. Default: the newest that has the run.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="SKU", help="The chip of a PATH, which tells whether a buffer fits.")
    ] = None,
    cores: Annotated[str, typer.Option(metavar="LIST", help="The cores of a PATH to read, such as 0-2,5.")] = "all",
    clock_mhz: ClockOption = None,
    thresholds: ThresholdsOption = None,
    lake: options.LakeOption = options.DEFAULT_LAKE,
    format: options.FormatOption = options.Format.table,
    output: options.OutputOption = None,
) -> None:
    """Say what limits one kernel, what fixing it could gain, and what to change.

    Other formats, and -o, give every finding as a row.

    \b
    npupipe diagnose OPPROF_20270102/simulator --device Ascend950PR_9589
    npupipe diagnose report/summary.json
    npupipe diagnose 3f9a1c --format json
    """
    import pyarrow as pa

    from pipeline.analysis.diagnose import diagnose_path, diagnose_stored
    from pipeline.analysis.settings import load_thresholds
    from pipeline.hardware.devices import load_device
    from pipeline.readers.traces.core_list import parse_cores
    from pipeline.readers.traces.options import ReadOptions
    from pipeline.report.output import check_output, emit
    from pipeline.report.text.diagnosis import diagnosis_text

    check_output(output)
    if name is None and os.path.exists(kernel):  # noqa: PTH110 - Path.exists raises on a case id too long for a file
        reading = ReadOptions(load_device(device) if device else None, parse_cores(cores), clock_mhz)
        diagnoses, failures = diagnose_path(Path(kernel), reading, load_thresholds(thresholds))
    else:
        if thresholds or device or clock_mhz or cores != "all":
            raise InputError(
                f"{kernel}: no such file or folder, and --thresholds, --device, --clock-mhz and --cores apply to a PATH"
            )
        diagnoses, failures = [diagnose_stored(lake, kernel, name)], []
    if output or format != options.Format.table:
        emit(pa.concat_tables([diagnosis.findings for diagnosis in diagnoses]), format, output)
    else:
        print("\n\n".join(map(diagnosis_text, diagnoses)))
    for failure in failures:
        logging.getLogger("npupipe").warning("failed: %s", failure)
    if failures:
        raise typer.Exit(options.EXIT_SOME_FAILED)
