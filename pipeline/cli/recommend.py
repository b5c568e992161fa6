from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import options
from pipeline.errors import InputError


def recommend(
    cases: Annotated[Path | None, typer.Argument(help="A case file, an operator test CSV or a profile.")] = None,
    shape: Annotated[list[str] | None, typer.Option(metavar="B,M,N,K", help="One case; repeat it for more.")] = None,
    dtype: Annotated[str | None, typer.Option(metavar="T", help="The type of each --shape. Default: bf16.")] = None,
    trans_a: Annotated[bool, typer.Option("--trans-a", help="Each --shape's A is stored K by M.")] = False,
    trans_b: Annotated[bool, typer.Option("--trans-b", help="Each --shape's B is stored N by K.")] = False,
    bias: Annotated[bool, typer.Option("--bias", help="Each --shape adds a bias.")] = False,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="Search this branch alone.")] = None,
    top: Annotated[int, typer.Option(min=1, metavar="K", help="List this many distinct plans a case, up to 21.")] = 1,
    tiling_only: Annotated[
        bool, typer.Option("--tiling-only", help="Compare with the stock operator's tiling step, not its public API.")
    ] = False,
    device: options.DeviceOption = None,
    params: options.ParamsOption = "default",
    assignments: options.SetOption = None,
    format: options.FormatOption = options.Format.table,
    output: options.OutputOption = None,
) -> None:
    """The fastest plan for each case, from the model alone.

    \b
    npupipe recommend --shape 128,8,128,512 --dtype fp16 --top 3
    npupipe recommend cases.csv -o result_recommend.csv
    npupipe recommend kernel_details.csv --device Ascend910B2
    """
    from pipeline.bmm import results
    from pipeline.readers.cases import is_profile, read_cases, shape_cases
    from pipeline.report.output import check_output
    from pipeline.report.plans import emit_plans

    check_output(output)
    flags = {name: True for name, on in (("trans_a", trans_a), ("trans_b", trans_b), ("has_bias", bias)) if on}
    if (cases is None) == (not shape):
        raise InputError("give either a case file or --shape B,M,N,K")
    if cases is not None and (dtype or flags):
        raise InputError("--dtype, --trans-a, --trans-b and --bias go with --shape; a case file has columns for them")
    table = read_cases(cases) if cases is not None else shape_cases(shape or [], dtype, **flags)
    if is_profile(table) and device is None:
        raise InputError(f"{cases}: a profile does not name its chip; add --device, such as --device Ascend910B2")
    result = results.for_each_device(
        table,
        device,
        lambda sku: options.machine_from(sku, params, assignments),
        lambda rows, machine: results.recommend(rows, machine, top, branch, through_api=not tiling_only),
    )
    emit_plans(results.by_time_saved(result) if is_profile(table) else result, format, output)
