"""Options that several commands share. Nothing heavy is imported here, so `--help` stays quick."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.errors import InputError
from pipeline.hardware.devices import DEFAULT_DEVICE

if TYPE_CHECKING:
    import pyarrow as pa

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
CasesArgument = Annotated[Path | None, typer.Argument(help="A case or plan file, an operator test CSV or a profile.")]
ShapeOption = Annotated[list[str] | None, typer.Option("--shape", metavar="B,M,N,K", help="One case; may be repeated.")]
DtypeOption = Annotated[str | None, typer.Option("--dtype", metavar="T", help="Each --shape's type. Default: bf16.")]
TransAOption = Annotated[bool, typer.Option("--trans-a", help="Each --shape's A is stored K by M.")]
TransBOption = Annotated[bool, typer.Option("--trans-b", help="Each --shape's B is stored N by K.")]
BiasOption = Annotated[bool, typer.Option("--bias", help="Each --shape adds a bias.")]
BranchOption = Annotated[str | None, typer.Option("--branch", metavar="NAME", help="Search this branch alone.")]
TopOption = Annotated[int, typer.Option("--top", min=1, metavar="K", help="Distinct plans a case; it has up to 21.")]


def cases_from(
    cases: Path | None,
    shapes: list[str] | None,
    dtype: str | None,
    trans_a: bool,
    trans_b: bool,
    bias: bool,
    device: str | None,
) -> "pa.Table":
    from pipeline.readers.cases.read import is_profile, read_cases, shape_cases

    flags = {name: True for name, on in (("trans_a", trans_a), ("trans_b", trans_b), ("has_bias", bias)) if on}
    if (cases is None) == (not shapes):
        raise InputError("give either a case file or --shape B,M,N,K")
    if cases is None:
        return shape_cases(shapes or [], dtype, **flags)
    if dtype or flags:
        raise InputError("--dtype, --trans-a, --trans-b and --bias go with --shape; a case file has columns for them")
    table = read_cases(cases)
    if is_profile(table) and device is None:
        raise InputError(f"{cases}: a profile does not name its chip; add --device, such as --device Ascend910B2")
    return table


def machine_from(device: str | None, params: str, assignments: list[str] | None) -> "Machine":
    from pipeline.hardware.machine import load_machine
    from pipeline.hardware.parameters import parse_overrides

    return load_machine(device or DEFAULT_DEVICE, params, parse_overrides(assignments or []))
