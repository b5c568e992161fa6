from typing import Annotated

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.errors import InputError


@command
def verify(
    cases: options.Cases = None,
    *,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    trans_a: options.TransA = False,
    trans_b: options.TransB = False,
    bias: options.Bias = False,
    branch: options.Branch = None,
    top: options.Top = 1,
    stock: Annotated[bool, Option("Verify the stock operator's plan too.")] = False,
    seed: Annotated[int, Option("Of the random inputs.", min=0)] = 0,
    device: options.Device = None,
    params: options.Params = "default",
    overrides: options.Overrides = None,
) -> options.Table:
    """Each plan with the `status` of its replay on numbers: passed, failed or skipped."""
    from threadpoolctl import threadpool_limits

    from pipeline.bmm.tables.results import for_each_device
    from pipeline.hardware.machine import Machine
    from pipeline.jobs.progress import progress_bar
    from pipeline.readers.cases.read import has_plan
    from pipeline.sim.replay.verification import SKIPPED, plans_to_verify, with_verdicts

    table = options.cases_from(cases, shape, device, dtype=dtype, trans_a=trans_a, trans_b=trans_b, bias=bias)
    if (branch or top > 1) and has_plan(table).all():
        raise InputError("--branch and --top choose among recommended plans, and every row has a plan of its own")

    def verify_on(rows: options.Table, machine: Machine) -> options.Table:
        plans = plans_to_verify(rows, has_plan(rows), machine, top, branch, stock)
        # The replay is many small products, where BLAS threads only wait: six times slower on a busy machine.
        with progress_bar("Verifying", plans.num_rows) as advance, threadpool_limits(1, "blas"):
            return with_verdicts(plans, machine, seed, advance)

    result = for_each_device(table, device, lambda sku: options.machine_from(sku, params, overrides), verify_on)
    if set(result["status"].to_pylist()) == {SKIPPED}:
        raise InputError(f"nothing could be verified; case {result['case_id'][0]}: {result['reason'][0]}")
    return result.drop_columns("case_row")
