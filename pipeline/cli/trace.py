from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import options


def trace(
    run_id: Annotated[str, typer.Argument(help="A run id or its start; or a case id, for that case's fastest run.")],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="A .json or .json.gz file. Default: npupipe_RUN_ID.json."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(metavar="N", help="The sweep to look in. Default: the newest that has the run.")
    ] = None,
    cores: Annotated[str, typer.Option(metavar="LIST", help="The cores to write, such as 0-2,5.")] = "all",
    lake: options.Lake = options.DEFAULT_LAKE,
) -> None:
    """Writes a run's events and bubbles as a Chrome trace, for Perfetto.

    \b
    npupipe trace 3f9a1c -o slow.json
    npupipe trace decode_qk --cores 0-3 -o decode.json.gz
    """
    from pipeline.readers.traces.core_list import parse_cores
    from pipeline.report.perfetto import export_trace

    export_trace(lake, run_id, name, parse_cores(cores), output)
