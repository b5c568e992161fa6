from typing import Annotated

import typer

from pipeline.cli import options


def recommend(
    cases: options.CasesArgument = None,
    shape: options.ShapeOption = None,
    dtype: options.DtypeOption = None,
    trans_a: options.TransAOption = False,
    trans_b: options.TransBOption = False,
    bias: options.BiasOption = False,
    branch: options.BranchOption = None,
    top: options.TopOption = 1,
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
    from pipeline.bmm.tables import results
    from pipeline.readers.cases.read import is_profile
    from pipeline.report.output import check_output
    from pipeline.report.text.plans import emit_plans

    check_output(output)
    table = options.cases_from(cases, shape, dtype, trans_a, trans_b, bias, device)
    result = results.for_each_device(
        table,
        device,
        lambda sku: options.machine_from(sku, params, assignments),
        lambda rows, machine: results.recommend(rows, machine, top, branch, through_api=not tiling_only),
    )
    emit_plans(results.by_time_saved(result) if is_profile(table) else result, format, output)
