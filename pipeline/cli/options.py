"""Options that several commands share. Nothing heavy is imported here, so `--help` stays quick."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.hardware.devices import DEFAULT_DEVICE

if TYPE_CHECKING:
    from pipeline.hardware.machine import Machine

DEFAULT_LAKE = Path("lake")
EXIT_SOME_FAILED, EXIT_BAD_INPUT, EXIT_REGRESSION = 1, 2, 3


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"


LakeOption = Annotated[Path, typer.Option("--lake", metavar="DIR", help="The folder of Parquet tables.")]
DeviceOption = Annotated[
    str | None,
    typer.Option("--device", metavar="SKU", help=f"A SKU or a device file. Modelling defaults to {DEFAULT_DEVICE}."),
]
ParamsOption = Annotated[
    str, typer.Option("--params", metavar="SET", help="default, datasheet, theory or a parameter file.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Override one parameter, such as t_cmd_ns=50.")
]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the table.")]
OutputOption = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="FILE", help="Write the whole table to a .csv or .parquet file."),
]
WorkersOption = Annotated[
    int | None, typer.Option("--workers", min=1, help="Processes of a local cluster. Default: one a CPU core.")
]
SchedulerOption = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDR", help="Your own Dask scheduler: an address or its file.")
]


def machine_from(device: str | None, params: str, assignments: list[str] | None) -> "Machine":
    from pipeline.hardware.machine import load_machine
    from pipeline.hardware.parameters import parse_overrides

    return load_machine(device or DEFAULT_DEVICE, params, parse_overrides(assignments or []))
