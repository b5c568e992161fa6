from typing import Annotated

from pipeline.api import options
from pipeline.api.command import Option, command


@command
def recommend(
    cases: options.Cases = None,
    *,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    trans_a: options.TransA = False,
    trans_b: options.TransB = False,
    bias: options.Bias = False,
    branch: options.Branch = None,
    top: options.Top = 1,
    deployable: options.Deployable = False,
    tiling_only: Annotated[bool, Option("Compare with the stock operator's tiling step, not its public API.")] = False,
    device: options.Device = None,
    params: options.Params = "default",
    overrides: options.Overrides = None,
    **columns: object,
) -> options.Table:
    """The `top` best plans for each case. With `shape`, any other case column may be a keyword."""
    from pipeline.bmm.tables import results
    from pipeline.readers.cases.read import is_profile

    table = options.cases_from(
        cases, shape, device, dtype=dtype, trans_a=trans_a, trans_b=trans_b, bias=bias, **columns
    )
    result = results.for_each_device(
        table,
        device,
        lambda sku: options.machine_from(sku, params, overrides),
        lambda rows, machine: results.recommend(
            rows, machine, top, branch, through_api=not tiling_only, deployable=deployable
        ),
    )
    return (results.by_time_saved(result) if is_profile(table) else result).drop_columns("case_row")
